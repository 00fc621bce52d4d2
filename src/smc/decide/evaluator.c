#include "smc/decide/evaluator.h"

#include "comm/comm.h"
#include "comm/exact_sum.h"
#include "model/distribution.h"
#include "model/fault.h"

#include <string.h>

enum { BATCHES_PER_WORKER_BETWEEN_REPORTS = 8 };

/* Unless the user sets them, a pilot run tries each level of sizes in turn, until the bounds are
 * close. */
typedef struct {
    int samples, particles;
    double tolerance; /* on the gap between the bounds, in nats */
} SampleSizes;

enum { SIZE_LEVELS = 4, PILOT_EPISODES = 256 };
static const SampleSizes sizes_if_exact[SIZE_LEVELS] = {
    {512, 0, 0.03}, {2048, 0, 0.03}, {4096, 0, 0.03}, {8192, 0, 0}};
static const SampleSizes sizes_if_filtered[SIZE_LEVELS] = {
    {128, 16, 0.1}, {128, 64, 0.15}, {128, 256, INFINITY}, {128, 256, 0}};

/* An episode's terms: the bounds, a control variate, the return, and the return plus the lower
 * bound. For each, a batch sums the term, its square, and its product with the control variate. */
enum { LOWER, UPPER, SPCE, SNMC, CONTROL, VARIATIONAL, RETURN, RETURN_AND_LOWER, TERMS };
enum { SUM, SUM_OF_SQUARES, SUM_WITH_CONTROL, SUMS };
static const Estimate NO_CONTROL = {NAN, NAN};

/* The sums of the whole episodes' terms come first, then those of each cut, and then those of each
 * estimand's NkEstimate. */
enum { SQUARED_ERROR, POSTERIOR_SD, COVERED, ESTIMATE_SUMS };

struct Evaluator {
    const Backend *backend;
    const Problem *problem;
    EvaluatorSettings settings;
    NkActivity activity;
    Evaluator *pilot; /* NULL if there are no sizes to choose */
    SampleSizes sizes;
    NkCuts cuts;
    Islands islands;
    Episodes *episodes;            /* [islands.workers] */
    NkBoundsArgs *bounds;          /* [islands.workers] */
    NkFault *faults;               /* [islands.batches] */
    NkBounds *terms;               /* [islands.batches][islands.batch_rows] */
    double *returns;               /* [islands.batches][islands.batch_rows] */
    NkRewardTotals *reward_totals; /* [islands.workers][islands.batch_rows] */
    NkBounds *cut_terms;           /* [islands.workers][islands.batch_rows] */
    int estimands;
    Features features;     /* for GOAL_VARIANCE */
    NkEstimate *estimates; /* [islands.workers][islands.batch_rows][estimands] */
    double *batch_sums;    /* [islands.workers][sum's columns] */
    Accuracy *accuracy;    /* [estimands] */
    ExactSum sum;
    HostEpisodes examples;
    int batches_done;
};

static SampleSizes sizes_at(const Problem *problem, const EvaluatorSettings *settings, int level) {
    bool hidden = problem_hidden_size(problem) > 0 && !settings->deterministic_state;
    SampleSizes sizes = (hidden ? sizes_if_filtered : sizes_if_exact)[level];
    sizes.samples = settings->samples > 0 ? settings->samples : sizes.samples;
    sizes.particles = hidden && settings->particles > 0 ? settings->particles : sizes.particles;
    return sizes;
}

/* The samplers to which the proposal is fitted. */
typedef struct {
    InnerSetSize set;
    int runs;
} Samplers;

/* The effort grows with the samples: first in one larger sampler, and then in several thorough
 * ones. A deterministic hidden state never gets the smallest, since it is followed step by step. */
