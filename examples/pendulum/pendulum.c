/* A rod that swings from one end, driven by a torque. Angle 0 hangs down. */
#include <nestor/model.h>

PARAMS(mass, length);
STATE(angle, velocity);
ACTION(torque);

INITIAL {
    x->angle = 0;
    x->velocity = 0;
}

TRANSITION {
    double gravity = -1.5 * 9.81 / p->length * sin(x->angle);
    double drive = 3 * (u->torque - 0.1 * x->velocity) / (p->mass * p->length * p->length);
    next->angle = x->angle + dt * x->velocity;
    sample(next->velocity, normal(x->velocity + dt * (gravity + drive), 0.1 * sqrt(dt)));
}
