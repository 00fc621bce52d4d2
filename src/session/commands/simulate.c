/* `simulate`: writes episodes as CSV. Formatting the numbers costs more than drawing them, so the
 * root rank does all the work, and --device auto takes the CPU. */
#include "base/progress.h"
#include "comm/comm.h"
#include "io/csv/episode_table.h"
#include "io/hdf5/policy_file.h"
#include "io/output.h"
#include "model/fault.h"
#include "session/commands/commands.h"
#include "session/policy_session.h"
#include "session/run_reader.h"
#include "session/step_cuts.h"

#include <errno.h>
#include <string.h>

typedef struct {
    Episodes *episodes;
    HostEpisodes host_episodes;
    NkFault fault;
} Simulator;

static Simulator simulator_create(const Run *run, Memory *memory, ActionRule rule) {
    int episodes = run->settings.simulate.episodes;
    int rows = episodes < EPISODES_PER_ISLAND ? episodes : EPISODES_PER_ISLAND;
    return (Simulator){.episodes = episodes_create(memory, &run->problem, rule, 1, rows, false),
                       .host_episodes = host_episodes_create(memory, &run->problem, rows)};
}

typedef struct {
    const Run *run;
    ActionRule rule;
} ReserveContext;

static void reserve(Memory *counter, const void *context) {
    const ReserveContext *inputs = context;
    if (comm_is_root())
        simulator_create(inputs->run, counter, inputs->rule);
}

static void write_episodes(const Run *run, Simulator *simulator, FILE *file) {
    int episodes = run->settings.simulate.episodes;
    int max_rows = simulator->host_episodes.max_rows;
    Progress progress = progress_start("simulating", 0);
    episode_table_write_header(file, &run->problem);
    for (int first = 0; first < episodes && !ferror(file); first += max_rows) {
        int rows = episodes - first < max_rows ? episodes - first : max_rows;
        episodes_run(simulator->episodes,
                     (NkBatch){first, rows, rows, run->settings.seed, NK_SIMULATING, 0});
        run->backend->download(run->backend, &simulator->fault,
                               simulator->episodes->args.model.fault, sizeof(NkFault));
        if (simulator->fault.kind != NK_NO_FAULT || run->backend->finish(run->backend) != STATUS_OK)
            break;
        host_episodes_download(&simulator->host_episodes, &run->problem, simulator->episodes);
        episode_table_write_rows(file, &run->problem, &simulator->host_episodes, first + 1);
        progress_update(&progress, first + rows, episodes, NULL, 0);
    }
    progress_finish(&progress);
}

static Status simulate(const Run *run, ActionRule rule, const char *path) {
    Simulator simulator =
        simulator_create(run, &(Memory){.arena = run->arena, .backend = run->backend}, rule);
    const char *draft = NULL;
    TRY(output_start_draft(run->arena, path, &draft));
    FILE *file = fopen(draft, "we");
    if (file)
        write_episodes(run, &simulator, file);
    Status status = file_close(file)
                        ? fault_explain(run->backend, &run->problem, &simulator.fault)
                        : FAILED((Location){path, 0}, "cannot write: %s", strerror(errno));
    return output_publish(draft, path, run->options->force, status);
}

static ActionRule rule_of(const PolicySession *session, const StoredPolicy *stored) {
    return stored->policy ? policy_session_winner(session, stored->policy, &stored->candidates)
                          : (ActionRule){.mode = NK_ACT_RANDOM};
}

Status command_simulate(Arena *arena, const NestorOptions *options, Summary *summary) {
    Run run;
    StoredPolicy stored = {0};
    const char *path = NULL;
    TRY(options->policy ? policy_read(arena, options->policy, &stored) : STATUS_OK);
    const Policy *policy = stored.policy;
    bool may_believe = stored.belief_fields.count > 0 || stored.candidates.sizes.depth > 0;
    TRY(run_open(arena, options, may_believe ? PREFER_BOTH : PREFER_VALUE, &run));
    TRY(episode_table_check(&run.problem));
    TRY(policy ? policy_bind(&run, options->policy, &stored) : STATUS_OK);
    /* With every parameter known, lookahead has no design to seek. */
    if (stored.candidates.winner == POLICY_LOOKAHEAD && stored.candidates.fixed &&
        run.problem.unknowns == 0 && !run.model.block_line[NK_REWARD]) {
        stored.candidates.winner = stored.candidates.best_without_model;
        progress_note("%s: lookahead needs priors, so this is its %s policy", options->policy,
                      policy_kind_names[stored.candidates.winner]);
    }
    bool looks_ahead = stored.candidates.winner == POLICY_LOOKAHEAD;
    PolicySession session = {.run = &run};
    TRY(looks_ahead ? policy_session_open(&run, &session) : STATUS_OK);
    session.needs_lookahead = looks_ahead;
    if (looks_ahead)
        policy_session_add_lookahead_kernels(&session);
    else if (stored.belief_fields.count == 0)
        run.problem.kernels = KERNELS_EPISODE; /* those of training would be most of the compile */
    ActionRule rule = rule_of(&session, &stored);
    TRY(policy_session_read_design(&run, &rule));
    TRY(output_choose_for_root(&run, "csv", &path));
    TRY(output_require_absent(&run, path));
    TRY(placement_choose(&run, (ResourceRequest){.reserve = reserve,
                                                 .context = &(ReserveContext){&run, rule},
                                                 .sections = (const char *const[]){"time", NULL}}));
    TRY(looks_ahead ? policy_session_audit(&session) : step_cuts_audit_episodes(&run));
    /* The audit may have changed what lookahead needs. */
    rule = looks_ahead ? rule_of(&session, &stored) : rule;
    TRY(comm_agree(comm_is_root() ? simulate(&run, rule, path) : STATUS_OK));

    int episodes = run.settings.simulate.episodes;
    summary_number(summary, "episodes", episodes);
    summary_line(summary, "Simulated %d episode%s of %d steps%s.", episodes,
                 episodes == 1 ? "" : "s", run.problem.horizon,
                 rule.mode != NK_ACT_RANDOM || !run.model.action.line ? ""
                                                                      : ", with random actions");
    summary_finish(summary, run.backend, path);
    return STATUS_OK;
}
