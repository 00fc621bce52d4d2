#include "pde/elimination.h"

#include "base/doubles.h"

Bench *benches_create(Memory *memory, const Blocks *blocks, int count, LinearSolverPlan plan) {
    Coupling *couplings =
        couplings_create(memory, plan.window, blocks->size, plan.most_steps, count);
    Bench *benches = ARENA_NEW(memory->arena, Bench, count);
    for (int i = 0; i < count; i++) {
        benches[i] = (Bench){.blocks = blocks, .coupling = &couplings[i]};
        for (size_t j = 0; j < sizeof benches->block / sizeof(double *); j++)
            benches[i].block[j] = HOST_ARRAY(memory, double, 1, blocks_length(blocks));
        for (size_t j = 0; j < sizeof benches->root / sizeof(double *); j++)
            benches[i].root[j] = HOST_ARRAY(memory, double, 1, blocks_length(blocks));
        for (int j = 0; j < 2; j++)
            benches[i].vectors[j] = HOST_ARRAY(memory, double, blocks->size, plan.most_width);
    }
    return benches;
}

static void add_coupling(const Bench *bench, int row_step, int column_step, double *block) {
    const Coupling *coupling = bench->coupling;
    coupling_set(bench->coupling, row_step, column_step);
    for (int row = 0; row < coupling->size; row++)
        for (int i = coupling->row_start[row]; i < coupling->row_start[row + 1]; i++)
            blocks_add(bench->blocks, block, row, coupling->column[i], coupling->value[i]);
}

static void add_own_block(const Bench *bench, int step, double *block) {
    const Window *window = bench->coupling->window;
    int order = window->process.order;
    add_coupling(bench, step, step, block);
    for (int r = window_first_row(window, step); r < window_first_row(window, step + 1); r++) {
        const Gauge *gauge = window->row[r].gauge;
        double precision = window->row[r].precision * window->row[r].lever * window->row[r].lever;
        for (int i = 0; i < gauge->count; i++)
            for (int j = 0; j < gauge->count; j++)
                blocks_add(bench->blocks, block, order * gauge->unknown[i],
                           order * gauge->unknown[j],
                           precision * gauge->weight[i] * gauge->weight[j]);
    }
}

void bench_own_block(const Bench *bench, int step, double *block) {
    blocks_assign(bench->blocks, block, NULL);
    add_own_block(bench, step, block);
}

/* Eliminates a neighbour, whose pivot has this inverse factor, from a step's block. It overwrites
 * the workspace's blocks 0 and 1. */
static void absorb(const Bench *bench, int step, int neighbour, const double *root, double *block) {
    const Blocks *blocks = bench->blocks;
    coupling_set(bench->coupling, step, neighbour);
    if (blocks->shared)
        coupling_multiply(bench->coupling, 1, root, bench->block[0], blocks->width, false);
    else
        coupling_times_triangle(bench->coupling, root, bench->block[0]);
    blocks_subtract_square(blocks, bench->block[0], bench->coupling->first, bench->block[1], block);
}

static double *block_at(const Stretch *stretch, const Bench *bench, double *blocks, int step) {
    return NK_ROW(blocks, (step - stretch->first) * stretch->direction,
                  blocks_length(bench->blocks));
}

static double *root_at(const Stretch *stretch, const Bench *bench, int step) {
    return block_at(stretch, bench, stretch->root, step);
}

static double *pivot_at(const Stretch *stretch, const Bench *bench, int step) {
    return NK_ROW(stretch->pivot, (step - stretch->first) * stretch->direction,
                  blocks_packed_length(bench->blocks));
}

/* `previous` is the inverse factor of the near separator's pivot, or NULL to leave that step
 * out. */
static double eliminate(const Stretch *stretch, const Bench *bench, const double *before) {
    double sum = 0;
    int direction = stretch->direction;
    for (int step = stretch->first; step != stretch->last + direction; step += direction) {
        double *pivot = bench->block[2];
        bench_own_block(bench, step, pivot);
        if (before)
            absorb(bench, step, step - direction, before, pivot);
        blocks_pack(bench->blocks, pivot, pivot_at(stretch, bench, step));
        sum += blocks_inverse_root(bench->blocks, pivot, root_at(stretch, bench, step));
        if (isnan(sum))
            return NAN;
        before = root_at(stretch, bench, step);
    }
    return sum;
}

/* Eliminating a step passes its coupling to the near separator on to the next step. */
static void pass_tie(const Stretch *stretch, const Bench *bench) {
    const Blocks *blocks = bench->blocks;
    double *tie = stretch->across;
    add_coupling(bench, stretch->first, stretch->first - 1, tie);
    for (int step = stretch->first; step <= stretch->last; step++) {
        double *reach = block_at(stretch, bench, stretch->reach, step);
        copy_doubles(reach, tie, blocks_length(blocks));
        blocks_apply_root(blocks, root_at(stretch, bench, step), true, reach, blocks->size);
        blocks_add_product(blocks, -1, reach, true, reach, blocks->size, stretch->onto_near);
        blocks_apply_root(blocks, root_at(stretch, bench, step), false, reach, blocks->size);
        coupling_set(bench->coupling, step + 1, step);
        coupling_multiply(bench->coupling, -1, reach, tie, blocks->size, false);
    }
}

