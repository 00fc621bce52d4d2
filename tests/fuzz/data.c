/* Fuzzes the CSV readers. The first byte chooses the run file; the data and covariates follow. */
#include "io/csv/data_file.h"
#include "io/csv/source.h"
#include "session/pde/geometry.h"
#include "session/pde/measurement_file.h"
#include "test_doubles.h"

static const char *const runs[] = {
    "{model: ledger.c, data: data.csv, time: {start: 0, step: 1}}",
    "{model: ledger.c, data: {file: data.csv, group: unit}, inputs: inputs.csv, time: {start: -1}}",
    "{model: ledger.c, data: data.csv, inputs: {file: inputs.csv, interpolate: hold},"
    " time: {column: day, start: 2024-01-01, step: gap}, filter: {forecast: 2}}",
    "{model: line.c, data: data.csv}",
    "{model: line.c, data: {file: data.csv, group: unit}, inputs: inputs.csv, filter: {forecast: "
    "1}}",
    "{model: rod.c, data: {file: data.csv, noise: {u: 0.1, v: rate}},"
    " grid: {x: {range: [0, 1], cells: 8, boundary: neumann}}}",
    "{model: rod.c, data: {file: data.csv, noise: 0.1}, time: {column: day}}",
    "{model: ledger.c, data: data.csv, time: {start: -1e300, interval: wait}}"};

static void require_valid_series(const Run *run, const TimeSeries *series) {
    const NkCovariates *covariates = &run->problem.covariates;
    REQUIRE(series->length > 0);
    for (int i = 0; i < series->length; i++) {
        NkTimePoint point = series->point[i];
        REQUIRE(isfinite(point.time) && isfinite(point.dt) && point.dt >= 0 && point.substeps >= 0);
        REQUIRE(point.knots > 0 && point.first_knot + point.knots <= covariates->count);
        for (int j = 0; j < series->observation_size; j++)
            REQUIRE(!isinf(NK_ROW(series->observation, i, series->observation_size)[j]));
        for (int j = 0; j < series->action_size; j++)
            REQUIRE(isfinite(NK_ROW(series->action, i, series->action_size)[j]));
    }
}

static void read_data(Run *run) {
    if (!accepted(data_file_read(run, run->settings.filter.forecast)))
        return;
    require_valid_series(run, run->problem.series);
    if (!run->settings.inputs.file)
        return;
    TimeSeries cut = time_series_cut(run->arena, run->problem.series, &run->problem.covariates);
    REQUIRE(cut.length == run->problem.series->length + cut.cuts);
    require_valid_series(run, &cut);
}

static void read_measurements(Run *run) {
    SolvePlan plan = {.end = 1};
    REQUIRE(geometry_read_grid(run, &plan.grid) == STATUS_OK);
    if (!accepted(measurement_file_read(run, &plan)))
        return;
    double latest = plan.start;
    for (int i = 0; i < plan.measurements.count; i++) {
        FieldPoint point = plan.measurements.point[i];
        REQUIRE(point.time >= latest && point.time <= plan.end &&
                isfinite(plan.measurements.value[i]));
        REQUIRE(point.position[0] >= 0 && point.position[0] <= 1);
        latest = point.time;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    Arena arena = {0};
    Bytes rest = {(const char *)data + 1, size - 1};
    Files files = {.run = bytes_of(runs[data[0] % (sizeof runs / sizeof *runs)])};
    files.data = next_part(&arena, &rest);
    files.inputs = next_part(&arena, &rest);
    Run run;
    REQUIRE(read_run(&arena, "fit", files, (Names){0}, &run) == STATUS_OK);
    run.problem.model = &run.model;
    if (run.model.is_pde)
        read_measurements(&run);
    else
        read_data(&run);
    arena_release(&arena);
    return 0;
}
