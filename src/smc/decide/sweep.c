#include "smc/decide/sweep.h"

#include "comm/exact_sum.h"
#include "model/fault.h"
#include "smc/islands/interacting.h"

/* A batch's row of the ExactSum holds these sums, then the inputs' moments, then the gradient. */
enum {
    SUM_REWARD,
    SUM_REWARD_SQUARED,
    SUM_WITHIN_ISLANDS,
    SUM_INFORMATION,
    SUM_REALISED,
    SUM_MOMENTS
};

/* The memory in which a batch is swept. Each worker has one, or each batch if islands interact. */
typedef struct {
    Trajectories trajectories;
    FeynmanKac model;
    PathSampler *sampler;   /* NULL unless sweeps are conditional or use backward sampling */
    NkRewardTotals *totals; /* [rows] on the host */
    double *row_prefix; /* [gradient_column] on the host: a row of the sum, up to its gradient */
} Workspace;

struct Sweeper {
    const Backend *backend;
    const Problem *problem;
    const TrainSettings *settings;
    const Policy *policy;
    const DevicePolicy *device;
    Islands islands;
    Workspace *workspace;
    InteractingIslands *interacting; /* NULL if islands do not interact */
    /* [islands.batches][recurrent_layers] for the backward pass over interacting islands. */
    const ParticleField **state_gradients;
    int recurrent_layers;
    NkFault *faults; /* [islands.batches] */
    ExactSum sum;
    ReferencePaths references;
    SweepPlan plan;
    NkBatch base;
};

static size_t gradient_column(const Policy *policy) {
    return SUM_MOMENTS + 3 * (size_t)policy->input_count;
}

static void add_trajectory_fields(Trajectories *trajectories) {
    Population *population = &trajectories->population;
    const NkPaths *paths = &trajectories->model.paths;
    size_t horizon = (size_t)paths->horizon;
    population_add_field(population, paths->observation,
                         (horizon + 1) * paths->observation_size * sizeof(double));
    population_add_field(population, paths->action, horizon * paths->action_size * sizeof(double));
    if (trajectories->problem->variable_interval)
        population_add_field(population, paths->elapsed, (horizon + 1) * sizeof(double));
    if (trajectories->policy_filter)
        inner_filter_add_fields(trajectories->policy_filter, population);
    population_add_field(population, trajectories->rewards.totals, sizeof(NkRewardTotals));
    population_add_field(population, trajectories->actor.level,
                         trajectories->problem->actions.table.levels * sizeof(float));
    if (paths->ended_at)
        population_add_field(population, paths->ended_at, sizeof(int));
    const Network *network = &trajectories->actor.device->policy->network;
    for (int i = 0; i < network->layer_count; i++)
        if (network->layer[i].kind == LAYER_GRU)
            population_add_field(population, trajectories->actor.pass.layer[i].state,
                                 network->layer[i].width * sizeof(float));
}

static void create_interacting(Memory *memory, Sweeper *sweeper, const TrainSettings *settings) {
    int batches = sweeper->islands.batches;
    Population **population = ARENA_NEW(memory->arena, Population *, batches);
    FeynmanKac *model = ARENA_NEW(memory->arena, FeynmanKac, batches);
    sweeper->state_gradients = ARENA_NEW(memory->arena, const ParticleField *, batches);
    const Network *network = &sweeper->policy->network;
    for (int batch = 0; batch < batches; batch++) {
        Trajectories *trajectories = &sweeper->workspace[batch].trajectories;
        ParticleField *gradients = ARENA_NEW(memory->arena, ParticleField, NETWORK_MAX_DEPTH);
        population[batch] = &trajectories->population;
        model[batch] = sweeper->workspace[batch].model;
        sweeper->state_gradients[batch] = gradients;
        for (int i = 0; i < network->layer_count; i++)
            if (network->layer[i].kind == LAYER_GRU)
                *gradients++ = (ParticleField){trajectories->actor.pass.layer[i].state_gradient,
                                               network->layer[i].width * sizeof(float)};
    }
    for (int i = 0; i < network->layer_count; i++)
        sweeper->recurrent_layers += network->layer[i].kind == LAYER_GRU;
    sweeper->interacting = ARENA_NEW(memory->arena, InteractingIslands, 1);
    *sweeper->interacting =
        interacting_create(memory, &sweeper->islands, population, model, settings->interaction,
                           settings->resampling, sweeper->problem->horizon);
}

