/* The public functions that act on a trained policy. Each rank runs its own copy on the CPU, since
 * one episode is too little work for a GPU. */
#include "base/doubles.h"
#include "base/progress.h"
#include "comm/comm.h"
#include "cpu/cpu.h"
#include "io/csv/act_line.h"
#include "io/hdf5/policy_file.h"
#include "session/call.h"
#include "session/placement.h"
#include "session/run_reader.h"
#include "session/step_cuts.h"
#include "smc/decide/audit.h"
#include "smc/decide/inner_filter.h"

#include <unistd.h>

/* On the CPU, device memory is host memory, so the paths are read and written in place. */
struct NestorActor {
    Call call;
    Run run;
    NestorActorInfo info;
    StoredPolicy stored;
    Actor actor;
    InnerFilter *policy_filter;
    NkModelArgs model; /* model.step counts the observations since the last reset */
};

static Status reset(void *argument) {
    NestorActor *actor = argument;
    actor->model.step = 0;
    actor_start(&actor->actor, actor->model.batch, NK_ACT_MEAN);
    return STATUS_OK;
}

/* Checks the policy against the run file, and loads the kernels that a belief needs. */
static Status open_model(NestorActor *actor) {
    Run *run = &actor->run;
    NestorOptions *options = &actor->call.options;
    options->device = NESTOR_DEVICE_CPU;
    TRY(run_open(&actor->call.arena, options, PREFER_PRIOR, run));
    TRY(policy_bind(run, options->policy, &actor->stored));
    actor->stored.policy->support = observed_support_find(run->arena, &run->problem);
    if (actor->stored.policy->spec.kind != POLICY_ATTENTION)
        return STATUS_OK;
    TRY(placement_choose(run, (ResourceRequest){0}));
    TRY(step_cuts_audit_episodes(run));
    int traits = 0;
    return audit_density(run->backend, &run->problem, run->settings.seed, &traits);
}

static Status open_actor(void *argument) {
    NestorActor *actor = argument;
    Arena *arena = &actor->call.arena;
    const NestorOptions *options = &actor->call.options;
    const Run *run = &actor->run;
    bool has_run = options->run_file || options->run_text;
    if (!options->policy)
        return BAD_INPUT(NOWHERE, "`act` needs a policy");
    TRY(policy_read(arena, options->policy, &actor->stored));
    const Policy *policy = actor->stored.policy;
    const PolicySpec *spec = &policy->spec;
    if (spec->kind == POLICY_ATTENTION && !has_run)
        return BAD_INPUT((Location){options->policy, 0},
                         "this policy reads a belief, which needs the model; add --run RUN.yaml");
    TRY(has_run ? open_model(actor) : STATUS_OK);

    Memory memory = {.arena = arena,
                     .backend = run->backend ? run->backend : cpu_backend_create(arena, 1)};
    const DevicePolicy *device = device_policy_create(&memory, policy, spec->actions.table);
    device_policy_upload(device);
    actor->actor = actor_create(&memory, device, 1, false);
    actor->policy_filter = inner_filter_for_actor(&memory, &run->problem, &actor->actor, 1);
    if (actor->policy_filter)
        actor->model = problem_kernel_args(&run->problem, &memory, 1);
    else
        actor->model.paths =
            problem_create_paths(&memory,
                                 (NkPaths){.horizon = spec->horizon,
                                           .observation_size = spec->observation_size,
                                           .action_size = spec->actions.table.size,
                                           .interval_action = spec->interval_action},
                                 spec->variable_interval, 1);
    actor->model.batch = (NkBatch){0, 1, 1, run->settings.seed, NK_SIMULATING, 0};
    actor->info = (NestorActorInfo){spec->observation_size,     spec->actions.table.size,
                                    actor->model.paths.horizon, actor->stored.observations.name,
                                    actor->stored.actions.name, spec->unobserved_start};
    return reset(actor);
}

NestorStatus nestor_actor_open(Nestor *nestor, const NestorOptions *options, NestorActor **opened) {
    NestorActor actor = {.call = call_of(nestor, options)};
    NestorStatus status = NESTOR_OK;
    *opened = call_open_handle(&actor.call, sizeof actor, "act", open_actor, &status);
    return status;
}

void nestor_actor_close(NestorActor *actor) {
    call_close_handle(actor);
}

const NestorActorInfo *nestor_actor_info(const NestorActor *actor) {
    return &actor->info;
}

const char *nestor_actor_choice(const NestorActor *actor, int action, double value) {
    return action_choice_name(&actor->stored.policy->spec.actions, action, value);
}

