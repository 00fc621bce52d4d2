/* A pendulum too weak to lift itself, seen through the position of its tip. Angle 0 hangs down. */
#include <nestor/model.h>

STATE(angle, velocity);
ACTION(effort);
OBSERVATION(sine, cosine);

INITIAL {
    sample(x->angle, normal(0, 0.01));
    sample(x->velocity, normal(0, 0.01));
}

TRANSITION {
    double acceleration = -1.5 * 9.81 * sin(x->angle) + 3 * (2 * u->effort - 0.001 * x->velocity);
    sample(next->angle, normal(x->angle + dt * x->velocity, 1e-4));
    sample(next->velocity, normal(x->velocity + dt * acceleration, 0.01));
}

OBSERVE {
    sample(y->sine, normal(sin(x->angle), 0.01));
    sample(y->cosine, normal(cos(x->angle), 0.01));
}

/* Onto [0, 2 pi). Unlike fmod, this vectorises. */
static double wrapped(double angle) {
    return angle - 2 * M_PI * floor(angle / (2 * M_PI));
}

REWARD {
    double tilt = wrapped(x->angle) - M_PI;
    return -0.5 * (tilt * tilt + 0.01 * x->velocity * x->velocity + 0.001 * u->effort * u->effort);
}
