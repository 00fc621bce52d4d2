#include "numerics/mixture.h"

#include "base/doubles.h"
#include "base/statistics.h"
#include "kernel/linalg/algebra.h"
#include "model/problem.h"

enum { EM_ITERATIONS = 12 };

static const double FREEDOM = 8;

/* Points and components with smaller weights than these are dropped. */
static const double MIN_POINT_WEIGHT = 1e-7;
static const double MIN_SHARE = 1e-5;

static double *component_of(Mixture mixture, int index) {
    return NK_ROW(mixture.values, index, mixture_component_length(mixture.size));
}

static double *unused_component(Mixture mixture) {
    for (int k = 0; k < mixture.capacity; k++)
        if (*component_of(mixture, k) == 0)
            return component_of(mixture, k);
    return NULL;
}

static void set_component(int size, double share, const double *mean, const double *covariance,
                          double *component) {
    double *factor = component + 1 + size;
    component[0] = share;
    copy_doubles(component + 1, mean, (size_t)size);
    copy_doubles(factor, covariance, (size_t)size * (size_t)size);
    nk_cholesky(factor, size);
}

void mixture_add(Mixture mixture, double share, const double *mean, const double *covariance) {
    double *component = unused_component(mixture);
    if (component)
        set_component(mixture.size, share, mean, covariance, component);
}

/* The log of a component's weight times its density. */
static double log_term(Mixture mixture, int index, double widening, const double *point) {
    const double *component = component_of(mixture, index);
    int size = mixture.size;
    const double *factor = component + 1 + size;
    if (component[0] == 0)
        return -INFINITY;
    double log_peak = log(component[0]) + nestor_log_gamma(0.5 * (FREEDOM + size)) -
                      nestor_log_gamma(0.5 * FREEDOM) - 0.5 * size * log(FREEDOM * M_PI);
    for (int i = 0; i < size; i++)
        log_peak -= log(widening * NK_CELL(factor, i, size, i));
    double distance =
        ellipsoid_distance(size, factor, component + 1, point) / (widening * widening);
    return log_peak - 0.5 * (FREEDOM + size) * log1p(distance / FREEDOM);
}

void mixture_add_near(Mixture mixture, double share, const double *point) {
    size_t size = (size_t)mixture.size;
    double *component = unused_component(mixture);
    int nearest = 0;
    for (int k = 1; k < mixture.capacity; k++)
        nearest =
            log_term(mixture, k, 1, point) > log_term(mixture, nearest, 1, point) ? k : nearest;
    if (!component)
        return;
    component[0] = share;
    copy_doubles(component + 1, point, size);
    copy_doubles(component + 1 + size, component_of(mixture, nearest) + 1 + size, size * size);
    scale_doubles(component + 1 + size, M_SQRT1_2, size * size);
}

void mixture_normalise(Mixture mixture, double even) {
    double total = 0;
    int used = 0;
    for (int k = 0; k < mixture.capacity; k++) {
        total += *component_of(mixture, k);
        used += *component_of(mixture, k) > 0;
    }
    for (int k = 0; k < mixture.capacity; k++) {
        double *share = component_of(mixture, k);
        *share = *share > 0 ? (1 - even) * *share / total + even / used : 0;
    }
}

void mixture_draw(Mixture mixture, double widening, NestorStream *stream, double *point) {
    const double *chosen = NULL;
    double left = nestor_random_unit(stream);
    for (int k = 0; k < mixture.capacity && (left > 0 || !chosen); k++) {
        const double *component = component_of(mixture, k);
        chosen = component[0] > 0 ? component : chosen;
        left -= component[0];
    }
    if (!chosen)
        return;
    double noise[PROBLEM_MAX_UNKNOWNS];
    double scale = widening * sqrt(0.5 * FREEDOM / nestor_random_unit_gamma(stream, 0.5 * FREEDOM));
    for (int i = 0; i < mixture.size; i++)
        noise[i] = scale * nestor_random_normal(stream);
    copy_doubles(point, chosen + 1, (size_t)mixture.size);
    ellipsoid_shift(mixture.size, chosen + 1 + mixture.size, noise, point);
}

