/* Opens an actor, and takes it from one observation to the next action. */
#include "session/actor.h"

#include "base/doubles.h"
#include "base/progress.h"
#include "comm/comm.h"
#include "cpu/cpu.h"
#include "io/csv/act_line.h"
#include "session/experiment.h"
#include "session/placement.h"
#include "session/run_reader.h"
#include "session/step_cuts.h"
#include "smc/decide/audit.h"

static void start_episode(NestorActor *actor) {
    actor->model.step = 0;
    actor->outlier = false;
    actor->model.paths.horizon = actor->info.horizon;
    if (actor->policy)
        actor_start(&actor->actor, actor->model.batch, NK_ACT_MEAN);
}

Status actor_reset(NestorActor *actor) {
    if (actor->log)
        return BAD_INPUT((Location){actor->log->path, 0},
                         "a log holds one experiment; start the next with another log");
    start_episode(actor);
    return STATUS_OK;
}

/* Checks the policy against the run file, and loads the kernels that a belief needs. */
static Status open_model(NestorActor *actor, StoredPolicy *stored) {
    Run *run = &actor->run;
    NestorOptions *options = &actor->call.options;
    options->device = NESTOR_DEVICE_CPU;
    TRY(run_open(&actor->call.arena, options, PREFER_PRIOR, run));
    TRY(policy_bind(run, options->policy, stored));
    actor->support = observed_support_find(run->arena, &run->problem);
    if (stored->policy->spec.kind != POLICY_ATTENTION)
        return STATUS_OK;
    TRY(placement_choose(run, (ResourceRequest){0}));
    TRY(step_cuts_audit_episodes(run));
    int traits = 0;
    TRY(audit_density(run->backend, &run->problem, run->settings.seed, &traits));
    actor->model = problem_kernel_args(&run->problem,
                                       &(Memory){.arena = run->arena, .backend = run->backend}, 1);
    return STATUS_OK;
}

static void finish_opening(NestorActor *actor) {
    Arena *arena = &actor->call.arena;
    if (actor->policy) {
        Memory memory = {.arena = arena, .backend = actor->run.backend};
        const DevicePolicy *device =
            device_policy_create(&memory, actor->policy, actor->space->table);
        device_policy_upload(device);
        actor->actor = actor_create(&memory, device, 1, false);
        actor->policy_filter =
            inner_filter_for_actor(&memory, &actor->run.problem, &actor->actor, 1);
    }
    actor->model.batch = (NkBatch){0, 1, 1, actor->run.settings.seed, NK_SIMULATING, 0};
    actor->info.observation_size = actor->observations.count;
    actor->info.observation_name = actor->observations.name;
    actor->info.action_size = actor->actions.count;
    actor->info.action_name = actor->actions.name;
    actor->report_arena = arena_create_child(arena);
    start_episode(actor);
}

static Status open_policy(void *argument) {
    NestorActor *actor = argument;
    Arena *arena = &actor->call.arena;
    const NestorOptions *options = &actor->call.options;
    bool has_run = options->run_file || options->run_text;
    StoredPolicy stored;
    if (!options->policy)
        return BAD_INPUT(NOWHERE, "`act` needs a policy");
    TRY(policy_read(arena, options->policy, &stored));
    if (stored.policy->spec.kind == POLICY_ATTENTION && !has_run)
        return BAD_INPUT((Location){options->policy, 0},
                         "this policy reads a belief, which needs the model; add --run RUN.yaml");
    actor->support = stored.policy->support;
    TRY(has_run ? open_model(actor, &stored) : STATUS_OK);
    TRY(policy_without_model(options->policy, &stored, &actor->policy));
    const PolicySpec *spec = &actor->policy->spec;
    if (!actor->run.backend) {
        actor->run.backend = cpu_backend_create(arena, 1);
        actor->model.paths =
            problem_create_paths(&(Memory){.arena = arena, .backend = actor->run.backend},
                                 (NkPaths){.horizon = spec->horizon,
                                           .observation_size = spec->observation_size,
                                           .action_size = spec->actions.table.size,
                                           .interval_action = spec->interval_action},
                                 spec->variable_interval, 1);
    }
    actor->observations = stored.observations;
    actor->actions = stored.actions;
    actor->space = &spec->actions;
    actor->info.horizon = actor->model.paths.horizon;
    actor->info.unobserved_start = spec->unobserved_start;
    finish_opening(actor);
    return STATUS_OK;
}

