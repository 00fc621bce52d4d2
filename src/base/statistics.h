/* Summaries of samples, on the host. */
#ifndef BASE_STATISTICS_H
#define BASE_STATISTICS_H

#include <stddef.h>

/* A strided view of `count` values. */
typedef struct {
    const double *value;
    size_t count, stride;
} Sample;

typedef struct {
    double mean, sd; /* the sd is NaN for one value */
} MeanSd;

MeanSd sample_mean_sd(Sample sample);

typedef struct {
    double value, standard_error;
} LogMean;

/* The log of the mean of exp(values), with its jackknife standard error, which is NaN unless two
 * values are finite. */
LogMean sample_log_mean_exp(Sample logs);

/* log(exp(first) + exp(second)) */
double log_add(double first, double second);

/* The inverse CDF of the standard normal distribution. */
double normal_quantile(double probability);

typedef struct {
    double value, weight;
} WeightedValue;

/* For each of the ascending probabilities level[levels], finds the smallest value at which the
 * weighted CDF reaches it. Takes linear time, and overwrites the sample, whose values must be
 * finite and whose total weight must be positive. */
void weighted_quantiles(WeightedValue *sample, int count, const double *level, int levels,
                        double *quantile);

#endif
