#include "pde/process.h"

#include "base/cpu_dispatch.h"
#include "base/doubles.h"
#include "kernel/linalg/small_dense.h"

enum { MAX_PARTS = PROCESS_MAX_PARTS, MAX_TERMS = 40 };

SmallMatrix small_product(SmallMatrix left, SmallMatrix right) {
    SmallMatrix product = {0};
    for (int i = 0; i < MAX_PARTS; i++)
        for (int k = 0; k < MAX_PARTS; k++)
            add_doubles(product.at[i], left.at[i][k], right.at[k], MAX_PARTS);
    return product;
}

SmallMatrix small_transpose(SmallMatrix matrix) {
    SmallMatrix transpose;
    for (int i = 0; i < MAX_PARTS; i++)
        for (int j = 0; j < MAX_PARTS; j++)
            transpose.at[i][j] = matrix.at[j][i];
    return transpose;
}

SmallMatrix small_sum(SmallMatrix left, double alpha, SmallMatrix right) {
    for (int i = 0; i < MAX_PARTS; i++)
        add_doubles(left.at[i], alpha, right.at[i], MAX_PARTS);
    return left;
}

/* A = exp(F duration), and Q is the integral of v v' for v = exp(F s) e / order!. Both are summed
 * as power series, which have no cancellation when the step is short. */
static void discretise(const Process *process, double duration, SmallMatrix *transition,
                       SmallMatrix *noise) {
    int order = process->order;
    SmallMatrix drift = {0};
    SmallMatrix term = {0};
    for (int i = 0; i <= order; i++) {
        term.at[i][i] = 1;
        drift.at[order][i] =
            -(order + 1) * pow(process->rate, order + 1 - i) / tgamma(order + 2 - i);
        if (i < order)
            drift.at[i][i + 1] = i + 1;
    }
    int terms = process->rate > 0 ? MAX_TERMS : process->parts;
    double response[MAX_TERMS][MAX_PARTS];
    *transition = *noise = (SmallMatrix){0};
    for (int a = 0; a < terms; a++) {
        *transition = small_sum(*transition, 1, term);
        for (int i = 0; i < MAX_PARTS; i++)
            response[a][i] = term.at[i][order] / tgamma(order + 1);
        term = small_sum((SmallMatrix){0}, duration / (a + 1), small_product(drift, term));
    }
    for (int a = 0; a < terms; a++)
        for (int b = 0; b < terms; b++)
            for (int i = 0; i <= order; i++)
                add_doubles(noise->at[i], duration * response[a][i] / (a + b + 1), response[b],
                            MAX_PARTS);
}

Process process_create(int order, double rate) {
    Process process = {.order = order, .parts = order + 1, .rate = rate};
    int parts = process.parts;
    discretise(&process, 1, &process.transition, &process.noise);
    double cholesky[MAX_PARTS * MAX_PARTS];
    for (int i = 0; i < parts; i++)
        copy_doubles(NK_ROW(cholesky, i, parts), process.noise.at[i], (size_t)parts);
    nk_cholesky(cholesky, parts);
    for (int i = 0; i < parts; i++) {
        copy_doubles(process.noise_cholesky.at[i], NK_ROW(cholesky, i, parts), (size_t)i + 1);
        process.precision.at[i][i] = 1;
        nk_cholesky_solve(cholesky, process.precision.at[i], parts);
    }
    process.adjoint_precision =
        small_product(small_transpose(process.transition), process.precision);
    return process;
}

Bridge process_bridge(const Process *process, double fraction) {
    if (fraction >= 1)
        return (Bridge){.after = {1}};
    SmallMatrix to_here;
    SmallMatrix noise;
    SmallMatrix from_here;
    SmallMatrix later_noise;
    discretise(process, fraction, &to_here, &noise);
    discretise(process, 1 - fraction, &from_here, &later_noise);
    SmallMatrix cross_covariance = small_product(noise, small_transpose(from_here));
    SmallMatrix after = small_product(cross_covariance, process->precision);
    SmallMatrix before = small_sum(to_here, -1, small_product(after, process->transition));
    Bridge bridge = {
        .variance =
            fmax(noise.at[0][0] - nk_dot(after.at[0], cross_covariance.at[0], MAX_PARTS), 0)};
    copy_doubles(bridge.before, before.at[0], MAX_PARTS);
    copy_doubles(bridge.after, after.at[0], MAX_PARTS);
    return bridge;
}

double process_observe(const Process *process, int part, SmallMatrix *covariance, double *gain) {
    SmallMatrix propagated = small_product(small_product(process->transition, *covariance),
                                           small_transpose(process->transition));
    SmallMatrix predicted = *covariance = small_sum(process->noise, 1, propagated);
    for (int i = 0; i < process->parts; i++) {
        gain[i] = predicted.at[part][i] / predicted.at[part][part];
        add_doubles(covariance->at[i], -gain[i], predicted.at[part], MAX_PARTS);
    }
    return predicted.at[part][part];
}

NESTOR_INLINE void multiply_parts(int parts, SmallMatrix matrix, const double *in, double *out,
                                  size_t length) {
#pragma omp simd
    for (size_t k = 0; k < length; k++)
#pragma GCC unroll 8
        for (int i = 0; i < parts; i++) {
            double sum = NK_CELL(out, i, length, k);
#pragma GCC unroll 8
            for (int j = 0; j < parts; j++)
                sum += matrix.at[i][j] * NK_CELL(in, j, length, k);
            NK_CELL(out, i, length, k) = sum;
        }
}

CPU_DISPATCH void process_multiply(const Process *process, double alpha, const SmallMatrix *matrix,
                                   const double *in, double *out, size_t length) {
    SmallMatrix scaled = small_sum((SmallMatrix){0}, alpha, *matrix);
    /* Unrolled, so that each count of parts has a loop of its own. */
#pragma GCC unroll 8
    for (int parts = 2; parts <= MAX_PARTS; parts++)
        if (parts == process->parts)
            multiply_parts(parts, scaled, in, out, length);
}
