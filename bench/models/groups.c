// A normal hierarchy, non-centred, with one observation of each of 60 groups.
#include <nestor/model.h>

PARAMS(mu, tau, effect[60]);
OBSERVATION(y);

OBSERVE {
    sample(y->y, normal(p->mu + p->tau * p->effect[(int)t], 0.25));
}
