#include "driver/commands.h"
#include "io/checkpoint.h"
#include "io/hdf5/evaluation_file.h"
#include "io/hdf5/policy_file.h"
#include "io/output.h"
#include "io/training_checkpoint.h"
#include "session/policy_session.h"
#include "session/scores.h"
#include "session/training_run.h"
#include "smc/decide/audit.h"

static bool wants(const Job *job, Baseline baseline) {
    return job->settings.evaluate.baselines & 1U << baseline;
}

typedef struct {
    const Task *task;
    const Policy *policy;
} Evaluation;

static void reserve(Memory *counter, const void *context) {
    const Evaluation *evaluation = context;
    const Task *task = evaluation->task;
    const Job *job = task->job;
    audit_reserve(counter, &job->problem);
    if (beliefs_are_possible(&job->problem))
        beliefs_create(counter, &job->problem, (FilterKind)job->settings.train.method,
                       job->settings.evaluate.episodes);
    if (evaluation->policy)
        task_assessor(task, counter, (Chooser){NK_ACT_MEAN, evaluation->policy});
    for (int i = wants(job, BASELINE_RANDOM) + wants(job, BASELINE_PRBS); i > 0; i--)
        task_assessor(task, counter, (Chooser){NK_ACT_RANDOM, NULL});
    if (wants(job, BASELINE_STATIC))
        task_reserve_training(task, counter, POLICY_STATIC);
}

static Workload workload_of(const Task *task, const Policy *policy) {
    int scored = __builtin_popcount(task->job->settings.evaluate.baselines) + (policy != NULL);
    return (Workload){
        {wants(task->job, BASELINE_STATIC) ? task_training_work(task, POLICY_STATIC) : (Work){0},
         task_scoring_work(task, scored)}};
}

static Status train_sequence(const Task *task, const char *output, const Policy **policy) {
    Memory memory = {.arena = task->job->arena, .backend = task->job->backend};
    Trainer *trainer = task_trainer(task, &memory, POLICY_STATIC);
    TrainingRun run = {0};
    *policy = trainer->policy;
    return training_run(task->job, trainer, output, "training the static baseline", &run);
}

static Status measure(const Task *task, Chooser chooser, Entry entry, Entries *entries) {
    Arena *arena = task->job->arena;
    TRY(task_assess(task, arena, chooser, arena_print(arena, "evaluating %s", entry.name),
                    &entry.assessment));
    entries->entry[entries->count++] = entry;
    return STATUS_OK;
}

static Status measure_all(const Task *task, const Policy *policy, const Policy *sequence,
                          Entries *entries) {
    static const NkActing acting[] = {NK_ACT_RANDOM, NK_ACT_PRBS, NK_ACT_MEAN};
    Arena *arena = task->job->arena;
    if (policy)
        TRY(measure(task, (Chooser){NK_ACT_MEAN, policy},
                    (Entry){.name = "policy", .key = "policy", .group = "/policy"}, entries));
    for (Baseline baseline = 0; baseline < BASELINE_COUNT; baseline++) {
        if (!wants(task->job, baseline))
            continue;
        const char *name = baseline_names[baseline];
        Chooser chooser = {acting[baseline], baseline == BASELINE_STATIC ? sequence : NULL};
        TRY(measure(task, chooser,
                    (Entry){.name = name,
                            .key = arena_print(arena, "baselines.%s", name),
                            .group = arena_print(arena, "/baselines/%s", name)},
                    entries));
    }
    return STATUS_OK;
}

/* Along the first entry's episodes. A model without a density has none. */
static Status follow_beliefs(const Task *task, Entries *entries) {
    const Job *job = task->job;
    int traits = 0;
    if (!beliefs_are_possible(&job->problem) ||
        audit_density(job->backend, &job->problem, job->settings.seed, &traits) != STATUS_OK)
        return STATUS_OK;
    entries->beliefs =
        beliefs_create(&(Memory){.arena = job->arena, .backend = job->backend}, &job->problem,
                       (FilterKind)job->settings.train.method, job->settings.evaluate.episodes);
    return beliefs_follow(&entries->beliefs, &entries->entry[0].assessment.shown,
                          job->settings.seed);
}

/* The policy is the first entry. */
static void report_better_baseline(Summary *summary, const Entries *entries) {
    const Entry *best = NULL;
    double most = 0;
    for (const Entry *entry = entries->entry + 1; entry < entries->entry + entries->count;
         entry++) {
        double shortfall = scores_shortfall(&entries->entry[0].assessment, &entry->assessment);
        best = shortfall > most ? entry : best;
        most = fmax(most, shortfall);
    }
    if (!best)
        return;
    summary_text(summary, "policy.beaten_by", best->name);
    summary_line(summary,
                 "\nThe policy scores %.3g less than the %s baseline, so its training probably "
                 "ended early or in a\n"
                 "local optimum. Train again with another --seed, more train.iterations, or "
                 "train.policy.kind: static.",
                 most, best->name);
}

Status command_evaluate(Arena *arena, const Options *options) {
    Job job;
    Task task;
    StoredPolicy stored = {0};
    const char *path = NULL;
    TRY(job_open(arena, options, PREFER_PRIOR, &job));
    TRY(task_open(&job, &task));
    TRY(options->policy ? policy_read(arena, options->policy, &stored) : STATUS_OK);
    const Policy *policy = stored.policy;
    TRY(policy ? policy_fit(&job, options->policy, &stored) : STATUS_OK);
    if (!policy && !job.settings.evaluate.baselines)
        return BAD_INPUT(job_place(&job, "evaluate.baselines"),
                         "there is nothing to evaluate; give --policy, or name a baseline");
    TRY(output_claim(&job, "h5", &path));
    checkpoint_keep_method(&job, path);
    TRY(placement_choose(&job, (Demand){.reserve = reserve,
                                        .context = &(Evaluation){&task, policy},
                                        .workload = workload_of(&task, policy),
                                        .sections = (const char *const[]){
                                            "time", "evaluate", "train", "islands", NULL}}));
    TRY(task_audit(&task));

    const Policy *sequence = NULL;
    TRY(wants(&job, BASELINE_STATIC) ? train_sequence(&task, path, &sequence) : STATUS_OK);
    Entries entries = {0};
    TRY(measure_all(&task, policy, sequence, &entries));
    TRY(follow_beliefs(&task, &entries));
    TRY(evaluation_write(&job, path, &entries));
    if (sequence)
        saver_forget(&job, path);

    Summary summary = summary_start(arena);
    scores_heading(&summary, &job);
    for (const Entry *entry = entries.entry; entry < entries.entry + entries.count; entry++)
        scores_row(&summary, entry->key, entry->name, &entry->assessment);
    if (policy)
        report_better_baseline(&summary, &entries);
    summary_print(&summary, options, job.backend, path);
    return STATUS_OK;
}
