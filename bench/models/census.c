// Hidden Gompertz growth with a census error that may be near zero, where filters are noisiest.
#include <nestor/model.h>

PARAMS(drift, noise);
STATE(population);
OBSERVATION(census);

INITIAL {
    sample(x->population, lognormal(0, 0.3));
}

TRANSITION {
    sample(next->population, lognormal(0.7 * log(x->population), p->drift));
}

OBSERVE {
    sample(y->census, lognormal(log(x->population), p->noise));
}
