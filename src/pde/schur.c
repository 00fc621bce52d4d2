#include "pde/schur.h"

#include "base/doubles.h"

SchurComplement schur_create(Memory *memory, const Blocks *blocks, Segment *segment, int capacity) {
    size_t length = blocks_length(blocks);
    return (SchurComplement){segment, 0, HOST_ARRAY(memory, double, capacity, length),
                             HOST_ARRAY(memory, double, capacity, length),
                             HOST_ARRAY(memory, double, capacity, length)};
}

static int separator_step(const SchurComplement *schur, int separator) {
    return schur->segment[separator].last + 1;
}

static const double *later_update(const SchurComplement *schur, int separator) {
    const Segment *next = &schur->segment[separator + 1];
    return next->has_near ? next->near_update : next->far_update;
}

/* block -= C factor factor' C', where C is `coupling` or its transpose. */
static void eliminate_coupled(const EliminationWorkspace *workspace, const double *coupling,
                              bool transposed, const double *factor, double *block) {
    const Blocks *blocks = workspace->blocks;
    clear_doubles(workspace->block[0], blocks_length(blocks));
    blocks_add_product(blocks, 1, coupling, transposed, factor, blocks->size, workspace->block[0]);
    blocks_subtract_gram(blocks, workspace->block[0], NULL, workspace->block[1], block);
}

double schur_factor(const SchurComplement *schur, const EliminationWorkspace *workspace) {
    size_t length = blocks_length(workspace->blocks);
    double sum = 0;
    for (int j = 0; j < schur->count && !isnan(sum); j++) {
        double *earlier = NK_ROW(schur->earlier, j, length);
        double *factor = NK_ROW(schur->factor, j, length);
        double *pivot = workspace->block[2];
        elimination_diagonal_block(workspace, separator_step(schur, j), earlier);
        add_doubles(earlier, 1, schur->segment[j].far_update, length);
        if (j > 0)
            eliminate_coupled(workspace, schur->segment[j].fill, false, factor - length, earlier);
        copy_doubles(pivot, earlier, length);
        add_doubles(pivot, 1, later_update(schur, j), length);
        sum += blocks_inverse_factor(workspace->blocks, pivot, factor);
    }
    return sum;
}

void schur_solve(const SchurComplement *schur, const EliminationWorkspace *workspace,
                 double *vectors, int width) {
    const Blocks *blocks = workspace->blocks;
    size_t length = (size_t)blocks->size * (size_t)width;
    double *correction = workspace->vectors[0];
    for (int j = 0; j < schur->count; j++) {
        const Segment *before = &schur->segment[j];
        const Segment *after = before + 1;
        double *vector = NK_ROW(vectors, separator_step(schur, j), length);
        add_doubles(vector, 1, before->far_rhs, length);
        add_doubles(vector, 1, after->has_near ? after->near_rhs : after->far_rhs, length);
        if (j > 0)
            blocks_add_product(blocks, -1, before->fill, false,
                               NK_ROW(vectors, separator_step(schur, j - 1), length), width,
                               vector);
        blocks_solve(blocks, NK_ROW(schur->factor, j, blocks_length(blocks)), vector, width,
                     workspace->vectors[1]);
    }
    for (int j = schur->count - 2; j >= 0; j--) {
        clear_doubles(correction, length);
        blocks_add_product(blocks, 1, schur->segment[j + 1].fill, true,
                           NK_ROW(vectors, separator_step(schur, j + 1), length), width,
                           correction);
        blocks_solve(blocks, NK_ROW(schur->factor, j, blocks_length(blocks)), correction, width,
                     workspace->vectors[1]);
        add_doubles(NK_ROW(vectors, separator_step(schur, j), length), -1, correction, length);
    }
}

bool schur_eliminate_backward(const SchurComplement *schur, const EliminationWorkspace *workspace) {
    size_t length = blocks_length(workspace->blocks);
    double *pivot = workspace->block[2];
    for (int j = schur->count - 1; j >= 0; j--) {
        double *later = NK_ROW(schur->later, j, length);
        elimination_diagonal_block(workspace, separator_step(schur, j), later);
        add_doubles(later, 1, later_update(schur, j), length);
        schur->segment[j].far_precision = later;
        if (j == schur->count - 1) {
            schur->segment[j + 1].far_precision = NK_ROW(schur->earlier, j, length);
            continue;
        }
        schur->segment[j + 1].near_precision = NK_ROW(schur->earlier, j, length);
        copy_doubles(pivot, later + length, length);
        add_doubles(pivot, 1, schur->segment[j + 1].far_update, length);
        if (isnan(blocks_inverse_factor(workspace->blocks, pivot, workspace->factor[0])))
            return false;
        eliminate_coupled(workspace, schur->segment[j + 1].fill, true, workspace->factor[0], later);
    }
    return true;
}
