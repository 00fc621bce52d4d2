#include "smc/decide/assessment.h"

#include "comm/comm.h"
#include "comm/exact_sum.h"
#include "model/distribution.h"
#include "model/fault.h"

#include <string.h>

enum { PROPOSAL_MOVES = 8, BATCHES_PER_WORKER_BETWEEN_REPORTS = 8 };

/* Unless the user sets them, a pilot run tries each level of sizes in turn, until the bounds are
 * close. */
typedef struct {
    int samples, particles;
    double tight_enough; /* on the gap between the bounds, in nats */
} Effort;

enum { EFFORTS = 3, PILOT_EPISODES = 256 };
static const Effort with_likelihood[EFFORTS] = {{512, 0, 0.03}, {2048, 0, 0.03}, {8192, 0, 0.03}};
static const Effort with_filters[EFFORTS] = {{128, 16, 0.1}, {128, 64, 0.15}, {128, 256, 0}};

/* An episode's terms: the fields of NkBounds, the return, and the return plus the lower bound. For
 * each, a batch sums the term, its square, and its product with the log prior. */
enum { LOWER, UPPER, SPCE, SNMC, LOG_PRIOR, RETURN, RETURN_AND_LOWER, TERMS };
enum { SUM, SUM_OF_SQUARES, SUM_WITH_LOG_PRIOR, SUMS };

struct Assessor {
    const Backend *backend;
    const Problem *problem;
    AssessmentSettings settings;
    NkActivity activity;
    Assessor *pilot; /* NULL if there are no sizes to choose */
    Effort effort;
    Islands islands;
    Episodes *episodes;      /* [islands.workers] */
    NkBoundsArgs *bounds;    /* [islands.workers] */
    NkFault *faults;         /* [islands.batches] */
    NkBounds *terms;         /* [islands.batches][islands.batch_rows] */
    double *returns;         /* [islands.batches][islands.batch_rows] */
    NkRewardTotals *tallies; /* [islands.workers][islands.batch_rows] */
    ExactSum sum;
    EpisodeRecord shown;
    int batches_done;
};

static Effort effort_at(const Problem *problem, const AssessmentSettings *settings, int level) {
    bool hidden = problem_hidden_size(problem) > 0 && !settings->determined;
    Effort effort = (hidden ? with_filters : with_likelihood)[level];
    effort.samples = settings->samples > 0 ? settings->samples : effort.samples;
    effort.particles = hidden && settings->particles > 0 ? settings->particles : effort.particles;
    return effort;
}

/* The size of the particle set that the proposal is fitted to, which grows with the samples. It is
 * always the largest with a noisy hidden state. With a deterministic one it is never the smallest,
 * since the observations are then assimilated step by step. */
static int cloud_size(const Problem *problem, Effort effort) {
    int least = problem_hidden_size(problem) > 0 ? 4 : 1;
    int growth = effort.particles > 0 ? 16 : effort.samples / with_likelihood[0].samples;
    return 32 * (problem->unknowns > 4 ? problem->unknowns : 4) *
           (int)fmin(fmax(growth, least), 16);
}

static NkBoundsArgs bounds_create(Memory *memory, const Assessor *assessor,
                                  const NkEpisodeArgs *episodes) {
    const Problem *problem = assessor->problem;
    Effort most = effort_at(problem, &assessor->settings, EFFORTS - 1);
    int particles = cloud_size(problem, most);
    int rows = assessor->islands.batch_rows;
    NkScratch scratch = problem_scratch(problem, memory, particles, rows);
    NkBoundsArgs args = {.scratch = scratch,
                         .moves = PROPOSAL_MOVES,
                         .contrasts = assessor->settings.contrasts,
                         .position = episodes->position,
                         .parameters = episodes->parameters,
                         .cloud = DEVICE_SCRATCH(memory, double, scratch.teams,
                                                 problem_inner_set_length(problem, particles)),
                         .bounds = DEVICE_ARRAY(memory, NkBounds, 1, rows),
                         .hidden = episodes->hidden};
    if (most.particles > 0) {
        args.state_scratch = problem_scratch(problem, memory, most.particles, scratch.teams);
        args.scratch.teams = args.state_scratch.teams;
        args.state_cloud = DEVICE_SCRATCH(memory, double, args.scratch.teams,
                                          problem_inner_set_length(problem, most.particles));
    }
    /* Allocated even if unused, since memory is counted before the audit shows whether the state
     * has noise. */
    double *replayed = inner_filter_replay_space(memory, problem, &args.scratch);
    args.replayed = assessor->settings.determined ? replayed : NULL;
    return args;
}

