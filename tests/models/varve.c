/* The thickness of glacial varves: gamma noise around a hidden autoregression. */
#include <nestor/model.h>

PARAMS(phi, tau);
STATE(level);
OBSERVATION(thickness);

INITIAL {
    sample(x->level, normal(0, 1 / sqrt(p->tau * (1 - p->phi * p->phi))));
}

TRANSITION {
    sample(next->level, normal(p->phi * x->level, 1 / sqrt(p->tau)));
}

OBSERVE {
    sample(y->thickness, gamma(6.25, 0.256 * exp(-x->level)));
}
