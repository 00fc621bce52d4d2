#include "numerics/pareto.h"

#include "base/arena.h"
#include "base/sorting.h"
#include "base/statistics.h"

#include <math.h>

/* The maximum likelihood shape, given theta = -shape / scale. */
static double profile_shape(double theta, const double *excess, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += log1p(-theta * excess[i]);
    return sum / count;
}

/* Averages theta over a grid, weighted by its profile likelihood. excess[count] is ascending. */
static double fit_shape(const double *excess, int count) {
    int grid_points = 30 + (int)sqrt(count);
    double quartile = excess[(count + 2) / 4 - 1];
    double log_total = -INFINITY;
    double mean_theta = 0;
    if (!(quartile > 0))
        return INFINITY;
    for (int i = 0; i < grid_points; i++) {
        double theta = 1 / excess[count - 1] + (1 - sqrt(grid_points / (i + 0.5))) / (3 * quartile);
        double shape = profile_shape(theta, excess, count);
        double log_likelihood = count * (log(-theta / shape) - shape - 1);
        if (!isfinite(log_likelihood))
            continue;
        log_total = log_add(log_total, log_likelihood);
        mean_theta += exp(log_likelihood - log_total) * (theta - mean_theta);
    }
    /* The weak prior of Vehtari et al. counts as ten observations with a shape of 1/2. */
    return (count * profile_shape(mean_theta, excess, count) + 5) / (count + 10);
}

double pareto_tail_shape(const double *weight, int count) {
    int tail = (int)fmin(0.2 * count, 3 * sqrt(count));
    if (tail < 5)
        return INFINITY;
    SCOPED_ARENA(arena);
    double *sorted = (double *)arena_copy(&arena, weight, (size_t)count * sizeof *weight);
    sort_doubles(sorted, (size_t)count);
    for (int i = count - tail; i < count; i++)
        sorted[i] -= sorted[count - tail - 1];
    return fit_shape(sorted + count - tail, tail);
}
