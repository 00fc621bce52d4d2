/* A coordinate has a neck if gradients are far larger at one end of its range than over the
 * opposite half, the mouth. The directions in which they are larger span the subspace that dilates.
 * Any fit gives a valid move, and a poor one is only rejected more often. */
#include "smc/fit/funnel.h"

#include "base/lapack.h"
#include "base/sorting.h"
#include "comm/comm.h"
#include "kernel/linalg/algebra.h"
#include "numerics/covariance.h"

/* Fractions of the draws. A neck that holds little mass shows only in the smaller fraction. */
static const double NECK_SHARES[] = {0.2, 0.04}, MOUTH_SHARE = 0.5;

/* Some component of the gradient must be MIN_GRADIENT_RATIO times as large in the neck as in the
 * mouth, and the dilation must explain MIN_EXPLAINED of the mean square of the coordinate's own
 * component. */
static const double MIN_STEEPENING = 1.5, MIN_EXPLAINED = 0.15;

typedef struct {
    int size, count;
    double *position, *gradient, *log_steepness; /* [count][size] */
} Draws;

typedef struct {
    const Ranked *entry;
    int count;
} Subset;

typedef struct {
    Funnel funnel;
    double steepening;
    Subset neck, mouth;
} Candidate;

Funnels funnels_create(Memory *memory, int size) {
    return (Funnels){size, .geometry = HOST_ARRAY(memory, double, MAX_FUNNELS *(size + 1), size)};
}

static double *geometry_of(const Funnels *funnels, int index) {
    return NK_ROW(funnels->geometry, index * (funnels->size + 1), funnels->size);
}

static Draws gather_draws(Arena *arena, int size, Positions given, const Lanes *result) {
    size_t cells = (size_t)given.count * (size_t)size;
    Draws draws = {size, 0, ARENA_NEW(arena, double, cells), ARENA_NEW(arena, double, cells),
                   ARENA_NEW(arena, double, cells)};
    for (int i = 0; i < given.count; i++) {
        double *gradient = NK_ROW(draws.gradient, draws.count, size);
        copy_doubles(NK_ROW(draws.position, draws.count, size),
                     NK_ROW(given.position, i, given.stride), (size_t)size);
        for (int j = 0; j < size; j++) {
            gradient[j] =
                NK_CELL(result, i / NK_VECTOR, LOG_PARTS + size, LOG_PARTS + j).at[i % NK_VECTOR];
            NK_CELL(draws.log_steepness, draws.count, size, j) = log(fabs(gradient[j]) + DBL_MIN);
        }
        draws.count += nk_dot(gradient, gradient, size) < 1e150;
    }
    return draws;
}

static Candidate make_candidate(Draws draws, const Ranked *sorted, int coordinate, int side,
                                int neck) {
    int mouth = (int)(MOUTH_SHARE * draws.count);
    int beyond = (int)(FUNNEL_EDGE_SHARE * draws.count);
    Candidate own = {
        {coordinate, side, .edge = sorted[side < 0 ? beyond : draws.count - 1 - beyond].value},
        .neck = {sorted + (side < 0 ? 0 : draws.count - neck), neck},
        .mouth = {sorted + (side < 0 ? draws.count - mouth : 0), mouth}};
    double rise[PROBLEM_MAX_UNKNOWNS] = {0};
    for (int i = 0; i < neck + mouth; i++) {
        size_t draw = (i < neck ? own.neck.entry[i] : own.mouth.entry[i - neck]).index;
        add_doubles(rise, i < neck ? 1.0 / neck : -1.0 / mouth,
                    NK_ROW(draws.log_steepness, draw, draws.size), (size_t)draws.size);
    }
    for (int j = 0; j < draws.size; j++)
        own.steepening = fmax(own.steepening, j == coordinate ? 0 : exp(rise[j]));
    return own;
}

/* Sets moments[size][size] to the second moments of the gradients, whitened by `cholesky` unless
 * that is NULL. The funnel's own coordinate is left out. */
static void gradient_moments(Arena *arena, Draws draws, Subset subset, int coordinate,
                             const double *factor, double *moments) {
    int size = draws.size;
    double *columns = ARENA_NEW(arena, double, (size_t)size *(size_t)subset.count);
    double gradient[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < subset.count; i++) {
        copy_doubles(gradient, NK_ROW(draws.gradient, subset.entry[i].index, size), (size_t)size);
        gradient[coordinate] = 0;
        if (factor)
            nk_whiten(factor, gradient, size);
        for (int j = 0; j < size; j++)
            NK_CELL(columns, j, subset.count, i) = gradient[j] / sqrt(subset.count);
    }
    products_of_rows(columns, size, columns, size, subset.count, moments);
    NK_CELL(moments, coordinate, size, coordinate) = 1;
}

