/* The direct solver: block-tridiagonal Cholesky, with dense pivots. The steps are partitioned into
 * a segment for each thread of each rank; or else there is one segment, and the ranks share its
 * blocks. */
#include "base/doubles.h"
#include "comm/comm.h"
#include "pde/linear_solver.h"
#include "pde/schur.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* A segment between two separators takes about INNER_COST times as long for a step. Each segment
 * contributes SCHUR_BLOCKS blocks to the Schur complement. */
enum { INNER_COST = 3, SCHUR_BLOCKS = 3 };

typedef enum { FACTOR, SOLVE_FORWARD, SOLVE_BACKWARD, FIND_VARIANCES } Stage;

typedef struct {
    LinearSolver linear;
    const Window *window;
    const Backend *backend;
    const Blocks *blocks;
    int ranks, threads; /* among which the segments are divided; `threads` is over all ranks */
    int segments, first, owned;
    Segment *segment;
    SchurComplement schur;
    EliminationWorkspace *workspace; /* [workers] */
    double *factor, *pivot, *spike;  /* a block for each of this rank's steps */
    double *schur_updates;           /* [segments][SCHUR_BLOCKS] blocks */
    double *schur_rhs;               /* [segments][2][size][width] */
    double *result;                  /* [segments] NaN after a failure */
    double *vectors;                 /* [steps + 1][size][width] */
    double *state;
    /* The stage that the threads run on each segment, and its arguments. */
    Stage stage;
    int width;
    double *variance, *last;
} Direct;

/* Every rank solves for all the separators, so their number is kept small. */
static int segment_count(const Direct *direct, int steps) {
    return steps < 4 ? 1 : (int)fmin(direct->threads, fmax(2, 0.7 * sqrt(steps)));
}

/* The step of the separator after a segment. `segment` may be -1. */
static int separator_after(int segment, int segments, int steps) {
    if (segment < 0 || segment == segments - 1)
        return segment < 0 ? 0 : steps + 1;
    return (int)((int64_t)(steps + 1) * (INNER_COST + segment) / (2 * INNER_COST + segments - 2));
}

static int first_of_rank(const Direct *direct, int segments, int rank) {
    return direct->ranks == 1 ? (rank > comm_rank()) * segments
                              : (segments * rank + direct->ranks - 1) / direct->ranks;
}

static int local_steps(const Direct *direct, int steps) {
    int segments = segment_count(direct, steps);
    return separator_after(first_of_rank(direct, segments, comm_rank() + 1) - 1, segments, steps) -
           separator_after(first_of_rank(direct, segments, comm_rank()) - 1, segments, steps);
}

static void partition_window(Direct *direct) {
    int steps = direct->window->steps;
    int count = direct->segments = segment_count(direct, steps);
    size_t length = blocks_length(direct->blocks);
    direct->schur.count = count - 1;
    direct->first = first_of_rank(direct, count, comm_rank());
    direct->owned = first_of_rank(direct, count, comm_rank() + 1) - direct->first;
    for (int i = 0, taken = 0; i < count; i++) {
        int low = separator_after(i - 1, count, steps) + 1;
        int high = separator_after(i, count, steps) - 1;
        bool backwards = i > 0 && i == count - 1;
        double *out = NK_ROW(direct->schur_updates, count > 1 ? SCHUR_BLOCKS * i : 0, length);
        direct->segment[i] =
            (Segment){backwards ? high : low,
                      backwards ? low : high,
                      backwards ? -1 : 1,
                      i > 0 && !backwards,
                      count > 1,
                      NK_ROW(direct->factor, taken, length),
                      NK_ROW(direct->pivot, taken, blocks_packed_length(direct->blocks)),
                      count > 2 ? NK_ROW(direct->spike, taken, length) : NULL,
                      .near_update = out,
                      .far_update = count > 1 ? out + length : NULL,
                      .fill = count > 1 ? out + 2 * length : NULL};
        taken += i >= direct->first && i < direct->first + direct->owned ? high - low + 1 : 0;
    }
}

static double run_stage(const Direct *direct, const Segment *segment,
                        const EliminationWorkspace *workspace) {
    if (direct->stage == FACTOR)
        return elimination_factor(segment, workspace);
    if (direct->stage == FIND_VARIANCES)
        return elimination_variances(segment, workspace, direct->variance, direct->last) ? 0 : NAN;
    if (direct->stage == SOLVE_FORWARD)
        elimination_forward(segment, workspace, direct->vectors, direct->width);
    else
        elimination_backward(segment, workspace, direct->vectors, direct->width);
    return 0;
}

/* Runs with flush-to-zero: the inverses' entries decay geometrically with distance, and on some
 * processors subnormal numbers are a hundred times as slow. */
static void run_segment(void *context, int worker, int batch) {
    Direct *direct = context;
#ifdef __x86_64__
    unsigned mode = _MM_GET_FLUSH_ZERO_MODE();
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
    int segment = direct->first + batch;
    direct->result[segment] =
        run_stage(direct, &direct->segment[segment], &direct->workspace[worker]);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(mode);
#endif
}

static void sum_over_ranks(const Direct *direct, double *values, size_t count) {
    if (direct->ranks > 1)
        comm_allreduce_sum(values, count);
}

/* Returns the sum of the results, over all ranks' segments. */
static double for_each_segment(Direct *direct, Stage stage) {
    direct->stage = stage;
    direct->backend->run(direct->backend, direct->owned, run_segment, direct);
    double sum = 0;
    for (int i = 0; i < direct->owned; i++)
        sum += direct->result[direct->first + i];
    sum_over_ranks(direct, &sum, 1);
    return sum;
}