static Samplers samplers_for(const Problem *problem, SampleSizes sizes) {
    int particles = 32 * (problem->unknowns > 4 ? problem->unknowns : 4);
    if (sizes.particles > 0)
        return (Samplers){{particles, (int)nestor_clamp(sizes.particles / 4.0, 8, 64)},
                          sizes.particles >= 256 ? 2 : 1};
    if (sizes.samples >= 4096)
        return (Samplers){{2 * particles, 1},
                          sizes.samples < 8192 ? 2 : (int)fmin(sizes.samples / 1024.0, 64)};
    int growth =
        problem_hidden_size(problem) > 0 ? 4 : (int)nestor_clamp(sizes.samples / 512.0, 1, 4);
    return (Samplers){{growth * particles, 1}, 1};
}

static NkBoundsArgs bounds_create(Memory *memory, const Evaluator *evaluator,
                                  const NkEpisodeArgs *episodes) {
    const Problem *problem = evaluator->problem;
    SampleSizes largest = sizes_at(problem, &evaluator->settings, SIZE_LEVELS - 1);
    InnerSetSize size = samplers_for(problem, largest).set;
    size.particles =
        (int)fmax(size.particles,
                  samplers_for(problem, sizes_at(problem, &evaluator->settings, 1)).set.particles);
    int rows = evaluator->islands.batch_rows;
    NkScratch scratch = problem_scratch(problem, memory, size, rows);
    NkBoundsArgs args = {
        .scratch = scratch,
        .contrasts = evaluator->settings.contrasts,
        .unconstrained = episodes->unconstrained,
        .parameters = episodes->parameters,
        .set = DEVICE_SCRATCH(memory, double, scratch.teams,
                              2 * problem_inner_set_length(problem, size)),
        .bounds = DEVICE_ARRAY(memory, NkBounds, 1, rows),
        .estimates = DEVICE_ARRAY(memory, NkEstimate, rows, evaluator->estimands),
        .deviations = DEVICE_SCRATCH(memory, NkDeviations, scratch.teams, evaluator->estimands),
        .replay_state = inner_filter_replay_scratch(memory, problem, &scratch),
        .hidden = episodes->hidden};
    if (largest.particles > 0) {
        InnerSetSize states = {NK_TRUTH_FILTER_FACTOR * largest.particles, 1};
        args.state_scratch = problem_scratch(problem, memory, states, scratch.teams);
        args.scratch.teams = args.state_scratch.teams;
        args.state_set = DEVICE_SCRATCH(memory, double, args.scratch.teams,
                                        problem_inner_set_length(problem, states));
    }
    return args;
}

static bool wants_information(const Evaluator *evaluator) {
    return evaluator->settings.goal != GOAL_REWARD;
}

/* The cuts are closer together at the start, where the curve bends most and they cost least. Their
 * stride divides an island, so that the same episodes are cut on any number of ranks. */
static NkCuts cuts_for(const Problem *problem, const EvaluatorSettings *settings) {
    enum { MIN_EPISODES = 8, AMPLE_EPISODES = 64 };
    NkCuts cuts = {.stride = EPISODES_PER_ISLAND};
    while (cuts.stride > NK_MAX_CUTS && settings->episodes / cuts.stride < AMPLE_EPISODES)
        cuts.stride /= 2;
    if (settings->with_curve && settings->goal != GOAL_REWARD &&
        settings->episodes / cuts.stride >= MIN_EPISODES)
        cuts.count = problem->horizon < NK_MAX_CUTS ? problem->horizon : NK_MAX_CUTS;
    for (int i = 0; i < cuts.count; i++)
        cuts.step[i] = (int)fmax(i, round(problem->horizon * pow((double)i / NK_MAX_CUTS, 1.5)));
    return cuts;
}

