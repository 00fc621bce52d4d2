#include "config/setting_table.h"

#include "smc/fit/fit.h"
#include "smc/fit/score.h"
#include "smc/smooth/smoothers.h"

const char *const stage_reward_names[] = {"gaussian", "averaged", "realised", "auto", NULL};
const char *const policy_kind_names[] = {"recurrent", "static",    "feedforward", "linear",
                                         "attention", "lookahead", "auto",        NULL};
const char *const baseline_names[] = {"random", "prbs", "static", "lookahead", NULL};
static const char *const boolean_names[] = {"false", "true", "no", "yes", "off", "on", NULL};
const char *const objective_names[] = {"information", "reward", "information_and_reward",
                                       "variance", NULL};
const char *const train_method_names[] = {"smc2", "npf", "exact", "fisher", "p3o", NULL};
static const char *const path_names[] = {"tracing", "backward", NULL};
static const char *const interaction_names[] = {"none", "forest", "global", "double_bootstrap",
                                                NULL};
static const char *const resampling_names[] = {"systematic",  "stratified", "residual",
                                               "multinomial", "metropolis", NULL};

#define NAME(method) #method,
static const char *const score_filter_names[] = {SCORE_FILTERS(NAME) "auto", NULL};
const char *const fit_filter_names[] = {FIT_FILTERS(NAME) "auto", NULL};
const char *const filter_names[] = {FILTER_METHODS(NAME) "auto", NULL};
const char *const smoother_names[] = {SMOOTHERS(NAME) "auto", NULL};
const char *const fit_method_names[] = {FIT_METHODS(NAME) NULL};
const char *const score_method_names[] = {SCORE_METHODS(NAME) "auto", NULL};
static const char *const decimal_names[] = {"auto", "point", "comma", NULL};
static const char *const interpolation_names[] = {"linear", "hold", NULL};
static const char *const proposal_names[] = {"random_walk", "langevin", NULL};
static const char *const sweep_names[] = {"ancestor", "backward", "plain", NULL};
const char *const linear_solver_names[] = {"scan", "direct", "krylov", "auto", NULL};
static const char *const solver_prior_names[] = {"wiener", "matern", NULL};

#define AT(member) offsetof(Settings, member)
#define DEFAULT_QUANTILES "[0.025, 0.5, 0.975]"

