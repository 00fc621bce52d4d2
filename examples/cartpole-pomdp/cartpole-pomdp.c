/* A pole on a cart, of which only positions are seen. Angle 0 hangs down. */
#include <nestor/model.h>

STATE(position, angle, speed, spin);
ACTION(effort);
OBSERVATION(seen_position, sine, cosine);

INITIAL {
    sample(x->position, normal(0, 1e-4));
    sample(x->angle, normal(0, 0.01));
    sample(x->speed, normal(0, 1e-4));
    sample(x->spin, normal(0, 0.01));
}

/* The cart has mass 10, and the pole mass 1 and length 0.5. */
TRANSITION {
    double s = sin(x->angle);
    double c = cos(x->angle);
    double push = 50 * u->effort + 0.5 * x->spin * x->spin * s;
    double cart = (push + 9.81 * s * c) / (10 + s * s);
    double pole = -(push * c + 11 * 9.81 * s) / (0.5 * (10 + s * s));
    sample(next->position, normal(x->position + dt * x->speed, 1e-4));
    sample(next->angle, normal(x->angle + dt * x->spin, 1e-4));
    sample(next->speed, normal(x->speed + dt * cart, 0.01));
    sample(next->spin, normal(x->spin + dt * pole, 0.01));
}

OBSERVE {
    sample(y->seen_position, normal(x->position, 0.01));
    sample(y->sine, normal(sin(x->angle), 0.01));
    sample(y->cosine, normal(cos(x->angle), 0.01));
}

/* Onto [0, 2 pi). Unlike fmod, this vectorises. */
static double wrapped(double angle) {
    return angle - 2 * M_PI * floor(angle / (2 * M_PI));
}

REWARD {
    double tilt = wrapped(x->angle) - M_PI;
    double motion = x->speed * x->speed + x->spin * x->spin;
    return -0.5 * (0.1 * x->position * x->position + tilt * tilt + 0.01 * motion +
                   0.001 * u->effort * u->effort);
}
