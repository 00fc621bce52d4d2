#include "smc/fit/laplace.h"

#include "base/lapack.h"
#include "base/sorting.h"
#include "comm/comm.h"
#include "numerics/lbfgs.h"

/* A gradient by differences costs more than a tape's, so it gets half of the starts. */
enum { SCREENED_DRAWS = 1024, TAPED_STARTS = 64, MAX_ITERATIONS = 200 };

/* The Hessians together take at most this many gradients, or else MIN_HESSIANS are taken. */
enum { MAX_HESSIAN_GRADIENTS = 1024, MIN_HESSIANS = 4 };

static const double TOLERANCE = 1e-3, HESSIAN_STEP = 1e-3;

/* In units of each coordinate's typical scale. It bounds a mode's width in a flat direction. */
static const double MIN_PRECISION = 0.25;

typedef struct {
    Arena *arena;
    LogPosterior *posterior;
    PointGroup *points;
    int size;
    double *sd; /* [size] of the posterior draws */
    /* A batch: point[count][size], and what `evaluate` gives there. */
    double *point, *value, *gradient;
} Search;

static Status evaluate(const Search *search, int count, bool gradient) {
    int size = search->size;
    int length = LOG_PARTS + (gradient ? size : 0);
    SCOPED_ARENA(arena);
    Lanes *result = ARENA_NEW(&arena, Lanes, lanes_groups(count) * length);
    comm_broadcast(search->point, (size_t)count * (size_t)size * sizeof(double));
    TRY(log_posterior_each(search->posterior, search->points,
                           (Draws){search->point, (size_t)size, count}, gradient, result));
    for (int i = 0; i < count; i++) {
        const Lanes *row = NK_ROW(result, i / NK_VECTOR, length);
        int lane = i % NK_VECTOR;
        search->value[i] = fmax(row[LOG_PRIOR].at[lane] + row[LOG_TEMPERED].at[lane], -INFINITY);
        for (int j = 0; j < length - LOG_PARTS; j++)
            NK_CELL(search->gradient, i, size, j) = row[LOG_PARTS + j].at[lane];
    }
    return STATUS_OK;
}

/* A quarter of the starts are the best of many draws, which finds a narrow peak among many. The
 * rest are evenly spaced in rank, since the best may all lie under the same mode. */
static Status choose_starts(const Search *search, Lbfgs *start, int starts) {
    const Inference *inference = search->posterior->inference;
    int size = search->size;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    for (int i = 0; i < SCREENED_DRAWS; i++)
        transform_draw_prior(inference->problem, &stream, NK_ROW(search->point, i, size));
    TRY(evaluate(search, SCREENED_DRAWS, false));
    IndexedValue *ranked = ARENA_NEW(search->arena, IndexedValue, SCREENED_DRAWS);
    int possible = 0;
    for (int i = 0; i < SCREENED_DRAWS; i++) {
        ranked[i] = (IndexedValue){-search->value[i], (size_t)i};
        possible += search->value[i] > -INFINITY;
    }
    sort_indexed(ranked, SCREENED_DRAWS);
    for (int i = 0, best = starts / 4; i < starts; i++) {
        int spaced = best + (i - best) * (possible - best) / (starts - best);
        start[i] = lbfgs_create(search->arena, size, search->sd, inference->typical_scale);
        copy_doubles(start[i].trial,
                     NK_ROW(search->point, ranked[i > best && spaced > i ? spaced : i].index, size),
                     (size_t)size);
    }
    return STATUS_OK;
}

/* The root's searches decide what all ranks evaluate. */
static Status maximise(const Search *search, Lbfgs *start, int starts) {
    int size = search->size;
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        int count = 0;
        for (int i = 0; i < starts; i++)
            if (!start[i].finished)
                copy_doubles(NK_ROW(search->point, count++, size), start[i].trial, (size_t)size);
        comm_broadcast(&count, sizeof count);
        if (count == 0)
            break;
        TRY(evaluate(search, count, true));
        for (int i = 0, k = 0; comm_is_root() && i < starts; i++)
            if (!start[i].finished) {
                lbfgs_update(&start[i], search->value[k], NK_ROW(search->gradient, k, size),
                             TOLERANCE);
                k++;
            }
    }
    return STATUS_OK;
}

static bool is_same_maximum(const Search *search, const Lbfgs *first, const Lbfgs *second) {
    double squared_distance = 0;
    for (int i = 0; i < search->size; i++)
        squared_distance += pow((first->point[i] - second->point[i]) / search->sd[i], 2);
    return fabs(first->value - second->value) < 0.5 && squared_distance < 0.1 * search->size;
}