static Evaluator *create(Memory *memory, const Problem *problem, const EvaluatorSettings *settings,
                         ActionRule rule) {
    Islands islands = islands_distribute(settings->episodes, EPISODES_PER_ISLAND, memory->backend);
    int estimands = settings->goal == GOAL_REWARD  ? 0
                    : problem->derived_targets > 0 ? problem_estimands(problem)
                                                   : problem->unknowns;
    NkCuts cuts = cuts_for(problem, settings);
    size_t columns = (size_t)(1 + cuts.count) * TERMS * SUMS + (size_t)estimands * ESTIMATE_SUMS;
    Evaluator *evaluator = ARENA_NEW(memory->arena, Evaluator, 1);
    *evaluator = (Evaluator){
        .backend = memory->backend,
        .problem = problem,
        .settings = *settings,
        .activity = NK_EVALUATING,
        .sizes = sizes_at(problem, settings, 0),
        .cuts = cuts,
        .islands = islands,
        .episodes = episodes_create(memory, problem, rule, islands.workers, islands.batch_rows,
                                    settings->goal != GOAL_REWARD),
        .bounds = ARENA_NEW(memory->arena, NkBoundsArgs, islands.workers),
        .faults = HOST_ARRAY(memory, NkFault, 1, islands.batches),
        .terms = HOST_ARRAY(memory, NkBounds, islands.batches, islands.batch_rows),
        .returns = HOST_ARRAY(memory, double, islands.batches, islands.batch_rows),
        .reward_totals = HOST_ARRAY(memory, NkRewardTotals, islands.workers, islands.batch_rows),
        .cut_terms = HOST_ARRAY(memory, NkBounds, islands.workers, islands.batch_rows),
        .estimands = estimands,
        .features = settings->goal == GOAL_VARIANCE ? features_for_variance(memory->arena, problem)
                                                    : (Features){0},
        .estimates =
            HOST_ARRAY(memory, NkEstimate, islands.workers * islands.batch_rows, estimands),
        .batch_sums = HOST_ARRAY(memory, double, islands.workers, columns),
        .accuracy = ARENA_NEW(memory->arena, Accuracy, estimands),
        .sum = exact_sum_create(memory, islands.batches, islands.total, columns),
        .examples =
            host_episodes_create(memory, problem, comm_is_root() ? EPISODES_PER_ISLAND : 0)};
    for (int i = 0; i < islands.workers && wants_information(evaluator); i++)
        evaluator->bounds[i] = bounds_create(memory, evaluator, &evaluator->episodes[i].args);
    return evaluator;
}

Evaluator *evaluator_create(Memory *memory, const Problem *problem,
                            const EvaluatorSettings *settings, ActionRule rule) {
    Evaluator *evaluator = create(memory, problem, settings, rule);
    SampleSizes largest = sizes_at(problem, settings, SIZE_LEVELS - 1);
    /* Lookahead's episodes are too costly for a long pilot, and its posteriors are the sharpest. */
    if (rule.lookahead && problem_hidden_size(problem) == 0)
        evaluator->sizes = largest;
    int pilot_episodes = rule.lookahead ? EPISODES_PER_ISLAND : PILOT_EPISODES;
    if (wants_information(evaluator) && (largest.samples != evaluator->sizes.samples ||
                                         largest.particles != evaluator->sizes.particles)) {
        EvaluatorSettings pilot_settings = *settings;
        pilot_settings.episodes =
            settings->episodes < pilot_episodes ? settings->episodes : pilot_episodes;
        pilot_settings.contrasts = 0;
        pilot_settings.with_curve = false;
        evaluator->pilot = create(memory, problem, &pilot_settings, rule);
        evaluator->pilot->activity = NK_PILOTING;
    }
    return evaluator;
}

static void add_terms(const NkBounds *bounds, double control, double total_reward, double *sums) {
    double term[TERMS] = {
        bounds->lower, bounds->upper,       bounds->spce, bounds->snmc,
        control,       bounds->variational, total_reward, total_reward + bounds->lower};
    for (int i = 0; i < TERMS; i++) {
        sums[i * SUMS + SUM] += term[i];
        sums[i * SUMS + SUM_OF_SQUARES] += term[i] * term[i];
        sums[i * SUMS + SUM_WITH_CONTROL] += term[i] * control;
    }
}

