#include "pde/schur.h"

#include "base/doubles.h"

Joints joints_create(Memory *memory, const Blocks *blocks, const Stretch *stretch, int most) {
    size_t length = blocks_length(blocks);
    return (Joints){stretch, 0, HOST_ARRAY(memory, double, most, length),
                    HOST_ARRAY(memory, double, most, length),
                    HOST_ARRAY(memory, double, most, length)};
}

static int step_of(const Joints *joints, int joint) {
    return joints->stretch[joint].last + 1;
}

static const double *from_later(const Joints *joints, int joint) {
    const Stretch *next = &joints->stretch[joint + 1];
    return next->has_near ? next->onto_near : next->onto_far;
}

/* block -= C factor factor' C', where C is `coupling` or its transpose. */
static void absorb(const Bench *bench, const double *tie, bool transposed, const double *root,
                   double *block) {
    const Blocks *blocks = bench->blocks;
    clear_doubles(bench->block[0], blocks_length(blocks));
    blocks_add_product(blocks, 1, tie, transposed, root, blocks->size, bench->block[0]);
    blocks_subtract_square(blocks, bench->block[0], NULL, bench->block[1], block);
}

double joints_factor(const Joints *joints, const Bench *bench) {
    size_t length = blocks_length(bench->blocks);
    double sum = 0;
    for (int j = 0; j < joints->count && !isnan(sum); j++) {
        double *earlier = NK_ROW(joints->earlier, j, length);
        double *root = NK_ROW(joints->root, j, length);
        double *pivot = bench->block[2];
        bench_own_block(bench, step_of(joints, j), earlier);
        add_doubles(earlier, 1, joints->stretch[j].onto_far, length);
        if (j > 0)
            absorb(bench, joints->stretch[j].across, false, root - length, earlier);
        copy_doubles(pivot, earlier, length);
        add_doubles(pivot, 1, from_later(joints, j), length);
        sum += blocks_inverse_root(bench->blocks, pivot, root);
    }
    return sum;
}

void joints_solve(const Joints *joints, const Bench *bench, double *vectors, int width) {
    const Blocks *blocks = bench->blocks;
    size_t length = (size_t)blocks->size * (size_t)width;
    double *pull = bench->vectors[0];
    for (int j = 0; j < joints->count; j++) {
        const Stretch *before = &joints->stretch[j];
        const Stretch *after = before + 1;
        double *own = NK_ROW(vectors, step_of(joints, j), length);
        add_doubles(own, 1, before->far_pull, length);
        add_doubles(own, 1, after->has_near ? after->near_pull : after->far_pull, length);
        if (j > 0)
            blocks_add_product(blocks, -1, before->across, false,
                               NK_ROW(vectors, step_of(joints, j - 1), length), width, own);
        blocks_solve(blocks, NK_ROW(joints->root, j, blocks_length(blocks)), own, width,
                     bench->vectors[1]);
    }
    for (int j = joints->count - 2; j >= 0; j--) {
        clear_doubles(pull, length);
        blocks_add_product(blocks, 1, joints->stretch[j + 1].across, true,
                           NK_ROW(vectors, step_of(joints, j + 1), length), width, pull);
        blocks_solve(blocks, NK_ROW(joints->root, j, blocks_length(blocks)), pull, width,
                     bench->vectors[1]);
        add_doubles(NK_ROW(vectors, step_of(joints, j), length), -1, pull, length);
    }
}

bool joints_look_ahead(const Joints *joints, const Bench *bench) {
    size_t length = blocks_length(bench->blocks);
    double *pivot = bench->block[2];
    for (int j = joints->count - 1; j >= 0; j--) {
        double *later = NK_ROW(joints->later, j, length);
        bench_own_block(bench, step_of(joints, j), later);
        add_doubles(later, 1, from_later(joints, j), length);
        if (j == joints->count - 1)
            continue;
        copy_doubles(pivot, later + length, length);
        add_doubles(pivot, 1, joints->stretch[j + 1].onto_far, length);
        if (isnan(blocks_inverse_root(bench->blocks, pivot, bench->root[0])))
            return false;
        absorb(bench, joints->stretch[j + 1].across, true, bench->root[0], later);
    }
    return true;
}

Surroundings joints_surroundings(const Joints *joints, const Blocks *blocks, int stretch) {
    size_t length = blocks_length(blocks);
    const double *before = stretch > 0 ? NK_ROW(joints->earlier, stretch - 1, length) : NULL;
    return stretch == joints->count
               ? (Surroundings){NULL, before}
               : (Surroundings){before, NK_ROW(joints->later, stretch, length)};
}
