/* `act`: reads an observation from each line of stdin, and prints an action. The root rank does it
 * all on the CPU, since one episode is too little work for a GPU. */
#include "comm/comm.h"
#include "cpu/cpu.h"
#include "driver/act_line.h"
#include "driver/commands.h"
#include "io/hdf5/policy_file.h"
#include "session/placement.h"
#include "session/progress.h"
#include "session/step_cuts.h"
#include "smc/decide/audit.h"
#include "smc/decide/inner_filter.h"

#include <unistd.h>

/* On the CPU, device memory is host memory, so the paths are read and written in place. */
typedef struct {
    StoredPolicy stored;
    Actor actor;
    InnerFilter *policy_filter;
    NkModelArgs model; /* model.step counts the observations since the last reset */
} Controller;

static void reset(Controller *controller) {
    controller->model.step = 0;
    actor_start(&controller->actor, controller->model.batch, NK_ACT_MEAN);
}

static void emit_action(Controller *controller) {
    NkModelArgs *model = &controller->model;
    if (model->step == model->paths.horizon) {
        progress_note("the episode is complete; send `reset` to start another");
    } else {
        inner_filter_step(controller->policy_filter, model);
        actor_act(&controller->actor, &model->paths, model->step);
        for (int i = 0; i < model->paths.action_size; i++)
            printf("%s%s", i > 0 ? "," : "",
                   text_of_number(nk_action(&model->paths, 0, model->step)[i]).text);
        putchar('\n');
    }
    model->step++;
}

/* Nothing reads a step's observation before emit_action, so a refused line changes nothing. */
static Status handle_line(Arena *arena, Controller *controller, CsvLines *lines) {
    const NkModelArgs *model = &controller->model;
    ActEpisode episode = {controller->stored.observations,
                          controller->stored.policy->spec.unobserved_start, model->step,
                          model->paths.horizon};
    ActLine line = ACT_NOTHING;
    double *observation =
        model->step <= episode.horizon ? nk_observation(&model->paths, 0, model->step) : NULL;
    TRY(act_line_read(arena, lines, episode, &line, observation));
    if (line == ACT_RESET)
        reset(controller);
    if (line == ACT_OBSERVATION)
        emit_action(controller);
    return STATUS_OK;
}

static Status serve(Arena *arena, Controller *controller) {
    CsvLines lines = csv_lines(arena, stdin, "stdin");
    if (controller->stored.policy->spec.unobserved_start && isatty(STDIN_FILENO))
        progress_note("nothing is seen before the first action; send an empty line to get it");
    int refused = 0;
    for (reset(controller); !lines.ended;) {
        Arena scratch = {0};
        if (handle_line(&scratch, controller, &lines) != STATUS_OK) {
            fprintf(stderr, "%s\n", error_message());
            refused++;
        }
        arena_release(&scratch);
        if (fflush(stdout) != 0)
            return FAILED(NOWHERE, "cannot write the action to stdout");
    }
    if (refused > 0)
        return BAD_INPUT(NOWHERE, "%d line%s refused, and got no action", refused,
                         refused == 1 ? " was" : "s were");
    return STATUS_OK;
}

/* Checks the policy against the run file, and loads the kernels that a belief needs. */
static Status open_model(Arena *arena, const Options *options, const StoredPolicy *stored,
                         Run *run) {
    Options *run_options = (Options *)arena_copy(arena, options, sizeof *options);
    run_options->operands = (Names){1, &run_options->run_file};
    run_options->device = DEVICE_CPU;
    TRY(run_open(arena, run_options, PREFER_PRIOR, run));
    TRY(policy_bind(run, options->operands.name[0], stored));
    if (stored->policy->spec.kind != POLICY_ATTENTION)
        return STATUS_OK;
    TRY(placement_choose(run, (ResourceRequest){0}));
    TRY(step_cuts_audit_episodes(run));
    int traits = 0;
    return audit_density(run->backend, &run->problem, run->settings.seed, &traits);
}

static Status check_options(const Options *options) {
    if (options->operands.count != 1)
        return BAD_INPUT(NOWHERE, "`act` takes one policy, as in `nestor act pendulum.train.h5`");
    if (options->json || options->device == DEVICE_GPU)
        return BAD_INPUT(
            NOWHERE,
            "`act` runs on the CPU and prints only actions; leave out --json and --device");
    if (!options->run_file && options->assignments.count > 0)
        return BAD_INPUT(NOWHERE, "--set and --seed change a run file; give one with --run");
    return STATUS_OK;
}

Status command_act(Arena *arena, const Options *options) {
    TRY(check_options(options));
    Controller controller = {0};
    TRY(policy_read(arena, options->operands.name[0], &controller.stored));
    const Policy *policy = controller.stored.policy;
    const PolicySpec *spec = &policy->spec;
    if (spec->kind == POLICY_ATTENTION && !options->run_file)
        return BAD_INPUT((Location){options->operands.name[0], 0},
                         "this policy reads a belief, which needs the model; add --run RUN.yaml");
    Run run = {0};
    TRY(options->run_file ? open_model(arena, options, &controller.stored, &run) : STATUS_OK);

    Memory memory = {.arena = arena,
                     .backend = run.backend ? run.backend : cpu_backend_create(arena, 1)};
    const DevicePolicy *device =
        device_policy_create(&memory, policy, spec->range, spec->action_size);
    device_policy_upload(device);
    controller.actor = actor_create(&memory, device, 1, false);
    controller.policy_filter = inner_filter_for_actor(&memory, &run.problem, &controller.actor, 1);
    if (controller.policy_filter)
        controller.model = problem_kernel_args(&run.problem, &memory, 1);
    else
        controller.model.paths =
            problem_create_paths(&memory,
                                 (NkPaths){.horizon = spec->horizon,
                                           .observation_size = spec->observation_size,
                                           .action_size = spec->action_size,
                                           .interval_action = spec->interval_action},
                                 spec->variable_interval, 1);
    controller.model.batch = (NkBatch){0, 1, 1, run.settings.seed, NK_SIMULATING, 0};
    return comm_agree(comm_is_root() ? serve(arena, &controller) : STATUS_OK);
}
