/* The device test for a model that is trained, or only simulated. */
#include "tools/doctor/device_test.h"

#include "base/context.h"
#include "base/sorting.h"
#include "comm/comm.h"
#include "smc/decide/audit.h"

enum { MAX_COMPARED_HORIZON = 20, WHOLE_SWEEPS = 5, WARMUP_SWEEPS = 2 };
static const double TIMED_SECONDS = 0.3;

typedef struct {
    int particles, island_size, islands; /* `islands` is per rank */
    NkStageReward stage_reward;
    bool warp_teams; /* false for a thread block to each team */
    Interaction interaction;
} Sizes;

/* No size is a multiple of its team's, except that of the first inner particle set. */
static const Sizes compared_sizes[] = {{32, 40, 2, NK_REWARD_GAUSSIAN, true, INTERACTION_NONE},
                                       {528, 5, 3, NK_REWARD_AVERAGED, false, INTERACTION_GLOBAL}};

/* With little scratch, each team takes several trajectories in turn. */
static const double SMALL_SCRATCH_BYTES = 6e4;
static const double LARGE_SCRATCH_BYTES = 1e9;

/* A run with the sizes of a test, and an untrained policy. */
typedef struct {
    Run run;
    PolicySession session;
    Trainer *trainer;
    SweepPlan plan;
} Fixture;

static void resize(Run *run, Sizes sizes) {
    Settings *settings = &run->settings;
    run->problem.horizon = (int)fmin(run->problem.horizon, MAX_COMPARED_HORIZON);
    if (settings->train.particles > 1)
        settings->train.particles = sizes.particles;
    bool uses_references = settings->train.conditional || settings->train.backward;
    settings->islands.interaction = uses_references ? INTERACTION_NONE : (int)sizes.interaction;
    settings->islands.size = sizes.island_size;
    settings->train.trajectories = sizes.island_size * sizes.islands * comm_size();
    /* With few episodes the back end gives each a thread block, so warps need many. */
    settings->evaluate.episodes =
        comm_size() *
        (sizes.warp_teams ? comm_allreduce_min(run->backend->rows_per_batch) / NK_WARP + 24 : 5);
    settings->evaluate.contrasts = 50;
    settings->evaluate.samples = 150;
    /* With a hidden state each sample costs a whole filter, so use few. */
    if (problem_hidden_size(&run->problem) > 0) {
        settings->evaluate.episodes = settings->train.objective == GOAL_REWARD
                                          ? settings->evaluate.episodes
                                          : 2 * comm_size();
        settings->evaluate.contrasts = 2;
        settings->evaluate.samples = 3;
        settings->evaluate.particles = 3 * NK_VECTOR;
    }
}

static bool can_train(const Run *run) {
    Run copy = *run;
    PolicySession session;
    return policy_session_open(&copy, &session) == STATUS_OK;
}

/* fixture->run must be set. The plan makes islands resample at nearly every step. */
static Status set_up(Fixture *fixture, NkStageReward stage_reward) {
    TRY(policy_session_open(&fixture->run, &fixture->session));
    fixture->session.quiet = true;
    TRY(policy_session_audit(&fixture->session));
    Memory memory = {.arena = fixture->run.arena, .backend = fixture->run.backend};
    PolicyKind kind = settings_trained_kind(&fixture->run.settings);
    fixture->trainer = policy_session_trainer(&fixture->session, &memory,
                                              kind == POLICY_LOOKAHEAD ? POLICY_STATIC : kind);
    policy_initialise(fixture->trainer->policy, fixture->run.settings.seed);
    bool possible = stage_reward != NK_REWARD_GAUSSIAN || fixture->session.gaussian;
    fixture->plan =
        (SweepPlan){NK_ACT_SAMPLED, 1, 1 - 1e-6, possible ? stage_reward : NK_REWARD_REALISED};
    return STATUS_OK;
}

/* A long search ends among plans so close that rounding decides, so this one is short. */
static Status compare_lookahead(Fixture *fixture, Memory *memory) {
    enum { EPISODES = 3, STEPS = 3 };
    Run *run = &fixture->run;
    if (!(run->problem.kernels & (KERNELS_DESIGN_LOOKAHEAD | KERNELS_CONTROL_LOOKAHEAD)) ||
        policy_session_admit_lookahead(&fixture->session) != STATUS_OK)
        return STATUS_OK;
    run->problem.horizon = (int)fmin(run->problem.horizon, STEPS);
    LookaheadSizes sizes = {.particles = 3 * NK_VECTOR,
                            .candidates =
                                run->settings.train.objective == GOAL_REWARD ? NK_VECTOR : 4};
    Episodes *episodes = episodes_create(
        memory, &run->problem, policy_session_lookahead(&fixture->session, run->arena, sizes), 1,
        EPISODES, false);
    episodes_run(episodes, (NkBatch){0, EPISODES, EPISODES, run->settings.seed, NK_AUDITING, 0});
    return comm_agree(run->backend->finish(run->backend));
}

