/* `evaluate`: evaluates a policy and the baselines on fresh episodes. */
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

static bool wants(const Run *run, Baseline baseline) {
    return run->settings.evaluate.baselines & 1U << baseline;
}

typedef struct {
    const PolicySession *task;
    const Policy *policy;
} Evaluation;

static void reserve(Memory *counter, const void *context) {
    const Evaluation *evaluation = context;
    const PolicySession *task = evaluation->task;
    const Run *run = task->run;
    audit_reserve(counter, &run->problem);
    if (beliefs_are_possible(&run->problem))
        beliefs_create(counter, &run->problem, (InnerFilterKind)run->settings.train.method,
                       run->settings.evaluate.episodes);
    if (evaluation->policy)
        policy_session_assessor(task, counter, (Chooser){NK_ACT_MEAN, evaluation->policy});
    for (int i = wants(run, BASELINE_RANDOM) + wants(run, BASELINE_PRBS); i > 0; i--)
        policy_session_assessor(task, counter, (Chooser){NK_ACT_RANDOM, NULL});
    if (wants(run, BASELINE_STATIC))
        policy_session_reserve_training(task, counter, POLICY_STATIC);
}

static Workload workload_of(const PolicySession *task, const Policy *policy) {
    int scored = __builtin_popcount(task->run->settings.evaluate.baselines) + (policy != NULL);
    return (Workload){{wants(task->run, BASELINE_STATIC)
                           ? policy_session_training_work(task, POLICY_STATIC)
                           : (Work){0},
                       policy_session_scoring_work(task, scored)}};
}

static Status train_sequence(const PolicySession *task, const char *output, const Policy **policy) {
    Memory memory = {.arena = task->run->arena, .backend = task->run->backend};
    Trainer *trainer = policy_session_trainer(task, &memory, POLICY_STATIC);
    TrainingRun run = {0};
    *policy = trainer->policy;
    return training_run(task->run, trainer, output, "training the static baseline", &run);
}

static Status measure(const PolicySession *task, Chooser chooser, Entry entry, Entries *entries) {
    Arena *arena = task->run->arena;
    TRY(policy_session_assess(task, arena, chooser, arena_print(arena, "evaluating %s", entry.name),
                              &entry.assessment));
    entries->entry[entries->count++] = entry;
    return STATUS_OK;
}

static Status measure_all(const PolicySession *task, const Policy *policy, const Policy *sequence,
                          Entries *entries) {
    static const NkActing acting[] = {NK_ACT_RANDOM, NK_ACT_PRBS, NK_ACT_MEAN};
    Arena *arena = task->run->arena;
    if (policy)
        TRY(measure(task, (Chooser){NK_ACT_MEAN, policy},
                    (Entry){.name = "policy", .key = "policy", .group = "/policy"}, entries));
    for (Baseline baseline = 0; baseline < BASELINE_COUNT; baseline++) {
        if (!wants(task->run, baseline))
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

/* Computes the beliefs along the first result's episodes. A model without a density has none. */
static Status follow_beliefs(const PolicySession *task, Entries *entries) {
    const Run *run = task->run;
    int traits = 0;
    if (!beliefs_are_possible(&run->problem) ||
        audit_density(run->backend, &run->problem, run->settings.seed, &traits) != STATUS_OK)
        return STATUS_OK;
    entries->beliefs = beliefs_create(&(Memory){.arena = run->arena, .backend = run->backend},
                                      &run->problem, (InnerFilterKind)run->settings.train.method,
                                      run->settings.evaluate.episodes);
    return beliefs_follow(&entries->beliefs, &entries->entry[0].assessment.shown,
                          run->settings.seed);
}

/* Warns if a baseline beats the policy, which is the first result. */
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
    Run run;
    PolicySession task;
    StoredPolicy stored = {0};
    const char *path = NULL;
    TRY(run_open(arena, options, PREFER_PRIOR, &run));
    TRY(policy_session_open(&run, &task));
    TRY(options->policy ? policy_read(arena, options->policy, &stored) : STATUS_OK);
    const Policy *policy = stored.policy;
    TRY(policy ? policy_fit(&run, options->policy, &stored) : STATUS_OK);
    if (!policy && !run.settings.evaluate.baselines)
        return BAD_INPUT(run_place(&run, "evaluate.baselines"),
                         "there is nothing to evaluate; give --policy, or name a baseline");
    TRY(output_claim(&run, "h5", &path));
    checkpoint_keep_method(&run, path);
    TRY(placement_choose(&run, (Demand){.reserve = reserve,
                                        .context = &(Evaluation){&task, policy},
                                        .workload = workload_of(&task, policy),
                                        .sections = (const char *const[]){
                                            "time", "evaluate", "train", "islands", NULL}}));
    TRY(policy_session_audit(&task));

    const Policy *sequence = NULL;
    TRY(wants(&run, BASELINE_STATIC) ? train_sequence(&task, path, &sequence) : STATUS_OK);
    Entries entries = {0};
    TRY(measure_all(&task, policy, sequence, &entries));
    TRY(follow_beliefs(&task, &entries));
    TRY(evaluation_write(&run, path, &entries));
    if (sequence)
        saver_forget(&run, path);

    Summary summary = summary_start(arena);
    scores_heading(&summary, &run);
    for (const Entry *entry = entries.entry; entry < entries.entry + entries.count; entry++)
        scores_row(&summary, entry->key, entry->name, &entry->assessment);
    if (policy)
        report_better_baseline(&summary, &entries);
    summary_print(&summary, options, run.backend, path);
    return STATUS_OK;
}
