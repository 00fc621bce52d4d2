/* A pendulum too weak to lift itself, whose whole state is seen. Angle 0 hangs down.
 * As in the published benchmark, the first action has no effect, and the start is charged too. */
#include <nestor/model.h>

STATE(angle, velocity);
ACTION(torque);

INITIAL {
    sample(x->angle, normal(0, 1e-4));
    sample(x->velocity, normal(0, 1e-4));
}

TRANSITION {
    double acceleration = -9.81 * sin(x->angle) + (t > 0 ? u->torque : 0) - 0.001 * x->velocity;
    sample(next->angle, normal(x->angle + dt * x->velocity, 0.01));
    sample(next->velocity, normal(x->velocity + dt * acceleration, 0.01));
}

/* Onto [0, 2 pi). */
static double wrapped(double angle) {
    return angle - 2 * M_PI * floor(angle / (2 * M_PI));
}

REWARD {
    double tilt = wrapped(x->angle) - M_PI;
    double start = last ? 10 * M_PI * M_PI : 0;
    return -0.5 * (10 * tilt * tilt + 0.1 * x->velocity * x->velocity +
                   0.001 * u->torque * u->torque + start);
}
