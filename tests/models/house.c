/* A heated building, whose hidden state has no noise. Degrees, hours and kW. */
#include <nestor/model.h>

PARAMS(air_lag, wall_lag, gain);
STATE(air, wall); /* above the outside */
ACTION(power);
OBSERVATION(reading);

TRANSITION {
    next->air = x->air + dt * ((x->wall - x->air) / p->air_lag + p->gain * u->power);
    next->wall = x->wall + dt * (x->air - 2 * x->wall) / p->wall_lag;
}

OBSERVE {
    sample(y->reading, normal(x->air, 0.2));
}
