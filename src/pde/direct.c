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
enum { INNER_COST = 3, BLOCKS_OUT = 3 };

typedef struct Direct Direct;
struct Direct {
    LinearSolver route;
    const Window *window;
    const Backend *backend;
    const Blocks *blocks;
    int ranks, threads; /* among which the segments are divided; `threads` is over all ranks */
    int stretches, first, owned;
    Stretch *stretch;
    Joints joints;
    Bench *bench;                 /* [workers] */
    double *root, *pivot, *reach; /* a block for each of this rank's steps */
    double *onto_joints;          /* [segments][SCHUR_BLOCKS] blocks */
    double *joint_pulls;          /* [segments][2][size][width] */
    double *outcome;              /* [segments] NaN after a failure */
    double *vectors;              /* [steps + 1][size][width] */
    double *state;
    /* The function that the threads run on each segment, and its arguments. */
    double (*work)(const Direct *, int stretch, const Bench *);
    int width;
    double *variance, *last;
};

/* Every rank solves for all the separators, so their number is kept small. */
static int stretches_for(const Direct *direct, int steps) {
    return steps < 4 ? 1 : (int)fmin(direct->threads, fmax(2, 0.7 * sqrt(steps)));
}

/* The step of the separator after a segment. `segment` may be -1. */
static int joint_after(int stretch, int stretches, int steps) {
    if (stretch < 0 || stretch == stretches - 1)
        return stretch < 0 ? 0 : steps + 1;
    return (int)((int64_t)(steps + 1) * (INNER_COST + stretch) / (2 * INNER_COST + stretches - 2));
}

static int first_of_rank(const Direct *direct, int stretches, int rank) {
    return direct->ranks == 1 ? (rank > comm_rank()) * stretches
                              : (stretches * rank + direct->ranks - 1) / direct->ranks;
}

static int own_steps(const Direct *direct, int steps) {
    int stretches = stretches_for(direct, steps);
    return joint_after(first_of_rank(direct, stretches, comm_rank() + 1) - 1, stretches, steps) -
           joint_after(first_of_rank(direct, stretches, comm_rank()) - 1, stretches, steps);
}

static void cut_window(Direct *direct) {
    int steps = direct->window->steps;
    int count = direct->stretches = stretches_for(direct, steps);
    size_t length = blocks_length(direct->blocks);
    direct->joints.count = count - 1;
    direct->first = first_of_rank(direct, count, comm_rank());
    direct->owned = first_of_rank(direct, count, comm_rank() + 1) - direct->first;
    for (int i = 0, taken = 0; i < count; i++) {
        int low = joint_after(i - 1, count, steps) + 1;
        int high = joint_after(i, count, steps) - 1;
        bool backwards = i > 0 && i == count - 1;
        double *out = NK_ROW(direct->onto_joints, count > 1 ? BLOCKS_OUT * i : 0, length);
        direct->stretch[i] =
            (Stretch){backwards ? high : low,
                      backwards ? low : high,
                      backwards ? -1 : 1,
                      i > 0 && !backwards,
                      count > 1,
                      NK_ROW(direct->root, taken, length),
                      NK_ROW(direct->pivot, taken, blocks_packed_length(direct->blocks)),
                      count > 2 ? NK_ROW(direct->reach, taken, length) : NULL,
                      .onto_near = out,
                      .onto_far = count > 1 ? out + length : NULL,
                      .across = count > 1 ? out + 2 * length : NULL};
        taken += i >= direct->first && i < direct->first + direct->owned ? high - low + 1 : 0;
    }
}

/* Runs with flush-to-zero: the inverses' entries decay geometrically with distance, and on some
 * processors subnormal numbers are a hundred times as slow. */
static void work_on(void *context, int worker, int batch) {
    Direct *direct = context;
#ifdef __x86_64__
    unsigned mode = _MM_GET_FLUSH_ZERO_MODE();
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#endif
    int stretch = direct->first + batch;
    direct->outcome[stretch] = direct->work(direct, stretch, &direct->bench[worker]);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(mode);
#endif
}

static void add_over_ranks(const Direct *direct, double *values, size_t count) {
    if (direct->ranks > 1)
        comm_allreduce_sum(values, count);
}

/* Returns the sum of the results, over all ranks' segments. */
static double on_stretches(Direct *direct, double (*work)(const Direct *, int, const Bench *)) {
    direct->work = work;
    direct->backend->run(direct->backend, direct->owned, work_on, direct);
    double sum = 0;
    for (int i = 0; i < direct->owned; i++)
        sum += direct->outcome[direct->first + i];
    add_over_ranks(direct, &sum, 1);
    return sum;
}

static double factor_stretch(const Direct *direct, int stretch, const Bench *bench) {
    return stretch_factor(&direct->stretch[stretch], bench);
}

static bool factor(LinearSolver *route) {
    Direct *direct = (Direct *)route;
    cut_window(direct);
    couplings_forget(direct->bench->coupling);
    size_t length = direct->stretches > 1
                        ? BLOCKS_OUT * blocks_length(direct->blocks) * (size_t)direct->stretches
                        : 0;
    clear_doubles(direct->onto_joints, length);
    route->log_determinant = on_stretches(direct, factor_stretch);
    if (isnan(route->log_determinant))
        return false;
    add_over_ranks(direct, direct->onto_joints, length);
    route->log_determinant += joints_factor(&direct->joints, direct->bench);
    return !isnan(route->log_determinant);
}