/* defaults.c replaces some of these defaults, to suit the model. */
const Setting setting_table[] = {
    {"model", CUSTOM, 0, NULL, 0, 0, NULL},
    {"parameters", CUSTOM, 0, NULL, 0, 0, NULL},
    {"priors", CUSTOM, 0, NULL, 0, 0, NULL},
    {"actions", CUSTOM, 0, NULL, 0, 0, NULL},
    {"grid", CUSTOM, 0, NULL, 0, 0, NULL},
    {"priors_from", TEXT, AT(priors_from), NULL, 0, 0, NULL},
    {"data.file", TEXT, AT(data.file), NULL, 0, 0, NULL},
    {"data.group", TEXT, AT(data.group), NULL, 0, 0, NULL},
    {"data.columns", CUSTOM, 0, NULL, 0, 0, NULL},
    {"data.decimal", CHOICE, AT(data.decimal), "auto", 0, 0, decimal_names},
    {"data.noise", CUSTOM, 0, NULL, 0, 0, NULL},
    {"inputs.file", TEXT, AT(inputs.file), NULL, 0, 0, NULL},
    {"inputs.columns", CUSTOM, 0, NULL, 0, 0, NULL},
    {"inputs.decimal", CHOICE, AT(inputs.decimal), "auto", 0, 0, decimal_names},
    {"inputs.cut_steps", BOOLEAN, AT(inputs.cut_steps), "true", 0, 0, boolean_names},
    {"inputs.interpolate", CHOICE, AT(inputs.hold), "linear", 0, 0, interpolation_names},
    {"time.column", TEXT, AT(time.column), NULL, 0, 0, NULL},
    {"seed", SEED, AT(seed), "1", 0, UINT32_MAX, NULL},
    {"time.start", TIME_OR_DATE, AT(time.start), "0", -NO_LIMIT, NO_LIMIT, NULL},
    {"time.interval", TIME_INTERVAL, AT(time.interval), "1", POSITIVE, NO_LIMIT, NULL},
    {"time.step", REAL, AT(time.step), "gap", POSITIVE, NO_LIMIT, NULL},
    {"time.tolerance", REAL, AT(time.tolerance), NULL, 1e-12, 1e-2, NULL},
    {"time.discount", REAL, AT(time.discount), NULL, POSITIVE, 1, NULL},
    {"time.end", REAL, AT(time.end), NULL, -NO_LIMIT, NO_LIMIT, NULL},
    {"time.horizon", INTEGER, AT(time.horizon), "auto", 1, 1e7, NULL},
    {"time.observe_start", BOOLEAN, AT(time.observe_start), "auto", 0, 0, boolean_names},
    {"train.objective", CHOICE, AT(train.objective), "information", 0, 0, objective_names},
    {"train.targets", SUBTREE, AT(train.targets), "all", 0, 0, NULL},
    {"train.method", CHOICE, AT(train.method), "smc2", 0, 0, train_method_names},
    {"train.iterations", INTEGER, AT(train.iterations), "500", 1, 1e7, NULL},
    {"train.trajectories", INTEGER, AT(train.trajectories), "256", 2, 1e9, NULL},
    {"train.particles", INTEGER, AT(train.particles), "auto", 1, 4e6, NULL},
    {"train.moves", INTEGER, AT(train.moves), "3", 1, 1000, NULL},
    {"train.stage_reward", CHOICE, AT(train.stage_reward), "auto", 0, 0, stage_reward_names},
    {"train.tempering", REAL, AT(train.tempering), "auto", POSITIVE, 1e6, NULL},
    {"train.slew_penalty", REAL, AT(train.slew_penalty), "0", 0, NO_LIMIT, NULL},
    {"train.learning_rate", REAL, AT(train.learning_rate), "0.01", POSITIVE, 1, NULL},
    {"train.action_noise", SCHEDULE, AT(train.noise), "auto", 1e-4, 10, NULL},
    {"train.common_noise", BOOLEAN, AT(train.common_noise), "false", 0, 0, boolean_names},
    {"train.conditional", BOOLEAN, AT(train.conditional), "false", 0, 0, boolean_names},
    {"train.paths", CHOICE, AT(train.backward), "tracing", 0, 0, path_names},
    {"train.policy.kind", CHOICE, AT(train.policy_kind), "auto", 0, 0, policy_kind_names},
    {"train.policy.encoder", LAYER_WIDTHS, AT(train.shape.encoder), "16", 1, NETWORK_MAX_WIDTH,
     NULL},
    {"train.policy.recurrent", LAYER_WIDTHS, AT(train.shape.recurrent), "32", 1, NETWORK_MAX_WIDTH,
     NULL},
    {"train.policy.head", LAYER_WIDTHS, AT(train.shape.head), "16", 1, NETWORK_MAX_WIDTH, NULL},
    {"train.policy.attention.width", INTEGER, AT(train.attention.width), "16", 1, NETWORK_MAX_WIDTH,
     NULL},
    {"train.policy.attention.heads", INTEGER, AT(train.attention.heads), "2", 1, NETWORK_MAX_WIDTH,
     NULL},
    {"train.policy.attention.particles", INTEGER, AT(train.attention.particles), "32", 1,
     ATTENTION_MAX_PARTICLES, NULL},
    {"train.policy.lookahead.particles", INTEGER, AT(train.lookahead.particles), "auto", 1,
     LOOKAHEAD_MAX_PARTICLES, NULL},
    {"train.policy.lookahead.depth", INTEGER, AT(train.lookahead.depth), "auto", 1,
     LOOKAHEAD_MAX_DEPTH, NULL},
    {"train.policy.lookahead.candidates", INTEGER, AT(train.lookahead.candidates), "auto", 16,
     LOOKAHEAD_MAX_CANDIDATES, NULL},
    {"train.policy.lookahead.scenarios", INTEGER, AT(train.lookahead.scenarios), "auto", 1,
     LOOKAHEAD_MAX_SCENARIOS, NULL},
    {"islands.size", INTEGER, AT(islands.size), "auto", 2, 1e6, NULL},
    {"islands.interaction", CHOICE, AT(islands.interaction), "none", 0, 0, interaction_names},
    {"islands.threshold", REAL, AT(islands.threshold), "0.5", 0, 1, NULL},
    {"islands.resampling", CHOICE, AT(islands.resampling), "systematic", 0, 0, resampling_names},
    {"islands.metropolis_steps", INTEGER, AT(islands.metropolis_steps), "64", 1, 1e5, NULL},
    {"evaluate.episodes", INTEGER, AT(evaluate.episodes), "4096", 2, 1e9, NULL},
    {"evaluate.contrasts", INTEGER, AT(evaluate.contrasts), "2048", 0, 1e9, NULL},
    {"evaluate.samples", INTEGER, AT(evaluate.samples), "auto", 16, 1e9, NULL},
    {"evaluate.particles", INTEGER, AT(evaluate.particles), "auto", 1, 4e6, NULL},
    {"evaluate.baselines", CHOICES, AT(evaluate.baselines), "all", 0, 0, baseline_names},
    {"simulate.episodes", INTEGER, AT(simulate.episodes), "1", 1, 1e9, NULL},
    {"filter.method", METHOD, AT(filter.method), "auto", 0, 0, filter_names},
    {"filter.particles", INTEGER, AT(filter.particles), "auto", 1, 2e9, NULL},
    {"filter.replicates", INTEGER, AT(filter.replicates), "auto", 1, 1e5, NULL},
    {"filter.resampling", CHOICE, AT(filter.resampling), "systematic", 0, 0, resampling_names},
    {"filter.forecast", INTEGER, AT(filter.forecast), "0", 0, 1e7, NULL},
    {"filter.quantiles", QUANTILES, AT(filter.quantiles), DEFAULT_QUANTILES, 1e-6, 1 - 1e-6, NULL},
    {"filter.keep_sample", BOOLEAN, AT(filter.keep_sample), "false", 0, 0, boolean_names},
    {"filter.iterations", INTEGER, AT(filter.iterations), "auto", 1, 1e6, NULL},
    {"filter.inner_particles", INTEGER, AT(filter.inner_particles), "auto", 1, 65536, NULL},
    {"filter.linear", SUBTREE, AT(filter.linear), "auto", 0, 0, NULL},
    {"filter.against", SUBTREE, AT(filter.against), NULL, 0, 0, NULL},
    {"filter.inflation", REAL, AT(filter.inflation), "auto", 1, 10, NULL},
    {"filter.localisation", REAL, AT(filter.localisation), "auto", 0, 4096, NULL},
    {"smooth.method", METHOD, AT(smooth.method), "auto", 0, 0, smoother_names},
    {"smooth.particles", INTEGER, AT(smooth.particles), "auto", 1, 1e7, NULL},
    {"smooth.replicates", INTEGER, AT(smooth.replicates), "auto", 1, 1e5, NULL},
    {"smooth.resampling", CHOICE, AT(smooth.resampling), "systematic", 0, 0, resampling_names},
    {"smooth.forecast", INTEGER, AT(smooth.forecast), "0", 0, 1e7, NULL},
    {"smooth.lag", INTEGER, AT(smooth.lag), "20", 1, 1e6, NULL},
    {"smooth.moves", INTEGER, AT(smooth.moves), "3", 1, 1000, NULL},
    {"smooth.iterations", INTEGER, AT(smooth.iterations), "100", 2, 1e5, NULL},
    {"smooth.quantiles", QUANTILES, AT(smooth.quantiles), DEFAULT_QUANTILES, 1e-6, 1 - 1e-6, NULL},
    {"fit.method", METHOD, AT(fit.method), "smc2", 0, 0, fit_method_names},
    {"fit.filter", METHOD, AT(fit.filter), "auto", 0, 0, fit_filter_names},
    {"fit.particles", INTEGER, AT(fit.particles), "auto", 2, 1e7, NULL},
    {"fit.inner_particles", INTEGER, AT(fit.inner_particles), "auto", 1, 1e7, NULL},
    {"fit.iterations", INTEGER, AT(fit.iterations), "auto", 1, 1e8, NULL},
    {"fit.warmup", INTEGER, AT(fit.warmup), "auto", 0, 1e8, NULL},
    {"fit.chains", INTEGER, AT(fit.chains), "auto", 1, 1e5, NULL},
    {"fit.starts", INTEGER, AT(fit.starts), "auto", 1, 1e5, NULL},
    {"fit.solves", INTEGER, AT(fit.solves), "auto", 100, 1e7, NULL},
    {"fit.replicates", INTEGER, AT(fit.replicates), "auto", 1, 1e5, NULL},
    {"fit.proposal", CHOICE, AT(fit.langevin), "random_walk", 0, 0, proposal_names},
    {"fit.sweep", CHOICE, AT(fit.sweep), "ancestor", 0, 0, sweep_names},
    {"fit.newton_budget", REAL, AT(fit.newton_budget), "auto", 0, 1e20, NULL},
    {"fit.paths", REAL, AT(fit.paths), "auto", 0, 1e7, NULL},
    {"fit.forecast", INTEGER, AT(fit.forecast), "0", 0, 1e7, NULL},
    {"fit.quantiles", QUANTILES, AT(fit.quantiles), DEFAULT_QUANTILES, 1e-6, 1 - 1e-6, NULL},
    {"score.method", METHOD, AT(score.method), "auto", 0, 0, score_method_names},
    {"score.filter", METHOD, AT(score.filter), "auto", 0, 0, score_filter_names},
    {"score.particles", INTEGER, AT(score.particles), "auto", 1, 1e7, NULL},
    {"score.replicates", INTEGER, AT(score.replicates), "auto", 1, 1e5, NULL},
    {"score.lag", INTEGER, AT(score.lag), "16", 1, 1e6, NULL},
    {"solve.method", CHOICE, AT(solve.method), "auto", 0, 0, linear_solver_names},
    {"solve.split_space", BOOLEAN, AT(solve.split_space), "auto", 0, 0, boolean_names},
    {"solve.order", INTEGER, AT(solve.order), "2", 1, 4, NULL},
    {"solve.prior", CHOICE, AT(solve.matern), "wiener", 0, 0, solver_prior_names},
    {"solve.length", REAL, AT(solve.length), "auto", POSITIVE, NO_LIMIT, NULL},
    {"solve.scale", REAL, AT(solve.scale), "auto", 1e-50, 1e50, NULL},
    {"solve.window", INTEGER, AT(solve.window), "auto", 1, 1e7, NULL},
    {"solve.refinements", INTEGER, AT(solve.refinements), "24", 0, 24, NULL},
    {"solve.iterations", INTEGER, AT(solve.iterations), "30", 1, 1e4, NULL},
    {"solve.tolerance", REAL, AT(solve.tolerance), "auto", 1e-16, 1e-2, NULL},
    {"solve.spatial_error", BOOLEAN, AT(solve.spatial_error), "true", 0, 0, boolean_names},
    {"solve.samples", INTEGER, AT(solve.samples), "0", 0, 1e5, NULL},
    {"solve.variance_samples", INTEGER, AT(solve.variance_samples), "auto", 2, 1e5, NULL},
    {"solve.save_every", INTEGER, AT(solve.save_every), "auto", 1, 1e8, NULL},
    {"solve.probes", CUSTOM, 0, NULL, 0, 0, NULL},
    {0},
};
