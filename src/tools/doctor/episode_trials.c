/* The device test for a model that is trained, or only simulated. */
#include "tools/doctor/trials.h"

#include "base/sorting.h"
#include "comm/comm.h"
#include "comm/meter.h"
#include "smc/decide/audit.h"

enum { LONGEST_COMPARED = 20, WHOLE_SWEEPS = 5, UNTIMED_SWEEPS = 2 };
static const double TIMED_SECONDS = 0.3;

typedef struct {
    int particles, island_size, islands; /* `islands` is per rank */
    NkStageReward stage_reward;
    bool for_warps; /* false for a thread block to each team */
    Interaction interaction;
} Sizes;

/* No size is a multiple of its team's, except that of the first inner particle set. */
static const Sizes compared[] = {{32, 40, 2, NK_REWARD_GAUSSIAN, true, INTERACTION_NONE},
                                 {528, 5, 3, NK_REWARD_AVERAGED, false, INTERACTION_GLOBAL}};

/* With little scratch, each team takes several trajectories in turn. */
static const double LITTLE_SCRATCH = 6e4;
static const double AMPLE_SCRATCH = 1e9;

/* A run with the sizes of a test, and an untrained policy. */
typedef struct {
    Run run;
    PolicySession task;
    Trainer *trainer;
    SweepPlan plan;
} Rig;

static void resize(Run *run, Sizes sizes) {
    Settings *settings = &run->settings;
    run->problem.horizon = (int)fmin(run->problem.horizon, LONGEST_COMPARED);
    if (settings->train.particles > 1)
        settings->train.particles = sizes.particles;
    bool scripted = settings->train.conditional || settings->train.backward;
    settings->islands.interaction = scripted ? INTERACTION_NONE : (int)sizes.interaction;
    settings->islands.size = sizes.island_size;
    settings->train.trajectories = sizes.island_size * sizes.islands * comm_size();
    /* With few episodes the back end gives each a thread block, so warps need many. */
    settings->evaluate.episodes =
        comm_size() *
        (sizes.for_warps ? comm_allreduce_min(run->backend->rows_per_batch) / NK_WARP + 24 : 5);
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

static bool admits_training(const Run *run) {
    Run copy = *run;
    PolicySession task;
    return policy_session_open(&copy, &task) == STATUS_OK;
}

/* fixture->run must be set. The plan makes islands resample at nearly every step. */
static Status set_up(Arena *arena, Rig *rig, NkStageReward stage_reward) {
    TRY(policy_session_open(&rig->run, &rig->task));
    rig->task.quiet = true;
    TRY(policy_session_audit(&rig->task));
    Memory memory = {.arena = arena, .backend = rig->run.backend};
    rig->trainer = policy_session_trainer(&rig->task, &memory,
                                          (PolicyKind)rig->run.settings.train.policy_kind);
    policy_initialise(rig->trainer->policy, rig->run.settings.seed);
    bool possible = stage_reward != NK_REWARD_GAUSSIAN || rig->task.gaussian;
    rig->plan =
        (SweepPlan){NK_ACT_SAMPLED, 1, 1 - 1e-6, possible ? stage_reward : NK_REWARD_REALISED};
    return STATUS_OK;
}

static Status compare_stages(Arena *arena, const Run *run, Backend *twin, Sizes sizes) {
    Rig rig = {.run = *run};
    rig.run.backend = twin;
    twin->scratch_bytes = sizes.for_warps ? LITTLE_SCRATCH : AMPLE_SCRATCH;
    resize(&rig.run, sizes);
    TRY(set_up(arena, &rig, sizes.stage_reward));
    SweepResult result;
    TRY(sweeper_run(rig.trainer->sweeper, rig.plan, 0, &result));
    Assessment assessment;
    twin->scratch_bytes = sizes.for_warps ? AMPLE_SCRATCH : LITTLE_SCRATCH;
    Memory memory = {.arena = arena, .backend = twin};
    Chooser chooser = {NK_ACT_MEAN, rig.trainer->policy};
    return assessor_run(policy_session_assessor(&rig.task, &memory, chooser), NULL, NULL,
                        &assessment);
}

static double relative_distance(const double *reference, const double *other, size_t count) {
    double squares = 0;
    double misses = 0;
    for (size_t i = 0; i < count; i++) {
        squares += reference[i] * reference[i];
        misses += (reference[i] - other[i]) * (reference[i] - other[i]);
    }
    return isnan(misses) ? INFINITY : sqrt(misses / fmax(squares, DBL_MIN));
}

/* Runs whole sweeps on each back end independently, which also tests CUDA graphs and the link
 * between ranks. The median error tolerates one sweep that has diverged, but not a faulty graph,
 * since all sweeps but the first run as graphs. */
static Status compare_sweeps(Arena *arena, const Run *cpu, const Run *gpu, Interaction interaction,
                             double *median) {
    Rig rig[2] = {{.run = *cpu}, {.run = *gpu}};
    SweepResult result[2];
    double error[WHOLE_SWEEPS];
    for (int i = 0; i < 2; i++) {
        resize(
            &rig[i].run,
            (Sizes){.particles = 48, .island_size = 8, .islands = 2, .interaction = interaction});
        TRY(set_up(arena, &rig[i], NK_REWARD_GAUSSIAN));
    }
    for (int round = 0; round < WHOLE_SWEEPS; round++) {
        for (int i = 0; i < 2; i++)
            TRY(sweeper_run(rig[i].trainer->sweeper, rig[i].plan, (uint32_t)round, &result[i]));
        error[round] = relative_distance(result[0].score, result[1].score,
                                         rig[0].trainer->policy->weight_count);
    }
    sort_doubles(error, WHOLE_SWEEPS);
    *median = error[WHOLE_SWEEPS / 2];
    return STATUS_OK;
}

static Status compare(const Run *cpu, const Run *gpu, Backend *twin, double *error) {
    if (!admits_training(gpu))
        return audit_simulation(twin, &gpu->problem, gpu->settings.seed);
    for (size_t i = 0; i < sizeof compared / sizeof *compared; i++)
        TRY(compare_stages(gpu->arena, gpu, twin, compared[i]));
    double interacting = 0;
    TRY(compare_sweeps(gpu->arena, cpu, gpu, INTERACTION_NONE, error));
    TRY(compare_sweeps(gpu->arena, cpu, gpu, INTERACTION_FOREST, &interacting));
    *error = fmax(*error, interacting);
    return STATUS_OK;
}

/* Times sweeps with their gradient, at the run file's sizes. */
static Status rate(const Run *run, double *per_second) {
    if (!admits_training(run))
        return STATUS_OK;
    Rig rig = {.run = *run};
    TRY(set_up(run->arena, &rig, NK_REWARD_GAUSSIAN));
    rig.plan.threshold = run->settings.islands.threshold;
    SweepResult result;
    int round = 0;
    while (round < UNTIMED_SWEEPS)
        TRY(sweeper_run(rig.trainer->sweeper, rig.plan, (uint32_t)round++, &result));
    double started = clock_seconds();
    do
        TRY(sweeper_run(rig.trainer->sweeper, rig.plan, (uint32_t)round++, &result));
    while (!comm_any(clock_seconds() - started > TIMED_SECONDS));
    *per_second = (round - UNTIMED_SWEEPS) / (clock_seconds() - started);
    return STATUS_OK;
}

static Status bind(InferenceSession *session) {
    return run_bind_episodes(&session->run, PREFER_PRIOR);
}

const Trial episode_trial = {bind, compare, rate};