static void workspace_init(Memory *memory, Sweeper *sweeper, const TrainSettings *settings,
                           Objective objective, Workspace *workspace) {
    const Problem *problem = sweeper->problem;
    int rows = sweeper->islands.batch_rows;
    workspace->trajectories =
        (Trajectories){.problem = problem,
                       .settings = settings,
                       .plan = &sweeper->plan,
                       .population = population_create(memory, rows, problem->horizon),
                       .model = problem_kernel_args(problem, memory, rows),
                       .actor = actor_create(memory, sweeper->device, rows, true),
                       .rewards = {.slew_penalty = settings->slew_penalty,
                                   .range = sweeper->device->space.range,
                                   .use_model_reward = goal_has_reward(settings->goal),
                                   .totals = DEVICE_ARRAY(memory, NkRewardTotals, 1, rows)}};
    Trajectories *trajectories = &workspace->trajectories;
    trajectories->population.resampling = settings->resampling;
    trajectories->model.common_noise = settings->common_noise;
    trajectories->rewards.log_weight = trajectories->population.log_weight;
    trajectories->policy_filter =
        inner_filter_for_actor(memory, problem, &trajectories->actor, rows);
    add_trajectory_fields(trajectories);
    workspace->sampler = settings->conditional || settings->backward
                             ? path_sampler_create(memory, trajectories, rows)
                             : NULL;
    workspace->model = objective(memory, trajectories, rows);
    workspace->totals = HOST_ARRAY(memory, NkRewardTotals, 1, rows);
    workspace->row_prefix = HOST_ARRAY(memory, double, 1, gradient_column(sweeper->policy));
}

/* There may be millions of workspaces, so one is counted and its size is multiplied. */
static void count_workspaces(Memory *memory, Sweeper *sweeper, const TrainSettings *settings,
                             Objective objective) {
    Memory one = {.arena = memory->arena, .backend = memory->backend, .counting = true};
    Workspace workspace;
    workspace_init(&one, sweeper, settings, objective, &workspace);
    memory->host_bytes += (one.host_bytes + sizeof workspace) * sweeper->islands.batches;
    memory->device_bytes += one.device_bytes * sweeper->islands.batches;
    interacting_create(memory, &sweeper->islands,
                       (Population *[]){&workspace.trajectories.population}, NULL,
                       settings->interaction, settings->resampling, sweeper->problem->horizon);
}

Sweeper *sweeper_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        const Policy *policy, Objective objective) {
    Islands islands =
        islands_distribute(settings->trajectories, settings->island_size, memory->backend);
    Sweeper *sweeper = ARENA_NEW(memory->arena, Sweeper, 1);
    *sweeper = (Sweeper){.backend = memory->backend,
                         .problem = problem,
                         .settings = settings,
                         .policy = policy,
                         .device = device_policy_create(memory, policy, policy->spec.actions.table),
                         .islands = islands,
                         .faults = HOST_ARRAY(memory, NkFault, 1, islands.batches),
                         .sum = exact_sum_create(memory, islands.batches, islands.total,
                                                 gradient_column(policy) + policy->weight_count),
                         .base = {.seed = settings->seed, .activity = NK_TRAINING}};
    sweeper->references =
        reference_paths_create(memory, problem, settings->conditional ? islands.total : 0);
    bool interacting = settings->interaction != INTERACTION_NONE;
    if (interacting && memory->counting) {
        count_workspaces(memory, sweeper, settings, objective);
        return sweeper;
    }
    int workspaces = interacting ? islands.batches : islands.workers;
    sweeper->workspace = ARENA_NEW(memory->arena, Workspace, workspaces);
    for (int i = 0; i < workspaces; i++)
        workspace_init(memory, sweeper, settings, objective, &sweeper->workspace[i]);
    if (interacting)
        create_interacting(memory, sweeper, settings);
    return sweeper;
}

ReferencePaths *sweeper_reference_paths(Sweeper *sweeper) {
    return &sweeper->references;
}

static void sum_rewards(const NkRewardTotals *totals, NkBatch batch, double *sum) {
    nk_fill(sum, 0, SUM_MOMENTS);
    for (int first = 0; first < batch.rows; first += batch.island_size) {
        double mean = 0;
        for (int row = first; row < first + batch.island_size; row++)
            mean += totals[row].reward / batch.island_size;
        for (int row = first; row < first + batch.island_size; row++) {
            sum[SUM_REWARD] += totals[row].reward;
            sum[SUM_REWARD_SQUARED] += totals[row].reward * totals[row].reward;
            sum[SUM_WITHIN_ISLANDS] += (totals[row].reward - mean) * (totals[row].reward - mean);
            sum[SUM_INFORMATION] += totals[row].information;
            sum[SUM_REALISED] += totals[row].realised;
        }
    }
}

static bool needs_gradient(const Sweeper *sweeper) {
    return sweeper->plan.mode == NK_ACT_SAMPLED && sweeper->plan.tempering > 0;
}

static Workspace *workspace_of(const Sweeper *sweeper, int worker, int batch) {
    return &sweeper->workspace[sweeper->interacting ? batch : worker];
}

static void prepare(void *context, int worker, int batch) {
    const Sweeper *sweeper = context;
    Trajectories *trajectories = &workspace_of(sweeper, worker, batch)->trajectories;
    sweeper->backend->zero(sweeper->backend, trajectories->model.fault, sizeof(NkFault));
    trajectories->model.batch = islands_batch(&sweeper->islands, batch, sweeper->base);
    trajectories->rewards.tempering = sweeper->plan.tempering;
    trajectories_reset(trajectories);
}

