/* What the host must know of the kernels of kernel/filter/ensemble.h. Each takes one row. */
#ifndef NK_FILTER_ENSEMBLE_ARGS_H
#define NK_FILTER_ENSEMBLE_ARGS_H

#include "kernel/filter/batch_args.h"

/* A member's further rows are, for each seen field, the datum less what it predicts, and then the
 * sd of the noise that this leaves out. So its state and those gaps are `fields + seen` columns. */
typedef struct {
    double *log_jacobian; /* [1] of the logarithms that were taken of the data */
    double *mean;         /* [columns] */
    double *noise;        /* [seen] the mean variance that the gaps leave out */
    double *squares;      /* [fields] sums about the means */
    double *cross;        /* [columns][seen] sums of products about the means */
} NkDigest;

/* The host's answer, in the same memo. A state becomes centre + inflation x (state - centre + gain
 * x gaps). */
typedef struct {
    double *log_density;        /* [1] */
    double *inflation, *centre; /* [fields] each */
    double *gain;               /* [fields][seen] */
} NkGain;

NESTOR_INLINE NkDigest nk_digest(double *memo, int fields, int seen) {
    double *noise = memo + 1 + fields + seen;
    NkDigest digest = {memo, memo + 1, noise, noise + seen, noise + seen + fields};
    return digest;
}

NESTOR_INLINE NkGain nk_gain(double *memo, int fields) {
    NkGain gain = {memo, memo + 1, memo + 1 + fields, memo + 1 + fields + fields};
    return gain;
}

NESTOR_INLINE size_t nk_digest_length(int fields, int seen) {
    return 1 + (size_t)(fields + seen) * (size_t)(seen + 2);
}

/* ensemble_probe leaves response[fields][columns]: how much a change in each field, or in its
 * noise, moves each column of a simulated step. */
NESTOR_INLINE size_t nk_response_length(int fields, int seen) {
    return (size_t)fields * (size_t)(fields + seen);
}

#endif
