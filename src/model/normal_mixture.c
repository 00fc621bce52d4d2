/* EM (Dempster, Laird and Rubin, 1977), with components added by splitting. Each component's
 * covariance is a chain of regressions, of every coordinate on a few earlier ones or on all of them
 * (Pourahmadi, 1999). Unlike shrinkage, that saves parameters without thickening a thin ridge. */
#include "model/normal_mixture.h"

#include "base/doubles.h"
#include "kernel/linalg/matrix.h"
#include "kernel/linalg/small_dense.h"

enum {
    MAX_COMPONENTS = 64,
    MAX_REGRESSORS = 16, /* in forward selection */
    MIN_POINTS = 8,      /* distinct points in a component */
    MIN_POINTS_TO_SPLIT = 40,
    TRIAL_ITERATIONS = 4,
    MAX_ITERATIONS = 40,
    POWER_ITERATIONS = 12
};

/* The gains in held-out log likelihood, in nats, that justify going beyond a single normal, and
 * then each larger mixture. Every component slows every use of the mixture. */
static const double MIN_GAIN = 3;
static const double GAIN_PER_COMPONENT = 0.15;

/* EM stops when an iteration gains less than this many nats per point. */
static const double CONVERGED_GAIN = 1e-4;

/* The search stops growing the mixture once it has done this many multiplications. */
static const double MAX_FLOPS = 1e10;

/* Unlike nk_dot, this is vectorised. BLAS is avoided, since it may still have several threads when
 * a prior is fitted, and every rank must get the same bits. */
static double dot(const double *first, const double *second, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += first[i] * second[i];
    return sum;
}

