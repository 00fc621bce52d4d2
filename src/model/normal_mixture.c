/* EM (Dempster, Laird and Rubin, 1977), with components added by splitting. Each component's
 * covariance is a chain of regressions, of every coordinate on a few earlier ones or on all of them
 * (Pourahmadi, 1999). Unlike shrinkage, that saves parameters without thickening a thin ridge. */
#include "model/normal_mixture.h"

#include "base/doubles.h"
#include "kernel/linalg/algebra.h"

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
static const double MAX_WORK = 1e10;

static double dot(const double *first, const double *second, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += first[i] * second[i];
    return sum;
}

static double total(const double *values, int count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

NkNormalMixture mixture_create(Arena *arena, int size, int components) {
    return (NkNormalMixture){components, ARENA_NEW(arena, NkComponent, components),
                             ARENA_NEW(arena, double, components *size *size),
                             ARENA_NEW(arena, double, components *size)};
}

static void whiten_coordinate(NkNormalMixture mixture, int component, int coordinate, Points points,
                              double *residual) {
    int row = component * points.size + coordinate;
    nk_fill(residual, -mixture.offset[row], points.count);
    for (int j = 0; j <= coordinate; j++) {
        double factor = NK_CELL(mixture.factor, row, points.size, j);
        if (factor != 0)
            add_doubles(residual, factor, NK_ROW(points.value, j, points.stride),
                        (size_t)points.count);
    }
}

void mixture_whiten(NkNormalMixture mixture, int component, Points points, double *residual) {
    for (int i = 0; i < points.size; i++)
        whiten_coordinate(mixture, component, i, points, NK_ROW(residual, i, points.count));
}

void mixture_assign(NkNormalMixture mixture, Points points, double *share, double *log_density) {
    int count = points.count;
    Arena arena = {0};
    double *residual = ARENA_NEW(&arena, double, count);
    double *sum = ARENA_NEW(&arena, double, count);
    nk_fill(log_density, -DBL_MAX, count);
    for (int k = 0; k < mixture.count; k++) {
        double *term = NK_ROW(share, k, count);
        nk_fill(term, mixture.component[k].log_peak, count);
        for (int i = 0; i < points.size; i++) {
            whiten_coordinate(mixture, k, i, points, residual);
            for (int n = 0; n < count; n++)
                term[n] -= 0.5 * residual[n] * residual[n];
        }
        for (int n = 0; n < count; n++)
            log_density[n] = term[n] > log_density[n] ? term[n] : log_density[n];
    }
    /* A negligible responsibility is made exactly 0, so that the M-step can skip its point. */
    for (int k = 0; k < mixture.count; k++) {
        double *term = NK_ROW(share, k, count);
        for (int n = 0; n < count; n++) {
            double gap = term[n] - log_density[n];
            term[n] = gap > -12 ? nestor_exp_weight(gap) : 0;
            sum[n] += term[n];
        }
    }
    for (int k = 0; k < mixture.count; k++)
        for (int n = 0; n < count; n++)
            NK_ROW(share, k, count)[n] /= sum[n];
    for (int n = 0; n < count; n++)
        log_density[n] += nestor_log_positive(sum[n]);
    arena_release(&arena);
}

typedef struct {
    int size;
    double mass, distinct; /* sums of responsibilities: over all points, and over distinct ones */
    double *mean;          /* [dimension] */
    double *covariance;    /* [dimension][dimension] */
} Moments;

static Moments find_moments(Arena *arena, Points points, const double *share, double *work) {
    int size = points.size;
    Moments moments = {size, total(share, points.count), dot(share, points.distinct, points.count),
                       ARENA_NEW(arena, double, size), ARENA_NEW(arena, double, size *size)};
    int *index = ARENA_NEW(arena, int, points.count);
    double *root = ARENA_NEW(arena, double, points.count);
    int used = 0;
    for (int n = 0; n < points.count; n++) {
        index[used] = n;
        used += share[n] > 0;
    }
    for (int n = 0; n < used; n++)
        root[n] = sqrt(share[index[n]] / moments.mass);
    double *centred = ARENA_NEW(arena, double, size *used);
    for (int i = 0; i < size; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        double *own = NK_ROW(centred, i, used);
        moments.mean[i] = dot(share, value, points.count) / moments.mass;
        for (int n = 0; n < used; n++)
            own[n] = (value[index[n]] - moments.mean[i]) * root[n];
        for (int j = 0; j <= i; j++)
            NK_CELL(moments.covariance, i, size, j) = NK_CELL(moments.covariance, j, size, i) =
                dot(own, NK_ROW(centred, j, used), used);
    }
    *work += 0.5 * size * size * (used + points.count);
    return moments;
}

typedef struct {
    int regressors;
    double variance; /* of the residual */
} Regression;

/* Forward selection among the coordinates before `target`, by the risk inflation criterion (Foster
 * and George, 1994). Sets the first `target` coefficients, which must start as 0. */
static Regression regress_on_few(Moments moments, int target, double *scratch,
                                 double *coefficient) {
    int size = moments.size;
    /* Each coordinate's variance and its covariance with the target, given the regressors chosen so
     * far; and columns [MAX_REGRESSORS][dim] of a pivoted Cholesky factor. */
    double *variance = scratch;
    double *shared = variance + size;
    double *column = shared + size;
    int chosen[MAX_REGRESSORS];
    for (int j = 0; j <= target; j++) {
        variance[j] = NK_CELL(moments.covariance, j, size, j);
        shared[j] = NK_CELL(moments.covariance, target, size, j);
    }
    int count = 0;
    for (; count < MAX_REGRESSORS && count < target && count + 1 < moments.distinct / 4; count++) {
        int best = -1;
        double explained = variance[target] * -expm1(-(2 + 2 * log(target)) / moments.distinct);
        for (int j = 0; j < target; j++) {
            if (variance[j] > 1e-13 * NK_CELL(moments.covariance, j, size, j) &&
                shared[j] * shared[j] > explained * variance[j]) {
                explained = shared[j] * shared[j] / variance[j];
                best = j;
            }
        }
        if (best < 0)
            break;
        double *own = NK_ROW(column, count, size);
        copy_doubles(own, NK_ROW(moments.covariance, best, size), (size_t)target + 1);
        for (int k = 0; k < count; k++)
            add_doubles(own, -NK_CELL(column, k, size, best), NK_ROW(column, k, size),
                        (size_t)target + 1);
        scale_doubles(own, 1 / sqrt(variance[best]), (size_t)target + 1);
        for (int j = 0; j <= target; j++) {
            variance[j] = fmax(variance[j] - own[j] * own[j], 0);
            shared[j] -= own[j] * own[target];
        }
        chosen[count] = best;
    }
    for (int k = count - 1; k >= 0; k--) {
        const double *own = NK_ROW(column, k, size);
        coefficient[chosen[k]] = (own[target] - dot(own, coefficient, target)) / own[chosen[k]];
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
    int size = moments.size;
    double *root = ARENA_NEW(arena, double, size *size);
    double *scratch = ARENA_NEW(arena, double, (MAX_REGRESSORS + 2) * size);
    copy_doubles(root, moments.covariance, (size_t)size * (size_t)size);
    nk_cholesky(root, size);
    double log_determinant = 0;
    for (int i = 0; i < size; i++) {
        double *factor = NK_ROW(mixture.factor, component * size + i, size);
        const double *row = NK_ROW(root, i, size);
        clear_doubles(factor, (size_t)size);
        double few =
            predictive_variance(regress_on_few(moments, i, scratch, factor), moments.distinct);
        double all = predictive_variance((Regression){i, row[i] * row[i]}, moments.distinct);
        bool takes_all = all < few && moments.distinct > 2 * i + 4;
        if (takes_all) {
            copy_doubles(factor, row, (size_t)i);
            for (int j = i - 1; j >= 0; j--) {
                factor[j] /= NK_CELL(root, j, size, j);
                add_doubles(factor, -factor[j], NK_ROW(root, j, size), (size_t)j);
            }
        }
        double least = 1e-14 * NK_CELL(moments.covariance, i, size, i) + 1e-20;
        factor[i] = -1;
        scale_doubles(factor, -1 / sqrt(fmax(takes_all ? all : few, least)), (size_t)i + 1);
        mixture.offset[component * size + i] = dot(factor, moments.mean, i + 1);
        log_determinant += log(factor[i]);
    }
    mixture.component[component] =
        (NkComponent){.weight = moments.mass, .log_peak = log_determinant};
}

/* The M-step, from responsibility[groups][count]. A group with too few points is dropped, unless
 * that would leave no component. */
static void maximise(Points points, const double *share, int sets, NkNormalMixture *mixture,
                     double *work) {
    double mass = 0;
    mixture->count = 0;
    for (int k = 0; k < sets; k++) {
        const double *own = NK_ROW(share, k, points.count);
        bool needed = mixture->count == 0 && k == sets - 1;
        if (!needed && !(dot(own, points.distinct, points.count) >= MIN_POINTS))
            continue;
        Arena arena = {0};
        fit_component(&arena, find_moments(&arena, points, own, work), *mixture, mixture->count);
        mass += mixture->component[mixture->count++].weight;
        arena_release(&arena);
    }
    for (int k = 0; k < mixture->count; k++) {
        mixture->component[k].weight /= mass;
        mixture->component[k].log_peak += log(mixture->component[k].weight);
    }
}

static void iterate(NkNormalMixture *mixture, Points points, int iterations, double *work) {
    Arena arena = {0};
    double *share = ARENA_NEW(&arena, double, mixture->count *points.count);
    double *log_density = ARENA_NEW(&arena, double, points.count);
    double before = -INFINITY;
    for (int i = 0; i < iterations; i++) {
        int components = mixture->count;
        mixture_assign(*mixture, points, share, log_density);
        double now = total(log_density, points.count) / points.count;
        if (now - before < CONVERGED_GAIN || (i >= TRIAL_ITERATIONS && *work > MAX_WORK))
            break;
        maximise(points, share, components, mixture, work);
        before = mixture->count == components ? now : -INFINITY;
    }
    arena_release(&arena);
}

static double log_likelihood(NkNormalMixture mixture, Points points) {
    Arena arena = {0};
    double *log_density = ARENA_NEW(&arena, double, points.count);
    mixture_assign(mixture, points, ARENA_NEW(&arena, double, mixture.count *points.count),
                   log_density);
    double sum = total(log_density, points.count);
    arena_release(&arena);
    return sum;
}

NkNormalMixture mixture_fit_single(Arena *arena, Points points) {
    NkNormalMixture mixture = mixture_create(arena, points.size, 1);
    double *share = ARENA_NEW(arena, double, points.count);
    double work = 0;
    nk_fill(share, 1, points.count);
    maximise(points, share, 1, &mixture, &work);
    return mixture;
}

void mixture_refine(NkNormalMixture *mixture, Points points) {
    double work = 0.8 * MAX_WORK; /* leaves a fifth of the budget of mixture_select */
    iterate(mixture, points, mixture->count > 1 ? MAX_ITERATIONS : 1, &work);
}

/* The direction along which a component is split. The longest axis follows a ridge. Even among many
 * other coordinates, the skewness finds a funnel's neck or a bend, and the kurtosis finds modes and
 * heavy tails (Mori, Rohatgi and Szekely, 1994). */
typedef enum { SPLIT_LONGEST, SPLIT_SKEWNESS, SPLIT_KURTOSIS, SPLIT_KINDS } SplitKind;

/* Sets projection[count] to the points' inner products with sum_n loading[n] * point[n]. */
static void project(const double *point, int size, int count, const double *pull,
                    double *projection) {
    clear_doubles(projection, (size_t)count);
    for (int i = 0; i < size; i++)
        add_doubles(projection, dot(NK_ROW(point, i, count), pull, count), NK_ROW(point, i, count),
                    (size_t)count);
}

/* Divides one component's responsibility[count] between halves[2][count]. */
static void split(NkNormalMixture mixture, int component, Points points, SplitKind kind,
                  const double *share, double *halves) {
    int size = points.size;
    int count = points.count;
    Arena arena = {0};
    double *centred = ARENA_NEW(&arena, double, size *count);
    double *weight = ARENA_NEW(&arena, double, count);
    double *pull = ARENA_NEW(&arena, double, count);
    double *projection = ARENA_NEW(&arena, double, count);
    double mass = total(share, count);
    if (kind != SPLIT_LONGEST)
        mixture_whiten(mixture, component, points, centred);
    for (int i = 0; i < size; i++) {
        const double *value = NK_ROW(points.value, i, points.stride);
        double *own = NK_ROW(centred, i, count);
        double mean = dot(share, value, count) / mass;
        for (int n = 0; n < count; n++) {
            own[n] = kind == SPLIT_LONGEST ? value[n] - mean : own[n];
            weight[n] += own[n] * own[n];
            projection[n] += own[n] / (i + 1);
        }
    }
    for (int n = 0; n < count; n++)
        weight[n] = share[n] * (kind == SPLIT_LONGEST ? 1 : weight[n] - (size + 2));

    /* The power method, on the weighted second moments. Skewness needs only the weighted first
     * moment. */
    double eigenvalue = 0;
    for (int step = 0; step < (kind == SPLIT_SKEWNESS ? 1 : POWER_ITERATIONS); step++) {
        for (int n = 0; n < count; n++)
            pull[n] = weight[n] * (kind == SPLIT_SKEWNESS ? 1 : projection[n]);
        eigenvalue = dot(pull, projection, count);
        project(centred, size, count, pull, projection);
        for (int n = 0; n < count; n++)
            pull[n] = share[n] * projection[n];
        scale_doubles(projection, 1 / sqrt(dot(pull, projection, count) / mass + DBL_MIN),
                      (size_t)count);
    }
    bool heavy_tailed = kind == SPLIT_KURTOSIS && eigenvalue > 0;
    for (int n = 0; n < count; n++) {
        halves[n] = (heavy_tailed ? fabs(projection[n]) > 1 : projection[n] > 0) ? share[n] : 0;
        halves[count + n] = share[n] - halves[n];
    }
    arena_release(&arena);
}

/* Splits each component that has enough points, up to MAX_COMPONENTS, and runs a few EM
 * iterations. */
static NkNormalMixture grow(Arena *arena, NkNormalMixture mixture, Points points, SplitKind kind,
                            double *work) {
    int count = points.count;
    Arena scratch = {0};
    double *share = ARENA_NEW(&scratch, double, mixture.count *count);
    double *parts = ARENA_NEW(&scratch, double, 2 * mixture.count * count);
    mixture_assign(mixture, points, share, parts);
    int sets = 0;
    for (int k = 0; k < mixture.count; k++) {
        const double *own = NK_ROW(share, k, count);
        bool splits = dot(own, points.distinct, count) >= MIN_POINTS_TO_SPLIT &&
                      sets + mixture.count - k < MAX_COMPONENTS;
        if (splits)
            split(mixture, k, points, kind, own, NK_ROW(parts, sets, count));
        else
            copy_doubles(NK_ROW(parts, sets, count), own, (size_t)count);
        sets += splits ? 2 : 1;
    }
    NkNormalMixture larger = mixture_create(arena, points.size, sets);
    maximise(points, parts, sets, &larger, work);
    iterate(&larger, points, TRIAL_ITERATIONS, work);
    arena_release(&scratch);
    return larger;
}

NkNormalMixture mixture_select(Arena *arena, Points points, int training, double *held_out) {
    Points rest = {points.size, points.count - training, points.stride, points.value + training,
                   NULL};
    points.count = training;
    NkNormalMixture best = mixture_fit_single(arena, points);
    NkNormalMixture latest = best;
    *held_out = log_likelihood(best, rest);
    double work = 0;
    /* Splitting may help only the second time, as half a ring fits no better than the whole. So one
     * round without gain is allowed, if the search has been cheap. */
    for (int round = 0, failures = 0;
         round < 9 && latest.count < MAX_COMPONENTS &&
         failures < (work < 0.05 * MAX_WORK ? 2 : 1) && work < MAX_WORK;
         round++) {
        NkNormalMixture parent = latest;
        double leading = -INFINITY;
        for (SplitKind kind = 0; kind < SPLIT_KINDS; kind++) {
            NkNormalMixture trial = grow(arena, parent, points, kind, &work);
            double fit = log_likelihood(trial, rest);
            latest = fit > leading ? trial : latest;
            leading = fmax(fit, leading);
        }
        iterate(&latest, points, MAX_ITERATIONS, &work);
        double fit = log_likelihood(latest, rest);
        double needed = best.count == 1 ? MIN_GAIN : GAIN_PER_COMPONENT * latest.count;
        failures = latest.count > best.count && fit > *held_out + needed ? 0 : failures + 1;
        best = failures == 0 ? latest : best;
        *held_out = failures == 0 ? fit : *held_out;
    }
    return best;
}
