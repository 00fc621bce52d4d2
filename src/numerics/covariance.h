/* The mean and covariance of a weighted sample whose points are stored in groups of NK_VECTOR
 * lanes. Nothing here is collective. */
#ifndef NUMERICS_COVARIANCE_H
#define NUMERICS_COVARIANCE_H

#include "base/lanes.h"

typedef struct {
    int size, groups;
    const Lanes *point;  /* [groups][size] */
    const Lanes *weight; /* [groups] a point of weight 0 may hold any value */
} LaneSample;

typedef struct {
    double total;
    double ess;
} SampleWeight;

SampleWeight lane_sample_weight(LaneSample sample);

/* Sets mean[size] and covariance[size][size]. */
void lane_sample_moments(LaneSample sample, double *mean, double *covariance);

/* Whether a sample is large enough to estimate a dense covariance, and not just a diagonal one. */
static inline bool supports_dense_covariance(double ess, int size) {
    return ess >= 3 * size + 6;
}

/* Replaces a covariance by its Cholesky factor, with zeros above the diagonal. Returns the log
 * determinant of the factor. */
double covariance_factorise(int size, double *covariance);

#endif
