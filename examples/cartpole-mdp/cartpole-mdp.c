/* A pole on a cart, whose whole state is seen. Angle 0 hangs down.
 * As in the published benchmark, the first action has no effect, and the start is charged too. */
#include <nestor/model.h>

STATE(position, angle, speed, spin);
ACTION(force);

INITIAL {
    sample(x->position, normal(0, 1e-4));
    sample(x->angle, normal(0, 1e-4));
    sample(x->speed, normal(0, 1e-4));
    sample(x->spin, normal(0, 1e-4));
}

/* The cart has mass 10, and the pole mass 1 and length 0.5. */
TRANSITION {
    double s = sin(x->angle);
    double c = cos(x->angle);
    double push = (t > 0 ? u->force : 0) + 0.5 * x->spin * x->spin * s;
    double cart = (push + 9.81 * s * c) / (10 + s * s);
    double pole = -(push * c + 11 * 9.81 * s) / (0.5 * (10 + s * s));
    sample(next->position, normal(x->position + dt * x->speed, 0.01));
    sample(next->angle, normal(x->angle + dt * x->spin, 0.01));
    sample(next->speed, normal(x->speed + dt * cart, 0.01));
    sample(next->spin, normal(x->spin + dt * pole, 0.01));
}

/* Onto [0, 2 pi). */
static double wrapped(double angle) {
    return angle - 2 * M_PI * floor(angle / (2 * M_PI));
}

REWARD {
    double tilt = wrapped(x->angle) - M_PI;
    double motion = x->speed * x->speed + x->spin * x->spin;
    double start = last ? 10 * M_PI * M_PI : 0;
    return -0.5 * (x->position * x->position + 10 * tilt * tilt + 0.1 * motion +
                   0.001 * u->force * u->force + start);
}
