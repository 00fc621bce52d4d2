/* A coordinate has a neck if gradients are far larger at one end of its range than over the
 * opposite half, the mouth. The directions in which they are larger span the subspace that dilates.
 * Any fit gives a valid move, and a poor one is only rejected more often. */
#include "smc/fit/funnel.h"

#include "base/lapack.h"
#include "base/sorting.h"
#include "comm/comm.h"
#include "kernel/linalg/small_dense.h"
#include "numerics/covariance.h"

/* Fractions of the draws. A neck that holds little mass shows only in the smaller fraction. */
static const double NECK_FRACTIONS[] = {0.2, 0.04}, MOUTH_FRACTION = 0.5;

/* Some component of the gradient must be MIN_GRADIENT_RATIO times as large in the neck as in the
 * mouth, and the dilation must explain MIN_EXPLAINED of the mean square of the coordinate's own
 * component. */
static const double MIN_GRADIENT_RATIO = 1.5, MIN_EXPLAINED = 0.15;

typedef struct {
    int size, count;
    double *unconstrained, *gradient, *log_abs_gradient; /* [count][size] */
} GradientDraws;

typedef struct {
    const IndexedValue *entry;
    int count;
} Subset;

typedef struct {
    Funnel funnel;
    double gradient_ratio;
    Subset neck, mouth;
} Candidate;

Funnels funnels_create(Memory *memory, int size) {
    return (Funnels){size, .geometry = HOST_ARRAY(memory, double, MAX_FUNNELS *(size + 1), size)};
}

static double *geometry_of(const Funnels *funnels, int index) {
    return NK_ROW(funnels->geometry, index * (funnels->size + 1), funnels->size);
}

static GradientDraws gather_draws(Arena *arena, int size, Draws given, const Lanes *result) {
    size_t cells = (size_t)given.count * (size_t)size;
    GradientDraws draws = {size, 0, ARENA_NEW(arena, double, cells),
                           ARENA_NEW(arena, double, cells), ARENA_NEW(arena, double, cells)};
    for (int i = 0; i < given.count; i++) {
        double *gradient = NK_ROW(draws.gradient, draws.count, size);
        copy_doubles(NK_ROW(draws.unconstrained, draws.count, size),
                     NK_ROW(given.unconstrained, i, given.stride), (size_t)size);
        for (int j = 0; j < size; j++) {
            gradient[j] =
                NK_CELL(result, i / NK_VECTOR, LOG_PARTS + size, LOG_PARTS + j).at[i % NK_VECTOR];
            NK_CELL(draws.log_abs_gradient, draws.count, size, j) =
                log(fabs(gradient[j]) + DBL_MIN);
        }
        draws.count += nk_dot(gradient, gradient, size) < 1e150;
    }
    return draws;
}

static Candidate make_candidate(GradientDraws draws, const IndexedValue *sorted, int coordinate,
                                int side, int neck) {
    int mouth = (int)(MOUTH_FRACTION * draws.count);
    int beyond = (int)(FUNNEL_EDGE_FRACTION * draws.count);
    Candidate candidate = {
        {coordinate, side, .edge = sorted[side < 0 ? beyond : draws.count - 1 - beyond].value},
        .neck = {sorted + (side < 0 ? 0 : draws.count - neck), neck},
        .mouth = {sorted + (side < 0 ? draws.count - mouth : 0), mouth}};
    double log_ratio[PROBLEM_MAX_UNKNOWNS] = {0};
    for (int i = 0; i < neck + mouth; i++) {
        size_t draw = (i < neck ? candidate.neck.entry[i] : candidate.mouth.entry[i - neck]).index;
        add_doubles(log_ratio, i < neck ? 1.0 / neck : -1.0 / mouth,
                    NK_ROW(draws.log_abs_gradient, draw, draws.size), (size_t)draws.size);
    }
    for (int j = 0; j < draws.size; j++)
        candidate.gradient_ratio =
            fmax(candidate.gradient_ratio, j == coordinate ? 0 : exp(log_ratio[j]));
    return candidate;
}

/* Sets moments[size][size] to the second moments of the gradients, whitened by `cholesky` unless
 * that is NULL. The funnel's own coordinate is left out. */
static void gradient_moments(Arena *arena, GradientDraws draws, Subset subset, int coordinate,
                             const double *cholesky, double *moments) {
    int size = draws.size;
    double *columns = ARENA_NEW(arena, double, (size_t)size *(size_t)subset.count);
    double gradient[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < subset.count; i++) {
        copy_doubles(gradient, NK_ROW(draws.gradient, subset.entry[i].index, size), (size_t)size);
        gradient[coordinate] = 0;
        if (cholesky)
            nk_whiten(cholesky, gradient, size);
        for (int j = 0; j < size; j++)
            NK_CELL(columns, j, subset.count, i) = gradient[j] / sqrt(subset.count);
    }
    multiply_by_transpose(columns, size, columns, size, subset.count, moments);
    NK_CELL(moments, coordinate, size, coordinate) = 1;
}

