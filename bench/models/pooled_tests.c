// Eight pools of a chosen size are tested by an assay that misses some infections.
#include <nestor/model.h>

PARAMS(prevalence, sensitivity);
ACTION(pool);
OBSERVATION(positives);

OBSERVE {
    double infected = 1 - exp(u->pool * log(1 - p->prevalence));
    sample(y->positives, binomial(8, 0.01 * (1 - infected) + p->sensitivity * infected));
}
