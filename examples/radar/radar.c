/* A buoy drifts in a current, and a radar fixes its range and bearing far more sharply than its
 * drift can be foretold. Distances are in km, and times in hours. radar.csv is from `nestor
 * simulate`. */
#include <nestor/model.h>

PARAMS(drift_sd, range_sd, bearing_sd);
STATE(east, north);
OBSERVATION(range, bearing);

INITIAL {
    sample(x->east, normal(30, 1));
    sample(x->north, normal(0, 1));
}

TRANSITION {
    double sd = p->drift_sd * sqrt(dt);
    sample(next->east, normal(x->east - 0.1 * dt * x->north, sd));
    sample(next->north, normal(x->north + 0.1 * dt * (x->east - 27), sd));
}

OBSERVE {
    sample(y->range, normal(sqrt(x->east * x->east + x->north * x->north), p->range_sd));
    sample(y->bearing, normal(atan2(x->north, x->east), p->bearing_sd));
}
