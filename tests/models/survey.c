/* A survey that finds some of an unknown number of animals. */
#include <nestor/model.h>

PARAMS(animals);
ACTION(coverage);
OBSERVATION(found);

OBSERVE {
    sample(y->found, binomial(p->animals, u->coverage));
}
