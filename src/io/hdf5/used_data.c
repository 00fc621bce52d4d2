#include "io/hdf5/used_data.h"

#include "io/csv/source.h"
#include "io/hdf5/h5_group.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Fewer values than this can agree by chance. */
enum { MIN_MATCHES = 4 };
static const double MIN_MATCH_FRACTION = 0.8;

/* The fraction of values that are assumed to have been corrected in a copy of old data. */
static const double CORRECTED_FRACTION = 0.1;

/* The likelihood ratio above which data are taken for a copy. By Markov's inequality, independent
 * data reach it with a probability of at most its inverse. */
static const double COPY_LIKELIHOOD_RATIO = 1e4;

/* One data set that contains the other counts as a copy if the probability of that by chance is
 * below this. The bound is loose because files that only grow are common. */
static const double MAX_INCLUSION_PROBABILITY = 0.1;

/* A hash that a double holds exactly. It is 0 only if `name` is NULL. */
static double hash_of(const char *name) {
    return name ? (double)(1 + (XXH3_64bits(name, strlen(name)) >> 12)) : 0;
}

typedef struct {
    uint64_t hash;
    int time_index;
} TimeHash;

static int by_hash_and_time(const void *first, const void *second) {
    const TimeHash *a = first;
    const TimeHash *b = second;
    return a->hash != b->hash ? (a->hash < b->hash ? -1 : 1) : a->time_index - b->time_index;
}

/* Returns a key, [times], that tells each time from the others of its series. The key is the time
 * itself, unless the data have actions, or the model has no state and the data hold its inputs.
 * Then it is a hash of those, of any time, and of the number of earlier rows with the same values,
 * so that sorting the rows does not hide a copy. */
static double *time_keys(Arena *arena, const Run *run, bool by_time) {
    const TimeSeries *series = run->problem.series;
    size_t inputs = run->model.state.line || run->settings.inputs.file
                        ? 0
                        : (size_t)run->model.input.elements.count;
    double *time_key = ARENA_NEW(arena, double, series->length);
    TimeHash *hashed = ARENA_NEW(arena, TimeHash, series->length);
    for (int t = 0; t < series->length; t++) {
        double time = series->time_column ? series->point[t].time : 0;
        uint64_t hash = XXH3_64bits(&time, sizeof time);
        hash = XXH3_64bits_withSeed(NK_ROW(series->action, t, series->action_size),
                                    (size_t)series->action_size * sizeof(double), hash);
        if (inputs > 0)
            hash = XXH3_64bits_withSeed(
                NK_ROW(run->problem.covariates.value, series->point[t].first_knot, inputs),
                inputs * sizeof(double), hash);
        hashed[t] = (TimeHash){hash, t};
        time_key[t] = series->point[t].time;
    }
    if (by_time || (series->action_size == 0 && inputs == 0))
        return time_key;
    qsort(hashed, (size_t)series->length, sizeof *hashed, by_hash_and_time);
    for (int i = 0, repeats = 0; i < series->length; i++) {
        bool repeated = i > 0 && hashed[i].hash == hashed[i - 1].hash &&
                        series->origin[hashed[i].time_index].series_index ==
                            series->origin[hashed[i - 1].time_index].series_index;
        repeats = repeated ? repeats + 1 : 0;
        time_key[hashed[i].time_index] =
            (double)(XXH3_64bits_withSeed(&repeats, sizeof repeats, hashed[i].hash) >> 12);
    }
    return time_key;
}

UsedValue used_data_measurement(const char *field, const double *coordinates, int count,
                                double value) {
    uint64_t hash = XXH3_64bits(coordinates, (size_t)count * sizeof *coordinates);
    return (UsedValue){0, hash_of(field), 0, (double)(hash >> 12), value};
}

void used_data_add(UsedData *data, const char *field, const char *series, double time,
                   double value) {
    if (!isnan(value))
        data->value[data->count++] = (UsedValue){0, hash_of(field), hash_of(series), time, value};
}