static bool is_informed(const Assessor *assessor) {
    return assessor->settings.goal != GOAL_REWARD;
}

static Assessor *create(Memory *memory, const Problem *problem, const AssessmentSettings *settings,
                        Chooser chooser) {
    Islands islands = islands_deal(settings->episodes, EPISODES_PER_ISLAND, memory->backend);
    Assessor *assessor = ARENA_NEW(memory->arena, Assessor, 1);
    *assessor = (Assessor){
        .backend = memory->backend,
        .problem = problem,
        .settings = *settings,
        .activity = NK_EVALUATING,
        .effort = effort_at(problem, settings, 0),
        .islands = islands,
        .episodes = episodes_create(memory, problem, chooser, islands.workers, islands.batch_rows,
                                    settings->goal != GOAL_REWARD),
        .bounds = ARENA_NEW(memory->arena, NkBoundsArgs, islands.workers),
        .faults = HOST_ARRAY(memory, NkFault, 1, islands.batches),
        .terms = HOST_ARRAY(memory, NkBounds, islands.batches, islands.batch_rows),
        .returns = HOST_ARRAY(memory, double, islands.batches, islands.batch_rows),
        .tallies = HOST_ARRAY(memory, NkRewardTotals, islands.workers, islands.batch_rows),
        .sum = exact_sum_create(memory, islands.batches, islands.total, (size_t)TERMS * SUMS),
        .shown = episode_record_create(memory, problem, comm_is_root() ? EPISODES_PER_ISLAND : 0)};
    for (int i = 0; i < islands.workers && is_informed(assessor); i++)
        assessor->bounds[i] = bounds_create(memory, assessor, &assessor->episodes[i].args);
    return assessor;
}

Assessor *assessor_create(Memory *memory, const Problem *problem,
                          const AssessmentSettings *settings, Chooser chooser) {
    Assessor *assessor = create(memory, problem, settings, chooser);
    Effort most = effort_at(problem, settings, EFFORTS - 1);
    if (is_informed(assessor) && (most.samples != assessor->effort.samples ||
                                  most.particles != assessor->effort.particles)) {
        AssessmentSettings trial = *settings;
        trial.episodes = settings->episodes < PILOT_EPISODES ? settings->episodes : PILOT_EPISODES;
        trial.contrasts = 0;
        assessor->pilot = create(memory, problem, &trial, chooser);
        assessor->pilot->activity = NK_PILOTING;
    }
    return assessor;
}

static void sum_terms(const NkBounds *bounds, const double *returns, int rows, double *sums) {
    nk_fill(sums, 0, TERMS * SUMS);
    for (int row = 0; row < rows; row++) {
        const NkBounds *own = &bounds[row];
        double term[TERMS] = {own->lower,
                              own->upper,
                              own->spce,
                              own->snmc,
                              own->log_prior,
                              returns[row],
                              returns[row] + own->lower};
        for (int i = 0; i < TERMS; i++) {
            sums[i * SUMS + SUM] += term[i];
            sums[i * SUMS + SUM_OF_SQUARES] += term[i] * term[i];
            sums[i * SUMS + SUM_WITH_LOG_PRIOR] += term[i] * own->log_prior;
        }
    }
}

static void bound_information(const Assessor *assessor, int worker, NkBounds *terms) {
    const Backend *backend = assessor->backend;
    NkBoundsArgs args = assessor->bounds[worker];
    args.model = assessor->episodes[worker].args.model;
    args.samples = assessor->effort.samples;
    args.state_particles = assessor->effort.particles;
    args.particles = cloud_size(assessor->problem, assessor->effort);
    launch_episode_bounds(backend, &args);
    args.given_targets = true;
    args.model.filter = INNER_FILTER_SLOT_FOLLOWER;
    if (problem_has_nuisance(assessor->problem))
        launch_episode_bounds(backend, &args);
    backend->download(backend, terms, args.bounds, (size_t)args.model.batch.rows * sizeof *terms);
}

