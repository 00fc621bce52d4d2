/* Means, sds and quantiles by row. The columns are the state's fields and then the observation's.
 * Nothing here is collective. */
#ifndef SMC_FILTER_BANDS_H
#define SMC_FILTER_BANDS_H

#include "base/statistics.h"
#include "smc/filter/inference.h"
#include "smc/resumable.h"

enum { MAX_LEVELS = 15 };

typedef struct {
    int count;
    double level[MAX_LEVELS]; /* rising */
} Levels;

enum { BAND_MEAN, BAND_SD, BAND_QUANTILES };

typedef struct {
    int rows, state_fields, columns;
    Levels levels;
    double *value; /* [rows][columns][BAND_QUANTILES + levels] NaN where there is no estimate */
} Bands;

/* Only the root has the values. */
Bands bands_create(Memory *memory, const Problem *problem, Levels levels);
size_t bands_length(const Bands *bands);
double *bands_at(const Bands *bands, int row, int column);

/* The sketches of one row. */
typedef struct {
    int count, sample;
    bool normal;          /* there is one, of a normal belief */
    const double *sketch; /* [count], `stride` apart */
    size_t stride;
    const double *share; /* [count] sums to one, or is all 0 */
} Sketches;

/* Sets band[BAND_MEAN] and band[BAND_SD] of a state field, from all of the particles. */
void bands_pool_moments(double *band, Sketches sketches, int column);

/* `room` is for count x sample values. */
void bands_pool(const Bands *bands, int row, Sketches sketches, Weighted *room);

/* out[1 + state fields][count x sample] = the weights, which sum to one, and then the states. */
void bands_copy_sample(const Bands *bands, Sketches sketches, double *out);

/* From path[count][rows][columns]. */
void bands_from_paths(const Bands *bands, const double *path, int count);

#endif