static double sum_of(const double *values, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

NkNormalMixture mixture_create(Arena *arena, int dim, int components) {
    return (NkNormalMixture){components, ARENA_NEW(arena, NkMixtureComponent, components),
                             ARENA_NEW(arena, double, components *dim *dim),
                             ARENA_NEW(arena, double, components *dim)};
}

static void whiten_coordinate(NkNormalMixture mixture, int component, int coordinate,
                              PointSet points, double *residual) {
    int row = component * points.dimension + coordinate;
    NkMatrix factor = nk_matrix(NK_ROW(mixture.factor, row, points.dimension), 1, coordinate + 1);
    NkMatrix values = {(double *)points.value, coordinate + 1, points.count, points.stride, 1};
    nk_fill(residual, -mixture.offset[row], points.count);
    nk_multiply(nk_matrix(residual, 1, points.count), 1, factor, values, true);
}

void mixture_whiten(NkNormalMixture mixture, int component, PointSet points, double *residual) {
    for (int i = 0; i < points.dimension; i++)
        whiten_coordinate(mixture, component, i, points, NK_ROW(residual, i, points.count));
}

void mixture_e_step(NkNormalMixture mixture, PointSet points, double *responsibility,
                    double *log_density) {
    int count = points.count;
    SCOPED_ARENA(arena);
    double *residual = ARENA_NEW(&arena, double, count);
    double *sum = ARENA_NEW(&arena, double, count);
    nk_fill(log_density, -DBL_MAX, count);
    for (int k = 0; k < mixture.count; k++) {
        double *term = NK_ROW(responsibility, k, count);
        nk_fill(term, mixture.component[k].log_normaliser, count);
        for (int i = 0; i < points.dimension; i++) {
            whiten_coordinate(mixture, k, i, points, residual);
            for (int n = 0; n < count; n++)
                term[n] -= 0.5 * residual[n] * residual[n];
        }
        for (int n = 0; n < count; n++)
            log_density[n] = term[n] > log_density[n] ? term[n] : log_density[n];
    }
    /* A negligible responsibility is made exactly 0, so that the M-step can skip its point. */
    for (int k = 0; k < mixture.count; k++) {
        double *term = NK_ROW(responsibility, k, count);
        for (int n = 0; n < count; n++) {
            double log_ratio = term[n] - log_density[n];
            term[n] = log_ratio > -12 ? nestor_exp_weight(log_ratio) : 0;
            sum[n] += term[n];
        }
    }
    for (int k = 0; k < mixture.count; k++)
        for (int n = 0; n < count; n++)
            NK_ROW(responsibility, k, count)[n] /= sum[n];
    for (int n = 0; n < count; n++)
        log_density[n] += nestor_log_positive(sum[n]);
}

typedef struct {
    int dimension;
    /* Sums of responsibilities: over all points, and over distinct ones. */
    double mass, distinct_points;
    double *mean;       /* [dimension] */
    double *covariance; /* [dimension][dimension] */
} Moments;

static Moments find_moments(Arena *arena, PointSet points, const double *responsibility,
                            double *flops) {
    int dim = points.dimension;
    Moments moments = {dim, sum_of(responsibility, points.count),
                       dot(responsibility, points.inverse_copies, points.count),
                       ARENA_NEW(arena, double, dim), ARENA_NEW(arena, double, dim *dim)};
    int *index = ARENA_NEW(arena, int, points.count);
    double *sqrt_weight = ARENA_NEW(arena, double, points.count);
    int used = 0;
    for (int n = 0; n < points.count; n++) {
        index[used] = n;
        used += responsibility[n] > 0;
    }
    for (int n = 0; n < used; n++)
        sqrt_weight[n] = sqrt(responsibility[index[n]] / moments.mass);
    double *centred = ARENA_NEW(arena, double, dim *used);
    for (int i = 0; i < dim; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        double *row = NK_ROW(centred, i, used);
        moments.mean[i] = dot(responsibility, value, points.count) / moments.mass;
        for (int n = 0; n < used; n++)
            row[n] = (value[index[n]] - moments.mean[i]) * sqrt_weight[n];
        for (int j = 0; j <= i; j++)
            NK_CELL(moments.covariance, i, dim, j) = NK_CELL(moments.covariance, j, dim, i) =
                dot(row, NK_ROW(centred, j, used), used);
    }
    *flops += 0.5 * dim * dim * (used + points.count);
    return moments;
}

typedef struct {
    int regressors;
    double variance; /* of the residual */
} Regression;

/* Forward selection among the coordinates before `target`, by the risk inflation criterion (Foster
 * and George, 1994). Sets the first `target` coefficients, which must start as 0. */
static Regression forward_select(Moments moments, int target, double *scratch,
                                 double *coefficient) {
    int dim = moments.dimension;
    /* Each coordinate's variance and its covariance with the target, given the regressors chosen so
     * far; and columns [MAX_REGRESSORS][dim] of a pivoted Cholesky factor. */
    double *variance = scratch;
    double *covariance = variance + dim;
    double *column = covariance + dim;
    int chosen[MAX_REGRESSORS];
    for (int j = 0; j <= target; j++) {
        variance[j] = NK_CELL(moments.covariance, j, dim, j);
        covariance[j] = NK_CELL(moments.covariance, target, dim, j);
    }
    int count = 0;
    for (; count < MAX_REGRESSORS && count < target && count + 1 < moments.distinct_points / 4;
         count++) {
        int best = -1;
        double explained =
            variance[target] * -expm1(-(2 + 2 * log(target)) / moments.distinct_points);
        for (int j = 0; j < target; j++) {
            if (variance[j] > 1e-13 * NK_CELL(moments.covariance, j, dim, j) &&
                covariance[j] * covariance[j] > explained * variance[j]) {
                explained = covariance[j] * covariance[j] / variance[j];
                best = j;
            }
        }
        if (best < 0)
            break;
        double *pivot_column = NK_ROW(column, count, dim);
        copy_doubles(pivot_column, NK_ROW(moments.covariance, best, dim), (size_t)target + 1);
        for (int k = 0; k < count; k++)
            add_doubles(pivot_column, -NK_CELL(column, k, dim, best), NK_ROW(column, k, dim),
                        (size_t)target + 1);
        scale_doubles(pivot_column, 1 / sqrt(variance[best]), (size_t)target + 1);
        for (int j = 0; j <= target; j++) {
            variance[j] = fmax(variance[j] - pivot_column[j] * pivot_column[j], 0);
            covariance[j] -= pivot_column[j] * pivot_column[target];
        }
        chosen[count] = best;
    }
    for (int k = count - 1; k >= 0; k--) {
        const double *pivot_column = NK_ROW(column, k, dim);
        coefficient[chosen[k]] = (pivot_column[target] - dot(pivot_column, coefficient, target)) /
                                 pivot_column[chosen[k]];
    }
    return (Regression){count, variance[target]};
}

/* The variance of a new point's residual, which is Akaike's final prediction error. */
static double predictive_variance(Regression regression, double points) {
    double fitted = regression.regressors + 1;
    return regression.variance * (points + fitted) / fmax(points - fitted - 1, 1);
}

/* Sets one component from its points' moments. */
static void fit_component(Arena *arena, Moments moments, NkNormalMixture mixture, int component) {
    int dim = moments.dimension;
    double *cholesky = ARENA_NEW(arena, double, dim *dim);
    double *scratch = ARENA_NEW(arena, double, (MAX_REGRESSORS + 2) * dim);
    copy_doubles(cholesky, moments.covariance, (size_t)dim * (size_t)dim);
    nk_cholesky(cholesky, dim);
    double log_determinant = 0;
    for (int i = 0; i < dim; i++) {
        double *factor = NK_ROW(mixture.factor, component * dim + i, dim);
        const double *row = NK_ROW(cholesky, i, dim);
        clear_doubles(factor, (size_t)dim);
        double sparse_variance = predictive_variance(forward_select(moments, i, scratch, factor),
                                                     moments.distinct_points);
        double full_variance =
            predictive_variance((Regression){i, row[i] * row[i]}, moments.distinct_points);
        bool use_full = full_variance < sparse_variance && moments.distinct_points > 2 * i + 4;
        if (use_full) {
            copy_doubles(factor, row, (size_t)i);
            nk_back_substitute(cholesky, dim, factor, i);
        }
        double min_variance = 1e-14 * NK_CELL(moments.covariance, i, dim, i) + 1e-20;
        factor[i] = -1;
        scale_doubles(factor,
                      -1 / sqrt(fmax(use_full ? full_variance : sparse_variance, min_variance)),
                      (size_t)i + 1);
        mixture.offset[component * dim + i] = dot(factor, moments.mean, i + 1);
        log_determinant += log(factor[i]);
    }
    mixture.component[component] =
        (NkMixtureComponent){.weight = moments.mass, .log_normaliser = log_determinant};
}

/* The M-step, from responsibility[groups][count]. A group with too few points is dropped, unless
 * that would leave no component. */
static void m_step(PointSet points, const double *responsibility, int groups,
                   NkNormalMixture *mixture, double *flops) {
    double mass = 0;
    mixture->count = 0;
    for (int k = 0; k < groups; k++) {
        const double *weight = NK_ROW(responsibility, k, points.count);
        bool needed = mixture->count == 0 && k == groups - 1;
        if (!needed && !(dot(weight, points.inverse_copies, points.count) >= MIN_POINTS))
            continue;
        SCOPED_ARENA(arena);
        fit_component(&arena, find_moments(&arena, points, weight, flops), *mixture,
                      mixture->count);
        mass += mixture->component[mixture->count++].weight;
    }
    for (int k = 0; k < mixture->count; k++) {
        mixture->component[k].weight /= mass;
        mixture->component[k].log_normaliser += log(mixture->component[k].weight);
    }
}

static void run_em(NkNormalMixture *mixture, PointSet points, int iterations, double *flops) {
    SCOPED_ARENA(arena);
    double *responsibility = ARENA_NEW(&arena, double, mixture->count *points.count);
    double *log_density = ARENA_NEW(&arena, double, points.count);
    double previous = -INFINITY;
    for (int i = 0; i < iterations; i++) {
        int components = mixture->count;
        mixture_e_step(*mixture, points, responsibility, log_density);
        double current = sum_of(log_density, points.count) / points.count;
        if (current - previous < CONVERGED_GAIN || (i >= TRIAL_ITERATIONS && *flops > MAX_FLOPS))
            break;
        m_step(points, responsibility, components, mixture, flops);
        previous = mixture->count == components ? current : -INFINITY;
    }
}

static double log_likelihood(NkNormalMixture mixture, PointSet points) {
    SCOPED_ARENA(arena);
    double *log_density = ARENA_NEW(&arena, double, points.count);
    mixture_e_step(mixture, points, ARENA_NEW(&arena, double, mixture.count *points.count),
                   log_density);
    return sum_of(log_density, points.count);
}

NkNormalMixture mixture_fit_single(Arena *arena, PointSet points) {
    NkNormalMixture mixture = mixture_create(arena, points.dimension, 1);
    double *responsibility = ARENA_NEW(arena, double, points.count);
    double flops = 0;
    nk_fill(responsibility, 1, points.count);
    m_step(points, responsibility, 1, &mixture, &flops);
    return mixture;
}

void mixture_refine(NkNormalMixture *mixture, PointSet points) {
    double flops = 0.8 * MAX_FLOPS; /* leaves a fifth of the budget of mixture_select */
    run_em(mixture, points, mixture->count > 1 ? MAX_ITERATIONS : 1, &flops);
}

/* The direction along which a component is split. The longest axis follows a ridge. Even among many
 * other coordinates, the skewness finds a funnel's neck or a bend, and the kurtosis finds modes and
 * heavy tails (Mori, Rohatgi and Szekely, 1994). */
typedef enum { SPLIT_LONGEST, SPLIT_SKEWNESS, SPLIT_KURTOSIS, SPLIT_KINDS } SplitKind;

/* Sets projection[count] to the points' inner products with sum_n loading[n] * point[n]. */
static void project(const double *point, int dim, int count, const double *loading,
                    double *projection) {
    clear_doubles(projection, (size_t)count);
    for (int i = 0; i < dim; i++)
        add_doubles(projection, dot(NK_ROW(point, i, count), loading, count),
                    NK_ROW(point, i, count), (size_t)count);
}

/* Divides one component's responsibility[count] between halves[2][count]. */
static void split_component(NkNormalMixture mixture, int component, PointSet points, SplitKind kind,
                            const double *responsibility, double *halves) {
    int dim = points.dimension;
    int count = points.count;
    SCOPED_ARENA(arena);
    double *centred = ARENA_NEW(&arena, double, dim *count);
    double *weight = ARENA_NEW(&arena, double, count);
    double *loading = ARENA_NEW(&arena, double, count);
    double *projection = ARENA_NEW(&arena, double, count);
    double mass = sum_of(responsibility, count);
    if (kind != SPLIT_LONGEST)
        mixture_whiten(mixture, component, points, centred);
    for (int i = 0; i < dim; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        double *row = NK_ROW(centred, i, count);
        double mean = dot(responsibility, value, count) / mass;
        for (int n = 0; n < count; n++) {
            row[n] = kind == SPLIT_LONGEST ? value[n] - mean : row[n];
            weight[n] += row[n] * row[n];
            projection[n] += row[n] / (i + 1);
        }
    }
    for (int n = 0; n < count; n++)
        weight[n] = responsibility[n] * (kind == SPLIT_LONGEST ? 1 : weight[n] - (dim + 2));

    /* The power method, on the weighted second moments. Skewness needs only the weighted first
     * moment. */
    double eigenvalue = 0;
    for (int step = 0; step < (kind == SPLIT_SKEWNESS ? 1 : POWER_ITERATIONS); step++) {
        for (int n = 0; n < count; n++)
            loading[n] = weight[n] * (kind == SPLIT_SKEWNESS ? 1 : projection[n]);
        eigenvalue = dot(loading, projection, count);
        project(centred, dim, count, loading, projection);
        for (int n = 0; n < count; n++)
            loading[n] = responsibility[n] * projection[n];
        scale_doubles(projection, 1 / sqrt(dot(loading, projection, count) / mass + DBL_MIN),
                      (size_t)count);
    }
    bool heavy_tailed = kind == SPLIT_KURTOSIS && eigenvalue > 0;
    for (int n = 0; n < count; n++) {
        halves[n] =
            (heavy_tailed ? fabs(projection[n]) > 1 : projection[n] > 0) ? responsibility[n] : 0;
        halves[count + n] = responsibility[n] - halves[n];
    }
}

/* Splits each component that has enough points, up to MAX_COMPONENTS, and runs a few EM
 * iterations. */
static NkNormalMixture split_all(Arena *arena, NkNormalMixture mixture, PointSet points,
                                 SplitKind kind, double *flops) {
    int count = points.count;
    SCOPED_ARENA(scratch);
    double *responsibility = ARENA_NEW(&scratch, double, mixture.count *count);
    double *parts = ARENA_NEW(&scratch, double, 2 * mixture.count * count);
    mixture_e_step(mixture, points, responsibility, parts);
    int groups = 0;
    for (int k = 0; k < mixture.count; k++) {
        const double *weight = NK_ROW(responsibility, k, count);
        bool splits = dot(weight, points.inverse_copies, count) >= MIN_POINTS_TO_SPLIT &&
                      groups + mixture.count - k < MAX_COMPONENTS;
        if (splits)
            split_component(mixture, k, points, kind, weight, NK_ROW(parts, groups, count));
        else
            copy_doubles(NK_ROW(parts, groups, count), weight, (size_t)count);
        groups += splits ? 2 : 1;
    }
    NkNormalMixture larger = mixture_create(arena, points.dimension, groups);
    m_step(points, parts, groups, &larger, flops);
    run_em(&larger, points, TRIAL_ITERATIONS, flops);
    return larger;
}

NkNormalMixture mixture_select(Arena *arena, PointSet points, int training, double *held_out) {
    PointSet validation = {points.dimension, points.count - training, points.stride,
                           points.value + training, NULL};
    points.count = training;
    NkNormalMixture best = mixture_fit_single(arena, points);
    NkNormalMixture latest = best;
    *held_out = log_likelihood(best, validation);
    double flops = 0;
    /* Splitting may help only the second time, as half a ring fits no better than the whole. So one
     * round without gain is allowed, if the search has been cheap. */
    for (int round = 0, failures = 0;
         round < 9 && latest.count < MAX_COMPONENTS &&
         failures < (flops < 0.05 * MAX_FLOPS ? 2 : 1) && flops < MAX_FLOPS;
         round++) {
        NkNormalMixture parent = latest;
        double best_trial = -INFINITY;
        for (SplitKind kind = 0; kind < SPLIT_KINDS; kind++) {
            NkNormalMixture trial = split_all(arena, parent, points, kind, &flops);
            double trial_held_out = log_likelihood(trial, validation);
            latest = trial_held_out > best_trial ? trial : latest;
            best_trial = fmax(trial_held_out, best_trial);
        }
        run_em(&latest, points, MAX_ITERATIONS, &flops);
        double trial_held_out = log_likelihood(latest, validation);
        double min_gain = best.count == 1 ? MIN_GAIN : GAIN_PER_COMPONENT * latest.count;
        failures =
            latest.count > best.count && trial_held_out > *held_out + min_gain ? 0 : failures + 1;
        best = failures == 0 ? latest : best;
        *held_out = failures == 0 ? trial_held_out : *held_out;
    }
    return best;
}
