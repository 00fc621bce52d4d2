#include "io/hdf5/states_file.h"

#include "base/dates.h"
#include "comm/comm.h"
#include "io/hdf5/h5_group.h"

/* An HDF5 group, and the times of the time series that it shows. */
typedef struct {
    H5Group group;
    const Run *run;
    int count;
    int *time_index; /* [count] */
} TimeGroup;

/* A strided array with the axes (outer, time, i, j). */
typedef struct {
    const double *values;
    size_t count[4], stride[4]; /* count[1] is unused: the TimeGroup selects the times */
} Layout;

/* Copies the group's times of an array into a contiguous one. Only the root reads the values. */
static double *pack(Arena *arena, TimeGroup out, Layout layout) {
    size_t length = layout.count[0] * (size_t)out.count * layout.count[2] * layout.count[3];
    double *packed = ARENA_NEW(arena, double, comm_is_root() ? length : 0);
    double *next = packed;
    for (size_t outer = 0; comm_is_root() && outer < layout.count[0]; outer++)
        for (int t = 0; t < out.count; t++)
            for (size_t i = 0; i < layout.count[2] * layout.count[3]; i++)
                *next++ = layout.values[outer * layout.stride[0] +
                                        (size_t)out.time_index[t] * layout.stride[1] +
                                        i / layout.count[3] * layout.stride[2] +
                                        i % layout.count[3] * layout.stride[3]];
    return packed;
}

static void write_array(TimeGroup out, const char *name, const char *const *axes, Layout layout) {
    SCOPED_ARENA(arena);
    h5_doubles(out.group, name, axes, pack(&arena, out, layout));
}

static Layout scalar_layout(const double *values, size_t stride) {
    return (Layout){values, {1, 0, 1, 1}, {0, stride, 0, 0}};
}

static TimeGroup open_time_group(H5Writer *writer, const Run *run, const char *path,
                                 bool with_forecast) {
    const TimeSeries *series = run->problem.series;
    TimeGroup out = {
        {writer, run->arena, path}, run, 0, ARENA_NEW(run->arena, int, series->length)};
    SCOPED_ARENA(arena);
    double *series_index = ARENA_NEW(&arena, double, series->length);
    for (int i = 0; i < series->length; i++) {
        if (series->origin[i].kind == TIME_POINT_DATA ||
            (with_forecast && series->origin[i].kind == TIME_POINT_FORECAST))
            out.time_index[out.count++] = i;
        series_index[i] = series->origin[i].series_index;
    }
    h5_value_axis(writer, h5_path(out.group, "time"),
                  pack(&arena, out,
                       scalar_layout(&series->point->time, sizeof(NkTimePoint) / sizeof(double))),
                  (size_t)out.count);
    if (series->dated)
        h5_dataset_units(writer, h5_path(out.group, "time"), DATE_UNITS);
    if (series->names.count > 0) {
        h5_label_axis(writer, h5_path(out.group, "series"), series->names);
        write_array(out, "series_index", AXES("time"), scalar_layout(series_index, 1));
    }
    return out;
}

static void write_bands(TimeGroup out, const Bands *bands, const char *prefix, const char *axis,
                        int first, int count) {
    size_t width = BAND_QUANTILES + (size_t)bands->levels.count;
    Layout layout = {bands->value + (size_t)first * width * comm_is_root(),
                     {1, 0, (size_t)count, 1},
                     {0, width * (size_t)bands->columns, width, 1}};
    static const char *const names[] = {"mean", "sd", "quantiles"};
    for (int statistic = 0; count > 0 && statistic < 3 - (bands->levels.count == 0);
         statistic++, layout.values += comm_is_root()) {
        layout.count[3] = statistic == BAND_QUANTILES ? (size_t)bands->levels.count : 1;
        write_array(out, arena_printf(out.run->arena, "%s%s", prefix, names[statistic]),
                    AXES("time", axis, statistic == BAND_QUANTILES ? "level" : NULL), layout);
    }
}

static void write_field_axes(TimeGroup out) {
    const Model *model = &out.run->model;
    if (model->state.line)
        h5_label_axis(out.group.writer, h5_path(out.group, "state"), model->state.elements);
    h5_label_axis(out.group.writer, h5_path(out.group, "seen"), model_observed(model)->elements);
}

