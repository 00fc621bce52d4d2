#include "io/hdf5/used_data.h"

#include "io/csv/source.h"
#include "io/hdf5/h5_group.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Fewer values than this can agree by chance. */
enum { MIN_SHARED = 4 };
static const double MIN_SHARE = 0.8;

/* The fraction of values that are assumed to have been corrected in a copy of old data. */
static const double CORRECTED_SHARE = 0.1;

/* The likelihood ratio above which data are taken for a copy. By Markov's inequality, independent
 * data reach it with a probability of at most its inverse. */
static const double TELLING_RATIO = 1e4;

/* One data set that contains the other counts as a copy if the probability of that by chance is
 * below this. The bound is loose because files that only grow are common. */
static const double MAX_CHANCE_OF_INCLUSION = 0.1;

/* A hash that a double holds exactly. It is 0 only if `name` is NULL. */
static double hash_of(const char *name) {
    return name ? (double)(1 + (XXH3_64bits(name, strlen(name)) >> 12)) : 0;
}

static void add_value(UsedData *data, UsedValue value) {
    if (!isnan(value.value))
        data->value[data->count++] = value;
}

typedef struct {
    uint64_t hash;
    int row;
} RowHash;

static int by_hash_and_row(const void *first, const void *second) {
    const RowHash *a = first;
    const RowHash *b = second;
    return a->hash != b->hash ? (a->hash < b->hash ? -1 : 1) : a->row - b->row;
}

/* Returns a key, [times], that tells each time from the others of its series. The key is the time
 * itself, unless the data have actions, or the model has no state and the data hold its inputs.
 * Then it is a hash of those, of any time, and of the number of earlier rows with the same values,
 * so that sorting the rows does not hide a copy. */
static double *occasions_of(Arena *arena, const Run *run, bool by_time) {
    const TimeSeries *record = run->problem.record;
    size_t inputs = run->model.state.line || source_has_inputs(run)
                        ? 0
                        : (size_t)run->model.input.elements.count;
    double *occasion = ARENA_NEW(arena, double, record->rows);
    RowHash *hashed = ARENA_NEW(arena, RowHash, record->rows);
    for (int row = 0; row < record->rows; row++) {
        double time = record->time_column ? record->row[row].time : 0;
        uint64_t hash = XXH3_64bits(&time, sizeof time);
        hash = XXH3_64bits_withSeed(NK_ROW(record->action, row, record->action_size),
                                    (size_t)record->action_size * sizeof(double), hash);
        if (inputs > 0)
            hash = XXH3_64bits_withSeed(
                NK_ROW(run->problem.covariates.value, record->row[row].first_knot, inputs),
                inputs * sizeof(double), hash);
        hashed[row] = (RowHash){hash, row};
        occasion[row] = record->row[row].time;
    }
    if (by_time || (record->action_size == 0 && inputs == 0))
        return occasion;
    qsort(hashed, (size_t)record->rows, sizeof *hashed, by_hash_and_row);
    for (int i = 0, repeats = 0; i < record->rows; i++) {
        bool again =
            i > 0 && hashed[i].hash == hashed[i - 1].hash &&
            record->origin[hashed[i].row].series == record->origin[hashed[i - 1].row].series;
        repeats = again ? repeats + 1 : 0;
        occasion[hashed[i].row] =
            (double)(XXH3_64bits_withSeed(&repeats, sizeof repeats, hashed[i].hash) >> 12);
    }
    return occasion;
}

UsedValue used_measurement(const char *field, const double *coordinates, int count, double value) {
    uint64_t place = XXH3_64bits(coordinates, (size_t)count * sizeof *coordinates);
    return (UsedValue){0, hash_of(field), 0, (double)(place >> 12), value};
}

static UsedData measurements_of(Arena *arena, const Run *run, double fit) {
    UsedData data = run->measurements;
    data.value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *data.value);
    for (size_t i = 0; i < data.count; i++)
        data.value[i].fit = fit;
    return data;
}

