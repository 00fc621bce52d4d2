/* HIRES, of the Bari test set for initial value problems: the response of a plant to light. */
#include <nestor/model.h>

PARAMS(scale);
STATE(c[8]);
OBSERVATION(first);

INITIAL {
    x->c[0] = 1;
    x->c[7] = 0.0057;
}

RATE {
    const double *c = x->c;
    double binding = 280 * p->scale * c[5] * c[7];
    rate->c[0] = -1.71 * c[0] + 0.43 * c[1] + 8.32 * c[2] + 0.0007;
    rate->c[1] = 1.71 * c[0] - 8.75 * c[1];
    rate->c[2] = -10.03 * c[2] + 0.43 * c[3] + 0.035 * c[4];
    rate->c[3] = 8.32 * c[1] + 1.71 * c[2] - 1.12 * c[3];
    rate->c[4] = -1.745 * c[4] + 0.43 * (c[5] + c[6]);
    rate->c[5] = -binding + 0.69 * c[3] + 1.71 * c[4] - 0.43 * c[5] + 0.69 * c[6];
    rate->c[6] = binding - 1.81 * c[6];
    rate->c[7] = -rate->c[6];
}

OBSERVE {
    sample(y->first, normal(x->c[0], 1));
}
