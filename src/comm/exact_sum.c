#include "comm/exact_sum.h"

#include <mpi.h>

ExactSum exact_sum_create(Memory *memory, int rows, int total_rows, size_t columns) {
    return (ExactSum){.rows = rows,
                      .total_rows = total_rows,
                      .columns = columns,
                      .term = HOST_ARRAY(memory, double, rows, columns),
                      .sum = HOST_ARRAY(memory, double, 1, columns),
                      .scale = HOST_ARRAY(memory, double, 1, columns),
                      .scaled = HOST_ARRAY(memory, int64_t, 1, columns)};
}

static void find_largest(const ExactSum *sum, double *largest) {
    int columns = (int)sum->columns;
    nk_fill(largest, 0, columns);
    for (int row = 0; row < sum->rows; row++) {
        const double *term = NK_ROW(sum->term, row, columns);
        NK_LANES (i, columns) {
            double size = nestor_finite(term[i]) ? fabs(term[i]) : INFINITY;
            largest[i] = size > largest[i] ? size : largest[i];
        }
    }
    MPI_Allreduce(MPI_IN_PLACE, largest, columns, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
}

void exact_sum_reduce(ExactSum *sum) {
    const uint64_t exponent_bits = 0x7FF0000000000000U;
    double room = ldexp(1, 60 - ilogb(sum->total_rows));
    double *scale = sum->scale;
    find_largest(sum, scale);
    for (size_t i = 0; i < sum->columns; i++) {
        /* A power of two, so that scaling is exact. An infinite entry makes it 0. */
        double largest = scale[i] > 1e-280 ? scale[i] : 1e-280;
        scale[i] = room / nestor_from_bits(nestor_bits(largest) & exponent_bits);
        sum->scaled[i] = 0;
    }
    for (int row = 0; row < sum->rows; row++) {
        const double *term = NK_ROW(sum->term, row, sum->columns);
        for (size_t i = 0; i < sum->columns; i++)
            sum->scaled[i] += scale[i] > 0 ? (int64_t)(term[i] * scale[i]) : 0;
    }
    MPI_Allreduce(MPI_IN_PLACE, sum->scaled, (int)sum->columns, MPI_INT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    for (size_t i = 0; i < sum->columns; i++)
        sum->sum[i] = scale[i] > 0 ? (double)sum->scaled[i] / scale[i] : NAN;
}
