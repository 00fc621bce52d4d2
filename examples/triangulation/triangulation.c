/* A craft that can only turn must end at the origin, and sees only its bearing from there. */
#include <nestor/model.h>

STATE(east, east_speed, north, north_speed);
ACTION(rudder);
OBSERVATION(bearing);

INITIAL {
    sample(x->east, normal(-200, 10));
    sample(x->east_speed, normal(12, 0.01));
    sample(x->north, normal(100, 10));
    sample(x->north_speed, normal(-6, 0.01));
}

TRANSITION {
    double turn = M_PI / 15 * u->rudder * dt;
    sample(next->east, normal(x->east + dt * x->east_speed, 0.01));
    sample(next->east_speed, normal(x->east_speed - turn * x->north_speed, 0.1));
    sample(next->north, normal(x->north + dt * x->north_speed, 0.01));
    sample(next->north_speed, normal(x->north_speed + turn * x->east_speed, 0.1));
}

OBSERVE {
    sample(y->bearing, normal(atan(x->north / x->east), M_PI / 18));
}

REWARD {
    double miss = x->east * x->east + x->north * x->north;
    return -0.002 * u->rudder * u->rudder - (last ? 0.1 * miss : 0);
}