/* Sets projector[size][size] onto the generalised eigenvectors of the neck's gradient moments
 * against the mouth's whose eigenvalues exceed the Marchenko-Pastur bound on sampling error.
 * Returns their number. */
static int find_subspace(Arena *arena, GradientDraws draws, const Candidate *candidate,
                         double *projector) {
    int size = draws.size;
    int coordinate = candidate->funnel.coordinate;
    size_t cells = (size_t)size * (size_t)size;
    double *cholesky = ARENA_NEW(arena, double, cells);
    double *vector = ARENA_NEW(arena, double, cells);
    double *eigenvalue = ARENA_NEW(arena, double, size);
    gradient_moments(arena, draws, candidate->mouth, coordinate, NULL, cholesky);
    covariance_factorise(size, cholesky);
    gradient_moments(arena, draws, candidate->neck, coordinate, cholesky, vector);
    double *inverse = (double *)arena_copy(arena, cholesky, cells * sizeof *cholesky);
    if (!isfinite(nk_dot(vector, vector, size * size)) || !invert_matrix(size, inverse))
        return 0;
    symmetric_eigen(size, vector, eigenvalue);
    double threshold = 1.3 * pow((1 + sqrt((double)size / candidate->neck.count)) /
                                     (1 - sqrt((double)size / candidate->mouth.count)),
                                 2);
    int rank = 0;
    clear_doubles(projector, cells);
    for (; rank < size && eigenvalue[size - 1 - rank] > threshold; rank++) {
        const double *eigenvector = NK_ROW(vector, size - 1 - rank, size);
        double normal[PROBLEM_MAX_UNKNOWNS];
        double direction[PROBLEM_MAX_UNKNOWNS] = {0};
        for (int i = 0; i < size; i++) {
            normal[i] = i == coordinate ? 0 : nk_dot(NK_ROW(cholesky, i, size), eigenvector, size);
            add_doubles(direction, eigenvector[i], NK_ROW(inverse, i, size), (size_t)size);
        }
        for (int i = 0; i < size; i++)
            add_doubles(NK_ROW(projector, i, size), i == coordinate ? 0 : direction[i], normal,
                        (size_t)size);
    }
    return rank;
}

/* Sets centre[size] to a point on the funnel's axis. The likelihood displaces a draw from the axis
 * in proportion to the funnel's variance there. So the axis is the intercept of a weighted
 * regression on that variance, or before the rate is known, the neck's mean. */
static void find_axis(GradientDraws draws, const Candidate *candidate, double *centre) {
    int size = draws.size;
    double sum[PROBLEM_MAX_UNKNOWNS] = {0};
    double precisions = 0;
    double variances = 0;
    clear_doubles(centre, (size_t)size);
    for (int i = 0; i < candidate->neck.count; i++) {
        const double *unconstrained =
            NK_ROW(draws.unconstrained, candidate->neck.entry[i].index, size);
        double variance = exp(2 * candidate->funnel.rate *
                              (candidate->neck.entry[i].value - candidate->funnel.edge));
        add_doubles(centre, 1 / variance, unconstrained, (size_t)size);
        add_doubles(sum, 1, unconstrained, (size_t)size);
        precisions += 1 / variance;
        variances += variance;
    }
    double inverse_mean_variance =
        candidate->funnel.rate == 0 ? 0 : candidate->neck.count / variances;
    add_doubles(centre, -inverse_mean_variance, sum, (size_t)size);
    scale_doubles(centre, 1 / (precisions - inverse_mean_variance * candidate->neck.count),
                  (size_t)size);
}

