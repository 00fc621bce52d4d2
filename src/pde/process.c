#include "pde/process.h"

#include "base/clones.h"
#include "base/doubles.h"
#include "kernel/linalg/algebra.h"

enum { MOST = PROCESS_MAX_PARTS, MAX_TERMS = 40 };

Small small_product(Small left, Small right) {
    Small product = {0};
    for (int i = 0; i < MOST; i++)
        for (int k = 0; k < MOST; k++)
            add_doubles(product.at[i], left.at[i][k], right.at[k], MOST);
    return product;
}

Small small_transpose(Small matrix) {
    Small transpose;
    for (int i = 0; i < MOST; i++)
        for (int j = 0; j < MOST; j++)
            transpose.at[i][j] = matrix.at[j][i];
    return transpose;
}

Small small_sum(Small left, double factor, Small right) {
    for (int i = 0; i < MOST; i++)
        add_doubles(left.at[i], factor, right.at[i], MOST);
    return left;
}

/* A = exp(F duration), and Q is the integral of v v' for v = exp(F s) e / order!. Both are summed
 * as power series, which have no cancellation when the step is short. */
static void advance(const Process *process, double span, Small *transition, Small *noise) {
    int order = process->order;
    Small drift = {0};
    Small term = {0};
    for (int i = 0; i <= order; i++) {
        term.at[i][i] = 1;
        drift.at[order][i] =
            -(order + 1) * pow(process->rate, order + 1 - i) / tgamma(order + 2 - i);
        if (i < order)
            drift.at[i][i + 1] = i + 1;
    }
    int terms = process->rate > 0 ? MAX_TERMS : process->parts;
    double response[MAX_TERMS][MOST];
    *transition = *noise = (Small){0};
    for (int a = 0; a < terms; a++) {
        *transition = small_sum(*transition, 1, term);
        for (int i = 0; i < MOST; i++)
            response[a][i] = term.at[i][order] / tgamma(order + 1);
        term = small_sum((Small){0}, span / (a + 1), small_product(drift, term));
    }
    for (int a = 0; a < terms; a++)
        for (int b = 0; b < terms; b++)
            for (int i = 0; i <= order; i++)
                add_doubles(noise->at[i], span * response[a][i] / (a + b + 1), response[b], MOST);
}

Process process_create(int order, double rate) {
    Process process = {.order = order, .parts = order + 1, .rate = rate};
    int parts = process.parts;
    advance(&process, 1, &process.transition, &process.noise);
    double root[MOST * MOST];
    for (int i = 0; i < parts; i++)
        copy_doubles(NK_ROW(root, i, parts), process.noise.at[i], (size_t)parts);
    nk_cholesky(root, parts);
    for (int i = 0; i < parts; i++) {
        copy_doubles(process.noise_root.at[i], NK_ROW(root, i, parts), (size_t)i + 1);
        process.precision.at[i][i] = 1;
        nk_solve(root, process.precision.at[i], parts);
    }
    process.pulled_back = small_product(small_transpose(process.transition), process.precision);
    return process;
}

Bridge process_bridge(const Process *process, double fraction) {
    if (fraction >= 1)
        return (Bridge){.after = {1}};
    Small to_here;
    Small noise;
    Small from_here;
    Small later_noise;
    advance(process, fraction, &to_here, &noise);
    advance(process, 1 - fraction, &from_here, &later_noise);
    Small with_end = small_product(noise, small_transpose(from_here));
    Small after = small_product(with_end, process->precision);
    Small before = small_sum(to_here, -1, small_product(after, process->transition));
    Bridge bridge = {.variance =
                         fmax(noise.at[0][0] - nk_dot(after.at[0], with_end.at[0], MOST), 0)};
    copy_doubles(bridge.before, before.at[0], MOST);
    copy_doubles(bridge.after, after.at[0], MOST);
    return bridge;
}

double process_observe(const Process *process, int part, Small *covariance, double *gain) {
    Small moved = small_product(small_product(process->transition, *covariance),
                                small_transpose(process->transition));
    Small ahead = *covariance = small_sum(process->noise, 1, moved);
    for (int i = 0; i < process->parts; i++) {
        gain[i] = ahead.at[part][i] / ahead.at[part][part];
        add_doubles(covariance->at[i], -gain[i], ahead.at[part], MOST);
    }
    return ahead.at[part][part];
}

NESTOR_INLINE void mix_parts(int parts, Small matrix, const double *in, double *out,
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

FOR_EVERY_CPU void process_mix(const Process *process, double factor, const Small *matrix,
                               const double *in, double *out, size_t length) {
    Small scaled = small_sum((Small){0}, factor, *matrix);
    /* Unrolled, so that each count of parts has a loop of its own. */
#pragma GCC unroll 8
    for (int parts = 2; parts <= MOST; parts++)
        if (parts == process->parts)
            mix_parts(parts, scaled, in, out, length);
}
