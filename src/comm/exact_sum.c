#include "comm/exact_sum.h"

#include "comm/comm.h"

ExactSum exact_sum_create(Memory *memory, int rows, int total_rows, size_t columns) {
    return (ExactSum){.link = link_create(memory, columns * sizeof(int64_t)),
                      .args = {.rows = rows,
                               .columns = (int)columns,
                               .magnitude = ldexp(1, 60 - ilogb(total_rows)),
                               .term = DEVICE_ARRAY(memory, double, rows, columns),
                               .scale = DEVICE_ARRAY(memory, double, 1, columns),
                               .total = DEVICE_ARRAY(memory, int64_t, 1, columns)},
                      .total = HOST_ARRAY(memory, int64_t, 1, columns),
                      .sum = HOST_ARRAY(memory, double, 1, columns)};
}

double *exact_sum_row(const ExactSum *sum, int row) {
    return NK_ROW(sum->args.term, row, sum->args.columns);
}

Status exact_sum_reduce(const ExactSum *sum) {
    const Backend *backend = sum->link.backend;
    const NkColumnArgs *args = &sum->args;
    size_t columns = (size_t)args->columns;
    launch_column_maxima(backend, args);
    TRY(link_reduce(&sum->link, args->scale, args->columns, REDUCE_MAX_DOUBLE));
    launch_column_totals(backend, args);
    TRY(link_reduce(&sum->link, args->total, args->columns, REDUCE_SUM_INT64));
    backend->download(backend, sum->total, args->total, columns * sizeof *sum->total);
    backend->download(backend, sum->sum, args->scale, columns * sizeof *sum->sum);
    for (size_t i = 0; i < columns; i++)
        sum->sum[i] = sum->sum[i] > 0 ? (double)sum->total[i] / sum->sum[i] : NAN;
    return comm_agree(backend->finish(backend));
}