/* Much of a term's variance comes from where in the prior the true parameters fell. The log prior
 * reflects that, and its mean is known, so it is the control variate. */
static void sum_terms(const NkBounds *bounds, const double *returns, int rows, double *sums) {
    nk_fill(sums, 0, TERMS * SUMS);
    for (int row = 0; row < rows; row++)
        add_terms(&bounds[row], bounds[row].log_prior, returns[row], sums);
}

static void sum_estimates(const Evaluator *evaluator, const NkEstimate *estimates, int rows,
                          double *sums) {
    nk_fill(sums, 0, evaluator->estimands * ESTIMATE_SUMS);
    for (int row = 0; row < rows; row++) {
        for (int i = 0; i < evaluator->estimands; i++, estimates++) {
            NK_CELL(sums, i, ESTIMATE_SUMS, SQUARED_ERROR) += estimates->squared_error;
            NK_CELL(sums, i, ESTIMATE_SUMS, POSTERIOR_SD) += estimates->sd;
            NK_CELL(sums, i, ESTIMATE_SUMS, COVERED) += estimates->covered;
        }
    }
}

/* One episode's squared errors of the targets, each relative to its prior's variance, averaged. */
static double relative_error(Features features, const NkEstimate *estimates) {
    double total = 0;
    for (const NkFeature *next = features.feature; next < features.feature + features.count; next++)
        total += estimates[next->source].squared_error / (next->argument * next->argument);
    return total / features.count;
}

static NkBoundsArgs bounds_args(const Evaluator *evaluator, int worker) {
    NkBoundsArgs args = evaluator->bounds[worker];
    args.model = evaluator->episodes[worker].args.model;
    args.samples = evaluator->sizes.samples;
    args.state_particles = evaluator->sizes.particles;
    Samplers samplers = samplers_for(evaluator->problem, evaluator->sizes);
    args.particles = samplers.set.particles;
    args.scratch.replicas = samplers.set.replicas;
    args.runs = samplers.runs;
    args.moves = samplers.runs > 1 ? 16 : 8;
    return args;
}

/* `estimates` may be NULL. */
static void compute_bounds(const Evaluator *evaluator, NkBoundsArgs args, NkBounds *terms,
                           NkEstimate *estimates) {
    const Backend *backend = evaluator->backend;
    args.estimates = estimates ? args.estimates : NULL;
    launch_episode_bounds(backend, &args);
    if (estimates)
        backend->download(backend, estimates, args.estimates,
                          (size_t)args.model.batch.rows * (size_t)evaluator->estimands *
                              sizeof *estimates);
    args.estimates = NULL;
    args.given_targets = true;
    args.model.filter = INNER_FILTER_SLOT_FOLLOWER;
    if (problem_has_nuisance(evaluator->problem))
        launch_episode_bounds(backend, &args);
    backend->download(backend, terms, args.bounds, (size_t)args.model.batch.rows * sizeof *terms);
}

/* Fills sums[cuts][TERMS][SUMS]. Few episodes are cut, so the lower term of the `whole` episode,
 * whose mean all the episodes estimate, is the control variate. A quarter of the samples loosen the
 * bound by far less than its standard error, whereas fewer samplers would lose modes. */
static void sum_cut_terms(const Evaluator *evaluator, int worker, const NkBounds *whole,
                          double *sums) {
    NkCuts cuts = evaluator->cuts;
    NkBoundsArgs args = bounds_args(evaluator, worker);
    args.cuts = cuts;
    args.contrasts = 0;
    args.samples = (args.samples + 3) / 4;
    NkBounds *terms = NK_ROW(evaluator->cut_terms, worker, evaluator->islands.batch_rows);
    compute_bounds(evaluator, args, terms, NULL);
    nk_fill(sums, 0, cuts.count * TERMS * SUMS);
    for (int row = 0; row + cuts.stride <= args.model.batch.rows; row += cuts.stride)
        for (int i = 0; i < cuts.count; i++)
            add_terms(&terms[row + i], whole[row].lower, 0, NK_ROW(sums, i, TERMS * SUMS));
}

