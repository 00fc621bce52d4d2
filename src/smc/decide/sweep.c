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
    Script *script;        /* NULL unless sweeps are conditional or use backward sampling */
    NkRewardTotals *tally; /* [rows] on the host */
    double *head;          /* [gradient_column] on the host: a row of the sum, up to its gradient */
} Berth;

struct Sweeper {
    const Backend *backend;
    const Problem *problem;
    const TrainSettings *settings;
    const Policy *policy;
    const DevicePolicy *device;
    Islands islands;
    Berth *berth;
    InteractingIslands *interacting; /* NULL if islands do not interact */
    /* [islands.batches][recurrent_layers] for the backward pass over interacting islands. */
    const ParticleField **state_gradients;
    int recurrent_layers;
    NkFault *faults; /* [islands.batches] */
    ExactSum sum;
    References references;
    SweepPlan plan;
    NkBatch base;
};

static size_t gradient_column(const Policy *policy) {
    return SUM_MOMENTS + 3 * (size_t)policy->input_count;
}

static void carry_trajectories(Trajectories *own) {
    Population *population = &own->population;
    const NkPaths *paths = &own->model.paths;
    size_t horizon = (size_t)paths->horizon;
    population_carry(population, paths->seen, (horizon + 1) * paths->seen_size * sizeof(double));
    population_carry(population, paths->action, horizon * paths->action_size * sizeof(double));
    if (own->problem->timed)
        population_carry(population, paths->elapsed, (horizon + 1) * sizeof(double));
    if (own->sight)
        inner_filter_carry(own->sight, population);
    population_carry(population, own->ledger.tally, sizeof(NkRewardTotals));
    population_carry(population, own->actor.level, paths->action_size * sizeof(float));
    const Network *network = &own->actor.device->policy->network;
    for (int i = 0; i < network->layer_count; i++)
        if (network->layer[i].kind == LAYER_GRU)
            population_carry(population, own->actor.pass.layer[i].state,
                             network->layer[i].width * sizeof(float));
}

static void join_berths(Memory *memory, Sweeper *sweeper, const TrainSettings *settings) {
    int batches = sweeper->islands.batches;
    Population **population = ARENA_NEW(memory->arena, Population *, batches);
    FeynmanKac *model = ARENA_NEW(memory->arena, FeynmanKac, batches);
    sweeper->state_gradients = ARENA_NEW(memory->arena, const ParticleField *, batches);
    const Network *network = &sweeper->policy->network;
    for (int batch = 0; batch < batches; batch++) {
        Trajectories *own = &sweeper->berth[batch].trajectories;
        ParticleField *gradients = ARENA_NEW(memory->arena, ParticleField, NETWORK_MAX_IN_PART);
        population[batch] = &own->population;
        model[batch] = sweeper->berth[batch].model;
        sweeper->state_gradients[batch] = gradients;
        for (int i = 0; i < network->layer_count; i++)
            if (network->layer[i].kind == LAYER_GRU)
                *gradients++ = (ParticleField){own->actor.pass.layer[i].state_gradient,
                                               network->layer[i].width * sizeof(float)};
    }
    for (int i = 0; i < network->layer_count; i++)
        sweeper->recurrent_layers += network->layer[i].kind == LAYER_GRU;
    sweeper->interacting = ARENA_NEW(memory->arena, InteractingIslands, 1);
    *sweeper->interacting =
        interacting_create(memory, &sweeper->islands, population, model, settings->interaction,
                           settings->resampling, sweeper->problem->horizon);
}

static void equip(Memory *memory, Sweeper *sweeper, const TrainSettings *settings,
                  Objective objective, Berth *berth) {
    const Problem *problem = sweeper->problem;
    int rows = sweeper->islands.batch_rows;
    berth->trajectories =
        (Trajectories){.problem = problem,
                       .settings = settings,
                       .plan = &sweeper->plan,
                       .population = population_create(memory, rows, problem->horizon),
                       .model = problem_kernel_args(problem, memory, rows),
                       .actor = actor_create(memory, sweeper->device, rows, true),
                       .ledger = {.slew_penalty = settings->slew_penalty,
                                  .rewarded = settings->goal != GOAL_INFORMATION,
                                  .tally = DEVICE_ARRAY(memory, NkRewardTotals, 1, rows)}};
    Trajectories *own = &berth->trajectories;
    own->population.resampling = settings->resampling;
    own->model.common_noise = settings->common_noise;
    own->ledger.log_weight = own->population.log_weight;
    own->sight = inner_filter_for_actor(memory, problem, &own->actor, rows);
    carry_trajectories(own);
    berth->script =
        settings->conditional || settings->backward ? script_create(memory, own, rows) : NULL;
    berth->model = objective(memory, own, rows);
    berth->tally = HOST_ARRAY(memory, NkRewardTotals, 1, rows);
    berth->head = HOST_ARRAY(memory, double, 1, gradient_column(sweeper->policy));
}

