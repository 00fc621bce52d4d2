/* The workspace layouts that the host shares with the kernels of kernel/filter/ensemble.h. Each of
 * those kernels handles one time. */
#ifndef NK_FILTER_ENSEMBLE_ARGS_H
#define NK_FILTER_ENSEMBLE_ARGS_H

#include "kernel/filter/batch_args.h"

/* One island's moments. A member's extra rows hold its innovation (datum minus prediction) for each
 * observed field, and then the sd of the noise that each prediction leaves out. Its state and
 * innovations together make `fields + observed` columns. */
typedef struct {
    double *log_jacobian; /* [1] of the logarithms that were taken of the data */
    double *mean;         /* [columns] */
    double *noise;        /* [observed] the mean variance that the predictions leave out */
    double *squares;      /* [fields] sums of squares about the means */
    double *cross;        /* [columns][observed] sums of products about the means */
} NkDigest;

/* The analysis step, which the host writes over the moments. A state becomes
 *   centre + inflation * (state - centre + gain * innovations). */
typedef struct {
    double *log_density;        /* [1] the log-likelihood increment */
    double *inflation, *centre; /* [fields] each */
    double *gain;               /* [fields][observed] */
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

/* ensemble_probe leaves sensitivity[fields][columns]: how much a change in each field, or in its
 * noise, changes each column of a simulated step. */
NESTOR_INLINE size_t nk_response_length(int fields, int seen) {
    return (size_t)fields * (size_t)(fields + seen);
}

#endif
