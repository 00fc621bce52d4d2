/* The moments of a weighted sample that is held in lanes. Nothing here is collective. */
#ifndef NUMERICS_COVARIANCE_H
#define NUMERICS_COVARIANCE_H

#include "base/lanes.h"

typedef struct {
    int size, groups;
    const Lanes *point;  /* [groups][size] */
    const Lanes *weight; /* [groups] a point with 0 may hold anything */
} LaneSample;

typedef struct {
    double total;
    double effective; /* the effective sample size */
} SampleWeight;

SampleWeight lane_sample_weight(LaneSample sample);

/* Sets mean[size] and covariance[size][size]. */
void lane_sample_moments(LaneSample sample, double *mean, double *covariance);

/* Whether a sample has enough points to estimate correlations from. */
static inline bool shows_correlations(double effective_size, int size) {
    return effective_size >= 3 * size + 6;
}

/* Replaces a covariance by its Cholesky factor, with zeros above the diagonal. Returns the log
 * determinant of the factor. */
double covariance_factorise(int size, double *covariance);

#endif
