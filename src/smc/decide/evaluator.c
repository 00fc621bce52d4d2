#include "smc/decide/evaluator.h"

#include "comm/comm.h"
#include "comm/exact_sum.h"
#include "comm/order_statistic.h"
#include "model/fault.h"
#include "smc/decide/evaluation_sums.h"
#include "smc/decide/information_bounds.h"

enum { BATCHES_PER_WORKER_BETWEEN_REPORTS = 8, PILOT_EPISODES = 256 };

static const int return_percentiles[RETURN_QUANTILES] = {5, 25, 50, 75, 95};

struct Evaluator {
    const Backend *backend;
    const Problem *problem;
    EvaluatorSettings settings;
    NkActivity activity;
    Evaluator *pilot; /* NULL if there are no sizes to choose */
    SampleSizes sizes;
    SumsLayout layout;
    Islands islands;
    Episodes *episodes;            /* [islands.workers] */
    InformationBounds *bounds;     /* [islands.workers] */
    NkFault *faults;               /* [islands.batches] */
    NkBounds *terms;               /* [islands.batches][islands.batch_rows] */
    double *returns;               /* [islands.batches][islands.batch_rows] */
    NkRewardTotals *reward_totals; /* [islands.workers][islands.batch_rows] */
    NkBounds *cut_terms;           /* [islands.workers][islands.batch_rows] */
    Features features;             /* for GOAL_VARIANCE */
    NkEstimate *estimates;         /* [islands.workers][islands.batch_rows][estimands] */
    double *batch_sums;            /* [islands.workers][sum's columns] */
    Accuracy *accuracy;            /* [estimands] */
    ExactSum sum;
    HostEpisodes examples;
    int batches_done;
};

static bool wants_information(const Evaluator *evaluator) {
    return evaluator->settings.goal != GOAL_REWARD;
}

