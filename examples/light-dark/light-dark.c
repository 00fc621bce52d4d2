/* A robot must end at the origin, but sees where it is only near the light, at east = 5. */
#include <nestor/model.h>

STATE(east, north, east_speed, north_speed);
ACTION(east_push, north_push);
OBSERVATION(seen_east, seen_north);

INITIAL {
    sample(x->east, normal(2, 1));
    sample(x->north, normal(2, 1));
    sample(x->east_speed, normal(0, 1e-4));
    sample(x->north_speed, normal(0, 1e-4));
}

TRANSITION {
    sample(next->east, normal(x->east + dt * x->east_speed, 0.01));
    sample(next->north, normal(x->north + dt * x->north_speed, 0.01));
    sample(next->east_speed, normal(x->east_speed + 0.5 * u->east_push, 0.1));
    sample(next->north_speed, normal(x->north_speed + 0.5 * u->north_push, 0.1));
}

OBSERVE {
    double blur = sqrt(5 * (x->east - 5) * (x->east - 5) + 1e-4);
    sample(y->seen_east, normal(x->east, blur));
    sample(y->seen_north, normal(x->north, blur));
}

static double squared(double a, double b) {
    return a * a + b * b;
}

REWARD {
    double effort = squared(x->east_speed, x->north_speed) + squared(u->east_push, u->north_push);
    return -0.0005 * effort - (last ? 5 * squared(x->east, x->north) : 0);
}
