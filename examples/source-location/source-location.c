/* Two sources in a plane. A probe reads the log of their summed intensity, with noise. */
#include <nestor/model.h>

PARAMS(first[2], second[2]);
ACTION(probe[2]);
OBSERVATION(log_intensity);

static double softened_square(const double *source, const double *probe) {
    double east = probe[0] - source[0];
    double north = probe[1] - source[1];
    return 1e-4 + east * east + north * north;
}

OBSERVE {
    double a = softened_square(p->first, u->probe);
    double b = softened_square(p->second, u->probe);
    sample(y->log_intensity, normal(log(0.1 + (a + b) / (a * b)), 0.5));
}
