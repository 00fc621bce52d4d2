/* Adam (Kingma and Ba, 2015) on the host. The arithmetic is in kernel/network/adam.h. */
#ifndef POLICY_ADAM_H
#define POLICY_ADAM_H

#include "base/memory.h"

typedef struct {
    float *mean;   /* [weights] running mean of the gradient */
    float *square; /* [weights] running mean of the squared gradient */
} Adam;

Adam adam_create(Memory *memory, size_t weight_count);

void adam_reset(const Adam *adam, size_t weight_count);

typedef struct {
    int number; /* of this step, from 1 */
    double rate;
    double gradient_scale;
    size_t first, end; /* the weights to update */
} AdamStep;

void adam_ascend(const Adam *adam, AdamStep step, const double *gradient, float *weights);

#endif