static UsedData values_of(Arena *arena, const Run *run, bool by_time) {
    if (run->model.is_pde)
        return run->used_measurements;
    const TimeSeries *series = run->problem.series;
    const double *time_key = time_keys(arena, run, by_time);
    Names fields = model_observed(&run->model)->elements;
    UsedData data = {
        .value = ARENA_NEW(arena, UsedValue, (size_t)series->length * (size_t)fields.count)};
    for (int i = 0; i < fields.count; i++) {
        const char *field = h5_variable_name(arena, fields.name[i]);
        for (int t = 0; t < series->length; t++) {
            const char *name =
                series->names.count ? series->names.name[series->origin[t].series_index] : NULL;
            used_data_add(&data, field, name, time_key[t],
                          NK_ROW(series->observation, t, fields.count)[i]);
        }
    }
    return data;
}

void used_data_write(H5Writer *writer, const Run *run) {
    SCOPED_ARENA(arena);
    UsedData earlier = run->posterior.used;
    UsedData current = values_of(&arena, run, false);
    size_t count = earlier.count + current.count;
    UsedValue *all = ARENA_NEW(&arena, UsedValue, count);
    double fits = 0;
    for (size_t i = 0; i < earlier.count; i++) {
        all[i] = earlier.value[i];
        fits = fmax(fits, all[i].fit + 1);
    }
    for (size_t i = earlier.count; i < count; i++) {
        all[i] = current.value[i - earlier.count];
        all[i].fit = fits;
    }
    if (count > 0) {
        H5Group group = {writer, &arena, "/used_data"};
        h5_index_axis(writer, h5_path(group, "observation"), 0, 1, count);
        h5_label_axis(writer, h5_path(group, "part"),
                      names_until_null(
                          (const char *const[]){"fit", "field", "series", "time", "value", NULL}));
        h5_doubles(group, "values", AXES("observation", "part"), &all->fit);
    }
}

UsedData used_data_read(H5Reader *reader) {
    enum { PARTS = sizeof(UsedValue) / sizeof(double) };
    Values stored = h5_read_values(reader, "/used_data/values");
    h5_expect(reader, stored.count % PARTS == 0);
    for (size_t i = 0; i < stored.count; i++)
        h5_expect(reader, isfinite(stored.value[i]));
    return (UsedData){stored.count / PARTS, (UsedValue *)stored.value, false};
}

static int compare_lexically(const double *first, const double *second, int count) {
    for (int i = 0; i < count; i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

static int by_series_and_value(const void *first, const void *second) {
    const UsedValue *a = first;
    const UsedValue *b = second;
    return compare_lexically((double[]){a->fit, a->field, a->series, a->value, a->time},
                             (double[]){b->fit, b->field, b->series, b->value, b->time}, 5);
}

static int by_time_and_value(const void *first, const void *second) {
    const UsedValue *a = first;
    const UsedValue *b = second;
    return compare_lexically((double[]){a->time, a->value}, (double[]){b->time, b->value}, 2);
}

/* The values of one field in one series of one fit, in increasing order. */
typedef struct {
    const UsedValue *value;
    size_t count;
    const UsedValue *time_order; /* [count] the same values, sorted by time */
} Column;

typedef struct {
    Column *column;
    size_t count;
} Columns;

static Columns sort_into_columns(Arena *arena, UsedData data) {
    UsedValue *value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *value);
    Columns columns = {ARENA_NEW(arena, Column, data.count), 0};
    qsort(value, data.count, sizeof *value, by_series_and_value);
    UsedValue *time_order = (UsedValue *)arena_copy(arena, value, data.count * sizeof *value);
    for (size_t first = 0, end = 0; first < data.count; first = end) {
        while (end < data.count && compare_lexically(&value[first].fit, &value[end].fit, 3) == 0)
            end++;
        qsort(time_order + first, end - first, sizeof *time_order, by_time_and_value);
        columns.column[columns.count++] = (Column){value + first, end - first, time_order + first};
    }
    return columns;
}

/* The number of entries that sort before `key`, by binary search. */
static size_t count_before(const UsedValue *sorted, size_t count, UsedValue key,
                           int (*compare)(const void *, const void *)) {
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        bool before = compare(&sorted[middle], &key) < 0;
        low = before ? middle + 1 : low;
        high = before ? high : middle;
    }
    return low;
}

