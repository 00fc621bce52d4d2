/* Formatting the numbers costs more than drawing them, so the root does all of the work, and
 * --device auto takes the CPU. */
#include "comm/comm.h"
#include "driver/commands.h"
#include "io/csv/episode_table.h"
#include "io/hdf5/policy_file.h"
#include "io/output.h"
#include "model/fault.h"
#include "session/placement.h"
#include "session/progress.h"
#include "session/step_cuts.h"
#include "session/summary.h"

#include <errno.h>
#include <string.h>

typedef struct {
    Episodes *episodes;
    EpisodeRecord record;
    NkFault fault;
} Simulator;

static Simulator simulator_create(const Job *job, Memory *memory, const Policy *policy) {
    int episodes = job->settings.simulate.episodes;
    int rows = episodes < EPISODES_PER_ISLAND ? episodes : EPISODES_PER_ISLAND;
    Chooser chooser = {policy ? NK_ACT_MEAN : NK_ACT_RANDOM, policy};
    return (Simulator){.episodes = episodes_create(memory, &job->problem, chooser, 1, rows, false),
                       .record = episode_record_create(memory, &job->problem, rows)};
}

typedef struct {
    const Job *job;
    const Policy *policy;
} Simulation;

static void reserve(Memory *counter, const void *context) {
    const Simulation *simulation = context;
    if (comm_is_root())
        simulator_create(simulation->job, counter, simulation->policy);
}

static void write_episodes(const Job *job, Simulator *simulator, FILE *file) {
    int episodes = job->settings.simulate.episodes;
    int most_rows = simulator->record.most_rows;
    Progress progress = progress_start("simulating", 0);
    episode_table_heading(file, &job->problem);
    for (int first = 0; first < episodes && !ferror(file); first += most_rows) {
        int rows = episodes - first < most_rows ? episodes - first : most_rows;
        episodes_run(simulator->episodes,
                     (NkBatch){first, rows, rows, job->settings.seed, NK_SIMULATING, 0});
        job->backend->download(job->backend, &simulator->fault,
                               simulator->episodes->args.model.fault, sizeof(NkFault));
        if (simulator->fault.kind != NK_NO_FAULT || job->backend->finish(job->backend) != STATUS_OK)
            break;
        episode_record_fill(&simulator->record, &job->problem, simulator->episodes);
        episode_table_rows(file, &job->problem, &simulator->record, first + 1);
        progress_update(&progress, first + rows, episodes, NULL, 0);
    }
    progress_finish(&progress);
}

static Status simulate(const Job *job, const Policy *policy, const char *path) {
    Simulator simulator =
        simulator_create(job, &(Memory){.arena = job->arena, .backend = job->backend}, policy);
    const char *draft = NULL;
    TRY(output_start(job->arena, path, &draft));
    FILE *file = fopen(draft, "we");
    bool written = file;
    if (file) {
        write_episodes(job, &simulator, file);
        written = !ferror(file);
        written &= fclose(file) == 0;
    }
    Status status = written ? fault_explain(job->backend, &job->problem, &simulator.fault)
                            : FAILED((Place){path, 0}, "cannot write: %s", strerror(errno));
    return output_finish(draft, path, job->options->force, status);
}

Status command_simulate(Arena *arena, const Options *options) {
    Job job;
    StoredPolicy stored = {0};
    const char *path = NULL;
    TRY(options->policy ? policy_read(arena, options->policy, &stored) : STATUS_OK);
    const Policy *policy = stored.policy;
    TRY(job_open(arena, options, stored.believed.count > 0 ? PREFER_BOTH : PREFER_VALUE, &job));
    TRY(episode_table_check(&job.problem));
    TRY(policy ? policy_fit(&job, options->policy, &stored) : STATUS_OK);
    TRY(output_choose_for_root(&job, "csv", &path));
    TRY(output_require_free(&job, path));
    TRY(placement_choose(&job, (Demand){.reserve = reserve,
                                        .context = &(Simulation){&job, policy},
                                        .sections = (const char *const[]){"time", NULL}}));
    TRY(step_cuts_audit_episodes(&job));
    TRY(comm_agree(comm_is_root() ? simulate(&job, policy, path) : STATUS_OK));

    Summary summary = summary_start(arena);
    int episodes = job.settings.simulate.episodes;
    summary_number(&summary, "episodes", episodes);
    summary_line(&summary, "Simulated %d episode%s of %d steps%s.", episodes,
                 episodes == 1 ? "" : "s", job.problem.horizon,
                 policy || !job.model.action.line ? "" : ", with random actions");
    summary_print(&summary, options, job.backend, path);
    return STATUS_OK;
}
