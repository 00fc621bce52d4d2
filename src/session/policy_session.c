#include "session/policy_session.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "comm/interruption.h"
#include "comm/meter.h"
#include "config/defaults.h"
#include "io/csv/design_table.h"
#include "session/step_cuts.h"
#include "smc/decide/audit.h"

/* The other stage rewards, and the linear methods, see only the fields of an observation. */
static Status require_realised_reward(const Run *run) {
    static const char cause[] = "DONE depends on an unknown or on the hidden state";
    if (inner_filter_is_linear((InnerFilterKind)run->settings.train.method))
        return BAD_INPUT(run_location(run, "train.method"),
                         "%s, and the method %s cannot learn from that; use smc2", cause,
                         train_method_names[run->settings.train.method]);
    int reward = run->settings.train.stage_reward;
    if (reward != STAGE_REWARD_AUTO && reward != NK_REWARD_REALISED)
        return BAD_INPUT(run_location(run, "train.stage_reward"),
                         "%s, and only the realised stage reward counts that; use auto", cause);
    return STATUS_OK;
}

Status policy_session_audit(PolicySession *session) {
    Run *run = session->run;
    const Settings *settings = &run->settings;
    bool control = settings->train.objective == GOAL_REWARD;
    TRY(step_cuts_audit_episodes(run));
    if (session->needs_lookahead || settings->train.policy_kind == POLICY_AUTO) {
        Status status = policy_session_admit_lookahead(session);
        session->admits_lookahead = status == STATUS_OK;
        TRY(session->needs_lookahead ? status : STATUS_OK);
    }
    if (control && settings->train.policy_kind != POLICY_ATTENTION)
        return audit_simulation(run->backend, &run->problem, settings->seed);
    int traits = 0;
    TRY(audit_density(run->backend, &run->problem, settings->seed, &traits));
    if (control)
        return STATUS_OK;
    session->informative_ending = traits & NK_INFORMATIVE_ENDING;
    session->gaussian = !(traits & NK_NOT_GAUSSIAN) && !session->informative_ending;
    bool hidden = problem_hidden_size(&run->problem) > 0;
    session->deterministic_state = hidden && !(traits & NK_HAS_LATENT_NOISE);
    if (session->deterministic_state)
        defaults_for_noiseless_state(&run->settings);
    if (hidden && !session->deterministic_state && settings->train.method != INNER_FILTER_JITTERED)
        return BAD_INPUT(run_location(run, "train.method"),
                         "with both STATE and OBSERVE the state is hidden, and the method %s "
                         "then needs INITIAL and TRANSITION to have no noise; use npf",
                         train_method_names[settings->train.method]);
    TRY(session->informative_ending ? require_realised_reward(run) : STATUS_OK);
    if (!(traits & (NK_INFORMATIVE | NK_INFORMATIVE_ENDING)) && !session->quiet)
        progress_note("in trial episodes, nothing that was seen depended on an unknown parameter");
    if (settings->train.method == INNER_FILTER_LINEAR && !session->gaussian)
        return BAD_INPUT(run_location(run, "train.method"),
                         "the method %s needs normal or lognormal noise whose sd does not depend "
                         "on the unknowns; use smc2",
                         train_method_names[settings->train.method]);
    if (run->settings.train.stage_reward == NK_REWARD_GAUSSIAN && !session->gaussian)
        return BAD_INPUT(run_location(run, "train.stage_reward"),
                         "the gaussian stage reward needs normal noise whose sd does not depend on "
                         "the unknowns; use auto");
    return STATUS_OK;
}

void policy_session_count_failures(const PolicySession *session) {
    Run *run = session->run;
    Memory memory = {.arena = run->arena, .backend = run->backend};
    run->problem.failed_integrations = DEVICE_ARRAY(&memory, int64_t, 1, 1);
}

void policy_session_report_failures(const PolicySession *session, Summary *summary) {
    const Run *run = session->run;
    int64_t own = 0;
    run->backend->download(run->backend, &own, run->problem.failed_integrations, sizeof own);
    double count = (double)own;
    comm_allreduce_sum(&count, 1);
    if (count == 0)
        return;
    summary_number(summary, "invalid.integrations", count);
    summary_line(summary,
                 "\n%s:%d: RATE could not be integrated %.0f times, for proposed or sampled "
                 "parameters.\nThose got no weight, as if the prior ruled them out.",
                 run->model.source.path, run->model.block_line[NK_RATE], count);
}

