/* A linear model with a hidden state, whose transition can only be simulated. */
#include <nestor/model.h>

PARAMS(gain, bias);
STATE(level);
ACTION(inflow);
OBSERVATION(gauge);

TRANSITION {
    next->level = 0.8 * x->level + p->gain * u->inflow + draw(normal(0, 0.3));
}

OBSERVE {
    sample(y->gauge, normal(x->level + p->bias, 0.5));
}