static void evaluate_batch(void *context, int worker, int offset) {
    Evaluator *evaluator = context;
    const Backend *backend = evaluator->backend;
    int index = evaluator->batches_done + offset;
    NkBatch base = {.seed = evaluator->settings.seed,
                    .activity = evaluator->activity,
                    .round = evaluator->settings.is_pilot ? 2 : 0};
    NkBatch batch = episodes_batch(&evaluator->islands, index, base, evaluator->settings.episodes);
    Episodes *episodes = &evaluator->episodes[worker];
    NkBounds *terms = NK_ROW(evaluator->terms, index, evaluator->islands.batch_rows);
    double *returns = NK_ROW(evaluator->returns, index, evaluator->islands.batch_rows);
    NkRewardTotals *totals =
        NK_ROW(evaluator->reward_totals, worker, evaluator->islands.batch_rows);
    NkEstimate *estimates =
        NK_ROW(evaluator->estimates, worker * evaluator->islands.batch_rows, evaluator->estimands);
    size_t columns = (size_t)evaluator->sum.args.columns;
    double *sums = NK_ROW(evaluator->batch_sums, worker, columns);
    episodes_run(episodes, batch);
    if (wants_information(evaluator))
        compute_bounds(evaluator, bounds_args(evaluator, worker), terms, estimates);
    if (evaluator->cuts.count > 0)
        sum_cut_terms(evaluator, worker, terms, NK_ROW(sums, TERMS, SUMS));
    backend->download(backend, &evaluator->faults[index], episodes->args.model.fault,
                      sizeof(NkFault));
    backend->download(backend, totals, episodes->args.rewards.totals,
                      (size_t)batch.rows * sizeof *totals);
    for (int row = 0; row < batch.rows; row++)
        returns[row] =
            evaluator->settings.goal == GOAL_VARIANCE
                ? relative_error(evaluator->features, NK_ROW(estimates, row, evaluator->estimands))
                : totals[row].reward;
    sum_terms(terms, returns, batch.rows, sums);
    sum_estimates(evaluator, estimates, batch.rows,
                  NK_ROW(sums, 1 + evaluator->cuts.count, TERMS * SUMS));
    backend->upload(backend, exact_sum_row(&evaluator->sum, index), sums, columns * sizeof *sums);
    if (batch.first == 0)
        host_episodes_download(&evaluator->examples, evaluator->problem, episodes);
}

/* The mean of a term and its standard error. The control variate is used if its `expected` value is
 * finite. */
static Estimate estimate(const double *sums, int term, double count, Estimate expected) {
    const double *term_sums = NK_ROW(sums, term, SUMS);
    const double *control = NK_ROW(sums, CONTROL, SUMS);
    double mean = term_sums[SUM] / count;
    double variance = term_sums[SUM_OF_SQUARES] / count - mean * mean;
    double control_mean = control[SUM] / count;
    double control_variance = control[SUM_OF_SQUARES] / count - control_mean * control_mean;
    if (isfinite(expected.mean) && control_variance > 1e-9) {
        double covariance = term_sums[SUM_WITH_CONTROL] / count - mean * control_mean;
        double coefficient = covariance / control_variance;
        mean -= coefficient * (control_mean - expected.mean);
        variance -= coefficient * covariance;
        variance += (count - 1) * pow(coefficient * expected.standard_error, 2);
    }
    return (Estimate){mean, sqrt((variance < 0 ? 0 : variance) / (count - 1))};
}

