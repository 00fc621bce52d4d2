#include "config/defaults.h"

#include "smc/decide/objective.h"

static int round_up(int value, int multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static bool has_belief(const Problem *problem) {
    return problem_hidden_size(problem) + problem->unknowns > 0 && problem_admits_density(problem);
}

static void choose_for_control(const Problem *problem, Settings *settings) {
    if (!settings_given(settings, "train.method"))
        settings->train.method = INNER_FILTER_BOOTSTRAP;
    if (!settings_given(settings, "train.iterations"))
        settings->train.iterations = (int)fmin(fmax(1e5 / problem->horizon, 1000), 3000);
    /* An island's trajectories share one draw of the hidden quantities, so many small islands do
     * better than a few large ones. */
    if (settings->islands.size == 0 && settings->train.trajectories > 16 && has_belief(problem))
        settings->islands.size = 16;
    /* Narrow ReLU layers around a recurrent layer only slow the learning. Without a recurrent
     * layer, the dense ones must be wider. */
    Widths dense =
        settings_trained_kind(settings) == POLICY_RECURRENT ? (Widths){0} : (Widths){1, {32}};
    if (!settings_given(settings, "train.policy.encoder"))
        settings->train.shape.encoder = dense;
    if (!settings_given(settings, "train.policy.head"))
        settings->train.shape.head = dense;
    if (settings->train.particles == 0)
        settings->train.particles = NK_VECTOR;
    if (!has_belief(problem))
        settings->train.particles = 1;
}

static void choose_for_design(const Problem *problem, Settings *settings) {
    bool hidden = problem_hidden_size(problem) > 0;
    if (hidden && !settings_given(settings, "train.method"))
        settings->train.method = INNER_FILTER_JITTERED;
    bool jitters_state = hidden && settings->train.method == INNER_FILTER_JITTERED;
    /* An inner particle set must estimate its own covariance, so its size grows with the
     * unknowns. */
    if (settings->train.particles == 0)
        settings->train.particles =
            (jitters_state ? 32 : 16) * (problem->unknowns > 4 ? problem->unknowns : 4);
    if (!hidden)
        return;
    /* With a hidden state, each sample of an evaluation costs a whole filter or a whole
     * simulation. */
    if (!settings_given(settings, "evaluate.episodes"))
        settings->evaluate.episodes = 1024;
    if (!settings_given(settings, "evaluate.contrasts"))
        settings->evaluate.contrasts = 0;
}

void defaults_choose(const Problem *problem, Settings *settings) {
    if (!settings_given(settings, "train.objective") && problem->model->block_line[NK_REWARD])
        settings->train.objective = GOAL_REWARD;
    bool control = settings->train.objective == GOAL_REWARD;
    (control ? choose_for_control : choose_for_design)(problem, settings);

    /* Lookahead costs far more to evaluate than the other baselines. */
    if (!settings_given(settings, "evaluate.baselines"))
        settings->evaluate.baselines &= ~(1U << BASELINE_LOOKAHEAD);
    bool uses_reference_path = settings->train.conditional || settings->train.backward;
    if (uses_reference_path && !settings_given(settings, "islands.resampling"))
        settings->islands.resampling = NK_MULTINOMIAL;
    /* Common random numbers help where much of the reward's variance is noise that no action
     * changes. */
    if (!settings_given(settings, "train.common_noise"))
        settings->train.common_noise = (control || !problem->model->state.line) &&
                                       !uses_reference_path &&
                                       settings->islands.interaction == INTERACTION_NONE;
    int trajectories = settings->train.trajectories;
    if (settings->islands.size == 0)
        settings->islands.size = trajectories < 32 ? trajectories : 32;
    settings->train.trajectories = round_up(trajectories, settings->islands.size);
    if (!control || settings->train.particles > 1)
        settings->train.particles = round_up(settings->train.particles, NK_VECTOR);
    settings->evaluate.particles = round_up(settings->evaluate.particles, NK_VECTOR);
    AttentionShape *attention = &settings->train.attention;
    attention->particles = round_up(attention->particles, NK_VECTOR);
    attention->fields = problem_hidden_size(problem) + problem->unknowns;
}

bool defaults_need_audit(const Settings *settings) {
    return settings->train.method == INNER_FILTER_JITTERED &&
           !settings_given(settings, "train.method");
}

/* Jitter makes a particle's unknowns inconsistent with the state that they determine, and a policy
 * is then rewarded for learning the same thing twice. IBIS has no jitter. */
void defaults_for_noiseless_state(Settings *settings) {
    if (!defaults_need_audit(settings))
        return;
    settings->train.method = INNER_FILTER_IBIS;
    if (!settings_given(settings, "train.particles"))
        settings->train.particles = round_up(settings->train.particles / 2, NK_VECTOR);
}

void defaults_for_lookahead(Settings *settings) {
    if (!settings_given(settings, "evaluate.episodes"))
        settings->evaluate.episodes = 512;
}

bool defaults_admit_fisher(const Problem *problem, const Settings *settings) {
    for (int i = 0; i < problem->unknowns; i++)
        if (problem_is_count(problem, i))
            return false;
    return problem->derived_targets == 0 && (settings->train.objective == GOAL_INFORMATION ||
                                             settings->train.objective == GOAL_BOTH);
}

unsigned defaults_kernels(const Problem *problem, const Settings *settings) {
    if (!has_belief(problem) || !problem->model->action.line)
        return 0;
    if (settings->train.objective == GOAL_REWARD)
        return KERNELS_BELIEF;
    if (problem->unknowns == 0)
        return 0;
    unsigned kernels = KERNELS_BOUNDS | inner_filter_kernels(problem, INNER_FILTER_JITTERED,
                                                             INNER_FILTER_SLOT_LEADER);
    if (defaults_admit_fisher(problem, settings))
        kernels |= KERNELS_LINEAR;
    return kernels | (settings->train.policy_kind == POLICY_ATTENTION ? KERNELS_BELIEF : 0);
}
