/* ROBER, of the Bari test set for initial value problems: Robertson's three reactions. */
#include <nestor/model.h>

PARAMS(scale);
STATE(c[3]);
OBSERVATION(first);

INITIAL {
    x->c[0] = 1;
}

RATE {
    rate->c[0] = -0.04 * p->scale * x->c[0] + 1e4 * x->c[1] * x->c[2];
    rate->c[2] = 3e7 * x->c[1] * x->c[1];
    rate->c[1] = -rate->c[0] - rate->c[2];
}

OBSERVE {
    sample(y->first, normal(x->c[0], 1));
}
