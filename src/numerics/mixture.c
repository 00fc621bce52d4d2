#include "numerics/mixture.h"

#include "base/doubles.h"
#include "base/statistics.h"
#include "kernel/linalg/small_dense.h"
#include "model/problem.h"

enum { EM_ITERATIONS = 12 };

static const double DOF = 8;

/* Points and components with smaller weights than these are dropped. */
static const double MIN_POINT_WEIGHT = 1e-7;
static const double MIN_COMPONENT_WEIGHT = 1e-5;

static double *component_of(Mixture mixture, int index) {
    return NK_ROW(mixture.values, index, mixture_component_length(mixture.size));
}

static double *unused_component(Mixture mixture) {
    for (int k = 0; k < mixture.capacity; k++)
        if (*component_of(mixture, k) == 0)
            return component_of(mixture, k);
    return NULL;
}

static void set_component(int size, double weight, const double *mean, const double *covariance,
                          double *component) {
    double *cholesky = component + 1 + size;
    component[0] = weight;
    copy_doubles(component + 1, mean, (size_t)size);
    copy_doubles(cholesky, covariance, (size_t)size * (size_t)size);
    nk_cholesky(cholesky, size);
}

void mixture_add(Mixture mixture, double weight, const double *mean, const double *covariance) {
    double *component = unused_component(mixture);
    if (component)
        set_component(mixture.size, weight, mean, covariance, component);
}

/* The log of a component's weight times its density. */
static double log_weighted_density(Mixture mixture, int index, double inflation,
                                   const double *point) {
    const double *component = component_of(mixture, index);
    int size = mixture.size;
    const double *cholesky = component + 1 + size;
    if (component[0] == 0)
        return -INFINITY;
    double log_constant = log(component[0]) + nestor_log_gamma(0.5 * (DOF + size)) -
                          nestor_log_gamma(0.5 * DOF) - 0.5 * size * log(DOF * M_PI);
    for (int i = 0; i < size; i++)
        log_constant -= log(inflation * NK_CELL(cholesky, i, size, i));
    double distance =
        gaussian_squared_distance(size, cholesky, component + 1, point) / (inflation * inflation);
    return log_constant - 0.5 * (DOF + size) * log1p(distance / DOF);
}

void mixture_add_near(Mixture mixture, double weight, const double *point) {
    size_t size = (size_t)mixture.size;
    double *component = unused_component(mixture);
    int nearest = 0;
    for (int k = 1; k < mixture.capacity; k++)
        nearest = log_weighted_density(mixture, k, 1, point) >
                          log_weighted_density(mixture, nearest, 1, point)
                      ? k
                      : nearest;
    if (!component)
        return;
    component[0] = weight;
    copy_doubles(component + 1, point, size);
    copy_doubles(component + 1 + size, component_of(mixture, nearest) + 1 + size, size * size);
    scale_doubles(component + 1 + size, M_SQRT1_2, size * size);
}

void mixture_normalise(Mixture mixture, double uniform_fraction) {
    double total = 0;
    int used = 0;
    for (int k = 0; k < mixture.capacity; k++) {
        total += *component_of(mixture, k);
        used += *component_of(mixture, k) > 0;
    }
    for (int k = 0; k < mixture.capacity; k++) {
        double *weight = component_of(mixture, k);
        *weight =
            *weight > 0 ? (1 - uniform_fraction) * *weight / total + uniform_fraction / used : 0;
    }
}

void mixture_draw(Mixture mixture, double inflation, NestorStream *stream, double *point) {
    const double *chosen = NULL;
    double remaining = nestor_random_uniform(stream);
    for (int k = 0; k < mixture.capacity && (remaining > 0 || !chosen); k++) {
        const double *component = component_of(mixture, k);
        chosen = component[0] > 0 ? component : chosen;
        remaining -= component[0];
    }
    if (!chosen)
        return;
    double noise[PROBLEM_MAX_UNKNOWNS];
    double scale = inflation * sqrt(0.5 * DOF / nestor_random_standard_gamma(stream, 0.5 * DOF));
    for (int i = 0; i < mixture.size; i++)
        noise[i] = scale * nestor_random_normal(stream);
    copy_doubles(point, chosen + 1, (size_t)mixture.size);
    gaussian_add_noise(mixture.size, chosen + 1 + mixture.size, noise, point);
}