/* Lists the searches that ended at distinct maxima, highest first. Returns their count. */
static int distinct_maxima(const Search *search, const Lbfgs *start, int starts,
                           IndexedValue *maximum) {
    for (int i = 0; i < starts; i++)
        maximum[i] = (IndexedValue){-start[i].value, (size_t)i};
    sort_indexed(maximum, (size_t)starts);
    int count = 0;
    for (int i = 0; i < starts && isfinite(maximum[i].value); i++) {
        bool known = false;
        for (int j = 0; j < count; j++)
            known |= is_same_maximum(search, start + maximum[i].index, start + maximum[j].index);
        if (!known)
            maximum[count++] = maximum[i];
    }
    return count;
}

/* Sets precision[size][size] to minus the Hessian, in units of the typical scales. A maximum may
 * lie at a jump, so each coordinate is differenced on the side where the density changes less. */
static Status measure_precision(const Search *search, const Lbfgs *maximum, double *precision) {
    int size = search->size;
    const double *scale = search->posterior->inference->typical_scale;
    for (int i = 0; i < 2 * size; i++) {
        copy_doubles(NK_ROW(search->point, i, size), maximum->point, (size_t)size);
        NK_CELL(search->point, i, size, i / 2) +=
            (i % 2 ? -HESSIAN_STEP : HESSIAN_STEP) * search->sd[i / 2];
    }
    TRY(evaluate(search, 2 * size, true));
    clear_doubles(precision, (size_t)size * (size_t)size);
    for (int i = 0; i < size; i++) {
        const double *value = NK_ROW(search->value, i, 2);
        int side = 2 * i + (fabs(value[1] - maximum->value) < fabs(value[0] - maximum->value));
        double step = NK_CELL(search->point, side, size, i) - maximum->point[i];
        for (int j = 0; j < size; j++) {
            double half = 0.5 * (maximum->gradient[j] - NK_CELL(search->gradient, side, size, j)) /
                          step * scale[i] * scale[j];
            NK_CELL(precision, i, size, j) += isfinite(half) ? half : 0;
            NK_CELL(precision, j, size, i) += isfinite(half) ? half : 0;
        }
    }
    return STATUS_OK;
}

/* Replaces the precision by the covariance. Returns the log of the integral of the normal density
 * that has this covariance and a maximum of 1. */
static double invert_precision(const Search *search, double *matrix) {
    int size = search->size;
    const double *scale = search->posterior->inference->typical_scale;
    double *factor = search->gradient;
    double eigenvalue[PROBLEM_MAX_UNKNOWNS];
    double log_volume = 0;
    symmetric_eigen(size, matrix, eigenvalue);
    for (int k = 0; k < size; k++) {
        double sd = 1 / sqrt(fmax(fabs(eigenvalue[k]), MIN_PRECISION));
        log_volume += log(sqrt(2 * M_PI) * sd * scale[k]);
        for (int i = 0; i < size; i++)
            NK_CELL(factor, i, size, k) = scale[i] * sd * NK_CELL(matrix, k, size, i);
    }
    multiply_by_transpose(factor, size, factor, size, size, matrix);
    return log_volume;
}

Status laplace_find_modes(LogPosterior *posterior, PointGroup *points, Draws draws,
                          double min_log_mass, StudentMixture modes) {
    _Static_assert(SCREENED_DRAWS >= 2 * PROBLEM_MAX_UNKNOWNS, "a batch holds a Hessian's points");
    SCOPED_ARENA(arena);
    int size = posterior->inference->problem->unknowns;
    const Search *search = &(Search){&arena,
                                     posterior,
                                     points,
                                     size,
                                     .sd = ARENA_NEW(&arena, double, size),
                                     .point = ARENA_NEW(&arena, double, SCREENED_DRAWS *size),
                                     .value = ARENA_NEW(&arena, double, SCREENED_DRAWS),
                                     .gradient = ARENA_NEW(&arena, double, SCREENED_DRAWS *size)};
    log_posterior_draw_sds(posterior, draws, search->sd);
    log_posterior_scale_differences(posterior, draws);
    int starts = posterior->inference->tape ? TAPED_STARTS : TAPED_STARTS / 2;
    Lbfgs start[TAPED_STARTS];
    IndexedValue maximum[TAPED_STARTS];
    TRY(choose_starts(search, start, starts));
    TRY(maximise(search, start, starts));
    int count = (int)fmin(distinct_maxima(search, start, starts, maximum),
                          fmax(MAX_HESSIAN_GRADIENTS / (2.0 * size), MIN_HESSIANS));
    comm_broadcast(&count, sizeof count);
    double *matrix = ARENA_NEW(search->arena, double, size *size);
    for (int i = 0; i < count; i++) {
        const Lbfgs *found = start + maximum[i].index;
        TRY(measure_precision(search, found, matrix));
        if (comm_is_root() && found->value + invert_precision(search, matrix) > min_log_mass)
            student_mixture_add(modes, found->point, matrix);
    }
    comm_broadcast(modes.values, student_mixture_length(modes) * sizeof(double));
    return STATUS_OK;
}