static Status compare_kernels(const Run *run, Backend *lockstep, Sizes sizes) {
    Fixture fixture = {.run = *run};
    fixture.run.backend = lockstep;
    lockstep->scratch_bytes = sizes.warp_teams ? SMALL_SCRATCH_BYTES : LARGE_SCRATCH_BYTES;
    resize(&fixture.run, sizes);
    TRY(set_up(&fixture, sizes.stage_reward));
    SweepResult result;
    TRY(sweeper_run(fixture.trainer->sweeper, fixture.plan, 0, &result));
    PolicyEvaluation assessment;
    lockstep->scratch_bytes = sizes.warp_teams ? LARGE_SCRATCH_BYTES : SMALL_SCRATCH_BYTES;
    Memory memory = {.arena = run->arena, .backend = lockstep};
    ActionRule chooser = {NK_ACT_MEAN, .policy = fixture.trainer->policy};
    EvaluationRequest request = {.episodes = fixture.run.settings.evaluate.episodes};
    TRY(evaluator_run(policy_session_evaluator(&fixture.session, &memory, chooser, request), NULL,
                      NULL, &assessment));
    return compare_lookahead(&fixture, &memory);
}

static double relative_distance(const double *reference, const double *other, size_t count) {
    double squares = 0;
    double error_squares = 0;
    for (size_t i = 0; i < count; i++) {
        squares += reference[i] * reference[i];
        error_squares += (reference[i] - other[i]) * (reference[i] - other[i]);
    }
    return isnan(error_squares) ? INFINITY : sqrt(error_squares / fmax(squares, DBL_MIN));
}

/* Runs whole sweeps on each back end independently, which also tests CUDA graphs and the link
 * between ranks. The median error tolerates one sweep that has diverged, but not a faulty graph,
 * since all sweeps but the first run as graphs. */
static Status compare_sweeps(const Run *cpu, const Run *gpu, Interaction interaction,
                             double *median) {
    Fixture fixture[2] = {{.run = *cpu}, {.run = *gpu}};
    SweepResult result[2];
    double error[WHOLE_SWEEPS];
    for (int i = 0; i < 2; i++) {
        resize(
            &fixture[i].run,
            (Sizes){.particles = 48, .island_size = 8, .islands = 2, .interaction = interaction});
        TRY(set_up(&fixture[i], NK_REWARD_GAUSSIAN));
    }
    for (int sweep = 0; sweep < WHOLE_SWEEPS; sweep++) {
        for (int i = 0; i < 2; i++)
            TRY(sweeper_run(fixture[i].trainer->sweeper, fixture[i].plan, (uint32_t)sweep,
                            &result[i]));
        error[sweep] = relative_distance(result[0].score, result[1].score,
                                         fixture[0].trainer->policy->weight_count);
    }
    sort_doubles(error, WHOLE_SWEEPS);
    *median = error[WHOLE_SWEEPS / 2];
    return STATUS_OK;
}

static Status compare(const Run *cpu, const Run *gpu, Backend *lockstep, double *error) {
    if (!can_train(gpu))
        return audit_simulation(lockstep, &gpu->problem, gpu->settings.seed);
    for (size_t i = 0; i < sizeof compared_sizes / sizeof *compared_sizes; i++)
        TRY(compare_kernels(gpu, lockstep, compared_sizes[i]));
    double interacting = 0;
    TRY(compare_sweeps(cpu, gpu, INTERACTION_NONE, error));
    TRY(compare_sweeps(cpu, gpu, INTERACTION_FOREST, &interacting));
    *error = fmax(*error, interacting);
    return STATUS_OK;
}

/* Times sweeps with their gradient, at the run file's sizes. */
static Status measure_rate(const Run *run, double *per_second) {
    if (!can_train(run))
        return STATUS_OK;
    Fixture fixture = {.run = *run};
    TRY(set_up(&fixture, NK_REWARD_GAUSSIAN));
    fixture.plan.threshold = run->settings.islands.threshold;
    SweepResult result;
    int sweep = 0;
    while (sweep < WARMUP_SWEEPS)
        TRY(sweeper_run(fixture.trainer->sweeper, fixture.plan, (uint32_t)sweep++, &result));
    double started = clock_seconds();
    do
        TRY(sweeper_run(fixture.trainer->sweeper, fixture.plan, (uint32_t)sweep++, &result));
    while (!comm_any(clock_seconds() - started > TIMED_SECONDS));
    *per_second = (sweep - WARMUP_SWEEPS) / (clock_seconds() - started);
    return STATUS_OK;
}

const DeviceTest episode_device_test = {compare, measure_rate};
