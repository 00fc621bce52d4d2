/* OREGO, of the Bari test set for initial value problems: the Oregonator. */
#include <nestor/model.h>

PARAMS(scale);
STATE(c[3]);
OBSERVATION(first);

INITIAL {
    x->c[0] = 1;
    x->c[1] = 2;
    x->c[2] = 3;
}

RATE {
    const double *c = x->c;
    rate->c[0] = 77.27 * (c[1] + c[0] * (1 - 8.375e-6 * c[0] - c[1]));
    rate->c[1] = (c[2] - (1 + c[0]) * c[1]) * (1 / 77.27);
    rate->c[2] = 0.161 * p->scale * (c[0] - c[2]);
}

OBSERVE {
    sample(y->first, normal(x->c[0], 1));
}
