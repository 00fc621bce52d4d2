#include "base/lapack.h"

#include "base/arena.h"

#include <cblas.h>

void dsyev_(const char *job, const char *triangle, const int *size, double *matrix,
            const int *stride, double *value, double *work, const int *work_length, int *info,
            size_t job_length, size_t triangle_length);
void dgetrf_(const int *rows, const int *columns, double *matrix, const int *stride, int *pivot,
             int *info);
void dgetri_(const int *size, double *matrix, const int *stride, const int *pivot, double *work,
             const int *work_length, int *info);
void dpotrf_(const char *triangle, const int *size, double *matrix, const int *stride, int *info,
             size_t triangle_length);

void symmetric_eigen(int size, double *matrix, double *eigenvalue) {
    SCOPED_ARENA(arena);
    int length = 3 * size;
    int info = 0;
    dsyev_("V", "U", &size, matrix, &size, eigenvalue, ARENA_NEW(&arena, double, length), &length,
           &info, 1, 1);
}

void multiply_by_transpose(const double *first, int first_rows, const double *second,
                           int second_rows, int length, double *out) {
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, first_rows, second_rows, length, 1, first,
                length, second, length, 0, out, second_rows);
}

bool upper_cholesky(int size, double *matrix) {
    int info = 0;
    dpotrf_("L", &size, matrix, &size, &info, 1);
    return info == 0;
}

bool invert_matrix(int size, double *matrix) {
    SCOPED_ARENA(arena);
    int *pivot = ARENA_NEW(&arena, int, size);
    int info = 0;
    dgetrf_(&size, &size, matrix, &size, pivot, &info);
    if (info == 0)
        dgetri_(&size, matrix, &size, pivot, ARENA_NEW(&arena, double, size), &size, &info);
    return info == 0;
}