/* Sets projector[size][size] onto the generalised eigenvectors of the neck's gradient moments
 * against the mouth's whose eigenvalues exceed the Marchenko-Pastur bound on sampling error.
 * Returns their number. */
static int find_subspace(Arena *arena, Draws draws, const Candidate *own, double *projector) {
    int size = draws.size;
    int coordinate = own->funnel.coordinate;
    size_t cells = (size_t)size * (size_t)size;
    double *factor = ARENA_NEW(arena, double, cells);
    double *vector = ARENA_NEW(arena, double, cells);
    double *value = ARENA_NEW(arena, double, size);
    gradient_moments(arena, draws, own->mouth, coordinate, NULL, factor);
    covariance_factorise(size, factor);
    gradient_moments(arena, draws, own->neck, coordinate, factor, vector);
    double *inverse = (double *)arena_copy(arena, factor, cells * sizeof *factor);
    if (!isfinite(nk_dot(vector, vector, size * size)) || !invert_matrix(size, inverse))
        return 0;
    symmetric_eigen(size, vector, value);
    double by_chance = 1.3 * pow((1 + sqrt((double)size / own->neck.count)) /
                                     (1 - sqrt((double)size / own->mouth.count)),
                                 2);
    int rank = 0;
    clear_doubles(projector, cells);
    for (; rank < size && value[size - 1 - rank] > by_chance; rank++) {
        const double *steep = NK_ROW(vector, size - 1 - rank, size);
        double normal[PROBLEM_MAX_UNKNOWNS];
        double direction[PROBLEM_MAX_UNKNOWNS] = {0};
        for (int i = 0; i < size; i++) {
            normal[i] = i == coordinate ? 0 : nk_dot(NK_ROW(factor, i, size), steep, size);
            add_doubles(direction, steep[i], NK_ROW(inverse, i, size), (size_t)size);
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
static void find_axis(Draws draws, const Candidate *own, double *centre) {
    int size = draws.size;
    double sum[PROBLEM_MAX_UNKNOWNS] = {0};
    double precisions = 0;
    double variances = 0;
    clear_doubles(centre, (size_t)size);
    for (int i = 0; i < own->neck.count; i++) {
        const double *position = NK_ROW(draws.position, own->neck.entry[i].index, size);
        double variance = exp(2 * own->funnel.rate * (own->neck.entry[i].value - own->funnel.edge));
        add_doubles(centre, 1 / variance, position, (size_t)size);
        add_doubles(sum, 1, position, (size_t)size);
        precisions += 1 / variance;
        variances += variance;
    }
    double share = own->funnel.rate == 0 ? 0 : own->neck.count / variances;
    add_doubles(centre, -share, sum, (size_t)size);
    scale_doubles(centre, 1 / (precisions - share * own->neck.count), (size_t)size);
}

/* Sets velocity[size] to the projection of a point's offset from the axis. */
static void project(int size, const double *geometry, const double *position, double *velocity) {
    double offset[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < size; i++)
        offset[i] = position[i] - geometry[i];
    for (int i = 0; i < size; i++)
        velocity[i] = nk_dot(NK_ROW(geometry, 1 + i, size), offset, size);
}

/* Along the move, the derivative of log density + log Jacobian is the coordinate's gradient plus
 * the rate times a dilation term. Sets the rate that minimises it by least squares, and the step.
 * Returns whether the dilation explains enough. */
static bool find_rate(Draws draws, const double *geometry, Candidate *own) {
    Funnel *funnel = &own->funnel;
    double shift_square = 0;
    double dilation_square = 0;
    double product = 0;
    for (int i = 0; i < own->neck.count; i++) {
        const double *gradient = NK_ROW(draws.gradient, own->neck.entry[i].index, draws.size);
        double velocity[PROBLEM_MAX_UNKNOWNS];
        project(draws.size, geometry, NK_ROW(draws.position, own->neck.entry[i].index, draws.size),
                velocity);
        double dilation = nk_dot(gradient, velocity, draws.size) + funnel->rank;
        shift_square += pow(gradient[funnel->coordinate], 2);
        dilation_square += dilation * dilation;
        product += gradient[funnel->coordinate] * dilation;
    }
    funnel->rate = -product / dilation_square;
    double residual = shift_square + funnel->rate * product;
    funnel->step = fmin(1.5 / sqrt(residual / own->neck.count), 2 / fabs(funnel->rate));
    return residual < (1 - MIN_EXPLAINED) * shift_square;
}

static void search(Arena *arena, Draws draws, int neck, Funnels *funnels) {
    int size = draws.size;
    if (!shows_correlations(2 * neck, size))
        return;
    Candidate *candidate = ARENA_NEW(arena, Candidate, 2 * size);
    Ranked *order = ARENA_NEW(arena, Ranked, 2 * size);
    for (int j = 0; j < size; j++) {
        Ranked *sorted = ARENA_NEW(arena, Ranked, draws.count);
        for (int i = 0; i < draws.count; i++)
            sorted[i] = (Ranked){NK_CELL(draws.position, i, size, j), (size_t)i};
        sort_ranked(sorted, (size_t)draws.count);
        for (int i = 2 * j; i < 2 * j + 2; i++) {
            candidate[i] = make_candidate(draws, sorted, j, i % 2 ? 1 : -1, neck);
            order[i] = (Ranked){-candidate[i].steepening, (size_t)i};
        }
    }
    sort_ranked(order, 2 * (size_t)size);
    for (int i = 0; i < 2 * size && i < 2 * MAX_FUNNELS && funnels->count < MAX_FUNNELS; i++) {
        Candidate *own = candidate + order[i].index;
        double *geometry = geometry_of(funnels, funnels->count);
        if (own->steepening < MIN_STEEPENING)
            return;
        own->funnel.rank = find_subspace(arena, draws, own, geometry + size);
        bool fits = own->funnel.rank > 0;
        for (int pass = 0; fits && pass < 2; pass++) {
            find_axis(draws, own, geometry);
            fits = find_rate(draws, geometry, own);
        }
        if (fits)
            funnels->funnel[funnels->count++] = own->funnel;
    }
}

Status funnels_fit(LogPosterior *posterior, Points *points, Positions draws, Funnels *funnels) {
    int size = funnels->size;
    Arena arena = {0};
    Lanes *result =
        ARENA_NEW(&arena, Lanes, lanes_groups(draws.count) * (size_t)(LOG_PARTS + size));
    log_posterior_scale_differences(posterior, draws);
    Status status = log_posterior_each(posterior, points, draws, true, result);
    funnels->count = 0;
    if (status == STATUS_OK && comm_is_root()) {
        Draws usable = gather_draws(&arena, size, draws, result);
        for (size_t i = 0; i < sizeof NECK_SHARES / sizeof *NECK_SHARES && funnels->count == 0; i++)
            search(&arena, usable, (int)(NECK_SHARES[i] * usable.count), funnels);
    }
    arena_release(&arena);
    comm_broadcast(&funnels->count, sizeof funnels->count);
    comm_broadcast(funnels->funnel, sizeof funnels->funnel);
    comm_broadcast(funnels->geometry,
                   (size_t)funnels->count * (size_t)(size + 1) * (size_t)size * sizeof(double));
    return status;
}

Lanes funnels_propose(const Funnels *funnels, NestorStream *stream, Lanes *position) {
    int size = funnels->size;
    Lanes log_jacobian = lanes_of(0);
    for (int lane = 0; funnels->count > 0 && lane < NK_VECTOR; lane++) {
        int index = (int)(nestor_random_unit(stream) * funnels->count);
        Funnel funnel = funnels->funnel[index];
        double shift = funnel.step * nestor_random_normal(stream);
        double own[PROBLEM_MAX_UNKNOWNS];
        double velocity[PROBLEM_MAX_UNKNOWNS];
        for (int i = 0; i < size; i++)
            own[i] = position[i].at[lane];
        project(size, geometry_of(funnels, index), own, velocity);
        double growth = expm1(funnel.rate * shift);
        for (int i = 0; i < size; i++)
            position[i].at[lane] += i == funnel.coordinate ? shift : growth * velocity[i];
        log_jacobian.at[lane] = funnel.rank * funnel.rate * shift;
    }
    return log_jacobian;
}

int funnel_count_beyond(Funnel funnel, Positions draws) {
    int count = 0;
    for (int i = 0; i < draws.count; i++)
        count += funnel.side *
                     (NK_CELL(draws.position, i, draws.stride, funnel.coordinate) - funnel.edge) >
                 0;
    return count;
}