double mixture_log_density(Mixture mixture, double inflation, const double *point) {
    double sum = -INFINITY;
    for (int k = 0; k < mixture.capacity; k++)
        sum = log_add(sum, log_weighted_density(mixture, k, inflation, point));
    return sum;
}

/* A component's weighted sums over the points, centred on its current mean. */
typedef struct {
    double weight, squared_weight;
    double *first, *second; /* [size], and the lower triangle of [size][size] */
} Moments;

/* The E step for one point. log_terms[capacity] is scratch. */
static void accumulate_point(Mixture mixture, const double *point, double weight, double *log_terms,
                             Moments *moments) {
    int size = mixture.size;
    double log_total = -INFINITY;
    for (int k = 0; k < mixture.capacity; k++)
        log_total = log_add(log_total, log_terms[k] = log_weighted_density(mixture, k, 1, point));
    for (int k = 0; k < mixture.capacity; k++) {
        double responsibility = weight * exp(log_terms[k] - log_total);
        const double *mean = component_of(mixture, k) + 1;
        if (!(responsibility > 0))
            continue;
        moments[k].weight += responsibility;
        moments[k].squared_weight += responsibility * weight;
        for (int i = 0; i < size; i++) {
            double deviation = responsibility * (point[i] - mean[i]);
            moments[k].first[i] += deviation;
            for (int j = 0; j <= i; j++)
                NK_CELL(moments[k].second, i, size, j) += deviation * (point[j] - mean[j]);
        }
    }
}

/* The M step, which takes the weighted covariance as the scale matrix. A few points cannot
 * determine it, so it is shrunk towards that of `previous`, the component before the fit. */
static void update_component(int size, Moments moments, const double *previous, double *component) {
    if (!(moments.weight > MIN_COMPONENT_WEIGHT)) {
        component[0] = 0;
        return;
    }
    double ess = moments.weight * moments.weight / moments.squared_weight;
    double data_weight = ess / (ess + 2 + 0.25 * size * size);
    const double *cholesky = previous + 1 + size;
    scale_doubles(moments.first, 1 / moments.weight, (size_t)size);
    for (int i = 0; i < size; i++) {
        for (int j = 0; j <= i; j++) {
            double *entry = NK_ROW(moments.second, i, size) + j;
            *entry = data_weight * (*entry / moments.weight - moments.first[i] * moments.first[j]) +
                     (1 - data_weight) *
                         nk_dot(NK_ROW(cholesky, i, size), NK_ROW(cholesky, j, size), j + 1);
        }
    }
    add_doubles(moments.first, 1, component + 1, (size_t)size);
    set_component(size, moments.weight, moments.first, moments.second, component);
}

void mixture_fit(Mixture mixture, const double *point, size_t stride, const double *weight,
                 int count) {
    size_t size = (size_t)mixture.size;
    size_t length = mixture_component_length(mixture.size);
    SCOPED_ARENA(arena);
    Mixture previous = mixture;
    previous.values = (double *)arena_copy(&arena, mixture.values,
                                           (size_t)mixture.capacity * length * sizeof(double));
    double *sums = ARENA_NEW(&arena, double, (size_t)mixture.capacity *length);
    double *log_terms = ARENA_NEW(&arena, double, mixture.capacity);
    Moments *moments = ARENA_NEW(&arena, Moments, mixture.capacity);
    for (int iteration = 0; iteration < EM_ITERATIONS; iteration++) {
        clear_doubles(sums, (size_t)mixture.capacity * length);
        for (int k = 0; k < mixture.capacity; k++)
            moments[k] = (Moments){0, 0, NK_ROW(sums, k, length), NK_ROW(sums, k, length) + size};
        for (int i = 0; i < count; i++)
            if (weight[i] > MIN_POINT_WEIGHT)
                accumulate_point(mixture, NK_ROW(point, i, stride), weight[i], log_terms, moments);
        for (int k = 0; k < mixture.capacity; k++)
            update_component(mixture.size, moments[k], component_of(previous, k),
                             component_of(mixture, k));
    }
}
