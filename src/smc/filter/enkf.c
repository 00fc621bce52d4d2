/* The analysis step of the ensemble Kalman filter (Evensen, 1994). At each time the islands'
 * moments are gathered, and each rank computes the gain of every ensemble that it has a part of. */
#include "kernel/filter/ensemble_args.h"
#include "kernel/linalg/small_dense.h"
#include "smc/filter/shared_stages.h"
#include "smc/filter/taper.h"

typedef struct {
    const FilterRun *filter_run;
    int fields, observed;
    size_t length;
    double *workspace; /* [all islands][length] */
    double *pooled;    /* [workers][length] scratch */
    double *taper;     /* [fields + observed][observed], or NULL */
    bool has_taper;    /* the taper has been computed */
} Enkf;

/* Pools one ensemble's islands, and turns the sums of products into tapered covariances. */
static void pool_moments(const Enkf *enkf, int replicate, double *pooled) {
    FilterRunPlan plan = enkf->filter_run->plan;
    double *first = NK_ROW(enkf->workspace, replicate * plan.islands, enkf->length);
    NkEnsembleMoments moments = nk_ensemble_moments(pooled, enkf->fields, enkf->observed);
    size_t cells = (size_t)(enkf->fields + enkf->observed) * (size_t)enkf->observed;
    clear_doubles(pooled, enkf->length);
    for (int island = 0; island < plan.islands; island++)
        add_doubles(pooled, 1.0 / plan.islands, NK_ROW(first, island, enkf->length), enkf->length);
    for (int island = 0; island < plan.islands; island++) {
        const double *mean =
            nk_ensemble_moments(NK_ROW(first, island, enkf->length), enkf->fields, enkf->observed)
                .mean;
        for (int i = 0; i < enkf->fields; i++)
            moments.squares[i] += pow(mean[i] - moments.mean[i], 2) * plan.size / plan.islands;
        for (int i = 0; i < enkf->fields + enkf->observed; i++)
            for (int j = enkf->fields; j < enkf->fields + enkf->observed; j++)
                NK_CELL(moments.cross, i, enkf->observed, j - enkf->fields) +=
                    (mean[i] - moments.mean[i]) * (mean[j] - moments.mean[j]) * plan.size /
                    plan.islands;
    }
    scale_doubles(moments.squares, 1 / (plan.size - 1.0 / plan.islands), (size_t)enkf->fields);
    for (size_t i = 0; i < cells; i++)
        moments.cross[i] *= (enkf->taper ? enkf->taper[i] : 1) / (plan.size - 1.0 / plan.islands);
}

/* A missing datum has no variance, and so drops out. */
static void compute_update(const Enkf *enkf, NkEnsembleMoments moments, NkEnsembleUpdate out) {
    int observed = enkf->observed;
    double *factor = NK_ROW(moments.cross, enkf->fields, observed);
    double *innovation = moments.mean + enkf->fields;
    for (int j = 0; j < observed; j++)
        factor[j * observed + j] += moments.noise[j];
    nk_cholesky_semidefinite(factor, observed);
    for (int i = 0; i < enkf->fields; i++) {
        double *gain = NK_ROW(out.gain, i, observed);
        for (int j = 0; j < observed; j++)
            gain[j] = -NK_ROW(moments.cross, i, observed)[j];
        nk_cholesky_solve(factor, gain, observed);
        out.centre[i] = moments.mean[i] + nk_dot(gain, innovation, observed);
        /* Inflation restores no more spread than the update removed, or an unobserved field's would
         * grow without bound. */
        double variance_ratio =
            1 + nk_dot(gain, NK_ROW(moments.cross, i, observed), observed) / moments.squares[i];
        out.inflation[i] = moments.squares[i] > 0
                               ? fmin(enkf->filter_run->plan.inflation, 1 / sqrt(variance_ratio))
                               : 1;
    }
    nk_whiten(factor, innovation, observed);
    *out.log_density = *moments.log_jacobian - 0.5 * nk_dot(innovation, innovation, observed);
    for (int j = 0; j < observed; j++)
        *out.log_density -= factor[j * observed + j] > 0
                                ? log(factor[j * observed + j]) + NESTOR_LOG_ROOT_TWO_PI
                                : 0;
}

