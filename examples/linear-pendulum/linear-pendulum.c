/* A pendulum whose acceleration is linear in its parameters, so that its posterior is normal and
 * the information in any experiment has a closed form. Angle 0 hangs down. */
#include <nestor/model.h>

PARAMS(stiffness, damping, gain);
STATE(angle, velocity);
ACTION(torque);

INITIAL {
    x->angle = 0;
    x->velocity = 0;
}

TRANSITION {
    double acceleration =
        -p->stiffness * sin(x->angle) - p->damping * x->velocity + p->gain * u->torque;
    next->angle = x->angle + dt * x->velocity;
    sample(next->velocity, normal(x->velocity + dt * acceleration, 0.1 * sqrt(dt)));
}
