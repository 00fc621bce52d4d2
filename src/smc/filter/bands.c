#include "smc/filter/bands.h"

#include "comm/comm.h"

Bands bands_create(Memory *memory, const Problem *problem, Levels levels) {
    Bands bands = {comm_is_root() ? problem->series->length : 0,
                   problem->model->state.elements.count, problem_output_columns(problem), levels,
                   NULL};
    bands.value = HOST_ARRAY(memory, double, 1, bands_length(&bands));
    for (size_t i = 0; bands.value && i < bands_length(&bands); i++)
        bands.value[i] = NAN;
    return bands;
}

size_t bands_length(const Bands *bands) {
    return (size_t)bands->times * (size_t)bands->columns *
           (size_t)(BAND_QUANTILES + bands->levels.count);
}

double *bands_at(const Bands *bands, int time_index, int column) {
    return NK_ROW(bands->value, (size_t)time_index * (size_t)bands->columns + (size_t)column,
                  BAND_QUANTILES + bands->levels.count);
}

static void set_sample_moments(double *band, const WeightedValue *sample, int count) {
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

static void set_quantiles(const Bands *bands, double *band, WeightedValue *sample, int count) {
    if (count > 0 && bands->levels.count > 0)
        weighted_quantiles(sample, count, bands->levels.level, bands->levels.count,
                           band + BAND_QUANTILES);
}

static void set_normal_band(const Bands *bands, double *band, const double *moments) {
    double mean = moments[NK_MEAN];
    double variance = moments[NK_VARIANCE];
    bool lognormal = moments[NK_IS_LOG_SCALE] > 0;
    band[BAND_MEAN] = lognormal ? exp(mean + variance / 2) : mean;
    band[BAND_SD] = lognormal ? band[BAND_MEAN] * sqrt(expm1(variance)) : sqrt(variance);
    for (int i = 0; i < bands->levels.count; i++) {
        double quantile = mean + sqrt(variance) * normal_quantile(bands->levels.level[i]);
        band[BAND_QUANTILES + i] = lognormal ? exp(quantile) : quantile;
    }
}

static const double *moments_in(StepSummaries summaries, int index, int column) {
    return NK_ROW(NK_ROW(summaries.summary, index, summaries.stride) + NK_SUMMARY_HEADER, column,
                  NK_MOMENTS);
}

void bands_pool_moments(double *band, StepSummaries summaries, int column) {
    double mean = 0;
    double variance = 0;
    for (int i = 0; i < summaries.count; i++)
        mean += summaries.weight[i] > 0
                    ? summaries.weight[i] * moments_in(summaries, i, column)[NK_MEAN]
                    : 0;
    for (int i = 0; i < summaries.count; i++) {
        const double *moments = moments_in(summaries, i, column);
        variance +=
            summaries.weight[i] > 0
                ? summaries.weight[i] *
                      (moments[NK_VARIANCE] + (moments[NK_MEAN] - mean) * (moments[NK_MEAN] - mean))
                : 0;
    }
    band[BAND_MEAN] = mean;
    band[BAND_SD] = sqrt(variance);
}

/* Pools one column's samples, and gives no weight to values that are not finite. Returns the count,
 * or 0 if no value has weight. */
static int pool_samples(const Bands *bands, StepSummaries summaries, int column,
                        WeightedValue *pooled) {
    int count = 0;
    double total = 0;
    for (int i = 0; i < summaries.count; i++) {
        const double *mass = moments_in(summaries, i, bands->columns);
        const double *value = NK_ROW(mass, 1 + column, summaries.sample_size);
        double filter_weight = summaries.weight[i];
        if (filter_weight == 0)
            continue;
        NK_SIMD_SUM (j, summaries.sample_size, total) {
            double x = value[j];
            double weight = filter_weight * mass[j];
            weight = nestor_finite(x) ? weight : 0;
            pooled[count + j].value = nestor_finite(x) ? x : 0;
            pooled[count + j].weight = weight;
            total += weight;
        }
        count += summaries.sample_size;
    }
    return total > 0 ? count : 0;
}

void bands_pool(const Bands *bands, int time_index, StepSummaries summaries,
                WeightedValue *scratch) {
    bool alive = false;
    for (int i = 0; i < summaries.count; i++)
        alive |= summaries.weight[i] > 0;
    for (int column = 0; alive && column < bands->columns; column++) {
        double *band = bands_at(bands, time_index, column);
        int count = pool_samples(bands, summaries, column, scratch);
        if (summaries.normal)
            set_normal_band(bands, band, moments_in(summaries, 0, column));
        else if (column < bands->state_fields)
            bands_pool_moments(band, summaries, column);
        else
            set_sample_moments(band, scratch, count);
        set_quantiles(bands, band, scratch, count);
    }
}

void bands_copy_sample(const Bands *bands, StepSummaries summaries, double *out) {
    size_t length = (size_t)summaries.count * (size_t)summaries.sample_size;
    double total = 0;
    for (int i = 0; i < summaries.count; i++) {
        const double *sample = moments_in(summaries, i, bands->columns);
        double *first = NK_ROW(out, i, summaries.sample_size);
        for (int j = 0; j < summaries.sample_size; j++)
            total += first[j] = summaries.weight[i] > 0 ? summaries.weight[i] * sample[j] : 0;
        for (int field = 1; summaries.weight[i] > 0 && field <= bands->state_fields; field++)
            copy_doubles(NK_ROW(first, field, length), NK_ROW(sample, field, summaries.sample_size),
                         (size_t)summaries.sample_size);
    }
    scale_doubles(out, 1 / total, length);
}

void bands_from_paths(const Bands *bands, const double *path, int count) {
    SCOPED_ARENA(arena);
    WeightedValue *sample = ARENA_NEW(&arena, WeightedValue, count);
    size_t length = (size_t)bands->times * (size_t)bands->columns;
    for (size_t cell = 0; cell < length; cell++) {
        double *band = bands_at(bands, (int)(cell / (size_t)bands->columns),
                                (int)(cell % (size_t)bands->columns));
        int finite = 0;
        for (int i = 0; i < count; i++) {
            sample[finite] = (WeightedValue){NK_ROW(path, i, length)[cell], 1};
            finite += nestor_finite(sample[finite].value);
        }
        set_sample_moments(band, sample, finite);
        set_quantiles(bands, band, sample, finite);
    }
}
