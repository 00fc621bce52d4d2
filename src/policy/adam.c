#include "policy/adam.h"

#include "kernel/network/adam.h"

Adam adam_create(Memory *memory, size_t weight_count) {
    return (Adam){HOST_ARRAY(memory, float, 1, weight_count),
                  HOST_ARRAY(memory, float, 1, weight_count)};
}

void adam_reset(const Adam *adam, size_t weight_count) {
    for (size_t i = 0; i < weight_count; i++)
        adam->mean[i] = adam->square[i] = 0;
}

void adam_ascend(const Adam *adam, AdamStep step, const double *gradient, float *weights) {
    float rate = nk_adam_rate(step.rate, step.number);
    float *means = adam->mean;
    float *squares = adam->square;
#pragma omp simd
    for (size_t i = step.first; i < step.end; i++)
        weights[i] += nk_adam_change(means + i, squares + i,
                                     (float)(step.gradient_scale * gradient[i]), rate);
}