static UsedData values_of(Arena *arena, const Run *run, double fit, bool by_time) {
    if (run->model.is_pde)
        return measurements_of(arena, run, fit);
    const TimeSeries *record = run->problem.record;
    const double *occasion = occasions_of(arena, run, by_time);
    Names fields = model_seen(&run->model)->elements;
    UsedData data = {.value =
                         ARENA_NEW(arena, UsedValue, (size_t)record->rows * (size_t)fields.count)};
    for (int i = 0; i < fields.count; i++) {
        double field = hash_of(h5_free_name(arena, fields.name[i]));
        for (int row = 0; row < record->rows; row++) {
            const char *series =
                record->series.count ? record->series.name[record->origin[row].series] : NULL;
            add_value(&data, (UsedValue){fit, field, hash_of(series), occasion[row],
                                         NK_ROW(record->seen, row, fields.count)[i]});
        }
    }
    return data;
}

void used_data_write(H5Writer *writer, const Run *run) {
    Arena arena = {0};
    UsedData earlier = run->posterior.used;
    double fits = 0;
    for (size_t i = 0; i < earlier.count; i++)
        fits = fmax(fits, earlier.value[i].fit + 1);
    UsedData own = values_of(&arena, run, fits, false);
    size_t count = earlier.count + own.count;
    UsedValue *all = ARENA_NEW(&arena, UsedValue, count);
    for (size_t i = 0; i < count; i++)
        all[i] = i < earlier.count ? earlier.value[i] : own.value[i - earlier.count];
    if (count > 0) {
        H5Group group = {writer, &arena, "/used_data"};
        h5_index_axis(writer, h5_in(group, "observation"), 0, 1, count);
        h5_label_axis(writer, h5_in(group, "part"),
                      names_until_null(
                          (const char *const[]){"fit", "field", "series", "time", "value", NULL}));
        h5_doubles(group, "values", AXES("observation", "part"), &all->fit);
    }
    arena_release(&arena);
}

static UsedData read_observed(Arena *arena, H5Reader *reader, const Model *model) {
    Names fields = model_seen(model)->elements;
    Values times = h5_read_values(reader, "/observed_data/time");
    bool grouped = h5_has(reader, "/observed_data/series");
    Names series = grouped ? h5_read_series_names(reader, "/observed_data/series") : (Names){0};
    const double *index =
        grouped ? h5_read_exactly(reader, "/observed_data/series_index", times.count) : NULL;
    UsedData data = {0, ARENA_NEW(arena, UsedValue, times.count * (size_t)fields.count), true};
    for (int i = 0; i < fields.count; i++) {
        const char *name = h5_free_name(arena, fields.name[i]);
        const char *path = arena_print(arena, "/observed_data/%s", name);
        const double *value =
            h5_has(reader, path) ? h5_read_exactly(reader, path, times.count) : NULL;
        for (size_t row = 0; value && row < times.count; row++) {
            bool named = index && index[row] >= 0 && index[row] < series.count;
            h5_expect(reader, named == grouped);
            add_value(&data, (UsedValue){0, hash_of(name),
                                         hash_of(named ? series.name[(int)index[row]] : NULL),
                                         times.value[row], value[row]});
        }
    }
    return data;
}

UsedData used_data_read(Arena *arena, H5Reader *reader, const Model *model) {
    enum { PARTS = sizeof(UsedValue) / sizeof(double) };
    if (!h5_has(reader, "/used_data"))
        return read_observed(arena, reader, model);
    Values stored = h5_read_values(reader, "/used_data/values");
    h5_expect(reader, stored.count % PARTS == 0);
    for (size_t i = 0; i < stored.count; i++)
        h5_expect(reader, isfinite(stored.value[i]));
    return (UsedData){stored.count / PARTS, (UsedValue *)stored.value, false};
}

