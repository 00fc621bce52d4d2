#include "smc/filter/bands.h"

#include "comm/comm.h"

Bands bands_create(Memory *memory, const Problem *problem, Levels levels) {
    Bands bands = {comm_is_root() ? problem->record->rows : 0, problem->model->state.elements.count,
                   problem_columns(problem), levels, NULL};
    bands.value = HOST_ARRAY(memory, double, 1, bands_length(&bands));
    for (size_t i = 0; bands.value && i < bands_length(&bands); i++)
        bands.value[i] = NAN;
    return bands;
}

size_t bands_length(const Bands *bands) {
    return (size_t)bands->rows * (size_t)bands->columns *
           (size_t)(BAND_QUANTILES + bands->levels.count);
}

double *bands_at(const Bands *bands, int row, int column) {
    return NK_ROW(bands->value, (size_t)row * (size_t)bands->columns + (size_t)column,
                  BAND_QUANTILES + bands->levels.count);
}

static void take_moments(double *band, const Weighted *sample, int count) {
    double total = 0;
    double sum = 0;
    double squares = 0;
#pragma omp simd reduction(+ : total, sum)
    for (int i = 0; i < count; i++) {
        total += sample[i].weight;
        sum += sample[i].weight * sample[i].value;
    }
    double mean = sum / total;
#pragma omp simd reduction(+ : squares)
    for (int i = 0; i < count; i++)
        squares += sample[i].weight * (sample[i].value - mean) * (sample[i].value - mean);
    band[BAND_MEAN] = mean;
    band[BAND_SD] = sqrt(squares / total);
}

static void take_quantiles(const Bands *bands, double *band, Weighted *sample, int count) {
    if (count > 0 && bands->levels.count > 0)
        weighted_quantiles(sample, count, bands->levels.level, bands->levels.count,
                           band + BAND_QUANTILES);
}

static void take_normal(const Bands *bands, double *band, const double *moments) {
    double mean = moments[NK_MEAN];
    double variance = moments[NK_VARIANCE];
    bool lognormal = moments[NK_OF_LOGARITHM] > 0;
    band[BAND_MEAN] = lognormal ? exp(mean + variance / 2) : mean;
    band[BAND_SD] = lognormal ? band[BAND_MEAN] * sqrt(expm1(variance)) : sqrt(variance);
    for (int i = 0; i < bands->levels.count; i++) {
        double quantile = mean + sqrt(variance) * normal_quantile(bands->levels.level[i]);
        band[BAND_QUANTILES + i] = lognormal ? exp(quantile) : quantile;
    }
}

static const double *moments_in(Sketches sketches, int index, int column) {
    return NK_ROW(NK_ROW(sketches.sketch, index, sketches.stride) + NK_SKETCH_HEAD, column,
                  NK_MOMENTS);
}

void bands_pool_moments(double *band, Sketches sketches, int column) {
    double mean = 0;
    double variance = 0;
    for (int i = 0; i < sketches.count; i++)
        mean += sketches.share[i] > 0 ? sketches.share[i] * moments_in(sketches, i, column)[NK_MEAN]
                                      : 0;
    for (int i = 0; i < sketches.count; i++) {
        const double *own = moments_in(sketches, i, column);
        variance += sketches.share[i] > 0
                        ? sketches.share[i] *
                              (own[NK_VARIANCE] + (own[NK_MEAN] - mean) * (own[NK_MEAN] - mean))
                        : 0;
    }
    band[BAND_MEAN] = mean;
    band[BAND_SD] = sqrt(variance);
}

/* Pools one column's samples, and gives no weight to values that are not finite. Returns the count,
 * or 0 if no value has weight. */
static int pool_samples(const Bands *bands, Sketches sketches, int column, Weighted *pooled) {
    int count = 0;
    double total = 0;
    for (int i = 0; i < sketches.count; i++) {
        const double *mass = moments_in(sketches, i, bands->columns);
        const double *value = NK_ROW(mass, 1 + column, sketches.sample);
        double share = sketches.share[i];
        if (share == 0)
            continue;
        NK_SIMD_SUM (j, sketches.sample, total) {
            double own = value[j];
            double weight = share * mass[j];
            weight = nestor_finite(own) ? weight : 0;
            pooled[count + j].value = nestor_finite(own) ? own : 0;
            pooled[count + j].weight = weight;
            total += weight;
        }
        count += sketches.sample;
    }
    return total > 0 ? count : 0;
}

void bands_pool(const Bands *bands, int row, Sketches sketches, Weighted *room) {
    bool alive = false;
    for (int i = 0; i < sketches.count; i++)
        alive |= sketches.share[i] > 0;
    for (int column = 0; alive && column < bands->columns; column++) {
        double *band = bands_at(bands, row, column);
        int count = pool_samples(bands, sketches, column, room);
        if (sketches.normal)
            take_normal(bands, band, moments_in(sketches, 0, column));
        else if (column < bands->state_fields)
            bands_pool_moments(band, sketches, column);
        else
            take_moments(band, room, count);
        take_quantiles(bands, band, room, count);
    }
}

void bands_copy_sample(const Bands *bands, Sketches sketches, double *out) {
    size_t length = (size_t)sketches.count * (size_t)sketches.sample;
    double total = 0;
    for (int i = 0; i < sketches.count; i++) {
        const double *own = moments_in(sketches, i, bands->columns);
        double *first = NK_ROW(out, i, sketches.sample);
        for (int j = 0; j < sketches.sample; j++)
            total += first[j] = sketches.share[i] > 0 ? sketches.share[i] * own[j] : 0;
        for (int field = 1; sketches.share[i] > 0 && field <= bands->state_fields; field++)
            copy_doubles(NK_ROW(first, field, length), NK_ROW(own, field, sketches.sample),
                         (size_t)sketches.sample);
    }
    scale_doubles(out, 1 / total, length);
}

void bands_from_paths(const Bands *bands, const double *path, int count) {
    Arena arena = {0};
    Weighted *sample = ARENA_NEW(&arena, Weighted, count);
    size_t length = (size_t)bands->rows * (size_t)bands->columns;
    for (size_t cell = 0; cell < length; cell++) {
        double *band = bands_at(bands, (int)(cell / (size_t)bands->columns),
                                (int)(cell % (size_t)bands->columns));
        int finite = 0;
        for (int i = 0; i < count; i++) {
            sample[finite] = (Weighted){NK_ROW(path, i, length)[cell], 1};
            finite += nestor_finite(sample[finite].value);
        }
        take_moments(band, sample, finite);
        take_quantiles(bands, band, sample, finite);
    }
    arena_release(&arena);
}
