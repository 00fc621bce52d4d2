/* Gradient ascent by Adam (Kingma and Ba, 2015). */
#ifndef NK_NETWORK_ADAM_H
#define NK_NETWORK_ADAM_H

#include "kernel/lanes.h"

#define NK_ADAM_BETA1 0.9F
#define NK_ADAM_BETA2 0.99F

/* The learning rate with Adam's bias correction. Steps are numbered from 1. */
NESTOR_INLINE float nk_adam_rate(double rate, int step) {
    return (float)(rate * sqrt(1 - pow((double)NK_ADAM_BETA2, (double)step)) /
                   (1 - pow((double)NK_ADAM_BETA1, (double)step)));
}

/* Updates one weight's moving averages, and returns the change in that weight. */
NESTOR_INLINE float nk_adam_change(float *mean, float *square, float gradient, float rate) {
    float new_mean = NK_ADAM_BETA1 * *mean + (1 - NK_ADAM_BETA1) * gradient;
    /* A dead unit's averages would decay into subnormals, which are slow. */
    *mean = fabsf(new_mean) > 1e-20F ? new_mean : 0;
    *square = NK_ADAM_BETA2 * *square + (1 - NK_ADAM_BETA2) * gradient * gradient + 1e-20F;
    return rate * *mean / sqrtf(*square);
}

/* The arguments of one Adam step on the device, which also zeroes the gradient. Each array is
 * [count]. */
typedef struct {
    int count;
    float rate;
    float *weights, *gradient, *mean, *square;
} NkAdamArgs;

NESTOR_INLINE void nk_transport_adam(const NkAdamArgs *args, int task) {
    NkRange range = nk_chunk(task, args->count);
    float *weights = args->weights + range.first;
    float *gradient = args->gradient + range.first;
    float *mean = args->mean + range.first;
    float *square = args->square + range.first;
    NK_LANES (i, range.count) {
        weights[i] += nk_adam_change(mean + i, square + i, gradient[i], args->rate);
        gradient[i] = 0;
    }
}

#endif