/* A time's log-likelihood increment includes those of the hidden sub-steps that lead to it. */
static void write_diagnostics(TimeGroup out, const double *by_time) {
    SCOPED_ARENA(arena);
    int times = comm_is_root() ? out.run->problem.series->length : 0;
    double *log_increment = ARENA_NEW(&arena, double, times);
    for (int i = 0; times > 0 && i < out.count; i++)
        log_increment[out.time_index[i]] = *NK_ROW(by_time, out.time_index[i], 2) -
                                           (i > 0 ? *NK_ROW(by_time, out.time_index[i - 1], 2) : 0);
    write_array(out, "log_likelihood", AXES("time"), scalar_layout(log_increment, 1));
    write_array(out, "ess", AXES("time"), scalar_layout(by_time + (times > 0), 2));
}

void states_write(H5Writer *writer, const Run *run, const Bands *bands,
                  FilterDiagnostics diagnostics) {
    const TimeSeries *series = run->problem.series;
    TimeGroup out = open_time_group(writer, run, "/states", true);
    size_t width = (size_t)series->observation_size;
    write_field_axes(out);
    if (bands->levels.count > 0)
        h5_value_axis(writer, h5_path(out.group, "level"), bands->levels.level,
                      (size_t)bands->levels.count);
    write_bands(out, bands, "", "state", 0, bands->state_fields);
    write_bands(out, bands, "outcome_", "seen", bands->state_fields,
                bands->columns - bands->state_fields);
    write_array(out, "data", AXES("time", "seen"),
                (Layout){series->observation, {1, 0, width, 1}, {0, width, 1, 0}});
    SCOPED_ARENA(arena);
    double *is_forecast = ARENA_NEW(&arena, double, series->length);
    for (int i = 0; i < series->length; i++)
        is_forecast[i] = series->origin[i].kind == TIME_POINT_FORECAST;
    write_array(out, "is_forecast", AXES("time"), scalar_layout(is_forecast, 1));
    if (diagnostics.by_time)
        write_diagnostics(out, diagnostics.by_time);
    if (diagnostics.has_errors && bands->state_fields > 0)
        write_array(out, "mean_stderr", AXES("time", "state"),
                    (Layout){diagnostics.mean_error,
                             {1, 0, (size_t)bands->state_fields, 1},
                             {0, (size_t)bands->columns, 1, 0}});
}

void states_write_sample(H5Writer *writer, const Run *run, const double *sample, int count) {
    TimeGroup out = open_time_group(writer, run, "/sample", true);
    size_t fields = (size_t)run->model.state.elements.count;
    Layout layout = {
        sample, {1, 0, (size_t)count, 1}, {0, (fields + 1) * (size_t)count, 1, (size_t)count}};
    write_field_axes(out);
    h5_index_axis(writer, h5_path(out.group, "particle"), 0, 1, (size_t)count);
    write_array(out, "weight", AXES("time", "particle"), layout);
    layout.values += comm_is_root() ? count : 0;
    layout.count[3] = fields;
    if (fields > 0)
        write_array(out, "states", AXES("time", "particle", "state"), layout);
}

void states_write_paths(H5Writer *writer, const Run *run, const double *path, int count) {
    TimeGroup out = open_time_group(writer, run, "/paths", true);
    size_t columns = (size_t)problem_output_columns(&run->problem);
    size_t fields = (size_t)run->model.state.elements.count;
    Layout layout = {path,
                     {(size_t)count, 0, fields, 1},
                     {(size_t)run->problem.series->length * columns, columns, 1, 0}};
    write_field_axes(out);
    h5_index_axis(writer, h5_path(out.group, "path"), 0, 1, (size_t)count);
    if (fields > 0)
        write_array(out, "states", AXES("path", "time", "state"), layout);
    layout.values += fields;
    layout.count[2] = columns - fields;
    if (columns > fields)
        write_array(out, "outcomes", AXES("path", "time", "seen"), layout);
}

void states_write_observed(H5Writer *writer, const Run *run) {
    const TimeSeries *series = run->problem.series;
    TimeGroup out = open_time_group(writer, run, "/observed_data", false);
    for (int i = 0; i < series->observation_size; i++)
        write_array(
            out, h5_variable_name(run->arena, model_observed(&run->model)->elements.name[i]),
            AXES("time"), scalar_layout(series->observation + i, (size_t)series->observation_size));
}
