// A threshold in time: a Poisson rate jumps, so the likelihood is a step function of the time.
#include <nestor/model.h>

PARAMS(change, before, after);
INPUT(week);
OBSERVATION(count);

OBSERVE {
    sample(y->count, poisson(in->week < p->change ? p->before : p->after));
}
