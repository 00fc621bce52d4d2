#include "pde/blocks.h"

#include "base/definite.h"
#include "base/doubles.h"
#include "comm/comm.h"

#include <cblas.h>

/* ScaLAPACK has no header. It sees a block as its transpose, with the rows dealt out. */
void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridexit(int context);
void pdpotrf_(const char *triangle, const int *size, double *matrix, const int *row,
              const int *column, const int *description, int *info, size_t triangle_length);
void pdpotri_(const char *triangle, const int *size, double *matrix, const int *row,
              const int *column, const int *description, int *info, size_t triangle_length);
void pdtran_(const int *rows, const int *columns, const double *alpha, const double *from,
             const int *from_row, const int *from_column, const int *from_description,
             const double *beta, double *to, const int *to_row, const int *to_column,
             const int *to_description);

enum { WIDEST_PANEL = 64, CONTEXT = 1 };
static const int FIRST = 1;

static void leave_grid(void *blocks) {
    Cblacs_gridexit(((Blocks *)blocks)->description[CONTEXT]);
}

Blocks *blocks_create(Memory *memory, int size, bool shared) {
    Blocks *blocks = ARENA_NEW(memory->arena, Blocks, 1);
    int ranks = shared ? comm_size() : 1;
    int panel = (int)fmin(WIDEST_PANEL, ceil((double)size / ranks));
    int *held_at = ARENA_NEW(memory->arena, int, size);
    int width = 0;
    for (int i = 0; i < size; i++)
        held_at[i] = !shared || i / panel % ranks == comm_rank() ? width++ : -1;
    *blocks = (Blocks){size,
                       width,
                       shared,
                       held_at,
                       {1, 0, size, size, panel, panel, 0, 0, width > 0 ? width : 1}};
    if (shared && !memory->counting) {
        Cblacs_get(-1, 0, &blocks->description[CONTEXT]);
        Cblacs_gridinit(&blocks->description[CONTEXT], "Row", ranks, 1);
        arena_defer(memory->arena, leave_grid, blocks);
    }
    return blocks;
}

void blocks_transpose(const Blocks *blocks, const double *block, double *transpose) {
    int size = blocks->size;
    if (blocks->shared)
        pdtran_(&size, &size, &(double){1}, block, &FIRST, &FIRST, blocks->description,
                &(double){0}, transpose, &FIRST, &FIRST, blocks->description);
    else
        transpose_matrix(size, block, transpose);
}

static double log_determinant(const Blocks *blocks, const double *root) {
    double sum = 0;
    for (int i = 0; i < blocks->size; i++)
        if (blocks->held_at[i] >= 0)
            sum += 2 * log(NK_ROW(root, i, blocks->width)[blocks->held_at[i]]);
    return sum;
}

static double invert_shared(const Blocks *blocks, double *block, double *scratch) {
    int info = 0;
    pdpotrf_("L", &blocks->size, block, &FIRST, &FIRST, blocks->description, &info, 1);
    double sum = info == 0 ? log_determinant(blocks, block) : NAN;
    comm_add(&sum, 1);
    if (!isfinite(sum))
        return NAN;
    pdpotri_("L", &blocks->size, block, &FIRST, &FIRST, blocks->description, &info, 1);
    blocks_transpose(blocks, block, scratch);
    for (int row = 0; row < blocks->size; row++)
        for (int column = 0; column < row; column++)
            if (blocks->held_at[column] >= 0)
                NK_ROW(block, row, blocks->width)
    [blocks->held_at[column]] = NK_ROW(scratch, row, blocks->width)[blocks->held_at[column]];
    return sum;
}

double blocks_invert(const Blocks *blocks, double *block, double *scratch) {
    return blocks->shared ? invert_shared(blocks, block, scratch)
                          : definite_invert(blocks->size, block, scratch);
}

bool blocks_inverse_diagonal(const Blocks *blocks, double *block, double *scratch, int count,
                             double *diagonal) {
    if (!blocks->shared)
        return definite_inverse_diagonal(blocks->size, block, scratch, count, diagonal);
    bool definite = !isnan(invert_shared(blocks, block, scratch));
    for (int i = 0, row = blocks->size - count; i < count; i++, row++)
        diagonal[i] =
            blocks->held_at[row] < 0 ? 0 : NK_ROW(block, row, blocks->width)[blocks->held_at[row]];
    comm_add(diagonal, (size_t)count);
    return definite;
}

void blocks_apply(const Blocks *blocks, const double *block, const double *in, double *out,
                  int count, double *scratch) {
    int size = blocks->size;
    for (int i = 0; blocks->shared && i < size; i++)
        if (blocks->held_at[i] >= 0)
            copy_doubles(NK_ROW(scratch, blocks->held_at[i], count), NK_ROW(in, i, count),
                         (size_t)count);
    clear_doubles(out, (size_t)size * (size_t)count);
    if (count == 1 && !blocks->shared)
        cblas_dsymv(CblasRowMajor, CblasUpper, size, 1, block, size, in, 1, 1, out, 1);
    else if (blocks->width > 0)
        cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, size, count, blocks->width, 1, block,
                    blocks->width, blocks->shared ? scratch : in, count, 1, out, count);
    if (blocks->shared)
        comm_add(out, (size_t)size * (size_t)count);
}

void blocks_gather(const Blocks *blocks, const double *block, double *whole) {
    for (int row = 0; row < blocks->size; row++)
        for (int column = 0; column < blocks->size; column++)
            NK_ROW(whole, row, blocks->size)
    [column] = blocks->held_at[column] < 0
                   ? 0
                   : NK_ROW(block, row, blocks->width)[blocks->held_at[column]];
    if (blocks->shared)
        comm_add(whole, (size_t)blocks->size * (size_t)blocks->size);
}

void blocks_add_product(const Blocks *blocks, double factor, const double *left, bool transposed,
                        const double *right, int count, double *out) {
    int size = blocks->size;
    cblas_dgemm(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, CblasNoTrans, size, count,
                size, factor, left, size, right, count, 1, out, count);
}