/* Sets velocity[size] to the projection of a point's offset from the axis. */
static void project(int size, const double *geometry, const double *unconstrained,
                    double *velocity) {
    double offset[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        offset[i] = unconstrained[i] - geometry[i];
    for (int i = 0; i < size; i++)
        velocity[i] = nk_dot(NK_ROW(geometry, 1 + i, size), offset, size);
}

/* Along the move, the derivative of log density + log Jacobian is the coordinate's gradient plus
 * the rate times a dilation term. Sets the rate that minimises it by least squares, and the step.
 * Returns whether the dilation explains enough. */
static bool find_rate(GradientDraws draws, const double *geometry, Candidate *candidate) {
    Funnel *funnel = &candidate->funnel;
    double shift_square = 0;
    double dilation_square = 0;
    double product = 0;
    for (int i = 0; i < candidate->neck.count; i++) {
        const double *gradient = NK_ROW(draws.gradient, candidate->neck.entry[i].index, draws.size);
        double velocity[PROBLEM_MAX_UNKNOWNS];
        project(draws.size, geometry,
                NK_ROW(draws.unconstrained, candidate->neck.entry[i].index, draws.size), velocity);
        double dilation = nk_dot(gradient, velocity, draws.size) + funnel->rank;
        shift_square += pow(gradient[funnel->coordinate], 2);
        dilation_square += dilation * dilation;
        product += gradient[funnel->coordinate] * dilation;
    }
    funnel->rate = -product / dilation_square;
    double residual = shift_square + funnel->rate * product;
    funnel->step = fmin(1.5 / sqrt(residual / candidate->neck.count), 2 / fabs(funnel->rate));
    return residual < (1 - MIN_EXPLAINED) * shift_square;
}

static void find_funnels(Arena *arena, GradientDraws draws, int neck, Funnels *funnels) {
    int size = draws.size;
    if (!supports_dense_covariance(2 * neck, size))
        return;
    Candidate *candidate = ARENA_NEW(arena, Candidate, 2 * size);
    IndexedValue *order = ARENA_NEW(arena, IndexedValue, 2 * size);
    for (int j = 0; j < size; j++) {
        IndexedValue *sorted = ARENA_NEW(arena, IndexedValue, draws.count);
        for (int i = 0; i < draws.count; i++)
            sorted[i] = (IndexedValue){NK_CELL(draws.unconstrained, i, size, j), (size_t)i};
        sort_indexed(sorted, (size_t)draws.count);
        for (int i = 2 * j; i < 2 * j + 2; i++) {
            candidate[i] = make_candidate(draws, sorted, j, i % 2 ? 1 : -1, neck);
            order[i] = (IndexedValue){-candidate[i].gradient_ratio, (size_t)i};
        }
    }
    sort_indexed(order, 2 * (size_t)size);
    for (int i = 0; i < 2 * size && i < 2 * MAX_FUNNELS && funnels->count < MAX_FUNNELS; i++) {
        Candidate *chosen = candidate + order[i].index;
        double *geometry = geometry_of(funnels, funnels->count);
        if (chosen->gradient_ratio < MIN_GRADIENT_RATIO)
            return;
        chosen->funnel.rank = find_subspace(arena, draws, chosen, geometry + size);
        bool explains = chosen->funnel.rank > 0;
        for (int pass = 0; explains && pass < 2; pass++) {
            find_axis(draws, chosen, geometry);
            explains = find_rate(draws, geometry, chosen);
        }
        if (explains)
            funnels->funnel[funnels->count++] = chosen->funnel;
    }
}

Status funnels_fit(LogPosterior *posterior, PointGroup *points, Draws draws, Funnels *funnels) {
    int size = funnels->size;
    SCOPED_ARENA(arena);
    Lanes *result =
        ARENA_NEW(&arena, Lanes, lanes_groups(draws.count) * (size_t)(LOG_PARTS + size));
    log_posterior_scale_differences(posterior, draws);
    TRY(log_posterior_each(posterior, points, draws, true, result));
    funnels->count = 0;
    if (comm_is_root()) {
        GradientDraws usable = gather_draws(&arena, size, draws, result);
        for (size_t i = 0;
             i < sizeof NECK_FRACTIONS / sizeof *NECK_FRACTIONS && funnels->count == 0; i++)
            find_funnels(&arena, usable, (int)(NECK_FRACTIONS[i] * usable.count), funnels);
    }
    comm_broadcast(&funnels->count, sizeof funnels->count);
    comm_broadcast(funnels->funnel, sizeof funnels->funnel);
    comm_broadcast(funnels->geometry,
                   (size_t)funnels->count * (size_t)(size + 1) * (size_t)size * sizeof(double));
    return STATUS_OK;
}

Lanes funnels_propose(const Funnels *funnels, NestorStream *stream, Lanes *unconstrained) {
    int size = funnels->size;
    Lanes log_jacobian = lanes_of(0);
    for (int lane = 0; funnels->count > 0 && lane < NK_VECTOR; lane++) {
        int index = (int)(nestor_random_uniform(stream) * funnels->count);
        Funnel funnel = funnels->funnel[index];
        double shift = funnel.step * nestor_random_normal(stream);
        double point[PROBLEM_MAX_UNKNOWNS];
        double velocity[PROBLEM_MAX_UNKNOWNS];
        for (int i = 0; i < size; i++)
            point[i] = unconstrained[i].at[lane];
        project(size, geometry_of(funnels, index), point, velocity);
        double growth = expm1(funnel.rate * shift);
        for (int i = 0; i < size; i++)
            unconstrained[i].at[lane] += i == funnel.coordinate ? shift : growth * velocity[i];
        log_jacobian.at[lane] = funnel.rank * funnel.rate * shift;
    }
    return log_jacobian;
}

int funnel_count_beyond(Funnel funnel, Draws draws) {
    int count = 0;
    for (int i = 0; i < draws.count; i++)
        count += funnel.side * (NK_CELL(draws.unconstrained, i, draws.stride, funnel.coordinate) -
                                funnel.edge) >
                 0;
    return count;
}
