/* `evaluate`: evaluates a policy and the baselines on fresh episodes. */
#include "config/defaults.h"
#include "io/checkpoint.h"
#include "io/hdf5/evaluation_file.h"
#include "io/hdf5/policy_file.h"
#include "io/output.h"
#include "session/commands/commands.h"
#include "session/evaluation_report.h"
#include "session/fixed_design.h"
#include "session/run_reader.h"
#include "smc/decide/audit.h"

static bool has_baseline(const Run *run, Baseline baseline) {
    return run->settings.evaluate.baselines & 1U << baseline;
}

typedef struct {
    const PolicySession *session;
    const StoredPolicy *stored;
    ActionRule given; /* its design is NULL unless the user has given one */
} ReserveContext;

static void reserve(Memory *counter, const void *context) {
    const ReserveContext *inputs = context;
    const PolicySession *session = inputs->session;
    const Run *run = session->run;
    audit_reserve(counter, &run->problem);
    if (beliefs_are_possible(&run->problem))
        beliefs_create(counter, &run->problem, (InnerFilterKind)run->settings.train.method,
                       run->settings.evaluate.episodes);
    const StoredPolicy *stored = inputs->stored;
    if (stored->policy)
        policy_session_reserve_evaluation(
            session, counter, policy_session_winner(session, stored->policy, &stored->candidates));
    if (inputs->given.design)
        policy_session_reserve_evaluation(session, counter, inputs->given);
    if (has_baseline(run, BASELINE_LOOKAHEAD))
        policy_session_reserve_evaluation(
            session, counter, policy_session_lookahead(session, run->arena, (LookaheadSizes){0}));
    for (int i = has_baseline(run, BASELINE_RANDOM) + has_baseline(run, BASELINE_PRBS); i > 0; i--)
        policy_session_reserve_evaluation(session, counter, (ActionRule){.mode = NK_ACT_RANDOM});
    if (has_baseline(run, BASELINE_STATIC))
        policy_session_reserve_training(session, counter, POLICY_STATIC);
}

static Workload workload_of(const PolicySession *session, bool has_policy, bool looks_ahead) {
    const Run *run = session->run;
    int policies = __builtin_popcount(run->settings.evaluate.baselines) + has_policy;
    Work training = has_baseline(run, BASELINE_STATIC)
                        ? policy_session_training_work(session, POLICY_STATIC)
                        : (Work){0};
    Work lookahead = looks_ahead
                         ? policy_session_lookahead_work(session, run->settings.evaluate.episodes)
                         : (Work){0};
    return (Workload){{training.core_seconds > lookahead.core_seconds ? training : lookahead,
                       policy_session_evaluation_work(session, policies)}};
}

static Status evaluate(const PolicySession *session, ActionRule rule, const char *name,
                       bool is_baseline, EvaluationResults *results) {
    Arena *arena = session->run->arena;
    EvaluatedPolicy *result = &results->policy[results->count++];
    result->name = name;
    result->key = arena_printf(arena, is_baseline ? "baselines.%s" : "%s", name);
    result->group = arena_printf(arena, is_baseline ? "/baselines/%s" : "/%s", name);
    EvaluationRequest request = {arena_printf(arena, "evaluating %s", name),
                                 session->run->settings.evaluate.episodes, false};
    return policy_session_evaluate(session, arena, rule, request, &result->assessment);
}

static Status evaluate_all(const PolicySession *session, const StoredPolicy *stored,
                           const Policy *static_policy, EvaluationResults *results) {
    const ActionRule rules[BASELINE_COUNT] = {
        {.mode = NK_ACT_RANDOM},
        {.mode = NK_ACT_PRBS},
        {NK_ACT_MEAN, .policy = static_policy},
        policy_session_lookahead(session, session->run->arena, stored->candidates.sizes)};
    if (stored->policy)
        TRY(evaluate(session, policy_session_winner(session, stored->policy, &stored->candidates),
                     "policy", false, results));
    for (Baseline baseline = 0; baseline < BASELINE_COUNT; baseline++)
        if (has_baseline(session->run, baseline))
            TRY(evaluate(session, rules[baseline], baseline_names[baseline], true, results));
    return STATUS_OK;
}

/* Computes the beliefs along the first result's episodes. A model without a density has none. */
static Status filter_beliefs(const PolicySession *session, EvaluationResults *results) {
    const Run *run = session->run;
    int traits = 0;
    if (!beliefs_are_possible(&run->problem) ||
        audit_density(run->backend, &run->problem, run->settings.seed, &traits) != STATUS_OK)
        return STATUS_OK;
    results->beliefs = beliefs_create(&(Memory){.arena = run->arena, .backend = run->backend},
                                      &run->problem, (InnerFilterKind)run->settings.train.method,
                                      run->settings.evaluate.episodes);
    return beliefs_compute(&results->beliefs, &results->policy[0].assessment.examples,
                           run->settings.seed);
}