double stretch_factor(const Stretch *stretch, const Bench *bench) {
    double log_determinant = eliminate(stretch, bench, NULL);
    if (stretch->has_far && !isnan(log_determinant))
        absorb(bench, stretch->last + stretch->direction, stretch->last,
               root_at(stretch, bench, stretch->last), stretch->onto_far);
    if (stretch->has_near && !isnan(log_determinant))
        pass_tie(stretch, bench);
    return log_determinant;
}

void stretch_solve_outward(const Stretch *stretch, const Bench *bench, double *vectors, int width) {
    const Blocks *blocks = bench->blocks;
    size_t length = (size_t)blocks->size * (size_t)width;
    int direction = stretch->direction;
    for (int step = stretch->first; step != stretch->last + direction; step += direction) {
        double *own = NK_ROW(vectors, step, length);
        if (stretch->has_near)
            blocks_add_product(blocks, -1, block_at(stretch, bench, stretch->reach, step), true,
                               own, width, stretch->near_pull);
        blocks_solve(blocks, root_at(stretch, bench, step), own, width, bench->vectors[1]);
        if (step == stretch->last && !stretch->has_far)
            return;
        coupling_set(bench->coupling, step + direction, step);
        coupling_multiply(bench->coupling, -1, own,
                          step == stretch->last ? stretch->far_pull
                                                : NK_ROW(vectors, step + direction, length),
                          width, true);
    }
}

void stretch_solve_back(const Stretch *stretch, const Bench *bench, double *vectors, int width) {
    const Blocks *blocks = bench->blocks;
    size_t length = (size_t)blocks->size * (size_t)width;
    int direction = stretch->direction;
    for (int step = stretch->last - (stretch->has_far ? 0 : direction);
         step != stretch->first - direction; step -= direction) {
        double *own = NK_ROW(vectors, step, length);
        coupling_set(bench->coupling, step, step + direction);
        coupling_multiply(bench->coupling, 1, NK_ROW(vectors, step + direction, length),
                          bench->vectors[0], width, false);
        blocks_solve(blocks, root_at(stretch, bench, step), bench->vectors[0], width,
                     bench->vectors[1]);
        add_doubles(own, -1, bench->vectors[0], length);
        if (stretch->has_near)
            blocks_add_product(blocks, -1, block_at(stretch, bench, stretch->reach, step), false,
                               NK_ROW(vectors, stretch->first - 1, length), width, own);
    }
}

/* Sets a step's variances from its marginal precision, which is overwritten. */
static bool read_variances(const Bench *bench, int step, double *precision, double *variance,
                           double *last) {
    const Window *window = bench->coupling->window;
    const Blocks *blocks = bench->blocks;
    int unknowns = window->mesh->size;
    double *root = bench->root[0];
    if (isnan(blocks_inverse_root(blocks, precision, root)))
        return false;
    blocks_inverse_diagonal(blocks, root, 0, window->process.order, unknowns,
                            NK_ROW(variance, step, unknowns));
    if (last && step == window->steps) {
        clear_doubles(precision, blocks_length(blocks));
        blocks_subtract_square(blocks, root, NULL, bench->block[1], precision);
        blocks_gather(blocks, precision, -1, window->process.order * unknowns, last);
    }
    return true;
}

/* A step's marginal precision is its pivot, with the steps beyond it eliminated too. That second
 * elimination, in reverse, costs less than the RTS recursion, whose products have no zeros. */
bool stretch_variances(const Stretch *stretch, const Bench *bench, Surroundings surroundings,
                       double *variance, double *last) {
    const Blocks *blocks = bench->blocks;
    int direction = stretch->direction;
    double *whole = bench->block[2];
    double *opposite = bench->block[3];
    double *root = bench->root[1];
    bool sound = true;
    if (stretch->has_near) {
        blocks_assign(blocks, whole, surroundings.near);
        sound = !isnan(blocks_inverse_root(blocks, whole, root)) &&
                !isnan(eliminate(stretch, bench, root));
    }
    if (stretch->has_far)
        blocks_assign(blocks, opposite, surroundings.far);
    if (sound && stretch->has_far && direction > 0) {
        blocks_assign(blocks, whole, opposite);
        absorb(bench, stretch->last + 1, stretch->last, root_at(stretch, bench, stretch->last),
               whole);
        sound = read_variances(bench, stretch->last + 1, whole, variance, last);
    }
    for (int step = stretch->last; sound && step != stretch->first - direction; step -= direction) {
        bool followed = step != stretch->last || stretch->has_far;
        if (followed && isnan(blocks_inverse_root(blocks, opposite, root)))
            return false;
        blocks_assign(blocks, opposite, NULL);
        if (followed)
            absorb(bench, step, step + direction, root, opposite);
        blocks_unpack(blocks, pivot_at(stretch, bench, step), opposite, whole);
        add_own_block(bench, step, opposite);
        sound = read_variances(bench, step, whole, variance, last);
    }
    return sound;
}
