#include "session/pde/measurement_file.h"

#include "base/arithmetic.h"
#include "io/csv/source.h"
#include "io/csv/time_column.h"
#include "io/hdf5/used_data.h"
#include "session/pde/geometry.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    FieldPoint point;
    double value;
} Measurement;

/* A total order, so that the result does not depend on the order of the file's rows. */
static int compare_measurements(const void *first, const void *second) {
    const Measurement *a = first;
    const Measurement *b = second;
    const double difference[] = {a->point.time - b->point.time,
                                 a->point.position[2] - b->point.position[2],
                                 a->point.position[1] - b->point.position[1],
                                 a->point.position[0] - b->point.position[0],
                                 a->point.field - b->point.field,
                                 a->value - b->value};
    for (size_t i = 0; i < sizeof difference / sizeof *difference; i++)
        if (difference[i] != 0)
            return difference[i] < 0 ? -1 : 1;
    return 0;
}

static Status check_noise_keys(const Run *run) {
    const FieldGroup *state = &run->model.state;
    const Tree *given = tree_find(run->run_file, "data.noise");
    for (const Tree *key = given && given->kind == TREE_MAP ? given->first : NULL; key;
         key = key->next)
        if (field_group_find(state, key->key).count == 0)
            return BAD_INPUT(key->location, "the model has no field '%s'; %s", key->key,
                             names_suggest(run->arena, state->fields, key->key));
    return STATUS_OK;
}

static Status read_noise(const Run *run, int field, MeasurementNoise *noise) {
    const Model *model = &run->model;
    const char *name = model->state.elements.name[field];
    const Tree *given = tree_find(run->run_file, "data.noise");
    if (given && given->kind == TREE_MAP)
        given = tree_find(given, name)
                    ? tree_find(given, name)
                    : tree_find(given, arena_copy(run->arena, name, strcspn(name, "[")));
    const char *text = given && tree_is_scalar(given) ? given->text : "";
    noise->parameter = names_find(model->params.elements, text);
    for (int i = 0; i < run->problem.unknowns; i++)
        noise->is_fitted |= run->problem.unknown_index[i] == noise->parameter;
    if (noise->parameter >= 0 || (arithmetic_evaluate(text, &noise->sd) && noise->sd > 0))
        return STATUS_OK;
    return BAD_INPUT(
        given ? given->location : run_location(run, "data.noise"),
        "data.noise must give the sd of the measurements of '%s': a number above 0, or "
        "one of the model's PARAMS, as in `data: {file: readings.csv, noise: 0.01}`",
        name);
}

static Status read_coordinate(const Table *table, int column, const char *name, double *values) {
    TRY(column_numbers(table, column, values, 1));
    for (int row = 0; row < table->rows; row++)
        if (isnan(values[row]))
            return BAD_INPUT(table_location(table, row), "this row has no %s", name);
    return STATUS_OK;
}

static Status read_points(Arena *arena, Run *run, const Table *table, const SolvePlan *plan,
                          FieldPoint *point) {
    double *values = ARENA_NEW(arena, double, table->rows);
    TimeColumn times;
    TRY(time_column_read(arena, run, table, row_groups_single(arena, table), false, &times));
    TRY(read_coordinate(table, times.column, "time", values));
    for (int row = 0; row < table->rows; row++)
        point[row].time = values[row];
    for (int axis = 0; axis < NK_AXES && axis < plan->grid.dimensions; axis++) {
        int column = -1;
        TRY(table_require(arena, table, table_column_name(table, axis_names[axis]), "the position",
                          &column));
        if (column == times.column)
            return BAD_INPUT(table->header, "time.column names the column of a position");
        TRY(read_coordinate(table, column, axis_names[axis], values));
        for (int row = 0; row < table->rows; row++)
            point[row].position[axis] = values[row];
    }
    for (int row = 0; row < table->rows; row++)
        TRY(geometry_require_inside(plan, &point[row], table_location(table, row), "measurement"));
    run->measurement_file = (DataDescription){
        .path = arena_printf(run->arena, "%s", table->header.file),
        .time_column = arena_printf(run->arena, "%s", table->columns.name[times.column]),
        .rows = table->rows,
        .series = 1,
        .step = (plan->end - plan->start) / plan->steps};
    return STATUS_OK;
}

static void store_sorted(Arena *arena, Measurement *all, int count, Measurements *measurements) {
    FieldPoint *point = ARENA_NEW(arena, FieldPoint, count);
    double *value = ARENA_NEW(arena, double, count);
    qsort(all, (size_t)count, sizeof *all, compare_measurements);
    for (int i = 0; i < count; i++) {
        point[i] = all[i].point;
        value[i] = all[i].value;
    }
    *measurements = (Measurements){count, point, value, measurements->noise};
}

static void record_used_data(Run *run, const Measurements *measurements) {
    UsedValue *used = ARENA_NEW(run->arena, UsedValue, measurements->count);
    for (int i = 0; i < measurements->count; i++) {
        FieldPoint point = measurements->point[i];
        used[i] = used_data_measurement(
            run->model.state.elements.name[point.field],
            (double[]){point.time, point.position[0], point.position[1], point.position[2]},
            1 + NK_AXES, measurements->value[i]);
    }
    run->used_measurements = (UsedData){(size_t)measurements->count, used, false};
}

Status measurement_file_read(Run *run, SolvePlan *plan) {
    SCOPED_ARENA(arena);
    Names fields = run->model.state.elements;
    const char **column_names = ARENA_NEW(&arena, const char *, fields.count + NK_AXES);
    memcpy(column_names, fields.name, (size_t)fields.count * sizeof *column_names);
    memcpy(column_names + fields.count, axis_names, sizeof axis_names);
    Table table;
    TRY(source_read(&arena, run, "data",
                    (Names){fields.count + plan->grid.dimensions, column_names}, &table));
    FieldPoint *point = ARENA_NEW(&arena, FieldPoint, table.rows);
    TRY(read_points(&arena, run, &table, plan, point));

    TRY(check_noise_keys(run));
    MeasurementNoise *noise = ARENA_NEW(run->arena, MeasurementNoise, fields.count);
    double *values = ARENA_NEW(&arena, double, table.rows);
    int max_fields = fields.count < table.columns.count ? fields.count : table.columns.count;
    Measurement *all = ARENA_NEW(&arena, Measurement, (size_t)table.rows * (size_t)max_fields);
    int count = 0;
    for (int field = 0; field < fields.count; field++) {
        int column = -1;
        TRY(table_find(&table, table_column_name(&table, fields.name[field]), &column));
        TRY(column < 0 ? STATUS_OK : column_numbers(&table, column, values, 1));
        TRY(column < 0 ? STATUS_OK : read_noise(run, field, &noise[field]));
        for (int row = 0; column >= 0 && row < table.rows; row++) {
            point[row].field = field;
            if (!isnan(values[row]))
                all[count++] = (Measurement){point[row], values[row]};
        }
    }
    if (count == 0)
        return BAD_INPUT(table.header,
                         "this holds no measurement; it needs values in a column for one of %s",
                         names_join(&arena, fields));
    plan->measurements.noise = noise;
    store_sorted(run->arena, all, count, &plan->measurements);
    record_used_data(run, &plan->measurements);
    return STATUS_OK;
}
