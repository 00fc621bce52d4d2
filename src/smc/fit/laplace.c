#include "smc/fit/laplace.h"

#include "base/lapack.h"
#include "base/sorting.h"
#include "comm/comm.h"
#include "numerics/lbfgs.h"

enum { MAX_ITERATIONS = 200 };

/* A Hessian costs two gradients for each unknown. The highest maxima get one, for as long as this
 * many gradients last, and MIN_HESSIANS always do. */
enum { MAX_HESSIAN_GRADIENTS = 1024, MIN_HESSIANS = 4 };

static const double TOLERANCE = 1e-3, HESSIAN_STEP = 1e-3;

/* In units of each coordinate's typical scale. It bounds a mode's width in a flat direction. */
static const double MIN_PRECISION = 0.25;

typedef struct {
    LogPosterior *posterior;
    PointGroup *points;
    int size;
    const double *width;
    /* A batch: point[count][size], and what `evaluate` gives there. */
    double *point, *value, *gradient;
} Search;

static Status evaluate(const Search *search, int count) {
    comm_broadcast(search->point, (size_t)count * (size_t)search->size * sizeof(double));
    return log_posterior_densities(search->posterior, search->points,
                                   (Draws){search->point, (size_t)search->size, count},
                                   search->value, search->gradient);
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
        TRY(evaluate(search, count));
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
        squared_distance += pow((first->point[i] - second->point[i]) / search->width[i], 2);
    return fabs(first->value - second->value) < 0.5 && squared_distance < search->size;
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
            (i % 2 ? -HESSIAN_STEP : HESSIAN_STEP) * search->width[i / 2];
    }
    TRY(evaluate(search, 2 * size));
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

Status laplace_find_modes(LogPosterior *posterior, PointGroup *points, Draws from,
                          const double *width, double min_log_mass, StudentMixture modes) {
    SCOPED_ARENA(arena);
    int size = posterior->inference->problem->unknowns;
    int starts = from.count;
    int batch = starts + 2 * size;
    const Search *search = &(Search){posterior,
                                     points,
                                     size,
                                     width,
                                     .point = ARENA_NEW(&arena, double, batch *size),
                                     .value = ARENA_NEW(&arena, double, batch),
                                     .gradient = ARENA_NEW(&arena, double, batch *size)};
    Lbfgs *start = ARENA_NEW(&arena, Lbfgs, starts);
    IndexedValue *maximum = ARENA_NEW(&arena, IndexedValue, starts);
    for (int i = 0; i < starts; i++) {
        start[i] = lbfgs_create(&arena, size, width, posterior->inference->typical_scale);
        copy_doubles(start[i].trial, NK_ROW(from.unconstrained, i, from.stride), (size_t)size);
    }
    for (int i = 0; i < size; i++)
        posterior->difference_step[i] = 1e-6 * width[i];
    TRY(maximise(search, start, starts));
    int count = (int)fmin(distinct_maxima(search, start, starts, maximum),
                          fmax(MAX_HESSIAN_GRADIENTS / (2.0 * size), MIN_HESSIANS));
    comm_broadcast(&count, sizeof count);
    double *matrix = ARENA_NEW(&arena, double, size *size);
    for (int i = 0; i < count; i++) {
        const Lbfgs *found = start + maximum[i].index;
        TRY(measure_precision(search, found, matrix));
        if (comm_is_root() && found->value + invert_precision(search, matrix) > min_log_mass)
            student_mixture_add(modes, found->point, matrix);
    }
    comm_broadcast(modes.values, student_mixture_length(modes) * sizeof(double));
    return STATUS_OK;
}
