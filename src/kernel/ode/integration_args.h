/* What the host and the integrator of RATE share. */
#ifndef NK_ODE_INTEGRATION_ARGS_H
#define NK_ODE_INTEGRATION_ARGS_H

#include <stdint.h>

enum {
    NK_MAX_ODE_STEPS = 100000, /* attempts, from one stop to the next */
    NK_MAX_STIFF_SIZE = 512,   /* fields */
    NK_MAX_STIFF_SIZE_ON_GPU = 32
};

typedef struct {
    double tolerance; /* relative */
    double longest_step;
    double short_step; /* the audit compares steps of this length with the longest */
    int64_t *failures; /* [1] counts them, unless it is NULL */
} NkIntegration;

typedef enum {
    NK_INTEGRATED,
    NK_RATE_NOT_FINITE, /* at the start */
    NK_STEP_UNDERFLOW,
    /* After these two, the solution may well exist. */
    NK_TOO_MANY_STEPS,
    NK_KEEPS_SWITCHING
} NkIntegrationStatus;

#endif