static void measure_batch(void *context, int worker, int offset) {
    Assessor *assessor = context;
    const Backend *backend = assessor->backend;
    int index = assessor->batches_done + offset;
    NkBatch base = {.seed = assessor->settings.seed, .activity = assessor->activity};
    NkBatch batch = episodes_batch(&assessor->islands, index, base, assessor->settings.episodes);
    Episodes *episodes = &assessor->episodes[worker];
    NkBounds *terms = NK_ROW(assessor->terms, index, assessor->islands.batch_rows);
    double *returns = NK_ROW(assessor->returns, index, assessor->islands.batch_rows);
    NkRewardTotals *tallies = NK_ROW(assessor->tallies, worker, assessor->islands.batch_rows);
    episodes_run(episodes, batch);
    if (is_informed(assessor))
        bound_information(assessor, worker, terms);
    backend->download(backend, &assessor->faults[index], episodes->args.model.fault,
                      sizeof(NkFault));
    backend->download(backend, tallies, episodes->args.ledger.tally,
                      (size_t)batch.rows * sizeof *tallies);
    for (int row = 0; row < batch.rows; row++)
        returns[row] = tallies[row].reward;
    double sums[TERMS * SUMS];
    sum_terms(terms, returns, batch.rows, sums);
    backend->upload(backend, exact_sum_row(&assessor->sum, index), sums, sizeof sums);
    if (batch.first == 0)
        episode_record_fill(&assessor->shown, assessor->problem, episodes);
}

/* The mean of a term and its standard error. Much of a term's variance comes from where in the
 * prior the true parameters fell. The log prior reflects that, and its mean is known, so it serves
 * as a control variate, unless `log_prior_mean` is NaN. */
static Estimate estimate(const double *sums, int term, double count, double log_prior_mean) {
    const double *own = NK_ROW(sums, term, SUMS);
    const double *control = NK_ROW(sums, LOG_PRIOR, SUMS);
    double mean = own[SUM] / count;
    double variance = own[SUM_OF_SQUARES] / count - mean * mean;
    double control_mean = control[SUM] / count;
    double control_variance = control[SUM_OF_SQUARES] / count - control_mean * control_mean;
    /* Fitting the coefficient on the same episodes has a bias of order 1 / count. */
    if (isfinite(log_prior_mean) && control_variance > 1e-9 && count >= 256) {
        double covariance = own[SUM_WITH_LOG_PRIOR] / count - mean * control_mean;
        double slope = covariance / control_variance;
        mean -= slope * (control_mean - log_prior_mean);
        variance -= slope * covariance;
    }
    return (Estimate){mean, sqrt((variance < 0 ? 0 : variance) / (count - 1))};
}

static double prior_entropy(const Problem *problem) {
    double total = problem->joint.count > 0 ? NAN : 0; /* a mixture's entropy has no closed form */
    double entropy = 0;
    for (int i = 0; i < problem->unknowns; i++) {
        NestorDistribution distribution = problem->prior[i];
        NestorDistribution last = problem->prior[i > 0 ? i - 1 : 0];
        if (i == 0 || distribution.family != last.family || distribution.a != last.a ||
            distribution.b != last.b || distribution.c != last.c)
            entropy = distribution_position_entropy(distribution);
        total += entropy;
    }
    return total;
}

/* Always taking the tighter of two noisy bounds would bias the result, so `other` must be clearly
 * tighter. `direction` is 1 for lower bounds, and -1 for upper bounds. */
static Estimate tighter(Estimate usual, Estimate other, double direction) {
    double noise = hypot(usual.standard_error, other.standard_error);
    bool better = direction * (other.mean - usual.mean) > 3 * noise ||
                  (!isfinite(usual.mean) && isfinite(other.mean));
    return better ? other : usual;
}

