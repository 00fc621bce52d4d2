/* A mass on a line, of which only a noisy position is seen. The best controller is known exactly.
 */
#include <nestor/model.h>

STATE(position, velocity);
ACTION(push);
OBSERVATION(reading);

INITIAL {
    sample(x->position, normal(1, 0.1));
    sample(x->velocity, normal(0, 0.1));
}

TRANSITION {
    sample(next->position, normal(x->position + dt * x->velocity, 0.01));
    sample(next->velocity, normal(x->velocity + dt * u->push, sqrt(0.001)));
}

OBSERVE {
    sample(y->reading, normal(x->position, sqrt(0.001)));
}

REWARD {
    return -0.5 * (x->position * x->position + 0.1 * x->velocity * x->velocity +
                   0.001 * u->push * u->push);
}
