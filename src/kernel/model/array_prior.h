/* Priors whose arguments are arrays. Each is a map from unknowns with independent priors to the
 * values that the model sees, so the samplers need no case for it:
 *
 *   dirichlet     gamma variables, divided by their sum
 *   multi_normal  standard normals, times the Cholesky factor, plus the mean
 *   categorical   a uniform, through the inverse CDF */
#ifndef NK_MODEL_ARRAY_PRIOR_H
#define NK_MODEL_ARRAY_PRIOR_H

#include "kernel/lanes.h"

typedef enum { NK_DIRICHLET_PRIOR, NK_MULTI_NORMAL_PRIOR, NK_CATEGORICAL_PRIOR } NkArrayFamily;

typedef struct {
    NkArrayFamily family;
    int first, count; /* its unknowns */
    /* Its part of NkArrayPriors.table: the mean and then the factor by rows; or the CDF. */
    int offset, length;
} NkArrayPrior;

typedef struct {
    int count, table_length;
    const NkArrayPrior *prior; /* [count] */
    const double *table;
} NkArrayPriors;

/* With tiny alphas the gamma variables may all underflow, but their logarithms do not. */
NESTOR_INLINE void nk_normalise_shares(const double *logarithm, double *value, int count,
                                       int stride) {
    double total = 0;
    double max = -INFINITY;
    for (int i = 0; i < count; i++)
        max = nestor_max(max, *NK_ROW(logarithm, i, stride));
    for (int i = 0; i < count; i++) {
        if (max < -500)
            *NK_ROW(value, i, stride) = exp(*NK_ROW(logarithm, i, stride) - max);
        total += *NK_ROW(value, i, stride);
    }
    for (int i = 0; i < count; i++)
        *NK_ROW(value, i, stride) = nestor_max(*NK_ROW(value, i, stride) / total, DBL_MIN);
}

/* Maps one particle's values in place. Both arrays start at the prior's first unknown, and have
 * `stride` between unknowns. */
NESTOR_INLINE void nk_apply_array_prior(const NkArrayPriors *priors, int index,
                                        const double *unconstrained, double *value, int stride) {
    NkArrayPrior prior = priors->prior[index];
    const double *table = priors->table + prior.offset;
    if (prior.family == NK_DIRICHLET_PRIOR) {
        nk_normalise_shares(unconstrained, value, prior.count, stride);
    } else if (prior.family == NK_CATEGORICAL_PRIOR) {
        int category = 0;
        while (category + 1 < prior.length && *value > table[category])
            category++;
        *value = category;
    } else {
        for (int i = 0; i < prior.count; i++) {
            double sum = table[i];
            for (int j = 0; j <= i; j++)
                sum += NK_CELL(table, i + 1, prior.count, j) * *NK_ROW(unconstrained, j, stride);
            *NK_ROW(value, i, stride) = sum;
        }
    }
}

#endif
