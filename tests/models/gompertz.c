/* Great tits: a log population that reverts to its mean, counted with lognormal error. */
#include <nestor/model.h>

STATE(size);
OBSERVATION(pop);

INITIAL {
    sample(x->size, normal(log(150), 0.2));
}

TRANSITION {
    sample(next->size, normal(0.5 * x->size + 0.5 * log(190), 0.2));
}

OBSERVE {
    sample(y->pop, lognormal(x->size, 0.1));
}
