#include "smc/fit/hamiltonian.h"

#include "base/lapack.h"
#include "comm/comm.h"

/* A gradient that barely varies, as between hard limits, says little about the posterior's width.
 * This floor keeps the metric within about twice the width of the draws. */
static const double MIN_EIGENVALUE = 0.05;

/* Replaces the covariance of the whitened gradients by its inverse square root. Returns that
 * covariance's largest eigenvalue. */
static double inverse_square_root(Arena *arena, int size, double *matrix) {
    double *eigenvalue = ARENA_NEW(arena, double, size);
    double *half = ARENA_NEW(arena, double, (size_t)size *(size_t)size);
    symmetric_eigen(size, matrix, eigenvalue);
    for (int k = 0; k < size; k++) {
        double factor =
            pow(fmax(eigenvalue[k], fmax(MIN_EIGENVALUE, 1e-14 * eigenvalue[size - 1])), -0.25);
        for (int i = 0; i < size; i++)
            NK_CELL(half, i, size, k) = factor * NK_CELL(matrix, k, size, i);
    }
    multiply_by_transpose(half, size, half, size, size, matrix);
    return fmax(eigenvalue[size - 1], MIN_EIGENVALUE);
}

static void keep_diagonal(int size, double *matrix) {
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            NK_CELL(matrix, i, size, j) = i == j ? NK_CELL(matrix, i, size, j) : 0;
}

/* The inverse mass matrix is the geometric mean of the draws' covariance and the inverse of the
 * gradients' covariance, which minimises the Fisher divergence from a standard normal (Seyboldt,
 * Carlson and Carpenter, 2026). For a normal posterior it is exact, however noisy the sample. */
static void fit_to_gradients(Arena *arena, LaneSample draws, const Lanes *result, double *metric) {
    int size = draws.size;
    size_t cells = (size_t)size * (size_t)size;
    double *mean = ARENA_NEW(arena, double, size);
    double *draw_cholesky = ARENA_NEW(arena, double, cells);
    double *gradient_cholesky = ARENA_NEW(arena, double, cells);
    Lanes *whitened = ARENA_NEW(arena, Lanes, (size_t)draws.groups * (size_t)size);
    bool dense = supports_dense_covariance(lane_sample_weight(draws).ess / 2, size);
    lane_sample_moments(draws, mean, draw_cholesky);
    if (!dense)
        keep_diagonal(size, draw_cholesky);
    covariance_factorise(size, draw_cholesky);
    for (int i = 0; i < draws.groups; i++)
        lanes_multiply_transposed(size, draw_cholesky,
                                  NK_ROW(result, i, LOG_PARTS + size) + LOG_PARTS,
                                  NK_ROW(whitened, i, size));
    draws.point = whitened;
    lane_sample_moments(draws, mean, gradient_cholesky);
    if (!dense)
        keep_diagonal(size, gradient_cholesky);
    metric[cells] = pow(inverse_square_root(arena, size, gradient_cholesky), 0.25);
    covariance_factorise(size, gradient_cholesky);
    clear_doubles(metric, cells);
    for (int i = 0; i < size; i++)
        for (int k = 0; k <= i; k++)
            add_doubles(NK_ROW(metric, i, size), NK_CELL(draw_cholesky, i, size, k),
                        NK_ROW(gradient_cholesky, k, size), (size_t)k + 1);
}

/* Gives a weight of 0 to each draw whose gradient is huge or NaN, and 1 to the others. */
static LaneSample usable_draws(Arena *arena, int size, Draws draws, const Lanes *result) {
    int groups = lanes_groups(draws.count);
    Lanes *point = ARENA_NEW(arena, Lanes, (size_t)groups * (size_t)size);
    Lanes *weight = ARENA_NEW(arena, Lanes, groups);
    for (int i = 0; i < groups; i++) {
        NkRange range = nk_subrange(i, NK_VECTOR, draws.count);
        const Lanes *gradient = NK_ROW(result, i, LOG_PARTS + size) + LOG_PARTS;
        Lanes squared_norm = lanes_dot(size, gradient, gradient);
        lanes_load(size, NK_ROW(draws.unconstrained, range.first, draws.stride), draws.stride,
                   range.count, NK_ROW(point, i, size));
        for (int lane = 0; lane < range.count; lane++)
            weight[i].at[lane] = squared_norm.at[lane] < 1e150;
    }
    return (LaneSample){size, groups, point, weight};
}

