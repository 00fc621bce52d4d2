#include "driver/used_data.h"

#include "base/sorting.h"
#include "driver/data/source.h"
#include "driver/h5_group.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* Fewer values than this can agree by chance. */
enum { MIN_SHARED = 4 };
static const double MIN_SHARE = 0.8;

/* A hash that a double holds exactly. No name gives 0. */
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

/* What tells each row from the others of its series, [rows]. That is its time, unless it has
 * actions or is a case with inputs of its own. Then it is a hash of those, of any time, and of how
 * many earlier rows had the same, so that sorting the rows does not hide them. */
static double *occasions_of(Arena *arena, const Job *job, bool by_time) {
    const Record *record = job->problem.record;
    size_t inputs = job->model.state.line || source_has_inputs(job)
                        ? 0
                        : (size_t)job->model.input.elements.count;
    double *occasion = ARENA_NEW(arena, double, record->rows);
    RowHash *hashed = ARENA_NEW(arena, RowHash, record->rows);
    for (int row = 0; row < record->rows; row++) {
        double time = record->time_column ? record->row[row].time : 0;
        uint64_t hash = XXH3_64bits(&time, sizeof time);
        hash = XXH3_64bits_withSeed(NK_ROW(record->action, row, record->action_size),
                                    (size_t)record->action_size * sizeof(double), hash);
        if (inputs > 0)
            hash = XXH3_64bits_withSeed(
                NK_ROW(job->problem.covariates.value, record->row[row].first_knot, inputs),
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

static UsedData measurements_of(Arena *arena, const Job *job, double fit) {
    UsedData data = job->measurements;
    data.value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *data.value);
    for (size_t i = 0; i < data.count; i++)
        data.value[i].fit = fit;
    return data;
}

static UsedData values_of(Arena *arena, const Job *job, double fit, bool by_time) {
    if (job->model.is_pde)
        return measurements_of(arena, job, fit);
    const Record *record = job->problem.record;
    const double *occasion = occasions_of(arena, job, by_time);
    Names fields = model_seen(&job->model)->elements;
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

void used_data_write(H5Writer *writer, const Job *job) {
    Arena arena = {0};
    UsedData earlier = job->posterior.used;
    double fits = 0;
    for (size_t i = 0; i < earlier.count; i++)
        fits = fmax(fits, earlier.value[i].fit + 1);
    UsedData own = values_of(&arena, job, fits, false);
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

/* The values of one field in one series of one fit, in rising order. */
typedef struct {
    const UsedValue *value;
    size_t count;
    const double *times; /* [count] theirs, in rising order too */
} Column;

typedef struct {
    Column *column;
    size_t count;
} Columns;

static Columns sort_into_columns(Arena *arena, UsedData data) {
    UsedValue *value = (UsedValue *)arena_copy(arena, data.value, data.count * sizeof *value);
    double *times = ARENA_NEW(arena, double, data.count);
    Columns columns = {ARENA_NEW(arena, Column, data.count), 0};
    qsort(value, data.count, sizeof *value, by_series_and_value);
    for (size_t first = 0, end = 0; first < data.count; first = end) {
        for (; end < data.count && compare_parts(&value[first].fit, &value[end].fit, 3) == 0; end++)
            times[end] = value[end].time;
        sort_doubles(times + first, end - first);
        columns.column[columns.count++] = (Column){value + first, end - first, times + first};
    }
    return columns;
}

/* The first entry that is not before this value and time. */
static const UsedValue *lower_bound(Column column, double value, double time) {
    size_t low = 0;
    for (size_t high = column.count; low < high;) {
        size_t middle = (low + high) / 2;
        const UsedValue *own = &column.value[middle];
        bool before = own->value < value || (own->value == value && own->time < time);
        low = before ? middle + 1 : low;
        high = before ? high : middle;
    }
    return column.value + low;
}

static size_t occurrences(Column column, double value) {
    return (size_t)(lower_bound(column, value, INFINITY) - lower_bound(column, value, -INFINITY));
}

/* Counts are often alike by chance, so only a value that occurs once in each column is evidence. */
typedef struct {
    double same;            /* values that both columns have at one time */
    double timed, timed_of; /* distinctive ones that do, of those at a time that both have */
    double loose, loose_of; /* distinctive fractions that both have at any time, of all such */
} Overlap;

static Overlap overlap_of(Column few, Column many) {
    Overlap overlap = {0};
    for (const UsedValue *own = few.value; own < few.value + few.count; own++) {
        const UsedValue *match = lower_bound(many, own->value, own->time);
        bool same = match < many.value + many.count && match->value == own->value &&
                    match->time == own->time;
        bool distinctive = occurrences(few, own->value) == 1;
        bool once = distinctive && occurrences(many, own->value) == 1;
        bool fraction = own->value != floor(own->value);
        overlap.same += same;
        overlap.timed += same && once;
        overlap.timed_of +=
            distinctive && (!same || once) &&
            bsearch(&own->time, many.times, many.count, sizeof(double), compare_doubles);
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

/* The new columns that may be an old one: of its field, and of its series unless one of the two
 * has no name. */
static Columns counterparts(Columns now, const Column *old) {
    bool named = old->value->series > 0 && now.column->value->series > 0;
    Column *found =
        named ? bsearch(old, now.column, now.count, sizeof *old, by_field_and_series) : NULL;
    return named ? (Columns){found, found != NULL} : now;
}

/* How many of the new values an earlier fit has used, or 0 if no more agree than chance allows. */
static double count_reused(Columns earlier, Columns now, double values) {
    double same = 0;
    double old_values = 0;
    double told = 0;
    for (const Column *old = earlier.column; old < earlier.column + earlier.count; old++) {
        Columns others = counterparts(now, old);
        double most = 0;
        for (const Column *own = others.column; own < others.column + others.count; own++) {
            if (own->value->field != old->value->field)
                continue;
            Overlap overlap =
                own->count < old->count ? overlap_of(*own, *old) : overlap_of(*old, *own);
            most = fmax(most, overlap.same);
            if (is_telling(overlap.timed, overlap.timed_of) ||
                is_telling(overlap.loose, overlap.loose_of))
                told += fmax(overlap.same, overlap.loose);
        }
        same += most;
        old_values += (double)old->count;
    }
    /* With no distinctive values, it takes one whole set of data to be inside the other. */
    bool inside = same >= fmin(old_values, values) && (same >= MIN_SHARED || old_values == values);
    return inside ? fmin(same, values) : fmin(told, values);
}

Status used_data_require_new(const Job *job) {
    Arena arena = {0};
    UsedData data = job->posterior.used.count > 0
                        ? values_of(&arena, job, 0, job->posterior.used.by_time)
                        : (UsedData){0};
    double reused = 0;
    if (data.count > 0) {
        Columns now = sort_into_columns(&arena, data);
        Columns all = sort_into_columns(&arena, job->posterior.used);
        for (size_t first = 0, end = 0; first < all.count && reused == 0; first = end) {
            while (end < all.count && all.column[end].value->fit == all.column[first].value->fit)
                end++;
            reused =
                count_reused((Columns){all.column + first, end - first}, now, (double)data.count);
        }
    }
    arena_release(&arena);
    if (reused == 0)
        return STATUS_OK;
    return BAD_INPUT(job->posterior.place,
                     "this posterior has already been given %.0f of the %zu values in %s, and they "
                     "would count twice. Keep only the new rows, or fit all of them from `priors`, "
                     "without priors_from. If they are new, and only agree by chance, give them "
                     "other times or another series name",
                     reused, data.count,
                     job->model.is_pde ? job->measurement_file.path : job->problem.record->path);
}