/* Fills the batch's row of the sum. */
static void collect(void *context, int worker, int batch) {
    const Sweeper *sweeper = context;
    const Backend *backend = sweeper->backend;
    const Policy *policy = sweeper->policy;
    const Workspace *workspace = workspace_of(sweeper, worker, batch);
    const Trajectories *trajectories = &workspace->trajectories;
    int rows = trajectories->actor.batch.rows;
    double *row = exact_sum_row(&sweeper->sum, batch);
    double *gradient = row + gradient_column(policy);
    if (needs_gradient(sweeper))
        launch_widen(backend,
                     &(NkWidenArgs){(int)policy->weight_count, 1.0 / sweeper->islands.total,
                                    trajectories->actor.gradient, gradient});
    else
        backend->zero(backend, gradient, policy->weight_count * sizeof *gradient);

    backend->download(backend, &sweeper->faults[batch], trajectories->model.fault, sizeof(NkFault));
    backend->download(backend, workspace->totals, trajectories->rewards.totals,
                      (size_t)rows * sizeof(NkRewardTotals));
    sum_rewards(workspace->totals, trajectories->model.batch, workspace->row_prefix);
    backend->download(backend, workspace->row_prefix + SUM_MOMENTS, trajectories->actor.moments,
                      3 * (size_t)policy->input_count * sizeof(double));
    backend->upload(backend, row, workspace->row_prefix, gradient_column(policy) * sizeof *row);
}

static void backpropagate(void *context, int index, int first, int end) {
    const Trajectories *trajectories = &((const Sweeper *)context)->workspace[index].trajectories;
    actor_backward(&trajectories->actor, trajectories->population.credit,
                   trajectories->population.ancestor, first, end);
}

static void sweep_independent(void *context, int worker, int batch) {
    Sweeper *sweeper = context;
    Workspace *workspace = workspace_of(sweeper, worker, batch);
    Population *population = &workspace->trajectories.population;
    prepare(sweeper, worker, batch);
    bool replayed = workspace->sampler && needs_gradient(sweeper);
    if (replayed)
        path_sampler_sweep(workspace->sampler, &workspace->model, &sweeper->references);
    else
        smc_sweep(population, &workspace->model, workspace->trajectories.model.batch,
                  sweeper->plan.threshold);
    if (needs_gradient(sweeper)) {
        smc_assign_credit(population, 0, population->steps, !replayed);
        backpropagate(sweeper, worker, 0, population->steps);
    }
    collect(sweeper, worker, batch);
}

static Status sweep_interacting(Sweeper *sweeper) {
    const Backend *backend = sweeper->backend;
    backend->run(backend, sweeper->islands.batches, prepare, sweeper);
    TRY(interacting_sweep(sweeper->interacting, sweeper->base, sweeper->plan.threshold));
    if (needs_gradient(sweeper)) {
        TRY(interacting_assign_credit(sweeper->interacting));
        TRY(interacting_backward(sweeper->interacting,
                                 (BackwardPass){sweeper, backpropagate, sweeper->state_gradients,
                                                sweeper->recurrent_layers, NK_ADD_FLOATS}));
    }
    backend->run(backend, sweeper->islands.batches, collect, sweeper);
    return STATUS_OK;
}

Status sweeper_run(Sweeper *sweeper, SweepPlan plan, uint32_t round, SweepResult *result) {
    const Islands *islands = &sweeper->islands;
    sweeper->plan = plan;
    sweeper->base.round = round;
    device_policy_upload(sweeper->device);
    if (sweeper->interacting && (needs_gradient(sweeper) || plan.threshold > 0))
        TRY(sweep_interacting(sweeper));
    else
        sweeper->backend->run(sweeper->backend, islands->batches, sweep_independent, sweeper);
    TRY(fault_report(sweeper->backend, sweeper->problem, sweeper->faults, islands->batches));
    TRY(exact_sum_reduce(&sweeper->sum));
    if (sweeper->settings->conditional && needs_gradient(sweeper))
        reference_paths_allgather(&sweeper->references, islands);

    const double *sum = sweeper->sum.sum;
    int count = islands->total * islands->size;
    double mean = sum[SUM_REWARD] / count;
    *result =
        (SweepResult){.trajectories = count,
                      .reward = mean,
                      .reward_sd = sqrt(fmax(sum[SUM_REWARD_SQUARED] / count - mean * mean, 0)),
                      .information = sum[SUM_INFORMATION] / count,
                      .realised = sum[SUM_REALISED] / count,
                      .score = sum + gradient_column(sweeper->policy),
                      .moments = sum + SUM_MOMENTS};
    result->effective_sd = sweeper->settings->common_noise
                               ? sqrt(sum[SUM_WITHIN_ISLANDS] / (count - islands->total))
                               : result->reward_sd;
    return STATUS_OK;
}
