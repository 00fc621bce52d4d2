/* Great tits: Ricker growth of the log population, with Poisson counts. */
#include <nestor/model.h>

PARAMS(r, K, sigma);
STATE(size);
OBSERVATION(pop);

INITIAL {
    sample(x->size, normal(log(150), 0.2));
}

TRANSITION {
    sample(next->size, normal(x->size + p->r * (1 - exp(x->size) / p->K), p->sigma));
}

OBSERVE {
    sample(y->pop, poisson(exp(x->size)));
}