static double solve_outward(const Direct *direct, int stretch, const Bench *bench) {
    stretch_solve_outward(&direct->stretch[stretch], bench, direct->vectors, direct->width);
    return 0;
}

static double solve_back(const Direct *direct, int stretch, const Bench *bench) {
    stretch_solve_back(&direct->stretch[stretch], bench, direct->vectors, direct->width);
    return 0;
}

/* All-gathers rows[steps + 1][length], of which a rank has its segments and the separator after
 * each. */
static void gather_steps(const Direct *direct, double *rows, size_t length) {
    int steps = direct->window->steps;
    int before = joint_after(direct->first - 1, direct->stretches, steps);
    int after = joint_after(direct->first + direct->owned - 1, direct->stretches, steps);
    for (int step = 1; step <= steps; step++)
        if (step <= before || step > after)
            clear_doubles(NK_ROW(rows, step, length), length);
    add_over_ranks(direct, rows + length, (size_t)steps * length);
}

static bool solve(LinearSolver *route, Load load) {
    Direct *direct = (Direct *)route;
    const Window *window = direct->window;
    size_t length = (size_t)direct->blocks->size * (size_t)load.width;
    direct->width = load.width;
    for (int step = 1; step <= window->steps; step++) {
        clear_doubles(NK_ROW(direct->vectors, step, length), length);
        window_pull(window, &load, step, direct->state);
        window_contract(window, step, direct->state, NK_ROW(direct->vectors, step, length),
                        load.width);
    }
    for (int i = 0; i < direct->stretches; i++) {
        direct->stretch[i].near_pull = NK_ROW(direct->joint_pulls, 2 * i, length);
        direct->stretch[i].far_pull = direct->stretch[i].near_pull + length;
    }
    clear_doubles(direct->joint_pulls, 2 * length * (size_t)direct->stretches);
    on_stretches(direct, solve_outward);
    add_over_ranks(direct, direct->joint_pulls, 2 * length * (size_t)direct->stretches);
    joints_solve(&direct->joints, direct->bench, direct->vectors, load.width);
    on_stretches(direct, solve_back);
    gather_steps(direct, direct->vectors, length);
    for (int step = 1; step <= window->steps; step++)
        window_expand(window, step, NK_ROW(direct->vectors, step, length),
                      NK_ROW(load.change, step, window_state_length(window) * (size_t)load.width),
                      load.width);
    return true;
}

static double find_variances(const Direct *direct, int stretch, const Bench *bench) {
    Surroundings surroundings = joints_surroundings(&direct->joints, direct->blocks, stretch);
    return stretch_variances(&direct->stretch[stretch], bench, surroundings, direct->variance,
                             direct->last)
               ? 0
               : NAN;
}

static bool variances(LinearSolver *route, double *variance, double *last) {
    Direct *direct = (Direct *)route;
    size_t free = (size_t)direct->window->process.order * (size_t)direct->window->mesh->size;
    size_t square = last ? free * free : 0;
    direct->variance = variance;
    direct->last = last;
    clear_doubles(last, square);
    if (!joints_look_ahead(&direct->joints, direct->bench) ||
        isnan(on_stretches(direct, find_variances)))
        return false;
    gather_steps(direct, variance, (size_t)direct->window->mesh->size);
    add_over_ranks(direct, last, square);
    return true;
}

LinearSolver *direct_route_create(Memory *memory, LinearSolverPlan plan) {
    const Window *window = plan.window;
    const Blocks *blocks =
        blocks_create(memory, window->process.order * window->mesh->size, plan.shared_blocks);
    Direct *direct = ARENA_NEW(memory->arena, Direct, 1);
    *direct = (Direct){.route = {.factor = factor, .solve = solve, .variances = variances},
                       .window = window,
                       .backend = memory->backend,
                       .blocks = blocks,
                       .ranks = plan.shared_blocks ? 1 : comm_size(),
                       .threads = plan.shared_blocks
                                      ? 1
                                      : comm_size() * comm_allreduce_min(memory->backend->workers)};
    int stretches = stretches_for(direct, plan.most_steps);
    int held = 0;
    for (int steps = 1; steps <= plan.most_steps; steps++)
        held = (int)fmax(held, own_steps(direct, steps));
    size_t length = blocks_length(blocks);
    size_t vector = (size_t)blocks->size * (size_t)plan.most_width;
    direct->stretch = ARENA_NEW(memory->arena, Stretch, stretches);
    direct->outcome = ARENA_NEW(memory->arena, double, stretches);
    direct->joints = joints_create(memory, blocks, direct->stretch, stretches - 1);
    direct->bench =
        benches_create(memory, blocks, (int)fmin(memory->backend->workers, stretches), plan);
    direct->root = HOST_ARRAY(memory, double, held, length);
    direct->pivot = HOST_ARRAY(memory, double, held, blocks_packed_length(blocks));
    direct->reach = HOST_ARRAY(memory, double, stretches > 2 ? held : 0, length);
    direct->onto_joints =
        HOST_ARRAY(memory, double, stretches > 1 ? BLOCKS_OUT * stretches : 0, length);
    direct->joint_pulls = HOST_ARRAY(memory, double, 2 * stretches, vector);
    direct->vectors = HOST_ARRAY(memory, double, plan.most_steps + 1, vector);
    direct->state = HOST_ARRAY(memory, double, window_state_length(window), plan.most_width);
    return &direct->route;
}
