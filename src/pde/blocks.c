#include "pde/blocks.h"

#include "base/cpu_dispatch.h"
#include "base/doubles.h"
#include "comm/comm.h"
#include "comm/handle.h"
#include "pde/cholesky.h"

#include <cblas.h>

/* ScaLAPACK has no header. It sees a block as its transpose, distributed by rows. */
int Csys2blacs_handle(MPI_Comm comm);
void Cfree_blacs_system_handle(int handle);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridexit(int context);
void pdpotrf_(const char *triangle, const int *size, double *matrix, const int *row,
              const int *column, const int *description, int *info, size_t triangle_length);
void pdtrtri_(const char *triangle, const char *diagonal, const int *size, double *matrix,
              const int *row, const int *column, const int *description, int *info,
              size_t triangle_length, size_t diagonal_length);
void pdsyrk_(const char *triangle, const char *form, const int *size, const int *inner,
             const double *alpha, const double *factor, const int *factor_row,
             const int *factor_column, const int *factor_description, const double *beta,
             double *matrix, const int *row, const int *column, const int *description);

enum { MAX_PANEL = 64, FEW_COLUMNS = 8, CONTEXT = 1 };
static const int FIRST = 1;

static void exit_blacs_grid(void *blocks) {
    Cblacs_gridexit(((Blocks *)blocks)->descriptor[CONTEXT]);
}

Blocks *blocks_create(Memory *memory, int min_size, bool shared) {
    int size = (min_size + CHOLESKY_STRIP - 1) / CHOLESKY_STRIP * CHOLESKY_STRIP;
    Blocks *blocks = ARENA_NEW(memory->arena, Blocks, 1);
    int ranks = shared ? comm_size() : 1;
    int panel = (int)fmin(MAX_PANEL, ceil((double)size / ranks));
    int *local_column = ARENA_NEW(memory->arena, int, size);
    int width = 0;
    for (int i = 0; i < size; i++)
        local_column[i] = !shared || i / panel % ranks == comm_rank() ? width++ : -1;
    *blocks = (Blocks){size,
                       width,
                       shared,
                       local_column,
                       {1, 0, size, size, panel, panel, 0, 0, width > 0 ? width : 1}};
    if (shared && !memory->counting) {
        int handle = blocks->descriptor[CONTEXT] = Csys2blacs_handle(comm_handle());
        Cblacs_gridinit(&blocks->descriptor[CONTEXT], "Row", ranks, 1);
        Cfree_blacs_system_handle(handle);
        arena_defer(memory->arena, exit_blacs_grid, blocks);
    }
    return blocks;
}

/* The values of a row that a symmetric block uses, as indices into the block. */
static NkRange used_in_row(const Blocks *blocks, int row) {
    int unused = blocks->shared ? 0 : row - row % CHOLESKY_STRIP;
    return (NkRange){row * blocks->width + unused, blocks->width - unused};
}

void blocks_assign(const Blocks *blocks, double *block, const double *from) {
    for (int row = 0; row < blocks->size; row++) {
        NkRange used = used_in_row(blocks, row);
        if (from)
            copy_doubles(block + used.first, from + used.first, (size_t)used.count);
        else
            clear_doubles(block + used.first, (size_t)used.count);
    }
}

size_t blocks_packed_length(const Blocks *blocks) {
    return blocks->shared ? blocks_length(blocks)
                          : (size_t)blocks->size * (size_t)(blocks->size + CHOLESKY_STRIP) / 2;
}

void blocks_pack(const Blocks *blocks, const double *block, double *packed) {
    for (int row = 0; row < blocks->size; row++) {
        NkRange used = used_in_row(blocks, row);
        copy_doubles(packed, block + used.first, (size_t)used.count);
        packed += used.count;
    }
}

CPU_DISPATCH void blocks_unpack(const Blocks *blocks, const double *packed, const double *added,
                                double *block) {
    for (int row = 0; row < blocks->size; row++) {
        NkRange used = used_in_row(blocks, row);
        NK_SIMD (i, used.count)
            block[used.first + i] = packed[i] + added[used.first + i];
        packed += used.count;
    }
}

