/* VDPOL, of the Bari test set for initial value problems: van der Pol's oscillator. */
#include <nestor/model.h>

PARAMS(scale);
STATE(c[2]);
OBSERVATION(first);

INITIAL {
    x->c[0] = 2;
}

RATE {
    rate->c[0] = x->c[1];
    rate->c[1] = 1000 * p->scale * (1 - x->c[0] * x->c[0]) * x->c[1] - x->c[0];
}

OBSERVE {
    sample(y->first, normal(x->c[0], 1));
}
