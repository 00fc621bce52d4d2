/* A Gaussian blob drifts and spreads across walls of both kinds, which are given its exact values.
 */
#include <nestor/pde.h>

FIELDS(c);

static const double DIFFUSION = 0.05, WIND_X = 0.8, WIND_Y = -0.4;

static double variance(double t) {
    return 0.04 + 2 * DIFFUSION * t;
}

static double blob(double x, double y, double t) {
    double across = x - 0.3 - WIND_X * t;
    double up = y - 0.6 - WIND_Y * t;
    return 0.04 / variance(t) * exp(-(across * across + up * up) / (2 * variance(t)));
}

INITIAL {
    f->c = blob(x, y, t);
}

BOUNDARY {
    f->c = blob(x, y, t);
    if (wall == X_HIGH)
        f->c *= -(x - 0.3 - WIND_X * t) / variance(t);
    if (wall == Y_LOW)
        f->c *= (y - 0.6 - WIND_Y * t) / variance(t);
}

FLUX {
    flux_x->c = WIND_X * f->c - DIFFUSION * dx->c;
    flux_y->c = WIND_Y * f->c - DIFFUSION * dy->c;
}