static Status check_step(const NestorActor *actor, const double *observation, const double *applied,
                         Location location) {
    const NestorActorInfo *info = &actor->info;
    int step = actor->model.step;
    if (step >= info->horizon && !actor->lookahead)
        return BAD_INPUT(location,
                         "the episode is over after its %d actions; reset it to start another",
                         info->horizon);
    for (int i = 0; i < info->observation_size; i++) {
        if (isinf(observation[i]))
            return BAD_INPUT(location, "the observation of %s is infinite",
                             info->observation_name[i]);
        if (info->unobserved_start && step == 0 && !isnan(observation[i]))
            return BAD_INPUT(location, "nothing is observed before this policy's first action");
    }
    for (int i = 0; applied && i < info->action_size; i++) {
        if (isnan(applied[i]))
            continue;
        if (!actor->lookahead || step == 0)
            return BAD_INPUT(location, actor->lookahead
                                           ? "no action comes before the first observation"
                                           : "only an experiment takes what was applied");
        TRY(act_check_applied(&actor->run.problem, i, applied[i], location));
    }
    return observed_support_check(actor->support, actor->observations, observation, location);
}

static void choose_action(NestorActor *actor) {
    NkModelArgs *model = &actor->model;
    /* A trained policy knows no steps past its horizon, so lookahead takes those. */
    bool by_policy = actor->policy && model->step < actor->info.horizon;
    if (actor->lookahead)
        experiment_extend(actor);
    if (by_policy) {
        inner_filter_step(actor->policy_filter, model);
        actor_act(&actor->actor, &model->paths, model->step);
    }
    if (actor->lookahead)
        (by_policy ? lookahead_assess : lookahead_act)(actor->lookahead, model, model->step);
    if (actor->policy && model->step == actor->info.horizon)
        progress_note("the policy's %d steps are over, and lookahead chooses from here on",
                      model->step);
}

/* Revises the action that led to the observation, and conditions on both. */
static Status take_in(NestorActor *actor, const double *applied, Location location) {
    SCOPED_ARENA(arena);
    int before = actor->model.step - 1;
    double *proposed = ARENA_NEW(&arena, double, actor->actions.count);
    bool revises = applied && before >= 0;
    if (revises) {
        copy_doubles(proposed, actor_pending(actor), (size_t)actor->actions.count);
        experiment_apply(actor, before, applied);
    }
    Status status = experiment_observe(actor, location);
    if (status != STATUS_OK && revises)
        experiment_apply(actor, before, proposed);
    return status;
}

Status actor_step(NestorActor *actor, const double *observation, const double *applied,
                  Location location) {
    NkModelArgs *model = &actor->model;
    TRY(check_step(actor, observation, applied, location));
    context_current()->model_path = actor->run.model.source.path;
    copy_doubles(nk_observation(&model->paths, 0, model->step), observation,
                 (size_t)actor->observations.count);
    TRY(actor->lookahead ? take_in(actor, applied, location) : STATUS_OK);
    choose_action(actor);
    actor->resumed = false;
    model->step++;
    return actor->log ? experiment_log_add(actor->log, &model->paths, model->step - 1) : STATUS_OK;
}

/* Takes the log's steps again. The pending action is the log's, since other settings would now
 * choose another. */
