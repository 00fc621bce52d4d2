#include "policy/adam.h"

static const float MEAN_DECAY = 0.9F;
static const float SQUARE_DECAY = 0.99F;

Adam adam_create(Memory *memory, size_t weight_count) {
    return (Adam){HOST_ARRAY(memory, float, 1, weight_count),
                  HOST_ARRAY(memory, float, 1, weight_count)};
}

void adam_reset(const Adam *adam, size_t weight_count) {
    for (size_t i = 0; i < weight_count; i++)
        adam->mean[i] = adam->square[i] = 0;
}

void adam_ascend(const Adam *adam, AdamStep step, const double *gradient, float *weights) {
    float rate = (float)(step.rate * sqrt(1 - pow(SQUARE_DECAY, step.number)) /
                         (1 - pow(MEAN_DECAY, step.number)));
    float *means = adam->mean;
    float *squares = adam->square;
#pragma omp simd
    for (size_t i = step.first; i < step.end; i++) {
        float own = (float)(step.gradient_scale * gradient[i]);
        float mean = MEAN_DECAY * means[i] + (1 - MEAN_DECAY) * own;
        /* A dead unit's averages would decay into subnormals, which are slow. */
        means[i] = fabsf(mean) > 1e-20F ? mean : 0;
        squares[i] = SQUARE_DECAY * squares[i] + (1 - SQUARE_DECAY) * own * own + 1e-20F;
        weights[i] += rate * means[i] / sqrtf(squares[i]);
    }
}
