#include "io/hdf5/states_file.h"

#include "comm/comm.h"
#include "io/csv/dates.h"
#include "io/hdf5/h5_group.h"

/* An HDF5 group, and the times of the time series that it shows. */
typedef struct {
    H5Group group;
    const Run *run;
    int count;
    int *row; /* [count] */
} Sheet;

/* A strided array with the axes (outer, time, i, j). */
typedef struct {
    const double *values;
    size_t count[4], stride[4]; /* count[1] is unused: the TimeGroup selects the times */
} Layout;

/* Copies the group's times of an array into a contiguous one. Only the root reads the values. */
static double *pack(Arena *arena, Sheet sheet, Layout layout) {
    size_t length = layout.count[0] * (size_t)sheet.count * layout.count[2] * layout.count[3];
    double *packed = ARENA_NEW(arena, double, comm_is_root() ? length : 0);
    double *next = packed;
    for (size_t outer = 0; comm_is_root() && outer < layout.count[0]; outer++)
        for (int row = 0; row < sheet.count; row++)
            for (size_t i = 0; i < layout.count[2] * layout.count[3]; i++)
                *next++ = layout.values[outer * layout.stride[0] +
                                        (size_t)sheet.row[row] * layout.stride[1] +
                                        i / layout.count[3] * layout.stride[2] +
                                        i % layout.count[3] * layout.stride[3]];
    return packed;
}

static void write_array(Sheet sheet, const char *name, const char *const *axes, Layout layout) {
    Arena arena = {0};
    h5_doubles(sheet.group, name, axes, pack(&arena, sheet, layout));
    arena_release(&arena);
}

static Layout by_row_alone(const double *values, size_t stride) {
    return (Layout){values, {1, 0, 1, 1}, {0, stride, 0, 0}};
}

static Sheet open_sheet(H5Writer *writer, const Run *run, const char *path, bool forecast) {
    const TimeSeries *record = run->problem.record;
    Sheet sheet = {{writer, run->arena, path}, run, 0, ARENA_NEW(run->arena, int, record->rows)};
    Arena arena = {0};
    double *series = ARENA_NEW(&arena, double, record->rows);
    for (int i = 0; i < record->rows; i++) {
        if (record->origin[i].kind == ROW_DATA ||
            (forecast && record->origin[i].kind == ROW_FORECAST))
            sheet.row[sheet.count++] = i;
        series[i] = record->origin[i].series;
    }
    h5_value_axis(
        writer, h5_in(sheet.group, "time"),
        pack(&arena, sheet, by_row_alone(&record->row->time, sizeof(NkTimePoint) / sizeof(double))),
        (size_t)sheet.count);
    if (record->dated)
        h5_dataset_units(writer, h5_in(sheet.group, "time"), MOMENT_UNITS);
    if (record->series.count > 0) {
        h5_label_axis(writer, h5_in(sheet.group, "series"), record->series);
        write_array(sheet, "series_index", AXES("time"), by_row_alone(series, 1));
    }
    arena_release(&arena);
    return sheet;
}

static void write_bands(Sheet sheet, const Bands *bands, const char *prefix, const char *axis,
                        int first, int count) {
    size_t width = BAND_QUANTILES + (size_t)bands->levels.count;
    Layout layout = {bands->value + (size_t)first * width * comm_is_root(),
                     {1, 0, (size_t)count, 1},
                     {0, width * (size_t)bands->columns, width, 1}};
    static const char *const names[] = {"mean", "sd", "quantiles"};
    for (int part = 0; count > 0 && part < 3 - (bands->levels.count == 0);
         part++, layout.values += comm_is_root()) {
        layout.count[3] = part == BAND_QUANTILES ? (size_t)bands->levels.count : 1;
        write_array(sheet, arena_print(sheet.run->arena, "%s%s", prefix, names[part]),
                    AXES("time", axis, part == BAND_QUANTILES ? "level" : NULL), layout);
    }
}

static void write_field_axes(Sheet sheet) {
    const Model *model = &sheet.run->model;
    if (model->state.line)
        h5_label_axis(sheet.group.writer, h5_in(sheet.group, "state"), model->state.elements);
    h5_label_axis(sheet.group.writer, h5_in(sheet.group, "seen"), model_seen(model)->elements);
}