double mixture_log_density(Mixture mixture, double widening, const double *point) {
    double sum = -INFINITY;
    for (int k = 0; k < mixture.capacity; k++)
        sum = log_add(sum, log_term(mixture, k, widening, point));
    return sum;
}

/* A component's weighted sums over the points, centred on its current mean. */
typedef struct {
    double weight, squared_weight;
    double *first, *second; /* [size], and the lower triangle of [size][size] */
} Moments;

/* The E step for one point. log_terms[capacity] is scratch. */
static void add_point(Mixture mixture, const double *point, double weight, double *term,
                      Moments *moments) {
    int size = mixture.size;
    double total = -INFINITY;
    for (int k = 0; k < mixture.capacity; k++)
        total = log_add(total, term[k] = log_term(mixture, k, 1, point));
    for (int k = 0; k < mixture.capacity; k++) {
        double own = weight * exp(term[k] - total);
        const double *mean = component_of(mixture, k) + 1;
        if (!(own > 0))
            continue;
        moments[k].weight += own;
        moments[k].squared_weight += own * weight;
        for (int i = 0; i < size; i++) {
            double deviation = own * (point[i] - mean[i]);
            moments[k].first[i] += deviation;
            for (int j = 0; j <= i; j++)
                NK_CELL(moments[k].second, i, size, j) += deviation * (point[j] - mean[j]);
        }
    }
}

/* The M step, which takes the weighted covariance as the scale matrix. A few points cannot
 * determine it, so it is shrunk towards that of `previous`, the component before the fit. */
static void update_component(int size, Moments moments, const double *before, double *component) {
    if (!(moments.weight > MIN_SHARE)) {
        component[0] = 0;
        return;
    }
    double points = moments.weight * moments.weight / moments.squared_weight;
    double trust = points / (points + 2 + 0.25 * size * size);
    const double *factor = before + 1 + size;
    scale_doubles(moments.first, 1 / moments.weight, (size_t)size);
    for (int i = 0; i < size; i++) {
        for (int j = 0; j <= i; j++) {
            double *entry = NK_ROW(moments.second, i, size) + j;
            *entry = trust * (*entry / moments.weight - moments.first[i] * moments.first[j]) +
                     (1 - trust) * nk_dot(NK_ROW(factor, i, size), NK_ROW(factor, j, size), j + 1);
        }
    }
    add_doubles(moments.first, 1, component + 1, (size_t)size);
    set_component(size, moments.weight, moments.first, moments.second, component);
}

void mixture_fit(Mixture mixture, const double *point, size_t stride, const double *weight,
                 int count) {
    size_t size = (size_t)mixture.size;
    size_t length = mixture_component_length(mixture.size);
    Arena arena = {0};
    Mixture before = mixture;
    before.values = (double *)arena_copy(&arena, mixture.values,
                                         (size_t)mixture.capacity * length * sizeof(double));
    double *sums = ARENA_NEW(&arena, double, (size_t)mixture.capacity *length);
    double *term = ARENA_NEW(&arena, double, mixture.capacity);
    Moments *moments = ARENA_NEW(&arena, Moments, mixture.capacity);
    for (int iteration = 0; iteration < EM_ITERATIONS; iteration++) {
        clear_doubles(sums, (size_t)mixture.capacity * length);
        for (int k = 0; k < mixture.capacity; k++)
            moments[k] = (Moments){0, 0, NK_ROW(sums, k, length), NK_ROW(sums, k, length) + size};
        for (int i = 0; i < count; i++)
            if (weight[i] > MIN_POINT_WEIGHT)
                add_point(mixture, NK_ROW(point, i, stride), weight[i], term, moments);
        for (int k = 0; k < mixture.capacity; k++)
            update_component(mixture.size, moments[k], component_of(before, k),
                             component_of(mixture, k));
    }
    arena_release(&arena);
}
