/* Gradient ascent by Adam (Kingma and Ba, 2015). */
#ifndef NK_NETWORK_ADAM_H
#define NK_NETWORK_ADAM_H

#include "kernel/lanes.h"

#define NK_MEAN_DECAY 0.9F
#define NK_SQUARE_DECAY 0.99F

/* The learning rate with Adam's bias correction. Steps are numbered from 1. */
NESTOR_INLINE float nk_adam_rate(double rate, int number) {
    return (float)(rate * sqrt(1 - pow((double)NK_SQUARE_DECAY, (double)number)) /
                   (1 - pow((double)NK_MEAN_DECAY, (double)number)));
}

/* Updates one weight's moving averages, and returns the change in that weight. */
NESTOR_INLINE float nk_adam_change(float *mean, float *square, float gradient, float rate) {
    float fresh = NK_MEAN_DECAY * *mean + (1 - NK_MEAN_DECAY) * gradient;
    /* A dead unit's averages would decay into subnormals, which are slow. */
    *mean = fabsf(fresh) > 1e-20F ? fresh : 0;
    *square = NK_SQUARE_DECAY * *square + (1 - NK_SQUARE_DECAY) * gradient * gradient + 1e-20F;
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
    NkRange run = nk_chunk(task, args->count);
    float *weights = args->weights + run.first;
    float *gradient = args->gradient + run.first;
    float *mean = args->mean + run.first;
    float *square = args->square + run.first;
    NK_LANES (i, run.count) {
        weights[i] += nk_adam_change(mean + i, square + i, gradient[i], args->rate);
        gradient[i] = 0;
    }
}

#endif