static void summarise_information(const Assessor *assessor, Assessment *result) {
    const double *sums = assessor->sum.sum;
    int episodes = assessor->settings.episodes;
    double log_prior_mean = -prior_entropy(assessor->problem);
    result->sampled_lower = estimate(sums, LOWER, episodes, log_prior_mean);
    result->sampled_upper = estimate(sums, UPPER, episodes, log_prior_mean);
    if (assessor->settings.contrasts > 0) {
        result->spce = estimate(sums, SPCE, episodes, NAN);
        result->snmc = estimate(sums, SNMC, episodes, NAN);
    }
    result->value = result->lower = tighter(result->sampled_lower, result->spce, 1);
    result->upper = tighter(result->sampled_upper, result->snmc, -1);
    if (assessor->settings.goal == GOAL_BOTH)
        result->value = (Estimate){result->lower.mean + result->total_reward.mean,
                                   estimate(sums, RETURN_AND_LOWER, episodes, NAN).standard_error};
}

static Assessment summarise(const Assessor *assessor) {
    int episodes = assessor->settings.episodes;
    int first = assessor->islands.first * EPISODES_PER_ISLAND;
    int end = first + assessor->islands.owned * EPISODES_PER_ISLAND;
    Assessment result = {.goal = assessor->settings.goal,
                         .samples = assessor->effort.samples,
                         .particles = assessor->effort.particles,
                         .first = first < episodes ? first : episodes,
                         .terms = assessor->terms,
                         .returns = assessor->returns,
                         .shown = assessor->shown};
    result.count = (end < episodes ? end : episodes) - result.first;
    result.value = result.total_reward = estimate(assessor->sum.sum, RETURN, episodes, NAN);
    result.lower = result.upper = result.spce = result.snmc = (Estimate){NAN, NAN};
    result.sampled_lower = result.sampled_upper = result.lower;
    if (is_informed(assessor))
        summarise_information(assessor, &result);
    return result;
}

static Status run(Assessor *assessor, Watcher watcher, void *context) {
    const Islands *islands = &assessor->islands;
    int stride = BATCHES_PER_WORKER_BETWEEN_REPORTS * islands->workers;
    for (assessor->batches_done = 0;;) {
        int left = islands->batches - assessor->batches_done;
        int batches = left < stride ? left : stride;
        assessor->backend->run(assessor->backend, batches, measure_batch, assessor);
        assessor->batches_done += batches;
        if (!comm_any(assessor->batches_done < islands->batches))
            break;
        int done = assessor->activity == NK_PILOTING ? 0 : assessor->batches_done;
        TRY(watcher ? watcher(context, done, islands->batches) : STATUS_OK);
    }
    TRY(fault_report(assessor->backend, assessor->problem, assessor->faults, islands->batches));
    return exact_sum_reduce(&assessor->sum);
}

/* Collective. */
static bool met_random_state(const Assessor *assessor) {
    const Backend *backend = assessor->backend;
    bool met = false;
    for (int i = 0; i < assessor->islands.workers; i++) {
        int traits = 0;
        backend->download(backend, &traits, assessor->episodes[i].args.traits, sizeof traits);
        met |= (traits & NK_RANDOM_STATE) != 0;
    }
    return comm_any(met);
}

static Status choose_effort(Assessor *pilot, Watcher watcher, void *context) {
    for (int level = 1; level < EFFORTS; level++) {
        TRY(run(pilot, watcher, context));
        const double *sums = pilot->sum.sum;
        if (sums[UPPER * SUMS + SUM] - sums[LOWER * SUMS + SUM] <
            pilot->effort.tight_enough * pilot->settings.episodes)
            break;
        pilot->effort = effort_at(pilot->problem, &pilot->settings, level);
    }
    return STATUS_OK;
}

Status assessor_run(Assessor *assessor, Watcher watcher, void *context, Assessment *assessment) {
    if (assessor->pilot) {
        TRY(choose_effort(assessor->pilot, watcher, context));
        assessor->effort = assessor->pilot->effort;
    }
    TRY(run(assessor, watcher, context));
    *assessment = summarise(assessor);
    assessment->random_state = met_random_state(assessor);
    return STATUS_OK;
}
