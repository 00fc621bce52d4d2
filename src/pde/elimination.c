#include "pde/elimination.h"

#include "base/doubles.h"

EliminationWorkspace *elimination_workspaces(Memory *memory, const Blocks *blocks, int count,
                                             LinearSolverPlan plan) {
    Coupling *couplings = coupling_create(memory, plan.window, blocks->size, plan.max_steps, count);
    EliminationWorkspace *workspaces = ARENA_NEW(memory->arena, EliminationWorkspace, count);
    for (int i = 0; i < count; i++) {
        workspaces[i] = (EliminationWorkspace){.blocks = blocks, .coupling = &couplings[i]};
        for (size_t j = 0; j < sizeof workspaces->block / sizeof(double *); j++)
            workspaces[i].block[j] = HOST_ARRAY(memory, double, 1, blocks_length(blocks));
        for (size_t j = 0; j < sizeof workspaces->factor / sizeof(double *); j++)
            workspaces[i].factor[j] = HOST_ARRAY(memory, double, 1, blocks_length(blocks));
        for (int j = 0; j < 2; j++)
            workspaces[i].vectors[j] = HOST_ARRAY(memory, double, blocks->size, plan.max_width);
    }
    return workspaces;
}

static void add_coupling(const EliminationWorkspace *workspace, int row_step, int column_step,
                         double *block) {
    const Coupling *coupling = workspace->coupling;
    coupling_select(workspace->coupling, row_step, column_step);
    for (int row = 0; row < coupling->size; row++)
        for (int i = coupling->row_start[row]; i < coupling->row_start[row + 1]; i++)
            blocks_add(workspace->blocks, block, row, coupling->column[i], coupling->value[i]);
}

static void add_diagonal_block(const EliminationWorkspace *workspace, int step, double *block) {
    const Window *window = workspace->coupling->window;
    int order = window->process.order;
    add_coupling(workspace, step, step, block);
    for (int r = window_first_row(window, step); r < window_first_row(window, step + 1); r++) {
        const ObservationOperator *op = window->row[r].op;
        double precision =
            window->row[r].precision * window->row[r].coefficient * window->row[r].coefficient;
        for (int i = 0; i < op->count; i++)
            for (int j = 0; j < op->count; j++)
                blocks_add(workspace->blocks, block, order * op->unknown[i], order * op->unknown[j],
                           precision * op->weight[i] * op->weight[j]);
    }
}

void elimination_diagonal_block(const EliminationWorkspace *workspace, int step, double *block) {
    blocks_assign(workspace->blocks, block, NULL);
    add_diagonal_block(workspace, step, block);
}

/* Eliminates a neighbour, whose pivot has this inverse factor, from a step's block. It overwrites
 * the workspace's blocks 0 and 1. */
static void eliminate_neighbour(const EliminationWorkspace *workspace, int step, int neighbour,
                                const double *factor, double *block) {
    const Blocks *blocks = workspace->blocks;
    coupling_select(workspace->coupling, step, neighbour);
    if (blocks->shared)
        coupling_multiply(workspace->coupling, 1, factor, workspace->block[0], blocks->width,
                          false);
    else
        coupling_times_factor(workspace->coupling, factor, workspace->block[0]);
    blocks_subtract_gram(blocks, workspace->block[0], workspace->coupling->first,
                         workspace->block[1], block);
}

static double *block_at(const Segment *segment, const EliminationWorkspace *workspace,
                        double *blocks, int step) {
    return NK_ROW(blocks, (step - segment->first) * segment->direction,
                  blocks_length(workspace->blocks));
}

static double *factor_at(const Segment *segment, const EliminationWorkspace *workspace, int step) {
    return block_at(segment, workspace, segment->factor, step);
}

static double *pivot_at(const Segment *segment, const EliminationWorkspace *workspace, int step) {
    return NK_ROW(segment->pivot, (step - segment->first) * segment->direction,
                  blocks_packed_length(workspace->blocks));
}

/* `previous` is the inverse factor of the near separator's pivot, or NULL to leave that step
 * out. */
static double eliminate(const Segment *segment, const EliminationWorkspace *workspace,
                        const double *previous) {
    double sum = 0;
    int direction = segment->direction;
    for (int step = segment->first; step != segment->last + direction; step += direction) {
        double *pivot = workspace->block[2];
        elimination_diagonal_block(workspace, step, pivot);
        if (previous)
            eliminate_neighbour(workspace, step, step - direction, previous, pivot);
        blocks_pack(workspace->blocks, pivot, pivot_at(segment, workspace, step));
        sum += blocks_inverse_factor(workspace->blocks, pivot, factor_at(segment, workspace, step));
        if (isnan(sum))
            return NAN;
        previous = factor_at(segment, workspace, step);
    }
    return sum;
}

/* Eliminating a step passes its coupling to the near separator on to the next step. */
static void compute_spikes(const Segment *segment, const EliminationWorkspace *workspace) {
    const Blocks *blocks = workspace->blocks;
    double *fill = segment->fill;
    add_coupling(workspace, segment->first, segment->first - 1, fill);
    for (int step = segment->first; step <= segment->last; step++) {
        double *spike = block_at(segment, workspace, segment->spike, step);
        copy_doubles(spike, fill, blocks_length(blocks));
        blocks_apply_factor(blocks, factor_at(segment, workspace, step), true, spike, blocks->size);
        blocks_add_product(blocks, -1, spike, true, spike, blocks->size, segment->near_update);
        blocks_apply_factor(blocks, factor_at(segment, workspace, step), false, spike,
                            blocks->size);
        coupling_select(workspace->coupling, step + 1, step);
        coupling_multiply(workspace->coupling, -1, spike, fill, blocks->size, false);
    }
}