/* A time's log-likelihood increment includes those of the hidden sub-steps that lead to it. */
static void write_row_figures(Sheet sheet, const double *by_row) {
    Arena arena = {0};
    int rows = comm_is_root() ? sheet.run->problem.record->rows : 0;
    double *gain = ARENA_NEW(&arena, double, rows);
    for (int i = 0; rows > 0 && i < sheet.count; i++)
        gain[sheet.row[i]] =
            *NK_ROW(by_row, sheet.row[i], 2) - (i > 0 ? *NK_ROW(by_row, sheet.row[i - 1], 2) : 0);
    write_array(sheet, "log_likelihood", AXES("time"), by_row_alone(gain, 1));
    write_array(sheet, "ess", AXES("time"), by_row_alone(by_row + (rows > 0), 2));
    arena_release(&arena);
}

void states_write(H5Writer *writer, const Run *run, const Bands *bands, RowFigures figures) {
    const TimeSeries *record = run->problem.record;
    Sheet sheet = open_sheet(writer, run, "/states", true);
    size_t seen = (size_t)record->seen_size;
    write_field_axes(sheet);
    if (bands->levels.count > 0)
        h5_value_axis(writer, h5_in(sheet.group, "level"), bands->levels.level,
                      (size_t)bands->levels.count);
    write_bands(sheet, bands, "", "state", 0, bands->state_fields);
    write_bands(sheet, bands, "outcome_", "seen", bands->state_fields,
                bands->columns - bands->state_fields);
    write_array(sheet, "data", AXES("time", "seen"),
                (Layout){record->seen, {1, 0, seen, 1}, {0, seen, 1, 0}});
    Arena arena = {0};
    double *forecast = ARENA_NEW(&arena, double, record->rows);
    for (int i = 0; i < record->rows; i++)
        forecast[i] = record->origin[i].kind == ROW_FORECAST;
    write_array(sheet, "is_forecast", AXES("time"), by_row_alone(forecast, 1));
    arena_release(&arena);
    if (figures.by_row)
        write_row_figures(sheet, figures.by_row);
    if (figures.has_errors && bands->state_fields > 0)
        write_array(sheet, "mean_stderr", AXES("time", "state"),
                    (Layout){figures.mean_error,
                             {1, 0, (size_t)bands->state_fields, 1},
                             {0, (size_t)bands->columns, 1, 0}});
}

void sample_write(H5Writer *writer, const Run *run, const double *sample, int count) {
    Sheet sheet = open_sheet(writer, run, "/sample", true);
    size_t fields = (size_t)run->model.state.elements.count;
    Layout layout = {
        sample, {1, 0, (size_t)count, 1}, {0, (fields + 1) * (size_t)count, 1, (size_t)count}};
    write_field_axes(sheet);
    h5_index_axis(writer, h5_in(sheet.group, "particle"), 0, 1, (size_t)count);
    write_array(sheet, "weight", AXES("time", "particle"), layout);
    layout.values += comm_is_root() ? count : 0;
    layout.count[3] = fields;
    if (fields > 0)
        write_array(sheet, "states", AXES("time", "particle", "state"), layout);
}

void paths_write(H5Writer *writer, const Run *run, const double *path, int count) {
    Sheet sheet = open_sheet(writer, run, "/paths", true);
    size_t columns = (size_t)problem_columns(&run->problem);
    size_t fields = (size_t)run->model.state.elements.count;
    Layout layout = {path,
                     {(size_t)count, 0, fields, 1},
                     {(size_t)run->problem.record->rows * columns, columns, 1, 0}};
    write_field_axes(sheet);
    h5_index_axis(writer, h5_in(sheet.group, "path"), 0, 1, (size_t)count);
    if (fields > 0)
        write_array(sheet, "states", AXES("path", "time", "state"), layout);
    layout.values += fields;
    layout.count[2] = columns - fields;
    if (columns > fields)
        write_array(sheet, "outcomes", AXES("path", "time", "seen"), layout);
}

void observed_write(H5Writer *writer, const Run *run) {
    const TimeSeries *record = run->problem.record;
    Sheet sheet = open_sheet(writer, run, "/observed_data", false);
    for (int i = 0; i < record->seen_size; i++)
        write_array(sheet, h5_free_name(run->arena, model_seen(&run->model)->elements.name[i]),
                    AXES("time"), by_row_alone(record->seen + i, (size_t)record->seen_size));
}