static Status replay(NestorActor *actor, const ExperimentLog *log) {
    SCOPED_ARENA(arena);
    bool stateful = actor->run.model.state.line;
    double *nothing = ARENA_NEW(&arena, double, actor->observations.count);
    nk_fill(nothing, NAN, actor->observations.count);
    TRY(stateful ? STATUS_OK : actor_step(actor, nothing, NULL, NOWHERE));
    for (int row = 0; row < log->observed_rows; row++) {
        const double *applied =
            row < stateful ? NULL : NK_ROW(log->action, row - stateful, actor->actions.count);
        TRY(actor_step(actor, NK_ROW(log->observation, row, actor->observations.count), applied,
                       (Location){log->path, log->line[row]}));
    }
    int steps = actor->model.step - 1;
    if (log->rows > steps) {
        experiment_apply(actor, steps, NK_ROW(log->action, steps, actor->actions.count));
        lookahead_assess(actor->lookahead, &actor->model, steps);
    }
    progress_note("resuming %s after %d steps", log->path, steps);
    return STATUS_OK;
}

static Status open_experiment(void *argument) {
    NestorActor *actor = argument;
    const char *path = actor->call.options.log;
    TRY(experiment_open(actor));
    finish_opening(actor);
    if (!path)
        return STATUS_OK;
    ExperimentLog *log = NULL;
    TRY(experiment_log_open(&actor->call.arena, &actor->run.problem, path, &log));
    TRY(log->rows > 0 ? replay(actor, log) : STATUS_OK);
    actor->log = log;
    actor->resumed = log->rows > 0;
    /* A user who fills in the pending row leaves the log without one. */
    return actor->resumed && log->rows < actor->model.step
               ? experiment_log_add(log, &actor->model.paths, log->rows)
               : STATUS_OK;
}

static NestorStatus open_handle(Nestor *nestor, const NestorOptions *options,
                                Status (*open)(void *), NestorActor **opened) {
    NestorActor actor = {.call = call_of(nestor, options)};
    NestorStatus status = NESTOR_OK;
    *opened = call_open_handle(&actor.call, sizeof actor, "act", open, &status);
    return status;
}

NestorStatus nestor_actor_open(Nestor *nestor, const NestorOptions *options, NestorActor **actor) {
    return open_handle(nestor, options, open_policy, actor);
}

NestorStatus nestor_experiment_open(Nestor *nestor, const NestorOptions *options,
                                    NestorActor **actor) {
    return open_handle(nestor, options, open_experiment, actor);
}

void nestor_actor_close(NestorActor *actor) {
    call_close_handle(actor);
}

const NestorActorInfo *nestor_actor_info(const NestorActor *actor) {
    return &actor->info;
}

const char *nestor_actor_choice(const NestorActor *actor, int action, double value) {
    return action_choice_name(actor->space, action, value);
}

static Status reset(void *actor) {
    return actor_reset(actor);
}

NestorStatus nestor_actor_reset(NestorActor *actor) {
    return call_engine(actor->call.nestor, "act", reset, actor);
}

typedef struct {
    NestorActor *actor;
    const double *observation, *applied;
    double *action;
} Step;

static Status step(void *argument) {
    const Step *call = argument;
    TRY(actor_step(call->actor, call->observation, call->applied, NOWHERE));
    copy_doubles(call->action, actor_pending(call->actor), (size_t)call->actor->actions.count);
    return STATUS_OK;
}

// NOLINTBEGIN(readability-non-const-parameter): `action` is written through the Step
NestorStatus nestor_actor_step(NestorActor *actor, const double *observation, double *action) {
    return nestor_experiment_step(actor, observation, NULL, action);
}

NestorStatus nestor_experiment_step(NestorActor *actor, const double *observation,
                                    const double *applied, double *action) {
    return call_engine(actor->call.nestor, "act", step,
                       &(Step){actor, observation, applied, action});
}
// NOLINTEND(readability-non-const-parameter)