NestorStatus nestor_actor_reset(NestorActor *actor) {
    return call_engine(actor->call.nestor, "act", reset, actor);
}

/* Returns the action for the observation that has been stored at the current step. */
static const double *advance(NestorActor *actor) {
    NkModelArgs *model = &actor->model;
    context_current()->model_path = actor->run.model.source.path;
    inner_filter_step(actor->policy_filter, model);
    actor_act(&actor->actor, &model->paths, model->step);
    return nk_action(&model->paths, 0, model->step++);
}

typedef struct {
    NestorActor *actor;
    const double *observation;
    double *action;
} Step;

static Status step(void *argument) {
    const Step *call = argument;
    const NkModelArgs *model = &call->actor->model;
    const NestorActorInfo *info = &call->actor->info;
    if (model->step >= info->horizon)
        return BAD_INPUT(NOWHERE,
                         "the episode is over after its %d actions; reset it to start another",
                         info->horizon);
    for (int i = 0; i < info->observation_size; i++) {
        if (isinf(call->observation[i]))
            return BAD_INPUT(NOWHERE, "the observation of %s is infinite",
                             info->observation_name[i]);
        if (info->unobserved_start && model->step == 0 && !isnan(call->observation[i]))
            return BAD_INPUT(NOWHERE, "nothing is observed before this policy's first action");
    }
    TRY(observed_support_check(call->actor->stored.policy->support,
                               call->actor->stored.observations, call->observation, NOWHERE));
    copy_doubles(nk_observation(&model->paths, 0, model->step), call->observation,
                 (size_t)info->observation_size);
    copy_doubles(call->action, advance(call->actor), (size_t)info->action_size);
    return STATUS_OK;
}

// NOLINTNEXTLINE(readability-non-const-parameter): written through the Step
NestorStatus nestor_actor_step(NestorActor *actor, const double *observation, double *action) {
    return call_engine(actor->call.nestor, "act", step, &(Step){actor, observation, action});
}

/* Nothing reads a step's observation before `advance`, so a refused line changes nothing. */
static Status answer_line(Arena *arena, NestorActor *actor, CsvLines *lines, FILE *output) {
    NkModelArgs *model = &actor->model;
    ActEpisode episode = {actor->stored.observations, actor->info.unobserved_start, model->step,
                          actor->info.horizon};
    ActLine line = ACT_NOTHING;
    double *observation =
        model->step <= episode.horizon ? nk_observation(&model->paths, 0, model->step) : NULL;
    TRY(act_line_read(arena, lines, episode, &line, observation));
    if (line != ACT_OBSERVATION)
        return line == ACT_RESET ? reset(actor) : STATUS_OK;
    TRY(observed_support_check(actor->stored.policy->support, actor->stored.observations,
                               observation, lines->location));
    if (model->step == episode.horizon) {
        progress_note("the episode is complete; send `reset` to start another");
        model->step++;
        return STATUS_OK;
    }
    const double *action = advance(actor);
    for (int i = 0; i < actor->info.action_size; i++)
        fprintf(output, "%s%s", i > 0 ? "," : "",
                action_text(arena, &actor->stored.policy->spec.actions, i, action[i]));
    fputc('\n', output);
    return STATUS_OK;
}

typedef struct {
    NestorActor *actor;
    FILE *input, *output;
    Arena arena;
} Service;

static Status serve_lines(Service *service) {
    const NestorSetup *setup = &context_current()->setup;
    CsvLines lines = csv_lines(&service->arena, service->input, "stdin");
    if (service->actor->info.unobserved_start && isatty(fileno(service->input)))
        progress_note("nothing is observed before the first action; send an empty line to get it");
    int refused = 0;
    while (!lines.ended) {
        SCOPED_ARENA(scratch);
        bool answered = answer_line(&scratch, service->actor, &lines, service->output) == STATUS_OK;
        refused += !answered;
        if (!answered && setup->log)
            setup->log(setup->user, NESTOR_ERROR, error_message());
        if (fflush(service->output) != 0)
            return FAILED(NOWHERE, "cannot write the action to stdout");
    }
    if (refused > 0)
        return BAD_INPUT(NOWHERE, "%d line%s refused, and got no action", refused,
                         refused == 1 ? " was" : "s were");
    return STATUS_OK;
}

static Status serve(void *service) {
    return comm_agree(comm_is_root() ? serve_lines(service) : STATUS_OK);
}

NestorStatus nestor_actor_serve(NestorActor *actor, FILE *input, FILE *output) {
    Service service = {actor, input, output, {0}};
    return call_release(actor->call.nestor, &service.arena,
                        call_engine(actor->call.nestor, "act", serve, &service));
}
