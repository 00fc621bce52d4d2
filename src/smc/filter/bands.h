/* Means, sds and quantiles at each time. The columns are the state's fields and then the
 * observation's. Nothing here is collective. */
#ifndef SMC_FILTER_BANDS_H
#define SMC_FILTER_BANDS_H

#include "base/statistics.h"
#include "smc/filter/inference.h"
#include "smc/resumable.h"

enum { MAX_LEVELS = 15 };

typedef struct {
    int count;
    double level[MAX_LEVELS]; /* the quantiles' probabilities, in increasing order */
} Levels;

enum { BAND_MEAN, BAND_SD, BAND_QUANTILES };

typedef struct {
    int times, state_fields, columns;
    Levels levels;
    double *value; /* [times][columns][BAND_QUANTILES + levels] NaN where there is no estimate */
} Bands;

/* Only the root has the values. */
Bands bands_create(Memory *memory, const Problem *problem, Levels levels);
size_t bands_length(const Bands *bands);
double *bands_at(const Bands *bands, int time_index, int column);

/* Several filters' step summaries at one time. */
typedef struct {
    int count, sample_size;
    bool normal;           /* there is one summary, from a Kalman filter */
    const double *summary; /* [count], `stride` apart */
    size_t stride;
    const double *weight; /* [count] sums to one, or is all 0 */
} StepSummaries;

/* Sets band[BAND_MEAN] and band[BAND_SD] of a state field, from all of the particles. */
void bands_pool_moments(double *band, StepSummaries summaries, int column);

/* Fills the bands of one time. `scratch` holds count x sample_size values. */
void bands_pool(const Bands *bands, int time_index, StepSummaries summaries,
                WeightedValue *scratch);

/* Sets out[1 + state fields][count x sample_size] to the normalised weights and then the states. */
void bands_copy_sample(const Bands *bands, StepSummaries summaries, double *out);

/* Fills the bands from path[count][times][columns]. */
void bands_from_paths(const Bands *bands, const double *path, int count);

#endif
