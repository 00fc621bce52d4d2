#include "smc/filter/taper.h"

#include "base/lapack.h"
#include "kernel/filter/ensemble_args.h"
#include "kernel/linalg/algebra.h"
#include "smc/filter/filter_run.h"

/* A sensitivity under this fraction of the strongest is not a link. A Runge-Kutta step has many
 * such. */
static const double FAINT = 0.1;

typedef struct {
    int fields, seen;
    FilterBatch *probe;
    double *response;  /* [fields][fields + observed] */
    double *strongest; /* [fields + observed] the largest sensitivity to or from another field */
    double *profile;   /* [fields + observed][fields] how near each column is to each field */
    int *queue;        /* [fields] */
} Survey;

static Survey survey_create(Memory *memory, Inference *inference) {
    int fields = inference->problem->model->state.elements.count;
    int seen = inference->record->seen_size;
    FilterBatchShape shape = {.count = 1,
                              .size = NK_VECTOR,
                              .more_rows = 2 * seen,
                              .memo = nk_response_length(fields, seen)};
    return (Survey){fields,
                    seen,
                    filter_batch_create(memory, inference, shape),
                    HOST_ARRAY(memory, double, 1, shape.memo),
                    HOST_ARRAY(memory, double, 1, fields + seen),
                    HOST_ARRAY(memory, double, fields + seen, fields),
                    HOST_ARRAY(memory, int, 1, fields)};
}

void taper_reserve(Memory *counter, Inference *inference) {
    survey_create(counter, inference);
}

static double response_of(const Survey *survey, int from, int to) {
    return from == to ? 0 : NK_ROW(survey->response, from, survey->fields + survey->seen)[to];
}

/* Measures the sensitivities at the first transition, from members that no data have updated. */
static Status measure(const Survey *survey) {
    FilterBatch *probe = survey->probe;
    const TimeSeries *record = probe->inference->record;
    double *memo = probe->args.memo;
    int row = 0;
    probe->args.memo = NULL;
    filter_run_place(probe, 2);
    for (; row < record->rows && record->row[row].substeps == 0; row++)
        filter_batch_run(probe, KERNEL_ensemble_forecast, row, row + 1);
    probe->args.memo = memo;
    filter_batch_run(probe, KERNEL_ensemble_probe, row < record->rows ? row : 0, 0);
    filter_batch_fetch(probe, memo, probe->args.memo_length, survey->response);
    for (int from = 0; from < survey->fields; from++) {
        for (int to = 0; to < survey->fields + survey->seen; to++) {
            double own = response_of(survey, from, to);
            survey->strongest[to] = fmax(survey->strongest[to], own);
            survey->strongest[from] = fmax(survey->strongest[from], to < survey->fields ? own : 0);
        }
    }
    return filter_batch_gather_status(probe);
}

static bool are_linked(const Survey *survey, int first, int second) {
    return fmax(response_of(survey, first, second), response_of(survey, second, first)) >
           FAINT * fmin(survey->strongest[first], survey->strongest[second]);
}

/* The profile is radius + 1 at the field, and falls by 1 with each link, by breadth-first
 * search. */
static void spread_from(const Survey *survey, int field, int radius) {
    double *profile = NK_ROW(survey->profile, field, survey->fields);
    int found = 1;
    survey->queue[0] = field;
    profile[field] = radius + 1;
    for (int next = 0; next < found && profile[survey->queue[next]] > 1; next++) {
        for (int other = 0; other < survey->fields; other++) {
            if (profile[other] > 0 || !are_linked(survey, survey->queue[next], other))
                continue;
            profile[other] = profile[survey->queue[next]] - 1;
            survey->queue[found++] = other;
        }
    }
}

static Status find(const Survey *survey, int radius, double *taper) {
    int fields = survey->fields;
    TRY(measure(survey));
    for (int i = 0; i < fields + survey->seen; i++) {
        double *profile = NK_ROW(survey->profile, i, fields);
        if (i < fields)
            spread_from(survey, i, radius);
        /* An observed field lies where the fields that it reads do; or everywhere, if it reads
         * none. */
        for (int from = 0; i >= fields && from < fields; from++)
            if (response_of(survey, from, i) >= FAINT * survey->strongest[i])
                add_doubles(profile, 1, NK_ROW(survey->profile, from, fields), (size_t)fields);
        scale_doubles(profile, 1 / sqrt(nk_dot(profile, profile, fields)), (size_t)fields);
    }
    products_of_rows(survey->profile, fields + survey->seen,
                     NK_ROW(survey->profile, fields, fields), survey->seen, fields, taper);
    return STATUS_OK;
}

Status taper_find(Inference *inference, int radius, double *taper) {
    Arena arena = {0};
    Survey survey =
        survey_create(&(Memory){.arena = &arena, .backend = inference->backend}, inference);
    Status status = find(&survey, radius, taper);
    arena_release(&arena);
    return status;
}
