#include "smc/decide/beliefs.h"

#include "comm/comm.h"
#include "model/fault.h"

enum { MAX_EPISODES = 3 };

bool beliefs_are_possible(const Problem *problem) {
    return problem->kernels & (KERNELS_DESIGN | KERNELS_BELIEF);
}

Beliefs beliefs_create(Memory *memory, const Problem *problem, InnerFilterKind method,
                       int episodes) {
    Beliefs beliefs = {.episodes = episodes < MAX_EPISODES ? episodes : MAX_EPISODES,
                       .fields = problem_hidden_size(problem) + problem->unknowns};
    /* Metropolis moves are exact, and so need few particles, but their cost is quadratic in the
     * horizon. */
    bool has_design_kernels = problem->kernels & KERNELS_DESIGN;
    InnerFilterOptions options = {
        .kind = has_design_kernels && method == INNER_FILTER_IBIS ? INNER_FILTER_IBIS
                                                                  : INNER_FILTER_JITTERED,
        .slot = has_design_kernels ? INNER_FILTER_SLOT_FOLLOWER : INNER_FILTER_SLOT_POLICY,
        .moves = 4};
    bool large = beliefs.fields > 64 || (double)beliefs.fields * problem->horizon > 2000;
    options.particles = options.kind == INNER_FILTER_IBIS || large ? 512 : 8192;
    int rows = comm_is_root() ? beliefs.episodes : 0;
    beliefs.filter = inner_filter_create(memory, problem, options, rows);
    beliefs.model = problem_kernel_args(problem, memory, rows);
    beliefs.sets =
        HOST_ARRAY(memory, double, rows,
                   problem_inner_set_length(problem, (InnerSetSize){options.particles, 1}));
    beliefs.sample = HOST_ARRAY(memory, WeightedValue, 1, options.particles);
    size_t times = (size_t)rows * ((size_t)problem->horizon + 1);
    for (int i = 0; i < BELIEF_COLUMNS; i++)
        beliefs.column[i] = HOST_ARRAY(memory, double, times, beliefs.fields);
    beliefs.probability = HOST_ARRAY(memory, double, times, BELIEF_VALUES *beliefs.fields);
    return beliefs;
}

static void find_quantiles(const Beliefs *beliefs, const double *values, const double *weight,
                           size_t entry) {
    static const double probability[] = {
        [BELIEF_LOW] = 0.05, [BELIEF_MEDIAN] = 0.5, [BELIEF_HIGH] = 0.95};
    int count = 0;
    for (int i = 0; i < beliefs->filter->args.particles; i++)
        if (weight[i] > 0 && isfinite(values[i]))
            beliefs->sample[count++] = (WeightedValue){values[i], weight[i]};
    double quantile[BELIEF_TRUTH] = {NAN, NAN, NAN};
    if (count > 0)
        weighted_quantiles(beliefs->sample, count, probability, BELIEF_TRUTH, quantile);
    for (int column = 0; column < BELIEF_TRUTH; column++)
        beliefs->column[column][entry] = quantile[column];
}

static void find_probabilities(const Beliefs *beliefs, const double *values, const double *weight,
                               size_t entry) {
    double *probability = NK_ROW(beliefs->probability, entry, BELIEF_VALUES);
    nk_fill(probability, 0, BELIEF_VALUES);
    for (int i = 0; i < beliefs->filter->args.particles; i++) {
        if (nestor_is_count(values[i]) && values[i] < BELIEF_VALUES) {
            probability[(int)values[i]] += weight[i];
        } else if (weight[i] > 0) {
            nk_fill(probability, NAN, BELIEF_VALUES);
            return;
        }
    }
}

static void summarise_step(const Beliefs *beliefs, const HostEpisodes *host, int row, int step) {
    const Problem *problem = beliefs->filter->problem;
    int hidden = problem_hidden_size(problem);
    int particles = beliefs->filter->args.particles;
    InnerSetSize size = {particles, 1};
    InnerSetView set = problem_view_inner_set(
        problem, size, NK_ROW(beliefs->sets, row, problem_inner_set_length(problem, size)));
    size_t index = (size_t)row * ((size_t)problem->horizon + 1) + (size_t)step;
    for (int i = 0; i < beliefs->fields; i++) {
        size_t entry = index * (size_t)beliefs->fields + (size_t)i;
        const double *values =
            i < hidden ? NK_ROW(set.state, i, particles) : NK_ROW(set.value, i - hidden, particles);
        find_quantiles(beliefs, values, set.weight, entry);
        find_probabilities(beliefs, values, set.weight, entry);
        beliefs->column[BELIEF_TRUTH][entry] =
            i < hidden ? NK_ROW(host->hidden, index, hidden)[i]
                       : host_episodes_true_parameters(host, problem,
                                                       row)[problem->unknown_index[i - hidden]];
    }
}

static NkFault run_filter(Beliefs *beliefs, const HostEpisodes *host, uint32_t seed) {
    const InnerFilter *filter = beliefs->filter;
    const Backend *backend = filter->backend;
    NkModelArgs *model = &beliefs->model;
    const NkPaths *paths = &model->paths;
    size_t scalar_bytes = (size_t)beliefs->episodes * ((size_t)paths->horizon + 1) * sizeof(double);
    backend->upload(backend, paths->observation, host->paths.observation,
                    scalar_bytes * (size_t)paths->observation_size);
    backend->upload(backend, paths->action, host->paths.action,
                    (scalar_bytes - (size_t)beliefs->episodes * sizeof(double)) *
                        (size_t)paths->action_size);
    if (paths->elapsed)
        backend->upload(backend, paths->elapsed, host->paths.elapsed, scalar_bytes);
    if (paths->ended_at)
        backend->upload(backend, paths->ended_at, host->paths.ended_at,
                        (size_t)beliefs->episodes * sizeof(int));
    model->batch = (NkBatch){0, beliefs->episodes, beliefs->episodes, seed, NK_EVALUATING, 1};
    for (model->step = 0; model->step <= paths->horizon; model->step++) {
        inner_filter_step(beliefs->filter, model);
        backend->download(backend, beliefs->sets, filter->args.sets,
                          (size_t)beliefs->episodes *
                              problem_inner_set_length(filter->problem,
                                                       (InnerSetSize){filter->args.particles, 1}) *
                              sizeof(double));
        for (int row = 0; row < beliefs->episodes; row++)
            summarise_step(beliefs, host, row, model->step);
    }
    NkFault fault;
    backend->download(backend, &fault, model->fault, sizeof fault);
    return fault;
}

Status beliefs_compute(Beliefs *beliefs, const HostEpisodes *host, uint32_t seed) {
    NkFault fault = comm_is_root() ? run_filter(beliefs, host, seed) : (NkFault){0};
    return fault_report(beliefs->filter->backend, beliefs->filter->problem, &fault, 1);
}