static double occurrences(Column column, double value) {
    UsedValue key = *column.value;
    key.value = value;
    key.time = -INFINITY;
    size_t first = count_before(column.value, column.count, key, by_series_and_value);
    key.time = INFINITY;
    return (double)(count_before(column.value, column.count, key, by_series_and_value) - first);
}

/* The number of entries at `time` whose values lie in [low, high). */
static double count_at(Column column, double time, double low, double high) {
    UsedValue from = {.time = time, .value = low};
    UsedValue to = {.time = time, .value = high};
    return (double)(count_before(column.time_order, column.count, to, by_time_and_value) -
                    count_before(column.time_order, column.count, from, by_time_and_value));
}

/* The fraction of a column's values that equal the previous one in time. */
static double repeat_fraction(Column column) {
    double repeats = 0;
    for (size_t i = 1; i < column.count; i++)
        repeats += column.time_order[i].value == column.time_order[i - 1].value;
    return repeats / (double)column.count;
}

/* A value's relative frequency in two columns, shrunk towards that in `pooled`, which holds the
 * field's new data from all series. */
static double frequency(Column shorter, Column longer, Column pooled, double value) {
    enum { PRIOR_COUNT = 4 };
    double overall = occurrences(pooled, value) / (double)pooled.count;
    return (occurrences(shorter, value) + occurrences(longer, value) + PRIOR_COUNT * overall) /
           (double)(shorter.count + longer.count + PRIOR_COUNT);
}

/* How far two columns agree. A value is unique if it occurs once in its column. */
typedef struct {
    double matches;         /* values that both columns have at the same time */
    double log_probability; /* of those matches, if the columns are independent */
    double log_ratio;       /* log likelihood ratio of a corrected copy to independent data */
    /* Unique values that match, out of those at a time that both columns have. */
    double timed_matches, timed_total;
    /* Unique non-integers that both columns have at any time, out of all in the shorter. */
    double untimed_matches, untimed_total;
} Overlap;

static Overlap overlap_of(Column shorter, Column longer, Column pooled) {
    Overlap overlap = {0};
    double repeat_probability = repeat_fraction(shorter);
    for (const UsedValue *entry = shorter.time_order; entry < shorter.time_order + shorter.count;
         entry++) {
        double same_time = count_at(longer, entry->time, -INFINITY, INFINITY);
        bool matched =
            count_at(longer, entry->time, entry->value, nextafter(entry->value, INFINITY)) > 0;
        bool unique = occurrences(shorter, entry->value) == 1;
        bool unique_in_both = unique && occurrences(longer, entry->value) == 1;
        bool non_integer = entry->value != floor(entry->value);
        if (matched) {
            /* Two series that hold their values for long match in whole runs by chance. */
            bool repeated = entry > shorter.time_order && entry[-1].value == entry->value;
            double match_probability = fmax(frequency(shorter, longer, pooled, entry->value),
                                            repeated ? repeat_probability : 0);
            double probability = 1 - pow(1 - match_probability, same_time);
            overlap.log_probability += log(probability);
            overlap.log_ratio += log(CORRECTED_FRACTION + (1 - CORRECTED_FRACTION) / probability);
        } else if (same_time > 0) {
            overlap.log_ratio += log(CORRECTED_FRACTION);
        }
        overlap.matches += matched;
        overlap.timed_matches += matched && unique_in_both;
        overlap.timed_total += unique && (!matched || unique_in_both) && same_time > 0;
        overlap.untimed_matches += unique_in_both && non_integer;
        overlap.untimed_total += unique && non_integer;
    }
    return overlap;
}

static bool most_match(double matches, double total) {
    return matches >= MIN_MATCHES && matches >= MIN_MATCH_FRACTION * total;
}

static int by_field_and_series(const void *first, const void *second) {
    return compare_lexically(&((const Column *)first)->value->field,
                             &((const Column *)second)->value->field, 2);
}