/* There may be millions of workspaces, so one is counted and its size is multiplied. */
static void count_berths(Memory *memory, Sweeper *sweeper, const TrainSettings *settings,
                         Objective objective) {
    Memory one = {.arena = memory->arena, .backend = memory->backend, .counting = true};
    Berth berth;
    equip(&one, sweeper, settings, objective, &berth);
    memory->host_bytes += (one.host_bytes + sizeof berth) * sweeper->islands.batches;
    memory->device_bytes += one.device_bytes * sweeper->islands.batches;
    interacting_create(memory, &sweeper->islands, (Population *[]){&berth.trajectories.population},
                       NULL, settings->interaction, settings->resampling,
                       sweeper->problem->horizon);
}

Sweeper *sweeper_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        const Policy *policy, Objective objective) {
    Islands islands = islands_deal(settings->trajectories, settings->island_size, memory->backend);
    Sweeper *sweeper = ARENA_NEW(memory->arena, Sweeper, 1);
    *sweeper = (Sweeper){.backend = memory->backend,
                         .problem = problem,
                         .settings = settings,
                         .policy = policy,
                         .device = device_policy_create(memory, policy, policy->form.range,
                                                        policy->form.action_size),
                         .islands = islands,
                         .faults = HOST_ARRAY(memory, NkFault, 1, islands.batches),
                         .sum = exact_sum_create(memory, islands.batches, islands.total,
                                                 gradient_column(policy) + policy->weight_count),
                         .base = {.seed = settings->seed, .activity = NK_TRAINING}};
    sweeper->references =
        references_create(memory, problem, settings->conditional ? islands.total : 0);
    bool interacting = settings->interaction != INTERACTION_NONE;
    if (interacting && memory->counting) {
        count_berths(memory, sweeper, settings, objective);
        return sweeper;
    }
    int berths = interacting ? islands.batches : islands.workers;
    sweeper->berth = ARENA_NEW(memory->arena, Berth, berths);
    for (int i = 0; i < berths; i++)
        equip(memory, sweeper, settings, objective, &sweeper->berth[i]);
    if (interacting)
        join_berths(memory, sweeper, settings);
    return sweeper;
}

References *sweeper_references(Sweeper *sweeper) {
    return &sweeper->references;
}

static void sum_tallies(const NkRewardTotals *tally, NkBatch batch, double *sum) {
    nk_fill(sum, 0, SUM_MOMENTS);
    for (int first = 0; first < batch.rows; first += batch.island_size) {
        double mean = 0;
        for (int row = first; row < first + batch.island_size; row++)
            mean += tally[row].reward / batch.island_size;
        for (int row = first; row < first + batch.island_size; row++) {
            sum[SUM_REWARD] += tally[row].reward;
            sum[SUM_REWARD_SQUARED] += tally[row].reward * tally[row].reward;
            sum[SUM_WITHIN_ISLANDS] += (tally[row].reward - mean) * (tally[row].reward - mean);
            sum[SUM_INFORMATION] += tally[row].information;
            sum[SUM_REALISED] += tally[row].realised;
        }
    }
}

static bool is_learning(const Sweeper *sweeper) {
    return sweeper->plan.acting == NK_ACT_SAMPLED && sweeper->plan.tempering > 0;
}

static Berth *berth_of(const Sweeper *sweeper, int worker, int batch) {
    return &sweeper->berth[sweeper->interacting ? batch : worker];
}