PolicySpec policy_session_spec(const PolicySession *session, PolicyKind kind) {
    const Run *run = session->run;
    const Settings *given = &run->settings;
    const Problem *problem = &run->problem;
    return (PolicySpec){.kind = kind,
                        .shape = given->train.shape,
                        .observation_size = model_observed(&run->model)->elements.count,
                        .horizon = problem->horizon,
                        .actions = problem->actions,
                        .variable_interval = problem->variable_interval,
                        .interval_action = problem->interval_action,
                        .unobserved_start = run->model.block_line[NK_OBSERVE] &&
                                            !(run->model.state.line && problem->observe_start),
                        .attention = given->train.attention};
}

Trainer *policy_session_trainer(const PolicySession *session, Memory *memory, PolicyKind kind) {
    const Run *run = session->run;
    const Settings *given = &run->settings;
    bool automatic = given->train.stage_reward == STAGE_REWARD_AUTO;
    NkStageReward default_reward =
        session->informative_ending || given->train.objective == GOAL_VARIANCE ? NK_REWARD_REALISED
        : session->gaussian                                                    ? NK_REWARD_GAUSSIAN
                                                                               : NK_REWARD_AVERAGED;
    TrainSettings *settings = ARENA_NEW(memory->arena, TrainSettings, 1);
    *settings = (TrainSettings){
        .goal = (Goal)given->train.objective,
        .filter = (InnerFilterKind)given->train.method,
        .iterations = given->train.iterations,
        .trajectories = given->train.trajectories,
        .particles = given->train.particles,
        .moves = given->train.moves,
        .island_size = given->islands.size,
        .interaction = (Interaction)given->islands.interaction,
        .resampling = {(NkResamplingScheme)given->islands.resampling,
                       given->islands.metropolis_steps},
        .threshold = given->islands.threshold,
        .tempering = given->train.tempering,
        .slew_penalty = given->train.slew_penalty,
        .learning_rate = given->train.learning_rate,
        .initial_noise = given->train.noise.first,
        .final_noise = given->train.noise.last,
        .stage_reward = automatic ? default_reward : (NkStageReward)given->train.stage_reward,
        .check_stage_reward = automatic,
        .common_noise = given->train.common_noise,
        .conditional = given->train.conditional,
        .backward = given->train.backward,
        .seed = given->seed};
    return trainer_create(memory, &run->problem, settings, policy_session_spec(session, kind),
                          settings->particles > 1 ? nested_objective : episodic_objective);
}

ActionRule policy_session_lookahead(const PolicySession *session, Arena *arena,
                                    LookaheadSizes sizes) {
    const Problem *problem = &session->run->problem;
    const Settings *given = &session->run->settings;
    LookaheadSizes set = given->train.lookahead;
    sizes = (LookaheadSizes){set.particles ? set.particles : sizes.particles,
                             set.depth ? set.depth : sizes.depth,
                             set.candidates ? set.candidates : sizes.candidates,
                             set.scenarios ? set.scenarios : sizes.scenarios};
    LookaheadSettings *settings = ARENA_NEW(arena, LookaheadSettings, 1);
    *settings = (LookaheadSettings){.goal = (Goal)given->train.objective,
                                    .random_state = problem_hidden_size(problem) > 0 &&
                                                    problem->model->has_state_noise &&
                                                    !session->deterministic_state,
                                    .slew_penalty = given->train.slew_penalty,
                                    .sizes = sizes};
    if (settings->goal == GOAL_VARIANCE)
        settings->features = features_for_variance(arena, problem);
    else if (settings->goal != GOAL_REWARD && problem_has_nuisance(problem))
        settings->features = features_for_information(arena, problem);
    settings->sizes = lookahead_complete_sizes(problem, settings);
    return (ActionRule){.lookahead = settings};
}

