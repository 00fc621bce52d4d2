/* An aircraft finds itself on a map from the height of the ground below, which it gets from its
 * radar and its barometer. Distances are in km, heights in m, and times in minutes. The map is made
 * up, and terrain.csv is from `nestor simulate`, which keeps the true track beside the readings. */
#include <nestor/model.h>

PARAMS(gusts, reading_sd);
STATE(east, north, east_speed, north_speed);
OBSERVATION(ground);

static double height_at(double east, double north) {
    return 400 + 180 * sin(0.45 * east + 0.2 * north) + 120 * cos(0.7 * north - 0.3 * east) +
           50 * sin(1.3 * east) * cos(1.1 * north);
}

INITIAL {
    sample(x->east, normal(0, 3));
    sample(x->north, normal(0, 3));
    sample(x->east_speed, normal(3, 0.2));
    sample(x->north_speed, normal(1, 0.2));
}

TRANSITION {
    sample(next->east, normal(x->east + dt * x->east_speed, 0.1 * sqrt(dt)));
    sample(next->north, normal(x->north + dt * x->north_speed, 0.1 * sqrt(dt)));
    sample(next->east_speed, normal(x->east_speed, p->gusts * sqrt(dt)));
    sample(next->north_speed, normal(x->north_speed, p->gusts * sqrt(dt)));
}

OBSERVE {
    sample(y->ground, normal(height_at(x->east, x->north), p->reading_sd));
}