static void prepare(void *context, int worker, int batch) {
    const Sweeper *sweeper = context;
    Trajectories *own = &berth_of(sweeper, worker, batch)->trajectories;
    sweeper->backend->zero(sweeper->backend, own->model.fault, sizeof(NkFault));
    own->model.batch = islands_batch(&sweeper->islands, batch, sweeper->base);
    own->ledger.tempering = sweeper->plan.tempering;
    trajectories_reset(own);
}

/* Fills the batch's row of the sum. */
static void collect(void *context, int worker, int batch) {
    const Sweeper *sweeper = context;
    const Backend *backend = sweeper->backend;
    const Policy *policy = sweeper->policy;
    const Berth *berth = berth_of(sweeper, worker, batch);
    const Trajectories *own = &berth->trajectories;
    int rows = own->actor.batch.rows;
    double *row = exact_sum_row(&sweeper->sum, batch);
    double *gradient = row + gradient_column(policy);
    if (is_learning(sweeper))
        launch_widen(backend,
                     &(NkWidenArgs){(int)policy->weight_count, 1.0 / sweeper->islands.total,
                                    own->actor.gradient, gradient});
    else
        backend->zero(backend, gradient, policy->weight_count * sizeof *gradient);

    backend->download(backend, &sweeper->faults[batch], own->model.fault, sizeof(NkFault));
    backend->download(backend, berth->tally, own->ledger.tally,
                      (size_t)rows * sizeof(NkRewardTotals));
    sum_tallies(berth->tally, own->model.batch, berth->head);
    backend->download(backend, berth->head + SUM_MOMENTS, own->actor.moments,
                      3 * (size_t)policy->input_count * sizeof(double));
    backend->upload(backend, row, berth->head, gradient_column(policy) * sizeof *row);
}

static void learn(void *context, int berth, int first, int end) {
    const Trajectories *own = &((const Sweeper *)context)->berth[berth].trajectories;
    actor_learn(&own->actor, own->population.credit, own->population.ancestor, first, end);
}

static void sweep_alone(void *context, int worker, int batch) {
    Sweeper *sweeper = context;
    Berth *berth = berth_of(sweeper, worker, batch);
    Population *population = &berth->trajectories.population;
    prepare(sweeper, worker, batch);
    bool scripted = berth->script && is_learning(sweeper);
    if (scripted)
        script_sweep(berth->script, &berth->model, &sweeper->references);
    else
        smc_sweep(population, &berth->model, berth->trajectories.model.batch,
                  sweeper->plan.threshold);
    if (is_learning(sweeper)) {
        smc_assign_credit(population, 0, population->steps, !scripted);
        learn(sweeper, worker, 0, population->steps);
    }
    collect(sweeper, worker, batch);
}

static Status sweep_together(Sweeper *sweeper) {
    const Backend *backend = sweeper->backend;
    backend->run(backend, sweeper->islands.batches, prepare, sweeper);
    TRY(interacting_sweep(sweeper->interacting, sweeper->base, sweeper->plan.threshold));
    if (is_learning(sweeper)) {
        TRY(interacting_assign_credit(sweeper->interacting));
        TRY(interacting_retrace(sweeper->interacting,
                                (Retrace){sweeper, learn, sweeper->state_gradients,
                                          sweeper->recurrent_layers, NK_ADD_FLOATS}));
    }
    backend->run(backend, sweeper->islands.batches, collect, sweeper);
    return STATUS_OK;
}

Status sweeper_run(Sweeper *sweeper, SweepPlan plan, uint32_t round, SweepResult *result) {
    const Islands *islands = &sweeper->islands;
    sweeper->plan = plan;
    sweeper->base.round = round;
    device_policy_refresh(sweeper->device);
    if (sweeper->interacting && (is_learning(sweeper) || plan.threshold > 0))
        TRY(sweep_together(sweeper));
    else
        sweeper->backend->run(sweeper->backend, islands->batches, sweep_alone, sweeper);
    TRY(fault_report(sweeper->backend, sweeper->problem, sweeper->faults, islands->batches));
    TRY(exact_sum_reduce(&sweeper->sum));
    if (sweeper->settings->conditional && is_learning(sweeper))
        references_share(&sweeper->references, islands);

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
    result->contrast_sd = sweeper->settings->common_noise
                              ? sqrt(sum[SUM_WITHIN_ISLANDS] / (count - islands->total))
                              : result->reward_sd;
    return STATUS_OK;
}