/* Warns if a baseline beats the policy, which is the first result. With many episodes even a tiny
 * difference is significant, so it must also exceed 2%. */
static void report_better_baseline(Summary *summary, const EvaluationResults *results) {
    Estimate policy = results->policy[0].assessment.value;
    const EvaluatedPolicy *best = NULL;
    double max_shortfall = 0;
    for (int i = 1; i < results->count; i++) {
        Estimate baseline = results->policy[i].assessment.value;
        double shortfall = (baseline.mean - policy.mean) *
                           (results->policy[i].assessment.goal == GOAL_VARIANCE ? -1 : 1);
        double margin = fmax(3 * hypot(policy.standard_error, baseline.standard_error),
                             0.02 * fabs(baseline.mean));
        if (shortfall > margin && shortfall > max_shortfall) {
            best = &results->policy[i];
            max_shortfall = shortfall;
        }
    }
    if (!best)
        return;
    summary_text(summary, "policy.beaten_by", best->name);
    summary_line(summary,
                 "\nThe policy scores %.3g worse than the %s baseline, so its training probably "
                 "ended early or in a\n"
                 "local optimum. Train again with another --seed, more train.iterations, or "
                 "train.policy.kind: auto.",
                 max_shortfall, best->name);
}

Status command_evaluate(Arena *arena, const NestorOptions *options, Summary *summary) {
    Run run;
    PolicySession session;
    StoredPolicy stored = {0};
    const char *path = NULL;
    TRY(run_open(arena, options, PREFER_PRIOR, &run));
    TRY(policy_session_open(&run, &session));
    session.wants_curve = true;
    TRY(options->policy ? policy_read(arena, options->policy, &stored) : STATUS_OK);
    const Policy *policy = stored.policy;
    TRY(policy ? policy_bind(&run, options->policy, &stored) : STATUS_OK);
    ActionRule given = {0};
    TRY(policy_session_read_design(&run, &given));
    bool has_policy = policy || given.design;
    if (!has_policy && !run.settings.evaluate.baselines)
        return BAD_INPUT(
            run_location(&run, "evaluate.baselines"),
            "there is nothing to evaluate; give --policy or --design, or name a baseline");
    bool policy_looks_ahead = policy && stored.candidates.winner == POLICY_LOOKAHEAD;
    bool looks_ahead = policy_looks_ahead || has_baseline(&run, BASELINE_LOOKAHEAD);
    if (looks_ahead) {
        policy_session_add_lookahead_kernels(&session);
        defaults_for_lookahead(&run.settings);
    }
    /* `all` stands for those baselines that the model admits. */
    session.needs_lookahead =
        policy_looks_ahead ||
        (looks_ahead && run.settings.evaluate.baselines != (1U << BASELINE_COUNT) - 1);
    TRY(output_claim(&run, "h5", &path));
    checkpoint_keep_method(&run, path);
    TRY(placement_choose(
        &run, (ResourceRequest){.reserve = reserve,
                                .context = &(ReserveContext){&session, &stored, given},
                                .workload = workload_of(&session, has_policy, looks_ahead),
                                .sections = (const char *const[]){"time", "evaluate", "train",
                                                                  "islands", NULL}}));
    TRY(policy_session_audit(&session));
    if (has_baseline(&run, BASELINE_LOOKAHEAD) &&
        policy_session_admit_lookahead(&session) != STATUS_OK)
        run.settings.evaluate.baselines &= ~(1U << BASELINE_LOOKAHEAD);
    policy_session_count_failures(&session);

    const Policy *static_policy = NULL;
    if (has_baseline(&run, BASELINE_STATIC)) {
        TRY(fixed_design_train(&session, 1, path, &static_policy));
        TRY(fixed_design_refine(&session, &static_policy));
    }
    EvaluationResults results = {0};
    TRY(given.design ? evaluate(&session, given, "policy", false, &results) : STATUS_OK);
    TRY(evaluate_all(&session, &stored, static_policy, &results));
    TRY(filter_beliefs(&session, &results));
    TRY(evaluation_write(&run, path, &results));
    if (static_policy)
        checkpoint_remove(&run, path);

    evaluation_report_heading(summary, &run);
    for (const EvaluatedPolicy *result = results.policy; result < results.policy + results.count;
         result++)
        evaluation_report_row(summary, &run, result->key, result->name, &result->assessment);
    evaluation_report_accuracy(summary, &run, &results.policy[0].assessment);
    if (policy) {
        summary_text(summary, "policy.kind", policy_kind_names[stored.candidates.winner]);
        report_better_baseline(summary, &results);
    }
    if (given.design)
        summary_text(summary, "policy.kind", policy_kind_names[POLICY_STATIC]);
    policy_session_report_failures(&session, summary);
    summary_finish(summary, run.backend, path);
    return STATUS_OK;
}
