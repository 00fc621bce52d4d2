/* Summaries of samples, on the host. */
#ifndef BASE_STATISTICS_H
#define BASE_STATISTICS_H

#include <stddef.h>

/* Every `stride`th value. */
typedef struct {
    const double *value;
    size_t count, stride;
} Sample;

typedef struct {
    double mean, sd; /* the sd is NaN for one value */
} Spread;

Spread sample_spread(Sample sample);

typedef struct {
    double value, standard_error;
} LogMean;

/* The log of the mean of exp(values), with the jackknife's error. */
LogMean sample_log_mean(Sample logs);

/* log(exp(first) + exp(second)) */
double log_add(double first, double second);

/* The z below which a standard normal has this share. */
double normal_quantile(double share);

typedef struct {
    double value, weight;
} Weighted;

/* The least values at which the weight so far reaches each of the rising shares level[levels].
 * Takes linear time, and spoils the sample, which must be finite, and have weight. */
void weighted_quantiles(Weighted *sample, int count, const double *level, int levels,
                        double *quantile);

#endif