static bool factor(LinearSolver *linear) {
    Direct *direct = (Direct *)linear;
    partition_window(direct);
    coupling_clear_cache(direct->workspace->coupling);
    size_t length = direct->segments > 1
                        ? SCHUR_BLOCKS * blocks_length(direct->blocks) * (size_t)direct->segments
                        : 0;
    clear_doubles(direct->schur_updates, length);
    linear->log_determinant = for_each_segment(direct, FACTOR);
    if (isnan(linear->log_determinant))
        return false;
    sum_over_ranks(direct, direct->schur_updates, length);
    linear->log_determinant += schur_factor(&direct->schur, direct->workspace);
    return !isnan(linear->log_determinant);
}

/* All-gathers rows[steps + 1][length], of which a rank has its segments and the separator after
 * each. */
static void gather_steps(const Direct *direct, double *rows, size_t length) {
    int steps = direct->window->steps;
    int before = separator_after(direct->first - 1, direct->segments, steps);
    int after = separator_after(direct->first + direct->owned - 1, direct->segments, steps);
    for (int step = 1; step <= steps; step++)
        if (step <= before || step > after)
            clear_doubles(NK_ROW(rows, step, length), length);
    sum_over_ranks(direct, rows + length, (size_t)steps * length);
}

static bool solve(LinearSolver *linear, WindowRhs rhs) {
    Direct *direct = (Direct *)linear;
    const Window *window = direct->window;
    size_t length = (size_t)direct->blocks->size * (size_t)rhs.width;
    direct->width = rhs.width;
    for (int step = 1; step <= window->steps; step++) {
        clear_doubles(NK_ROW(direct->vectors, step, length), length);
        window_assemble_rhs(window, &rhs, step, direct->state);
        window_contract(window, step, direct->state, NK_ROW(direct->vectors, step, length),
                        rhs.width);
    }
    for (int i = 0; i < direct->segments; i++) {
        direct->segment[i].near_rhs = NK_ROW(direct->schur_rhs, 2 * i, length);
        direct->segment[i].far_rhs = direct->segment[i].near_rhs + length;
    }
    clear_doubles(direct->schur_rhs, 2 * length * (size_t)direct->segments);
    for_each_segment(direct, SOLVE_FORWARD);
    sum_over_ranks(direct, direct->schur_rhs, 2 * length * (size_t)direct->segments);
    schur_solve(&direct->schur, direct->workspace, direct->vectors, rhs.width);
    for_each_segment(direct, SOLVE_BACKWARD);
    gather_steps(direct, direct->vectors, length);
    for (int step = 1; step <= window->steps; step++)
        window_expand(window, step, NK_ROW(direct->vectors, step, length),
                      NK_ROW(rhs.delta, step, window_state_length(window) * (size_t)rhs.width),
                      rhs.width);
    return true;
}

static bool variances(LinearSolver *linear, double *variance, double *last) {
    Direct *direct = (Direct *)linear;
    size_t free_size = (size_t)window_free_length(direct->window);
    size_t square = last ? free_size * free_size : 0;
    direct->variance = variance;
    direct->last = last;
    clear_doubles(last, square);
    if (!schur_eliminate_backward(&direct->schur, direct->workspace) ||
        isnan(for_each_segment(direct, FIND_VARIANCES)))
        return false;
    gather_steps(direct, variance, (size_t)direct->window->mesh->size);
    sum_over_ranks(direct, last, square);
    return true;
}

LinearSolver *direct_solver_create(Memory *memory, LinearSolverPlan plan) {
    const Window *window = plan.window;
    const Blocks *blocks = blocks_create(memory, window_free_length(window), plan.shared_blocks);
    Direct *direct = ARENA_NEW(memory->arena, Direct, 1);
    *direct = (Direct){.linear = {.factor = factor, .solve = solve, .variances = variances},
                       .window = window,
                       .backend = memory->backend,
                       .blocks = blocks,
                       .ranks = plan.shared_blocks ? 1 : comm_size(),
                       .threads = plan.shared_blocks
                                      ? 1
                                      : comm_size() * comm_allreduce_min(memory->backend->workers)};
    int segments = segment_count(direct, plan.max_steps);
    int max_local_steps = 0;
    for (int steps = 1; steps <= plan.max_steps; steps++)
        max_local_steps = (int)fmax(max_local_steps, local_steps(direct, steps));
    size_t length = blocks_length(blocks);
    size_t vector = (size_t)blocks->size * (size_t)plan.max_width;
    direct->segment = ARENA_NEW(memory->arena, Segment, segments);
    direct->result = ARENA_NEW(memory->arena, double, segments);
    direct->schur = schur_create(memory, blocks, direct->segment, segments - 1);
    direct->workspace =
        elimination_workspaces(memory, blocks, (int)fmin(memory->backend->workers, segments), plan);
    direct->factor = HOST_ARRAY(memory, double, max_local_steps, length);
    direct->pivot = HOST_ARRAY(memory, double, max_local_steps, blocks_packed_length(blocks));
    direct->spike = HOST_ARRAY(memory, double, segments > 2 ? max_local_steps : 0, length);
    direct->schur_updates =
        HOST_ARRAY(memory, double, segments > 1 ? SCHUR_BLOCKS * segments : 0, length);
    direct->schur_rhs = HOST_ARRAY(memory, double, 2 * segments, vector);
    direct->vectors = HOST_ARRAY(memory, double, plan.max_steps + 1, vector);
    direct->state = HOST_ARRAY(memory, double, window_state_length(window), plan.max_width);
    return &direct->linear;
}
