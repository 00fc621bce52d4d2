/* The analysis step of the ensemble Kalman filter (Evensen, 1994). At each time the islands'
 * moments are gathered, and each rank computes the gain of every ensemble that it has a part of. */
#include "kernel/filter/ensemble_args.h"
#include "kernel/linalg/algebra.h"
#include "smc/filter/hooks.h"
#include "smc/filter/taper.h"

typedef struct {
    const FilterRun *filter_run;
    int fields, seen;
    size_t length;
    double *memo;   /* [all islands][length] */
    double *pooled; /* [workers][length] scratch */
    double *taper;  /* [fields + observed][observed], or NULL */
    bool tapered;   /* the taper has been computed */
} Enkf;

/* Pools one ensemble's islands, and turns the sums of products into tapered covariances. */
static void pool(const Enkf *enkf, int replicate, double *room) {
    FilterRunPlan plan = enkf->filter_run->plan;
    double *first = NK_ROW(enkf->memo, replicate * plan.islands, enkf->length);
    NkDigest all = nk_digest(room, enkf->fields, enkf->seen);
    size_t cells = (size_t)(enkf->fields + enkf->seen) * (size_t)enkf->seen;
    clear_doubles(room, enkf->length);
    for (int island = 0; island < plan.islands; island++)
        add_doubles(room, 1.0 / plan.islands, NK_ROW(first, island, enkf->length), enkf->length);
    for (int island = 0; island < plan.islands; island++) {
        const double *mean =
            nk_digest(NK_ROW(first, island, enkf->length), enkf->fields, enkf->seen).mean;
        for (int i = 0; i < enkf->fields; i++)
            all.squares[i] += pow(mean[i] - all.mean[i], 2) * plan.size / plan.islands;
        for (int i = 0; i < enkf->fields + enkf->seen; i++)
            for (int j = enkf->fields; j < enkf->fields + enkf->seen; j++)
                NK_CELL(all.cross, i, enkf->seen, j - enkf->fields) +=
                    (mean[i] - all.mean[i]) * (mean[j] - all.mean[j]) * plan.size / plan.islands;
    }
    scale_doubles(all.squares, 1 / (plan.size - 1.0 / plan.islands), (size_t)enkf->fields);
    for (size_t i = 0; i < cells; i++)
        all.cross[i] *= (enkf->taper ? enkf->taper[i] : 1) / (plan.size - 1.0 / plan.islands);
}

/* A missing datum has no variance, and so drops out. */
static void solve(const Enkf *enkf, NkDigest all, NkGain out) {
    int seen = enkf->seen;
    double *root = NK_ROW(all.cross, enkf->fields, seen);
    double *gap = all.mean + enkf->fields;
    for (int j = 0; j < seen; j++)
        root[j * seen + j] += all.noise[j];
    nk_cholesky_of_singular(root, seen);
    for (int i = 0; i < enkf->fields; i++) {
        double *gain = NK_ROW(out.gain, i, seen);
        for (int j = 0; j < seen; j++)
            gain[j] = -NK_ROW(all.cross, i, seen)[j];
        nk_solve(root, gain, seen);
        out.centre[i] = all.mean[i] + nk_dot(gain, gap, seen);
        /* Inflation restores no more spread than the update removed, or an unobserved field's would
         * grow without bound. */
        double left = 1 + nk_dot(gain, NK_ROW(all.cross, i, seen), seen) / all.squares[i];
        out.inflation[i] =
            all.squares[i] > 0 ? fmin(enkf->filter_run->plan.inflation, 1 / sqrt(left)) : 1;
    }
    nk_whiten(root, gap, seen);
    *out.log_density = *all.log_jacobian - 0.5 * nk_dot(gap, gap, seen);
    for (int j = 0; j < seen; j++)
        *out.log_density -=
            root[j * seen + j] > 0 ? log(root[j * seen + j]) + NESTOR_LOG_ROOT_TWO_PI : 0;
}

static void answer(void *context, int worker, int offset) {
    const Enkf *enkf = context;
    int islands = enkf->filter_run->plan.islands;
    int replicate = filter_run_own_replicates(enkf->filter_run).first + offset;
    double *room = NK_ROW(enkf->pooled, worker, enkf->length);
    double *first = NK_ROW(enkf->memo, replicate * islands, enkf->length);
    pool(enkf, replicate, room);
    solve(enkf, nk_digest(room, enkf->fields, enkf->seen), nk_gain(first, enkf->fields));
    for (int island = 1; island < islands; island++)
        copy_doubles(NK_ROW(first, island, enkf->length), first, enkf->length);
}

static Status advance(void *self, int row, int end) {
    Enkf *enkf = self;
    const FilterBatch *filters = enkf->filter_run->filters;
    const Backend *backend = filters->inference->backend;
    if (enkf->taper && !enkf->tapered)
        TRY(taper_find(filters->inference, enkf->filter_run->plan.radius, enkf->taper));
    enkf->tapered = true;
    (void)end;
    TRY(ensemble_forecast(filters, row));
    if (!filters->inference->record->row[row].blank) {
        filter_batch_fetch(filters, filters->args.memo, enkf->length, enkf->memo);
        backend->run(backend, filter_run_own_replicates(enkf->filter_run).count, answer, enkf);
        filter_batch_put(filters, filters->args.memo, enkf->length, enkf->memo);
    }
    filter_batch_run(filters, KERNEL_ensemble_shift, row, row);
    return STATUS_OK;
}

void enkf_mount(Memory *memory, FilterRun *filter_run) {
    const FilterBatch *filters = filter_run->filters;
    Enkf *enkf = ARENA_NEW(memory->arena, Enkf, 1);
    *enkf = (Enkf){
        filter_run,
        filter_run->bands.state_fields,
        filters->inference->record->seen_size,
        filters->args.memo_length,
        .memo = HOST_ARRAY(memory, double, filters->islands.total, filters->args.memo_length),
        .pooled = HOST_ARRAY(memory, double, memory->backend->workers, filters->args.memo_length)};
    if (filter_run->plan.radius > 0)
        enkf->taper = HOST_ARRAY(memory, double, enkf->fields + enkf->seen, enkf->seen);
    if (filter_run->plan.radius > 0 && memory->counting)
        taper_reserve(memory, filters->inference);
    filter_run->hooks = (FilterHooks){enkf, .advance = advance};
}
