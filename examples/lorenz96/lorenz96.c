/* Lorenz's model of the weather round a circle of latitude, with a reading at each of 40 sites.
 * lorenz96.csv is from `nestor simulate`, which keeps the true state beside the readings. */
#include <nestor/model.h>

enum { SITES = 40 };

PARAMS(forcing, reading_sd);
STATE(wind[SITES]);
OBSERVATION(reading[SITES]);

/* out = start + span x the rate of change at `wind` */
static void advance(double *out, const double *start, double span, const double *wind,
                    double forcing) {
    for (int i = 0; i < SITES; i++) {
        double carried =
            (wind[(i + 1) % SITES] - wind[(i + SITES - 2) % SITES]) * wind[(i + SITES - 1) % SITES];
        out[i] = start[i] + span * (carried - wind[i] + forcing);
    }
}

INITIAL {
    for (int i = 0; i < SITES; i++)
        sample(x->wind[i], normal(2, 3));
}

/* The midpoint rule, with no noise. */
TRANSITION {
    double halfway[SITES];
    advance(halfway, x->wind, dt / 2, x->wind, p->forcing);
    advance(next->wind, x->wind, dt, halfway, p->forcing);
}

OBSERVE {
    for (int i = 0; i < SITES; i++)
        sample(y->reading[i], normal(x->wind[i], p->reading_sd));
}