ActionRule policy_session_winner(const PolicySession *session, const Policy *policy,
                                 const Candidates *candidates) {
    if (candidates->winner == POLICY_LOOKAHEAD)
        return policy_session_lookahead(session, session->run->arena, candidates->sizes);
    return (ActionRule){NK_ACT_MEAN, .policy = candidates->winner == POLICY_STATIC
                                                   ? candidates_fixed_design(candidates, policy)
                                                   : policy};
}

Status policy_session_read_design(const Run *run, ActionRule *rule) {
    if (!run->options->design)
        return STATUS_OK;
    if (run->options->policy)
        return BAD_INPUT(NOWHERE, "give a policy or a design, but not both");
    *rule = (ActionRule){.mode = NK_ACT_GIVEN};
    return design_table_read(run->arena, &run->problem, run->options->design, &rule->design);
}

Evaluator *policy_session_evaluator(const PolicySession *session, Memory *memory, ActionRule rule,
                                    EvaluationRequest request) {
    const Settings *given = &session->run->settings;
    EvaluatorSettings settings = {.goal = (Goal)given->train.objective,
                                  .episodes = request.episodes,
                                  .contrasts = request.is_pilot ? 0 : given->evaluate.contrasts,
                                  .samples = given->evaluate.samples,
                                  .particles = given->evaluate.particles,
                                  .seed = given->seed,
                                  .deterministic_state = session->deterministic_state,
                                  .with_curve = session->wants_curve,
                                  .is_pilot = request.is_pilot};
    return evaluator_create(memory, &session->run->problem, &settings, rule);
}

void policy_session_reserve_evaluation(const PolicySession *session, Memory *counter,
                                       ActionRule rule) {
    policy_session_evaluator(
        session, counter, rule,
        (EvaluationRequest){.episodes = session->run->settings.evaluate.episodes});
}

void policy_session_reserve_training(const PolicySession *session, Memory *counter,
                                     PolicyKind kind) {
    const Trainer *trainer = policy_session_trainer(session, counter, kind);
    policy_session_reserve_evaluation(session, counter,
                                      (ActionRule){NK_ACT_MEAN, .policy = trainer->policy});
}

static void reserve_for_train(Memory *counter, const void *context) {
    const PolicySession *session = context;
    audit_reserve(counter, &session->run->problem);
    const Settings *settings = &session->run->settings;
    if (settings->train.policy_kind != POLICY_LOOKAHEAD)
        policy_session_reserve_training(session, counter, settings_trained_kind(settings));
    for (int i = 0; settings->train.policy_kind == POLICY_AUTO && i < 2; i++)
        policy_session_trainer(session, counter, POLICY_STATIC);
    if (settings->train.policy_kind >= POLICY_LOOKAHEAD)
        policy_session_reserve_evaluation(
            session, counter,
            policy_session_lookahead(session, counter->arena, (LookaheadSizes){0}));
}

/* One step of a sweep, with its gradient, takes about two dozen kernel launches. A network takes
 * six flops per weight, at 5e10 flop/s on one core. */
enum { LAUNCHES_PER_STEP = 24 };
static const double SECONDS_PER_WEIGHT = 6 / 5e10;

Work policy_session_training_work(const PolicySession *session, PolicyKind kind) {
    const Run *run = session->run;
    const Settings *settings = &run->settings;
    SCOPED_ARENA(arena);
    Memory counter = {.arena = &arena, .backend = &(Backend){.workers = 1}, .counting = true};
    double weights = (double)policy_session_trainer(session, &counter, kind)->policy->weight_count;
    double steps = (double)settings->train.iterations * run->problem.horizon;
    double trajectories = settings->train.trajectories;
    double particles = settings->train.particles;
    double step_seconds = particles * run->problem.substeps * workload_step_seconds(&run->problem) +
                          weights * SECONDS_PER_WEIGHT;
    return (Work){.core_seconds = steps * trajectories * step_seconds,
                  .tasks = trajectories / settings->islands.size,
                  .threads = trajectories * fmin(fmax(particles, NK_WARP), NK_MAX_TEAM_SIZE),
                  .launches = steps * LAUNCHES_PER_STEP};
}