static double shared_inverse_factor(const Blocks *blocks, const double *block, double *factor) {
    int info = 0;
    double sum = 0;
    copy_doubles(factor, block, blocks_length(blocks));
    pdpotrf_("L", &blocks->size, factor, &FIRST, &FIRST, blocks->descriptor, &info, 1);
    for (int column = 0; column < blocks->size; column++) {
        int local = blocks->local_column[column];
        sum += local < 0 ? 0 : 2 * log(NK_ROW(factor, column, blocks->width)[local]);
        for (int row = column + 1; local >= 0 && row < blocks->size; row++)
            NK_ROW(factor, row, blocks->width)[local] = 0;
    }
    sum = info == 0 ? sum : NAN;
    comm_allreduce_sum(&sum, 1);
    if (!isfinite(sum))
        return NAN;
    pdtrtri_("L", "N", &blocks->size, factor, &FIRST, &FIRST, blocks->descriptor, &info, 1, 1);
    return sum;
}

double blocks_inverse_factor(const Blocks *blocks, double *block, double *factor) {
    return blocks->shared ? shared_inverse_factor(blocks, block, factor)
                          : cholesky_inverse_factor(blocks->size, block, factor);
}

void blocks_subtract_gram(const Blocks *blocks, const double *factor, const int *first,
                          double *scratch, double *block) {
    if (blocks->shared)
        pdsyrk_("L", "T", &blocks->size, &blocks->size, &(double){-1}, factor, &FIRST, &FIRST,
                blocks->descriptor, &(double){1}, block, &FIRST, &FIRST, blocks->descriptor);
    else
        cholesky_subtract_gram(blocks->size, factor, first, scratch, block);
}

void blocks_apply_factor(const Blocks *blocks, const double *factor, bool transposed,
                         double *values, int count) {
    int size = blocks->size;
    cblas_dtrmm(CblasRowMajor, CblasLeft, CblasUpper, transposed ? CblasTrans : CblasNoTrans,
                CblasNonUnit, size, count, 1, factor, size, values, count);
}

void blocks_solve(const Blocks *blocks, const double *factor, double *values, int count,
                  double *scratch) {
    int size = blocks->size;
    int width = blocks->width;
    /* For a few columns, BLAS would spend longer on packing the factor than on the products. */
    if (!blocks->shared && count <= FEW_COLUMNS) {
        double *column = count > 1 ? scratch + size : values;
        for (int i = 0; i < count; i++) {
            cblas_dcopy(count > 1 ? size : 0, values + i, count, column, 1);
            cholesky_apply_inverse(size, factor, column, scratch);
            cblas_dcopy(count > 1 ? size : 0, column, 1, values + i, count);
        }
        return;
    }
    if (!blocks->shared) {
        blocks_apply_factor(blocks, factor, true, values, count);
        blocks_apply_factor(blocks, factor, false, values, count);
        return;
    }
    int stride = width > 0 ? width : 1;
    cblas_dgemm(CblasRowMajor, CblasTrans, CblasNoTrans, width, count, size, 1, factor, stride,
                values, count, 0, scratch, count);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, count, width, 1, factor, stride,
                scratch, count, 0, values, count);
    comm_allreduce_sum(values, (size_t)size * (size_t)count);
}

void blocks_inverse_diagonal(const Blocks *blocks, const double *factor, int stride, int count,
                             double *diagonal) {
    for (int i = 0, row = 0; i < count; i++, row += stride) {
        int skipped = blocks->shared ? 0 : row;
        const double *values = NK_ROW(factor, row, blocks->width) + skipped;
        diagonal[i] = cblas_ddot(blocks->width - skipped, values, 1, values, 1);
    }
    if (blocks->shared)
        comm_allreduce_sum(diagonal, (size_t)count);
}

void blocks_gather(const Blocks *blocks, const double *block, double alpha, int count,
                   double *whole) {
    for (int row = 0; row < count; row++)
        for (int column = 0; column < count; column++)
            NK_CELL(whole, row, count, column) =
                blocks->local_column[column] < 0
                    ? 0
                    : alpha * NK_ROW(block, row, blocks->width)[blocks->local_column[column]];
    if (blocks->shared)
        comm_allreduce_sum(whole, (size_t)count * (size_t)count);
}

void blocks_add_product(const Blocks *blocks, double alpha, const double *left, bool transposed,
                        const double *right, int count, double *out) {
    int size = blocks->size;
    cblas_dgemm(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, CblasNoTrans, size, count,
                size, alpha, left, size, right, count, 1, out, count);
}