static int compare_parts(const double *first, const double *second, int count) {
    for (int i = 0; i < count; i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

static int by_series_and_value(const void *first, const void *second) {
    const UsedValue *a = first;
    const UsedValue *b = second;
    return compare_parts((double[]){a->fit, a->field, a->series, a->value, a->time},
                         (double[]){b->fit, b->field, b->series, b->value, b->time}, 5);
}

static int by_time_and_value(const void *first, const void *second) {
    const UsedValue *a = first;
    const UsedValue *b = second;
    return compare_parts((double[]){a->time, a->value}, (double[]){b->time, b->value}, 2);
}

/* The values of one field in one series of one fit, in increasing order. */
typedef struct {
    const UsedValue *value;
    size_t count;
    const UsedValue *in_time; /* [count] the same values, sorted by time */
} Column;

typedef struct {
    Column *column;
    size_t count;
} Columns;

static Columns sort_into_columns(Arena *arena, UsedData data) {
    UsedValue *value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *value);
    Columns columns = {ARENA_NEW(arena, Column, data.count), 0};
    qsort(value, data.count, sizeof *value, by_series_and_value);
    UsedValue *in_time = (UsedValue *)arena_copy(arena, value, data.count * sizeof *value);
    for (size_t first = 0, end = 0; first < data.count; first = end) {
        while (end < data.count && compare_parts(&value[first].fit, &value[end].fit, 3) == 0)
            end++;
        qsort(in_time + first, end - first, sizeof *in_time, by_time_and_value);
        columns.column[columns.count++] = (Column){value + first, end - first, in_time + first};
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
    return (double)(count_before(column.in_time, column.count, to, by_time_and_value) -
                    count_before(column.in_time, column.count, from, by_time_and_value));
}

/* The fraction of a column's values that equal the previous one in time. */
static double persistence(Column column) {
    double repeats = 0;
    for (size_t i = 1; i < column.count; i++)
        repeats += column.in_time[i].value == column.in_time[i - 1].value;
    return repeats / (double)column.count;
}

/* A value's relative frequency in two columns, shrunk towards that in `pooled`, which holds the
 * field's new data from all series. */
static double frequency(Column few, Column many, Column field, double value) {
    enum { PRIOR_COUNT = 4 };
    double overall = occurrences(field, value) / (double)field.count;
    return (occurrences(few, value) + occurrences(many, value) + PRIOR_COUNT * overall) /
           (double)(few.count + many.count + PRIOR_COUNT);
}

/* How far two columns agree. A value is unique if it occurs once in its column. */
typedef struct {
    double same;       /* values that both columns have at the same time */
    double log_chance; /* of those matches, if the columns are independent */
    double log_ratio;  /* log likelihood ratio of a corrected copy to independent data */
    /* Unique values that match, out of those at a time that both columns have. */
    double timed, timed_of;
    /* Unique non-integers that both columns have at any time, out of all in the shorter. */
    double loose, loose_of;
} Overlap;

static Overlap overlap_of(Column few, Column many, Column field) {
    Overlap overlap = {0};
    double stays = persistence(few);
    for (const UsedValue *own = few.in_time; own < few.in_time + few.count; own++) {
        double rivals = count_at(many, own->time, -INFINITY, INFINITY);
        bool same = count_at(many, own->time, own->value, nextafter(own->value, INFINITY)) > 0;
        bool distinctive = occurrences(few, own->value) == 1;
        bool once = distinctive && occurrences(many, own->value) == 1;
        bool fraction = own->value != floor(own->value);
        if (same) {
            /* Two series that hold their values for long match in whole runs by chance. */
            bool repeated = own > few.in_time && own[-1].value == own->value;
            double each = fmax(frequency(few, many, field, own->value), repeated ? stays : 0);
            double chance = 1 - pow(1 - each, rivals);
            overlap.log_chance += log(chance);
            overlap.log_ratio += log(CORRECTED_SHARE + (1 - CORRECTED_SHARE) / chance);
        } else if (rivals > 0) {
            overlap.log_ratio += log(CORRECTED_SHARE);
        }
        overlap.same += same;
        overlap.timed += same && once;
        overlap.timed_of += distinctive && (!same || once) && rivals > 0;
        overlap.loose += once && fraction;
        overlap.loose_of += distinctive && fraction;
    }
    return overlap;
}

static bool is_telling(double shared, double possible) {
    return shared >= MIN_SHARED && shared >= MIN_SHARE * possible;
}

static int by_field_and_series(const void *first, const void *second) {
    return compare_parts(&((const Column *)first)->value->field,
                         &((const Column *)second)->value->field, 2);
}

/* The new columns that could be a copy of an old one: that of the same field and series, or all of
 * them if either data set is not grouped into series. */
static Columns counterparts(Columns now, const Column *old) {
    bool named = old->value->series > 0 && now.column->value->series > 0;
    Column *found =
        named ? bsearch(old, now.column, now.count, sizeof *old, by_field_and_series) : NULL;
    return named ? (Columns){found, found != NULL} : now;
}

/* A column for each field, with the values of all series. */
static Columns pool_series(Arena *arena, UsedData data) {
    data.value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *data.value);
    for (size_t i = 0; i < data.count; i++)
        data.value[i].series = 0;
    return sort_into_columns(arena, data);
}

static Column field_of(Columns fields, Column column) {
    UsedValue value = {.field = column.value->field};
    return *(Column *)bsearch(&(Column){.value = &value}, fields.column, fields.count,
                              sizeof column, by_field_and_series);
}

/* The number of new values that an earlier fit has used, or 0 if chance explains the matches. */
static double count_reused(Columns earlier, Columns now, Columns fields, double values) {
    /* A Bonferroni correction, since each of many columns could match by chance. */
    double telling_alone = log(TELLING_RATIO * fmax((double)earlier.count, (double)now.count));
    Overlap total = {0};
    double old_values = 0;
    double told = 0;
    for (const Column *old = earlier.column; old < earlier.column + earlier.count; old++) {
        Columns others = counterparts(now, old);
        Overlap closest = {.same = -1};
        for (const Column *own = others.column; own < others.column + others.count; own++) {
            if (own->value->field != old->value->field)
                continue;
            Column field = field_of(fields, *own);
            Overlap overlap = own->count < old->count ? overlap_of(*own, *old, field)
                                                      : overlap_of(*old, *own, field);
            closest = overlap.same > closest.same ? overlap : closest;
            if (overlap.log_ratio > telling_alone || is_telling(overlap.timed, overlap.timed_of) ||
                is_telling(overlap.loose, overlap.loose_of))
                told += fmax(overlap.same, overlap.loose);
        }
        total.same += fmax(closest.same, 0);
        total.log_chance += closest.log_chance;
        total.log_ratio += closest.log_ratio;
        old_values += (double)old->count;
    }
    bool inside = total.same >= fmin(old_values, values);
    bool unlikely = total.same >= MIN_SHARED && total.log_chance < log(MAX_CHANCE_OF_INCLUSION);
    if ((inside && (unlikely || old_values == values)) || total.log_ratio > log(TELLING_RATIO))
        told = fmax(told, total.same);
    return fmin(told, values);
}

Status used_data_require_new(const Run *run) {
    Arena arena = {0};
    UsedData data = run->posterior.used.count > 0
                        ? values_of(&arena, run, 0, run->posterior.used.by_time)
                        : (UsedData){0};
    double reused = 0;
    if (data.count > 0) {
        Columns now = sort_into_columns(&arena, data);
        Columns fields = pool_series(&arena, data);
        Columns all = sort_into_columns(&arena, run->posterior.used);
        for (size_t first = 0, end = 0; first < all.count && reused == 0; first = end) {
            while (end < all.count && all.column[end].value->fit == all.column[first].value->fit)
                end++;
            reused = count_reused((Columns){all.column + first, end - first}, now, fields,
                                  (double)data.count);
        }
    }
    arena_release(&arena);
    if (reused == 0)
        return STATUS_OK;
    return BAD_INPUT(run->posterior.place,
                     "this posterior has already been given %.0f of the %zu values in %s, and they "
                     "would count twice. Keep only the new rows, or fit all of them from `priors`, "
                     "without priors_from. If they are new, and only agree by chance, give them "
                     "other times or another series name",
                     reused, data.count,
                     run->model.is_pde ? run->measurement_file.path : run->problem.record->path);
}