Work policy_session_evaluation_work(const PolicySession *session, int policies) {
    enum { ASSUMED_TUNED_SAMPLES = 512 };
    const Problem *problem = &session->run->problem;
    const Settings *settings = &session->run->settings;
    double episodes = settings->evaluate.episodes;
    double samples =
        settings->evaluate.samples ? settings->evaluate.samples : ASSUMED_TUNED_SAMPLES;
    double particles =
        settings->train.objective == GOAL_REWARD
            ? 1
            : (settings->evaluate.contrasts + samples) * fmax(settings->evaluate.particles, 1);
    double steps = (double)policies * problem->horizon;
    return (Work){.core_seconds = steps * episodes * particles * problem->substeps *
                                  workload_step_seconds(problem),
                  .tasks = ceil(episodes / EPISODES_PER_ISLAND),
                  .threads = episodes * fmin(particles, NK_MAX_TEAM_SIZE),
                  .launches = steps * LAUNCHES_PER_STEP};
}

Work policy_session_lookahead_work(const PolicySession *session, int episodes) {
    enum { ASSUMED_SAMPLE = 256, ASSUMED_THREADS = 64 };
    const Problem *problem = &session->run->problem;
    SCOPED_ARENA(arena);
    const LookaheadSettings *settings =
        policy_session_lookahead(session, &arena, (LookaheadSizes){0}).lookahead;
    LookaheadSizes sizes = settings->sizes;
    double calls = (double)sizes.candidates * sizes.depth * problem->substeps *
                   (settings->goal == GOAL_REWARD ? sizes.scenarios : ASSUMED_SAMPLE);
    return (Work){.core_seconds =
                      calls * episodes * problem->horizon * workload_step_seconds(problem),
                  .tasks = ceil((double)episodes / EPISODES_PER_ISLAND),
                  .threads = (double)episodes * ASSUMED_THREADS,
                  .launches = 3.0 * problem->horizon};
}

ResourceRequest policy_session_training_request(const PolicySession *session) {
    static const char *const sections[] = {"time", "train", "islands", "evaluate", NULL};
    Settings settings = session->run->settings;
    PolicyKind kind = settings_trained_kind(&settings);
    defaults_for_lookahead(&settings);
    return (ResourceRequest){
        .reserve = reserve_for_train,
        .context = session,
        .sections = sections,
        .workload = {{kind == POLICY_LOOKAHEAD
                          ? policy_session_lookahead_work(session, settings.evaluate.episodes)
                          : policy_session_training_work(session, kind),
                      policy_session_evaluation_work(session, 1)}}};
}

Status policy_session_on_progress(void *progress, int done, int total) {
    progress_update(progress, done, total, NULL, 0);
    if (!interruption_requested())
        return STATUS_OK;
    error_record(NOWHERE, "stopped while scoring episodes; run the same command to resume");
    return STATUS_STOPPED;
}

// NOLINTNEXTLINE(misc-no-recursion): recurses at most once
Status policy_session_evaluate(const PolicySession *session, Arena *arena, ActionRule rule,
                               EvaluationRequest request, PolicyEvaluation *evaluation) {
    const char *label = request.label;
    Memory memory = {.arena = arena, .backend = session->run->backend};
    Progress progress = progress_start(label, 0);
    Phase phase = meter_enter(PHASE_EVALUATE);
    Status status = evaluator_run(policy_session_evaluator(session, &memory, rule, request),
                                  policy_session_on_progress, &progress, evaluation);
    meter_enter(phase);
    progress_finish(&progress);
    /* The audit's few episodes can miss a noisy branch. The bounds for a deterministic state would
     * then be invalid, so start again with particle filters. */
    if (status == STATUS_OK && session->deterministic_state && evaluation->random_state) {
        progress_note(
            "%s: the hidden state has noise in some episodes; starting again with particle filters",
            label);
        PolicySession with_filters = *session;
        with_filters.deterministic_state = false;
        return policy_session_evaluate(&with_filters, arena, rule, request, evaluation);
    }
    if (status != STATUS_OK || evaluation->goal == GOAL_REWARD || request.is_pilot ||
        evaluation->upper.mean - evaluation->lower.mean < 0.2)
        return status;
    bool uses_filters = evaluation->particles > 0;
    progress_note("%s: the bounds are loose, so the EIG may be understated; to tighten them, raise "
                  "evaluate.%s from %d",
                  label, uses_filters ? "particles" : "samples",
                  uses_filters ? evaluation->particles : evaluation->samples);
    return status;
}
