#include "pde/elimination.h"

#include "base/doubles.h"

Bench *benches_create(Memory *memory, const Window *window, const Blocks *blocks, int count,
                      int most_width) {
    Coupling *couplings = couplings_create(memory, window, count);
    Bench *benches = ARENA_NEW(memory->arena, Bench, count);
    for (int i = 0; i < count; i++) {
        benches[i] = (Bench){.blocks = blocks, .coupling = &couplings[i]};
        for (size_t j = 0; j < sizeof benches->block / sizeof(double *); j++)
            benches[i].block[j] = HOST_ARRAY(memory, double, 1, blocks_length(blocks));
        for (int j = 0; j < 2; j++)
            benches[i].vectors[j] = HOST_ARRAY(memory, double, blocks->size, most_width);
    }
    return benches;
}

static void set_dense(const Bench *bench, int row_step, int column_step, double *block) {
    const Coupling *coupling = bench->coupling;
    coupling_set(bench->coupling, row_step, column_step);
    clear_doubles(block, blocks_length(bench->blocks));
    for (int row = 0; row < coupling->size; row++)
        for (int i = coupling->row_start[row]; i < coupling->row_start[row + 1]; i++)
            blocks_add(bench->blocks, block, row, coupling->column[i], coupling->value[i]);
}

void bench_own_block(const Bench *bench, int step, double *block) {
    const Window *window = bench->coupling->window;
    int first = bench->blocks->size - window->mesh->size;
    set_dense(bench, step, step, block);
    for (int r = window_first_row(window, step); r < window_first_row(window, step + 1); r++) {
        const Gauge *gauge = window->row[r].gauge;
        double precision = window->row[r].precision * window->row[r].lever * window->row[r].lever;
        for (int i = 0; i < gauge->count; i++)
            for (int j = 0; j < gauge->count; j++)
                blocks_add(bench->blocks, block, first + gauge->unknown[i],
                           first + gauge->unknown[j],
                           precision * gauge->weight[i] * gauge->weight[j]);
    }
}

/* Eliminates a neighbour, whose pivot has that inverse, from a step's block. Takes blocks 0 and 1
 * of the bench, and leaves the coupling at their tie. */
static void absorb(const Bench *bench, int step, int neighbour, const double *inverse,
                   double *block) {
    int width = bench->blocks->width;
    coupling_set(bench->coupling, step, neighbour);
    coupling_multiply(bench->coupling, 1, inverse, bench->block[0], width, false);
    blocks_transpose(bench->blocks, bench->block[0], bench->block[1]);
    coupling_multiply(bench->coupling, -1, bench->block[1], block, width, true);
}

static double *block_at(const Stretch *stretch, const Bench *bench, double *blocks, int step) {
    return NK_ROW(blocks, (step - stretch->first) * stretch->direction,
                  blocks_length(bench->blocks));
}

static double *inverse_at(const Stretch *stretch, const Bench *bench, int step) {
    return block_at(stretch, bench, stretch->inverse, step);
}

/* `before` is the inverse of the near joint's pivot, or NULL to leave that out. */
static double eliminate(const Stretch *stretch, const Bench *bench, const double *before) {
    double sum = 0;
    int direction = stretch->direction;
    for (int step = stretch->first; step != stretch->last + direction; step += direction) {
        double *pivot = inverse_at(stretch, bench, step);
        bench_own_block(bench, step, pivot);
        if (before)
            absorb(bench, step, step - direction, before, pivot);
        sum += blocks_invert(bench->blocks, pivot, bench->block[0]);
        if (isnan(sum))
            return NAN;
        before = pivot;
    }
    return sum;
}

/* Eliminating a step passes its tie to the near joint on to the next. */
static void pass_tie(const Stretch *stretch, const Bench *bench) {
    const Blocks *blocks = bench->blocks;
    double *tie = stretch->across;
    set_dense(bench, stretch->first, stretch->first - 1, tie);
    for (int step = stretch->first; step <= stretch->last; step++) {
        double *reach = block_at(stretch, bench, stretch->reach, step);
        blocks_apply(blocks, inverse_at(stretch, bench, step), tie, reach, blocks->size, NULL);
        blocks_add_product(blocks, -1, tie, true, reach, blocks->size, stretch->onto_near);
        coupling_set(bench->coupling, step + 1, step);
        coupling_multiply(bench->coupling, -1, reach, tie, blocks->size, false);
    }
}

double stretch_factor(const Stretch *stretch, const Bench *bench) {
    double log_determinant = eliminate(stretch, bench, NULL);
    if (stretch->has_far && !isnan(log_determinant))
        absorb(bench, stretch->last + stretch->direction, stretch->last,
               inverse_at(stretch, bench, stretch->last), stretch->onto_far);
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
        copy_doubles(bench->vectors[0], own, length);
        blocks_apply(blocks, inverse_at(stretch, bench, step), bench->vectors[0], own, width,
                     bench->vectors[1]);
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
        blocks_apply(blocks, inverse_at(stretch, bench, step), bench->vectors[0], bench->vectors[1],
                     width, bench->vectors[0]);
        add_doubles(own, -1, bench->vectors[1], length);
        if (stretch->has_near)
            blocks_add_product(blocks, -1, block_at(stretch, bench, stretch->reach, step), false,
                               NK_ROW(vectors, stretch->first - 1, length), width, own);
    }
}

/* From a step's whole precision, which is spoilt. */
static bool read_variances(const Bench *bench, int step, double *precision, double *variance,
                           double *last) {
    const Window *window = bench->coupling->window;
    int unknowns = window->mesh->size;
    if (last && step == window->steps) {
        copy_doubles(bench->block[1], precision, blocks_length(bench->blocks));
        blocks_invert(bench->blocks, bench->block[1], bench->block[0]);
        blocks_gather(bench->blocks, bench->block[1], last);
    }
    return blocks_inverse_diagonal(bench->blocks, precision, bench->block[0], unknowns,
                                   NK_ROW(variance, step, unknowns));
}

/* A step's precision is its block less what eliminating each side takes. So a second elimination,
 * the other way, does with three inverses a step what the smoother's recursion does with four. */
bool stretch_variances(const Stretch *stretch, const Bench *bench, Surroundings surroundings,
                       double *variance, double *last) {
    const Blocks *blocks = bench->blocks;
    size_t length = blocks_length(blocks);
    int direction = stretch->direction;
    double *own = bench->block[2];
    double *beyond = bench->block[3];
    double *near = bench->block[4];
    bool sound = true;
    if (stretch->has_near) {
        copy_doubles(near, surroundings.near, length);
        sound =
            !isnan(blocks_invert(blocks, near, bench->block[0]) + eliminate(stretch, bench, near));
    }
    int start = stretch->last + (stretch->has_far ? direction : 0);
    for (int step = start; sound && step != stretch->first - direction; step -= direction) {
        bool joint = step == stretch->last + direction;
        if (joint)
            copy_doubles(own, surroundings.far, length);
        else
            bench_own_block(bench, step, own);
        if (step != start)
            absorb(bench, step, step + direction, beyond, own);
        copy_doubles(beyond, own, length);
        if (step != stretch->first || stretch->has_near)
            absorb(bench, step, step - direction,
                   step == stretch->first ? near : inverse_at(stretch, bench, step - direction),
                   own);
        sound = (joint && direction < 0) || read_variances(bench, step, own, variance, last);
        sound = sound && !isnan(blocks_invert(blocks, beyond, bench->block[0]));
    }
    return sound;
}