static double prior_entropy(const Problem *problem) {
    double total = problem->joint.count > 0 ? NAN : 0; /* a mixture's entropy has no closed form */
    double entropy = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        NestorDistribution distribution = problem->prior[i];
        NestorDistribution previous = problem->prior[i > 0 ? i - 1 : 0];
        if (i == 0 || distribution.family != previous.family || distribution.a != previous.a ||
            distribution.b != previous.b || distribution.c != previous.c ||
            nestor_has_limits(distribution))
            entropy = distribution_unconstrained_entropy(distribution);
        total += entropy;
    }
    return total;
}

/* Always taking the tighter of two noisy bounds would bias the result, so `other` must be clearly
 * tighter. `direction` is 1 for lower bounds, and -1 for upper bounds. */
static Estimate tighter(Estimate preferred, Estimate other, double direction) {
    double standard_error = hypot(preferred.standard_error, other.standard_error);
    bool better = direction * (other.mean - preferred.mean) > 3 * standard_error ||
                  (!isfinite(preferred.mean) && isfinite(other.mean));
    return better ? other : preferred;
}

/* `term` is that of the tighter bound at the horizon. */
static InformationCurve curve_of(const Evaluator *evaluator, const PolicyEvaluation *result,
                                 int term) {
    NkCuts cuts = evaluator->cuts;
    int episodes = evaluator->settings.episodes / cuts.stride;
    InformationCurve curve = {.count = cuts.count + 1};
    for (int i = 0; i < cuts.count; i++) {
        curve.step[i] = cuts.step[i];
        curve.lower[i] = estimate(NK_ROW(evaluator->sum.sum, 1 + i, TERMS * SUMS), term, episodes,
                                  result->sampled_lower);
        curve.lower[i].mean = curve.lower[i].mean < 0 ? 0 : curve.lower[i].mean;
    }
    curve.step[cuts.count] = evaluator->problem->horizon;
    curve.lower[cuts.count] = result->lower;
    return curve;
}

static void summarise_information(const Evaluator *evaluator, PolicyEvaluation *result) {
    const double *sums = evaluator->sum.sum;
    int episodes = evaluator->settings.episodes;
    /* Fitting the coefficient on the same episodes has a bias of order 1 / episodes. */
    Estimate log_prior = {episodes >= 256 ? -prior_entropy(evaluator->problem) : NAN, 0};
    result->sampled_lower = estimate(sums, LOWER, episodes, log_prior);
    result->sampled_upper = estimate(sums, UPPER, episodes, log_prior);
    if (evaluator->settings.contrasts > 0) {
        result->spce = estimate(sums, SPCE, episodes, NO_CONTROL);
        result->snmc = estimate(sums, SNMC, episodes, NO_CONTROL);
    }
    result->lower = tighter(result->sampled_lower, result->spce, 1);
    Estimate variational = estimate(sums, VARIATIONAL, episodes, log_prior);
    if (evaluator->sizes.particles > 0)
        result->lower = tighter(result->lower, variational, 1);
    if (evaluator->cuts.count > 0)
        result->curve = curve_of(evaluator, result,
                                 result->lower.mean == variational.mean ? VARIATIONAL : LOWER);
    result->upper = tighter(result->sampled_upper, result->snmc, -1);
    for (int i = 0; i < evaluator->estimands; i++) {
        const double *own =
            NK_ROW(NK_ROW(sums, 1 + evaluator->cuts.count, TERMS * SUMS), i, ESTIMATE_SUMS);
        evaluator->accuracy[i] = (Accuracy){sqrt(own[SQUARED_ERROR] / episodes),
                                            own[POSTERIOR_SD] / episodes, own[COVERED] / episodes};
    }
    if (evaluator->settings.goal == GOAL_INFORMATION)
        result->value = result->lower;
    if (evaluator->settings.goal == GOAL_BOTH)
        result->value =
            (Estimate){result->lower.mean + result->total_reward.mean,
                       estimate(sums, RETURN_AND_LOWER, episodes, NO_CONTROL).standard_error};
}