static Evaluator *create(Memory *memory, const Problem *problem, const EvaluatorSettings *settings,
                         ActionRule rule) {
    Islands islands = islands_distribute(settings->episodes, EPISODES_PER_ISLAND, memory->backend);
    int estimands = settings->goal == GOAL_REWARD  ? 0
                    : problem->derived_targets > 0 ? problem_estimands(problem)
                                                   : problem->unknowns;
    SumsLayout layout = {bounds_cuts(problem, settings), estimands};
    size_t columns = evaluation_sums_length(layout);
    Evaluator *evaluator = ARENA_NEW(memory->arena, Evaluator, 1);
    *evaluator = (Evaluator){
        .backend = memory->backend,
        .problem = problem,
        .settings = *settings,
        .activity = NK_EVALUATING,
        .sizes = bounds_sizes_at(problem, settings, 0),
        .layout = layout,
        .islands = islands,
        .episodes = episodes_create(memory, problem, rule, islands.workers, islands.batch_rows,
                                    settings->goal != GOAL_REWARD),
        .bounds = ARENA_NEW(memory->arena, InformationBounds, islands.workers),
        .faults = HOST_ARRAY(memory, NkFault, 1, islands.batches),
        .terms = HOST_ARRAY(memory, NkBounds, islands.batches, islands.batch_rows),
        .returns = HOST_ARRAY(memory, double, islands.batches, islands.batch_rows),
        .reward_totals = HOST_ARRAY(memory, NkRewardTotals, islands.workers, islands.batch_rows),
        .cut_terms = HOST_ARRAY(memory, NkBounds, islands.workers, islands.batch_rows),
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
        evaluator->bounds[i] = bounds_create(
            memory, problem, settings, &evaluator->episodes[i].args, islands.batch_rows, estimands);
    return evaluator;
}

Evaluator *evaluator_create(Memory *memory, const Problem *problem,
                            const EvaluatorSettings *settings, ActionRule rule) {
    Evaluator *evaluator = create(memory, problem, settings, rule);
    SampleSizes largest = bounds_sizes_at(problem, settings, SIZE_LEVELS - 1);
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

/* One episode's squared errors of the targets, each relative to its prior's variance, averaged. */
static double relative_error(Features features, const NkEstimate *estimates) {
    double total = 0;
    for (const NkFeature *next = features.feature; next < features.feature + features.count; next++)
        total += estimates[next->source].squared_error / (next->argument * next->argument);
    return total / features.count;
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
    NkBounds *cut_terms = NK_ROW(evaluator->cut_terms, worker, evaluator->islands.batch_rows);
    double *returns = NK_ROW(evaluator->returns, index, evaluator->islands.batch_rows);
    NkRewardTotals *totals =
        NK_ROW(evaluator->reward_totals, worker, evaluator->islands.batch_rows);
    NkEstimate *estimates = NK_ROW(evaluator->estimates, worker * evaluator->islands.batch_rows,
                                   evaluator->layout.estimands);
    size_t columns = (size_t)evaluator->sum.args.columns;
    double *sums = NK_ROW(evaluator->batch_sums, worker, columns);
    episodes_run(episodes, batch);
    if (wants_information(evaluator))
        bounds_compute(&evaluator->bounds[worker], evaluator->sizes, terms, estimates);
    if (evaluator->layout.cuts.count > 0)
        bounds_compute_cuts(&evaluator->bounds[worker], evaluator->sizes, evaluator->layout.cuts,
                            cut_terms);
    backend->download(backend, &evaluator->faults[index], episodes->args.model.fault,
                      sizeof(NkFault));
    backend->download(backend, totals, episodes->args.rewards.totals,
                      (size_t)batch.rows * sizeof *totals);
    for (int row = 0; row < batch.rows; row++)
        returns[row] = evaluator->settings.goal == GOAL_VARIANCE
                           ? relative_error(evaluator->features,
                                            NK_ROW(estimates, row, evaluator->layout.estimands))
                           : totals[row].reward;
    evaluation_sum_batch(evaluator->layout,
                         &(BatchResults){batch.rows, terms, cut_terms, returns, estimates}, sums);
    backend->upload(backend, exact_sum_row(&evaluator->sum, index), sums, columns * sizeof *sums);
    if (batch.first == 0)
        host_episodes_download(&evaluator->examples, evaluator->problem, episodes);
}

static PolicyEvaluation summarise(const Evaluator *evaluator) {
    int episodes = evaluator->settings.episodes;
    int first = evaluator->islands.first * EPISODES_PER_ISLAND;
    int end = first + evaluator->islands.local_count * EPISODES_PER_ISLAND;
    PolicyEvaluation result = {.goal = evaluator->settings.goal,
                               .samples = evaluator->sizes.samples,
                               .particles = evaluator->sizes.particles,
                               .estimands = evaluator->layout.estimands,
                               .accuracy = evaluator->accuracy,
                               .first = first < episodes ? first : episodes,
                               .terms = evaluator->terms,
                               .returns = evaluator->returns,
                               .examples = evaluator->examples};
    result.count = (end < episodes ? end : episodes) - result.first;
    evaluation_estimate(evaluator->problem, &evaluator->settings, evaluator->layout,
                        evaluator->sum.sum, &result, evaluator->accuracy);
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
        if (evaluation_total_gap(pilot->sum.sum) <
            pilot->sizes.tolerance * pilot->settings.episodes)
            break;
        pilot->sizes = bounds_sizes_at(pilot->problem, &pilot->settings, level);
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
    if (goal_has_reward(evaluation->goal) && !evaluator->settings.is_pilot)
        for (int i = 0; i < RETURN_QUANTILES; i++)
            evaluation->return_quantile[i] = comm_order_statistic(
                evaluation->returns, evaluation->count,
                ceil((double)evaluator->settings.episodes * return_percentiles[i] / 100));
    evaluation->random_state = found_random_state(evaluator);
    return STATUS_OK;
}