/* The new columns that could be a copy of an old one: that of the same field and series, or all of
 * them if either data set is not grouped into series. */
static Columns candidate_columns(Columns current, const Column *old) {
    bool named = old->value->series > 0 && current.column->value->series > 0;
    Column *found =
        named ? bsearch(old, current.column, current.count, sizeof *old, by_field_and_series)
              : NULL;
    return named ? (Columns){found, found != NULL} : current;
}

/* A column for each field, with the values of all series. */
static Columns pool_series(Arena *arena, UsedData data) {
    data.value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *data.value);
    for (size_t i = 0; i < data.count; i++)
        data.value[i].series = 0;
    return sort_into_columns(arena, data);
}

static Column pooled_column(Columns fields, Column column) {
    UsedValue value = {.field = column.value->field};
    return *(Column *)bsearch(&(Column){.value = &value}, fields.column, fields.count,
                              sizeof column, by_field_and_series);
}

/* The number of new values that an earlier fit has used, or 0 if chance explains the matches. */
static double count_reused(Columns earlier, Columns current, Columns fields, double new_values) {
    /* A Bonferroni correction, since each of many columns could match by chance. */
    double log_threshold =
        log(COPY_LIKELIHOOD_RATIO * fmax((double)earlier.count, (double)current.count));
    Overlap total = {0};
    double old_values = 0;
    double reused = 0;
    for (const Column *old = earlier.column; old < earlier.column + earlier.count; old++) {
        Columns candidates = candidate_columns(current, old);
        Overlap closest = {.matches = -1};
        for (const Column *column = candidates.column;
             column < candidates.column + candidates.count; column++) {
            if (column->value->field != old->value->field)
                continue;
            Column pooled = pooled_column(fields, *column);
            Overlap overlap = column->count < old->count ? overlap_of(*column, *old, pooled)
                                                         : overlap_of(*old, *column, pooled);
            closest = overlap.matches > closest.matches ? overlap : closest;
            if (overlap.log_ratio > log_threshold ||
                most_match(overlap.timed_matches, overlap.timed_total) ||
                most_match(overlap.untimed_matches, overlap.untimed_total))
                reused += fmax(overlap.matches, overlap.untimed_matches);
        }
        total.matches += fmax(closest.matches, 0);
        total.log_probability += closest.log_probability;
        total.log_ratio += closest.log_ratio;
        old_values += (double)old->count;
    }
    bool included = total.matches >= fmin(old_values, new_values);
    bool unlikely =
        total.matches >= MIN_MATCHES && total.log_probability < log(MAX_INCLUSION_PROBABILITY);
    if ((included && (unlikely || old_values == new_values)) ||
        total.log_ratio > log(COPY_LIKELIHOOD_RATIO))
        reused = fmax(reused, total.matches);
    return fmin(reused, new_values);
}

Status used_data_require_new(const Run *run) {
    SCOPED_ARENA(arena);
    UsedData data = run->posterior.used.count > 0
                        ? values_of(&arena, run, run->posterior.used.by_time)
                        : (UsedData){0};
    double reused = 0;
    if (data.count > 0) {
        Columns current = sort_into_columns(&arena, data);
        Columns fields = pool_series(&arena, data);
        Columns all = sort_into_columns(&arena, run->posterior.used);
        for (size_t first = 0, end = 0; first < all.count && reused == 0; first = end) {
            while (end < all.count && all.column[end].value->fit == all.column[first].value->fit)
                end++;
            reused = count_reused((Columns){all.column + first, end - first}, current, fields,
                                  (double)data.count);
        }
    }
    if (reused == 0)
        return STATUS_OK;
    return BAD_INPUT(run->posterior.location,
                     "this posterior has already been given %.0f of the %zu values in %s, and they "
                     "would count twice. Keep only the new rows, or fit all of them from `priors`, "
                     "without priors_from. If they are new, and only agree by chance, give them "
                     "other times or another series name",
                     reused, data.count,
                     run->model.is_pde ? run->measurement_file.path : run->problem.series->path);
}
