#include "smc/filter/taper.h"

#include "base/lapack.h"
#include "kernel/filter/ensemble_args.h"
#include "kernel/linalg/small_dense.h"
#include "smc/filter/filter_run.h"

/* A sensitivity under this fraction of the strongest is not a link. A Runge-Kutta step has many
 * such. */
static const double MIN_SENSITIVITY = 0.1;

typedef struct {
    int fields, observed;
    FilterBatch *probe;
    double *sensitivity; /* [fields][fields + observed] */
    double *strongest;   /* [fields + observed] the largest sensitivity to or from another field */
    double *profile;     /* [fields + observed][fields] how near each column is to each field */
    int *queue;          /* [fields] */
} Geometry;

static Geometry geometry_create(Memory *memory, Inference *inference) {
    int fields = inference->problem->model->state.elements.count;
    int observed = inference->series->observation_size;
    FilterBatchShape shape = {.count = 1,
                              .size = NK_VECTOR,
                              .extra_rows = 2 * observed,
                              .workspace_length = nk_sensitivity_length(fields, observed)};
    return (Geometry){fields,
                      observed,
                      filter_batch_create(memory, inference, shape),
                      HOST_ARRAY(memory, double, 1, shape.workspace_length),
                      HOST_ARRAY(memory, double, 1, fields + observed),
                      HOST_ARRAY(memory, double, fields + observed, fields),
                      HOST_ARRAY(memory, int, 1, fields)};
}

void taper_reserve(Memory *counter, Inference *inference) {
    geometry_create(counter, inference);
}

static double sensitivity_of(const Geometry *geometry, int from, int to) {
    return from == to
               ? 0
               : NK_ROW(geometry->sensitivity, from, geometry->fields + geometry->observed)[to];
}

/* Measures the sensitivities at the first transition, from members that no data have updated. */
static Status measure(const Geometry *geometry) {
    FilterBatch *probe = geometry->probe;
    const TimeSeries *series = probe->inference->series;
    double *workspace = probe->args.workspace;
    int time_index = 0;
    probe->args.workspace = NULL;
    filter_run_prepare(probe, 2);
    for (; time_index < series->length && series->point[time_index].substeps == 0; time_index++)
        filter_batch_run(probe, KERNEL_ensemble_forecast, time_index, time_index + 1);
    probe->args.workspace = workspace;
    filter_batch_run(probe, KERNEL_ensemble_sensitivity,
                     time_index < series->length ? time_index : 0, 0);
    filter_batch_fetch(probe, workspace, probe->args.workspace_length, geometry->sensitivity);
    for (int from = 0; from < geometry->fields; from++) {
        for (int to = 0; to < geometry->fields + geometry->observed; to++) {
            double sensitivity = sensitivity_of(geometry, from, to);
            geometry->strongest[to] = fmax(geometry->strongest[to], sensitivity);
            geometry->strongest[from] =
                fmax(geometry->strongest[from], to < geometry->fields ? sensitivity : 0);
        }
    }
    return filter_batch_gather_status(probe);
}

static bool are_linked(const Geometry *geometry, int first, int second) {
    return fmax(sensitivity_of(geometry, first, second), sensitivity_of(geometry, second, first)) >
           MIN_SENSITIVITY * fmin(geometry->strongest[first], geometry->strongest[second]);
}

/* The profile is radius + 1 at the field, and falls by 1 with each link, by breadth-first
 * search. */
static void fill_profile(const Geometry *geometry, int field, int radius) {
    double *profile = NK_ROW(geometry->profile, field, geometry->fields);
    int found = 1;
    geometry->queue[0] = field;
    profile[field] = radius + 1;
    for (int next = 0; next < found && profile[geometry->queue[next]] > 1; next++) {
        for (int other = 0; other < geometry->fields; other++) {
            if (profile[other] > 0 || !are_linked(geometry, geometry->queue[next], other))
                continue;
            profile[other] = profile[geometry->queue[next]] - 1;
            geometry->queue[found++] = other;
        }
    }
}

static Status compute(const Geometry *geometry, int radius, double *taper) {
    int fields = geometry->fields;
    TRY(measure(geometry));
    for (int i = 0; i < fields + geometry->observed; i++) {
        double *profile = NK_ROW(geometry->profile, i, fields);
        if (i < fields)
            fill_profile(geometry, i, radius);
        /* An observed field lies where the fields that it reads do; or everywhere, if it reads
         * none. */
        for (int from = 0; i >= fields && from < fields; from++)
            if (sensitivity_of(geometry, from, i) >= MIN_SENSITIVITY * geometry->strongest[i])
                add_doubles(profile, 1, NK_ROW(geometry->profile, from, fields), (size_t)fields);
        scale_doubles(profile, 1 / sqrt(nk_dot(profile, profile, fields)), (size_t)fields);
    }
    multiply_by_transpose(geometry->profile, fields + geometry->observed,
                          NK_ROW(geometry->profile, fields, fields), geometry->observed, fields,
                          taper);
    return STATUS_OK;
}

Status taper_compute(Inference *inference, int radius, double *taper) {
    SCOPED_ARENA(arena);
    Geometry geometry =
        geometry_create(&(Memory){.arena = &arena, .backend = inference->backend}, inference);
    return compute(&geometry, radius, taper);
}