static void analyse(void *context, int worker, int offset) {
    const Enkf *enkf = context;
    int islands = enkf->filter_run->plan.islands;
    int replicate = filter_run_local_replicates(enkf->filter_run).first + offset;
    double *pooled = NK_ROW(enkf->pooled, worker, enkf->length);
    double *first = NK_ROW(enkf->workspace, replicate * islands, enkf->length);
    pool_moments(enkf, replicate, pooled);
    compute_update(enkf, nk_ensemble_moments(pooled, enkf->fields, enkf->observed),
                   nk_ensemble_update(first, enkf->fields));
    for (int island = 1; island < islands; island++)
        copy_doubles(NK_ROW(first, island, enkf->length), first, enkf->length);
}

static Status advance(void *self, int time_index, int end) {
    Enkf *enkf = self;
    const FilterBatch *filters = enkf->filter_run->filters;
    const Backend *backend = filters->inference->backend;
    if (enkf->taper && !enkf->has_taper)
        TRY(taper_compute(filters->inference, enkf->filter_run->plan.localisation_radius,
                          enkf->taper));
    enkf->has_taper = true;
    (void)end;
    TRY(ensemble_forecast(filters, time_index));
    if (!filters->inference->series->point[time_index].unobserved) {
        filter_batch_fetch(filters, filters->args.workspace, enkf->length, enkf->workspace);
        backend->run(backend, filter_run_local_replicates(enkf->filter_run).count, analyse, enkf);
        filter_batch_put(filters, filters->args.workspace, enkf->length, enkf->workspace);
    }
    filter_batch_run(filters, KERNEL_ensemble_analysis, time_index, time_index);
    return STATUS_OK;
}

static void attach(Memory *memory, FilterRun *filter_run) {
    const FilterBatch *filters = filter_run->filters;
    Enkf *enkf = ARENA_NEW(memory->arena, Enkf, 1);
    *enkf = (Enkf){filter_run,
                   filter_run->bands.state_fields,
                   filters->inference->series->observation_size,
                   filters->args.workspace_length,
                   .workspace = HOST_ARRAY(memory, double, filters->islands.total,
                                           filters->args.workspace_length),
                   .pooled = HOST_ARRAY(memory, double, memory->backend->workers,
                                        filters->args.workspace_length)};
    if (filter_run->plan.localisation_radius > 0)
        enkf->taper = HOST_ARRAY(memory, double, enkf->fields + enkf->observed, enkf->observed);
    if (filter_run->plan.localisation_radius > 0 && memory->counting)
        taper_reserve(memory, filters->inference);
    filter_run->hooks = (FilterHooks){enkf, .advance = advance};
}

static void extend_shape(const Inference *inference, FilterBatchShape *shape) {
    int observed = inference->series->observation_size;
    shape->extra_rows = 2 * observed;
    shape->workspace_length =
        nk_ensemble_moments_length(inference->problem->model->state.elements.count, observed);
}

static int default_particles(const Problem *problem) {
    return (int)fmin(fmax(4 * problem_output_columns(problem), 1024), 4096);
}

/* Sampling error shrinks the ensemble's spread by about 1 / members at each time, and creates
 * spurious correlations unless there are many members per field. */
static void tune(const Problem *problem, int members, double *inflation, double *localisation) {
    enum { DEFAULT_LOCALISATION = 4 };
    if (isnan(*localisation))
        *localisation = members < 2 * problem_output_columns(problem) ? DEFAULT_LOCALISATION : 0;
    if (isnan(*inflation))
        *inflation = 1 + (*localisation > 0 ? 1 : 0.5) / members;
}

const FilterMethod filter_enkf = {"enkf",
                                  FILTER_ENSEMBLE,
                                  KERNEL_ensemble_forecast,
                                  KERNELS_ENSEMBLE,
                                  LIKELIHOOD_OF_NORMAL_PREDICTIONS,
                                  .needs = ENSEMBLE_NEEDS,
                                  .needs_hidden_state = true,
                                  .defaults.island_size = 256,
                                  .default_particles = default_particles,
                                  .tune = tune,
                                  .extend_shape = extend_shape,
                                  .attach = attach};