static PolicyEvaluation summarise(const Evaluator *evaluator) {
    int episodes = evaluator->settings.episodes;
    int first = evaluator->islands.first * EPISODES_PER_ISLAND;
    int end = first + evaluator->islands.local_count * EPISODES_PER_ISLAND;
    PolicyEvaluation result = {.goal = evaluator->settings.goal,
                               .samples = evaluator->sizes.samples,
                               .particles = evaluator->sizes.particles,
                               .estimands = evaluator->estimands,
                               .accuracy = evaluator->accuracy,
                               .first = first < episodes ? first : episodes,
                               .terms = evaluator->terms,
                               .returns = evaluator->returns,
                               .examples = evaluator->examples};
    result.count = (end < episodes ? end : episodes) - result.first;
    result.value = result.total_reward = estimate(evaluator->sum.sum, RETURN, episodes, NO_CONTROL);
    result.lower = result.upper = result.spce = result.snmc = (Estimate){NAN, NAN};
    result.sampled_lower = result.sampled_upper = result.lower;
    if (wants_information(evaluator))
        summarise_information(evaluator, &result);
    return result;
}

static Status run(Evaluator *evaluator, EvaluatorProgress progress, void *context) {
    const Islands *islands = &evaluator->islands;
    int stride = BATCHES_PER_WORKER_BETWEEN_REPORTS * islands->workers;
    for (evaluator->batches_done = 0;;) {
        int left = islands->batches - evaluator->batches_done;
        int batches = left < stride ? left : stride;
        evaluator->backend->run(evaluator->backend, batches, evaluate_batch, evaluator);
        evaluator->batches_done += batches;
        if (!comm_any(evaluator->batches_done < islands->batches))
            break;
        int done = evaluator->activity == NK_PILOTING ? 0 : evaluator->batches_done;
        TRY(progress ? progress(context, done, islands->batches) : STATUS_OK);
    }
    TRY(fault_report(evaluator->backend, evaluator->problem, evaluator->faults, islands->batches));
    return exact_sum_reduce(&evaluator->sum);
}

double evaluation_merit(const PolicyEvaluation *evaluation, int index) {
    if (evaluation->goal == GOAL_VARIANCE)
        return -evaluation->returns[index];
    return (evaluation->goal != GOAL_REWARD ? evaluation->terms[index].lower : 0) +
           (goal_has_reward(evaluation->goal) ? evaluation->returns[index] : 0);
}

/* Collective. */
static bool found_random_state(const Evaluator *evaluator) {
    const Backend *backend = evaluator->backend;
    bool found = false;
    for (int i = 0; i < evaluator->islands.workers; i++) {
        int traits = 0;
        backend->download(backend, &traits, evaluator->episodes[i].args.traits, sizeof traits);
        found |= (traits & NK_HAS_LATENT_NOISE) != 0;
    }
    return comm_any(found);
}

static Status choose_sizes(Evaluator *pilot, EvaluatorProgress progress, void *context) {
    for (int level = 1; level < SIZE_LEVELS; level++) {
        TRY(run(pilot, progress, context));
        const double *sums = pilot->sum.sum;
        if (sums[UPPER * SUMS + SUM] - sums[LOWER * SUMS + SUM] <
            pilot->sizes.tolerance * pilot->settings.episodes)
            break;
        pilot->sizes = sizes_at(pilot->problem, &pilot->settings, level);
    }
    return STATUS_OK;
}

Status evaluator_run(Evaluator *evaluator, EvaluatorProgress progress, void *context,
                     PolicyEvaluation *evaluation) {
    if (evaluator->pilot) {
        TRY(choose_sizes(evaluator->pilot, progress, context));
        evaluator->sizes = evaluator->pilot->sizes;
    }
    TRY(run(evaluator, progress, context));
    *evaluation = summarise(evaluator);
    evaluation->random_state = found_random_state(evaluator);
    return STATUS_OK;
}
