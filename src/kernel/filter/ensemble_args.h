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
} NkEnsembleMoments;

/* The analysis step, which the host writes over the moments. A state becomes
 *   centre + inflation * (state - centre + gain * innovations). */
typedef struct {
    double *log_density;        /* [1] the log-likelihood increment */
    double *inflation, *centre; /* [fields] each */
    double *gain;               /* [fields][observed] */
} NkEnsembleUpdate;

NESTOR_INLINE NkEnsembleMoments nk_ensemble_moments(double *workspace, int fields, int observed) {
    double *noise = workspace + 1 + fields + observed;
    NkEnsembleMoments moments = {workspace, workspace + 1, noise, noise + observed,
                                 noise + observed + fields};
    return moments;
}

NESTOR_INLINE NkEnsembleUpdate nk_ensemble_update(double *workspace, int fields) {
    NkEnsembleUpdate update = {workspace, workspace + 1, workspace + 1 + fields,
                               workspace + 1 + fields + fields};
    return update;
}

NESTOR_INLINE size_t nk_ensemble_moments_length(int fields, int observed) {
    return 1 + (size_t)(fields + observed) * (size_t)(observed + 2);
}

/* ensemble_sensitivity leaves sensitivity[fields][columns]: how much a change in each field, or in
 * its noise, changes each column of a simulated step. */
NESTOR_INLINE size_t nk_sensitivity_length(int fields, int observed) {
    return (size_t)fields * (size_t)(fields + observed);
}

#endif