double elimination_factor(const Segment *segment, const EliminationWorkspace *workspace) {
    double log_determinant = eliminate(segment, workspace, NULL);
    if (segment->has_far && !isnan(log_determinant))
        eliminate_neighbour(workspace, segment->last + segment->direction, segment->last,
                            factor_at(segment, workspace, segment->last), segment->far_update);
    if (segment->has_near && !isnan(log_determinant))
        compute_spikes(segment, workspace);
    return log_determinant;
}

void elimination_forward(const Segment *segment, const EliminationWorkspace *workspace,
                         double *vectors, int width) {
    const Blocks *blocks = workspace->blocks;
    size_t length = (size_t)blocks->size * (size_t)width;
    int direction = segment->direction;
    for (int step = segment->first; step != segment->last + direction; step += direction) {
        double *vector = NK_ROW(vectors, step, length);
        if (segment->has_near)
            blocks_add_product(blocks, -1, block_at(segment, workspace, segment->spike, step), true,
                               vector, width, segment->near_rhs);
        blocks_solve(blocks, factor_at(segment, workspace, step), vector, width,
                     workspace->vectors[1]);
        if (step == segment->last && !segment->has_far)
            return;
        coupling_select(workspace->coupling, step + direction, step);
        coupling_multiply(workspace->coupling, -1, vector,
                          step == segment->last ? segment->far_rhs
                                                : NK_ROW(vectors, step + direction, length),
                          width, true);
    }
}

void elimination_backward(const Segment *segment, const EliminationWorkspace *workspace,
                          double *vectors, int width) {
    const Blocks *blocks = workspace->blocks;
    size_t length = (size_t)blocks->size * (size_t)width;
    int direction = segment->direction;
    for (int step = segment->last - (segment->has_far ? 0 : direction);
         step != segment->first - direction; step -= direction) {
        double *vector = NK_ROW(vectors, step, length);
        coupling_select(workspace->coupling, step, step + direction);
        coupling_multiply(workspace->coupling, 1, NK_ROW(vectors, step + direction, length),
                          workspace->vectors[0], width, false);
        blocks_solve(blocks, factor_at(segment, workspace, step), workspace->vectors[0], width,
                     workspace->vectors[1]);
        add_doubles(vector, -1, workspace->vectors[0], length);
        if (segment->has_near)
            blocks_add_product(blocks, -1, block_at(segment, workspace, segment->spike, step),
                               false, NK_ROW(vectors, segment->first - 1, length), width, vector);
    }
}

/* Sets a step's variances from its marginal precision, which is overwritten. */
static bool extract_variances(const EliminationWorkspace *workspace, int step, double *precision,
                              double *variance, double *last) {
    const Window *window = workspace->coupling->window;
    const Blocks *blocks = workspace->blocks;
    int unknowns = window->mesh->size;
    double *factor = workspace->factor[0];
    if (isnan(blocks_inverse_factor(blocks, precision, factor)))
        return false;
    blocks_inverse_diagonal(blocks, factor, window->process.order, unknowns,
                            NK_ROW(variance, step, unknowns));
    if (last && step == window->steps) {
        clear_doubles(precision, blocks_length(blocks));
        blocks_subtract_gram(blocks, factor, NULL, workspace->block[1], precision);
        blocks_gather(blocks, precision, -1, window_free_length(window), last);
    }
    return true;
}

/* A step's marginal precision is its pivot, with the steps beyond it eliminated too. That second
 * elimination, in reverse, costs less than the RTS recursion, whose products have no zeros. */
bool elimination_variances(const Segment *segment, const EliminationWorkspace *workspace,
                           double *variance, double *last) {
    const Blocks *blocks = workspace->blocks;
    int direction = segment->direction;
    double *marginal = workspace->block[2];
    double *reverse_pivot = workspace->block[3];
    double *factor = workspace->factor[1];
    bool ok = true;
    if (segment->has_near) {
        blocks_assign(blocks, marginal, segment->near_precision);
        ok = !isnan(blocks_inverse_factor(blocks, marginal, factor)) &&
             !isnan(eliminate(segment, workspace, factor));
    }
    if (segment->has_far)
        blocks_assign(blocks, reverse_pivot, segment->far_precision);
    if (ok && segment->has_far && direction > 0) {
        blocks_assign(blocks, marginal, reverse_pivot);
        eliminate_neighbour(workspace, segment->last + 1, segment->last,
                            factor_at(segment, workspace, segment->last), marginal);
        ok = extract_variances(workspace, segment->last + 1, marginal, variance, last);
    }
    for (int step = segment->last; ok && step != segment->first - direction; step -= direction) {
        bool has_next = step != segment->last || segment->has_far;
        if (has_next && isnan(blocks_inverse_factor(blocks, reverse_pivot, factor)))
            return false;
        blocks_assign(blocks, reverse_pivot, NULL);
        if (has_next)
            eliminate_neighbour(workspace, step, step + direction, factor, reverse_pivot);
        blocks_unpack(blocks, pivot_at(segment, workspace, step), reverse_pivot, marginal);
        add_diagonal_block(workspace, step, reverse_pivot);
        ok = extract_variances(workspace, step, marginal, variance, last);
    }
    return ok;
}