Status metric_fit(LogPosterior *posterior, PointGroup *points, Draws draws, double *metric) {
    int size = posterior->inference->problem->unknowns;
    SCOPED_ARENA(arena);
    Lanes *result =
        ARENA_NEW(&arena, Lanes, lanes_groups(draws.count) * (size_t)(LOG_PARTS + size));
    log_posterior_scale_differences(posterior, draws);
    TRY(log_posterior_each(posterior, points, draws, true, result));
    if (comm_is_root()) {
        LaneSample sample = usable_draws(&arena, size, draws, result);
        if (lane_sample_weight(sample).total > 1)
            fit_to_gradients(&arena, sample, result, metric);
    }
    comm_broadcast(metric, metric_length(size) * sizeof *metric);
    return STATUS_OK;
}

Trajectory *trajectories_create(Memory *memory, const LogPosterior *posterior) {
    int unknowns = posterior->inference->problem->unknowns;
    Trajectory *trajectories = HOST_ARRAY(memory, Trajectory, 1, posterior->workspaces);
    Lanes *lanes = HOST_ARRAY(memory, Lanes, 3 * posterior->workspaces, unknowns);
    for (int i = 0; !memory->counting && i < posterior->workspaces; i++)
        trajectories[i] = (Trajectory){.momentum = NK_ROW(lanes, 3 * i, unknowns),
                                       .force = NK_ROW(lanes, 3 * i + 1, unknowns),
                                       .velocity = NK_ROW(lanes, 3 * i + 2, unknowns)};
    return trajectories;
}

Status hamiltonian_evaluate(LogPosterior *posterior, PointGroup *points, Trajectory *trajectories,
                            int first, int count) {
    TRY(log_posterior_evaluate(posterior, points, first, count, true));
    for (int i = first; i < first + count; i++)
        lanes_multiply_transposed(posterior->inference->problem->unknowns, trajectories[i].metric,
                                  points[i].gradient, trajectories[i].force);
    return STATUS_OK;
}

static void half_kick(int size, const Trajectory *trajectory) {
    Lanes half;
    EACH_LANE(lane) {
        half.at[lane] = 0.5 * trajectory->step.at[lane];
    }
    lanes_axpy(size, &half, trajectory->force, trajectory->momentum);
}

Status hamiltonian_leapfrog(LogPosterior *posterior, PointGroup *points, Trajectory *trajectories,
                            int first, int count) {
    int size = posterior->inference->problem->unknowns;
    for (int i = first; i < first + count; i++) {
        const Trajectory *trajectory = trajectories + i;
        half_kick(size, trajectory);
        lanes_multiply(size, trajectory->metric, trajectory->momentum, trajectory->velocity);
        lanes_axpy(size, &trajectory->step, trajectory->velocity, points[i].unconstrained);
    }
    TRY(hamiltonian_evaluate(posterior, points, trajectories, first, count));
    for (int i = first; i < first + count; i++)
        half_kick(size, trajectories + i);
    return STATUS_OK;
}

Lanes hamiltonian_log_weight(const LogPosterior *posterior, const PointGroup *points,
                             const Trajectory *trajectory) {
    Lanes log_weight = log_posterior_density(posterior, points);
    Lanes squared_norm = lanes_dot(posterior->inference->problem->unknowns, trajectory->momentum,
                                   trajectory->momentum);
    EACH_LANE(lane) {
        double value = log_weight.at[lane] - 0.5 * squared_norm.at[lane];
        log_weight.at[lane] = value < INFINITY ? value : -INFINITY;
    }
    return log_weight;
}
