#include "smc/fit/importance.h"

#include "base/statistics.h"
#include "kernel/particles/island_kernels.h"
#include "kernel/particles/resample.h"
#include "numerics/pareto.h"

/* The columns that follow a draw's unconstrained parameters. LOG_PROPOSALS is the log of the sum,
 * over the finished stages, of a stage's number of draws times its proposal's density. */
enum { LOG_LIKELIHOOD, LOG_POSTERIOR, LOG_WEIGHT, LOG_PROPOSALS, COLUMNS };

/* A defensive mixture (Hesterberg, 1995): some draws come from inflated components and from the
 * prior. That bounds the weights, and finds plateaus where the likelihood no longer falls. */
static const double WIDE_FRACTION = 0.1;
static const double INFLATION = 2.5;
static const double PRIOR_FRACTION = 0.03;

/* Weights whose Pareto k is above MAX_PARETO_K have no usable variance. Whatever its shape, a tail
 * is harmless if no normalised weight exceeds HARMLESS_WEIGHT. */
static const double MAX_PARETO_K = 0.7;
static const double HARMLESS_WEIGHT = 0.005;

/* The part of a mixture's weight that is divided equally, which keeps light components alive. */
static const double UNIFORM_FRACTION = 0.25;

static const double MIN_TEMPERED_EFFICIENCY = 0.2;
static const double MAX_LOG_BOOST = 4;

enum { DRAWS_PER_ESS = 4, MIN_EXTENSION = 32, NEW_COMPONENTS = 4 };

static size_t draw_length(const Importance *sampler) {
    return (size_t)sampler->plan.problem->unknowns + COLUMNS;
}

static double *unconstrained_of(const Importance *sampler, int draw) {
    return NK_ROW(sampler->draws, draw, draw_length(sampler));
}

static double *columns_of(const Importance *sampler, int draw) {
    return unconstrained_of(sampler, draw) + sampler->plan.problem->unknowns;
}

static size_t mixture_length(const Importance *sampler) {
    return (size_t)sampler->capacity * mixture_component_length(sampler->plan.problem->unknowns);
}

static Mixture mixture_of(const Importance *sampler, int stage) {
    return (Mixture){sampler->plan.problem->unknowns, sampler->capacity,
                     NK_ROW(sampler->mixtures, stage, mixture_length(sampler))};
}

Mixture importance_first_mixture(const Importance *sampler) {
    return mixture_of(sampler, 0);
}

static int first_of_stage(const Importance *sampler) {
    return (int)sampler->state.first_draw[(int)sampler->state.stage];
}

static NestorStream stream_of(const Importance *sampler, int draw) {
    return nestor_stream(sampler->plan.seed, UINT32_MAX - 2,
                         (NestorRandomBlock){0, (uint32_t)draw, 0, 0});
}

static void propose(const Importance *sampler, int draw, double *unconstrained) {
    NestorStream stream = stream_of(sampler, draw);
    double choice = nestor_random_uniform(&stream);
    if (choice < PRIOR_FRACTION)
        transform_draw_prior(sampler->plan.problem, &stream, unconstrained);
    else
        mixture_draw(mixture_of(sampler, (int)sampler->state.stage),
                     choice < PRIOR_FRACTION + WIDE_FRACTION ? INFLATION : 1, &stream,
                     unconstrained);
}

static double log_proposal(const Importance *sampler, int stage, const double *unconstrained) {
    Mixture mixture = mixture_of(sampler, stage);
    return log_add(
        log_add(log(1 - WIDE_FRACTION - PRIOR_FRACTION) +
                    mixture_log_density(mixture, 1, unconstrained),
                log(WIDE_FRACTION) + mixture_log_density(mixture, INFLATION, unconstrained)),
        log(PRIOR_FRACTION) + transform_log_prior(sampler->plan.problem, unconstrained));
}

static Status add_draws(Importance *sampler, NewtonObjective log_likelihood, int count) {
    size_t size = (size_t)sampler->plan.problem->unknowns;
    int first = (int)sampler->state.count;
    SCOPED_ARENA(arena);
    double *unconstrained = ARENA_NEW(&arena, double, (size_t)count *size);
    double *value = ARENA_NEW(&arena, double, count);
    for (int i = 0; i < count; i++)
        propose(sampler, first + i, NK_ROW(unconstrained, i, size));
    Status status = log_likelihood.evaluate(log_likelihood.context, unconstrained, count, value);
    for (int i = 0; i < count; i++) {
        const double *point = NK_ROW(unconstrained, i, size);
        double *column = columns_of(sampler, first + i);
        copy_doubles(unconstrained_of(sampler, first + i), point, size);
        column[LOG_LIKELIHOOD] = value[i];
        column[LOG_POSTERIOR] = value[i] + transform_log_prior(sampler->plan.problem, point);
        column[LOG_WEIGHT] =
            fmax(column[LOG_POSTERIOR] - log_proposal(sampler, (int)sampler->state.stage, point),
                 -INFINITY);
        column[LOG_PROPOSALS] = -INFINITY;
    }
    sampler->state.count += count;
    return status;
}

/* Turns log weights into weights that sum to 1, and returns their effective sample size. */
static double normalise(double *weight, int count) {
    NkWeightStatistics statistics = nk_normalise_weights(weight, weight, count);
    return statistics.log_mean > -INFINITY ? statistics.ess * count : 0;
}

/* Converts a draw's log posterior density, or its log weight, to that of the tempered posterior. */
static double tempered(const double *column, double log_value, double exponent) {
    return fmax(log_value - (1 - exponent) * column[LOG_LIKELIHOOD], -INFINITY);
}

/* The weighted draws of the current stage. */
typedef struct {
    int count;
    double *weight; /* [count] */
    double ess, pareto_k;
    bool has_heavy_tail;
} Stage;

static Stage stage_weights(Arena *arena, const Importance *sampler, double exponent) {
    int first = first_of_stage(sampler);
    Stage stage = {.count = (int)sampler->state.count - first};
    stage.weight = ARENA_NEW(arena, double, stage.count);
    for (int i = 0; i < stage.count; i++) {
        const double *column = columns_of(sampler, first + i);
        stage.weight[i] = tempered(column, column[LOG_WEIGHT], exponent);
    }
    stage.ess = normalise(stage.weight, stage.count);
    stage.pareto_k = pareto_tail_shape(stage.weight, stage.count);
    for (int i = 0; i < stage.count; i++)
        stage.has_heavy_tail |= stage.weight[i] > HARMLESS_WEIGHT && stage.pareto_k > MAX_PARETO_K;
    return stage;
}

static void end_stage(const Importance *sampler) {
    int count = (int)sampler->state.count;
    int last = (int)sampler->state.stage;
    const double *first = sampler->state.first_draw;
    for (int i = 0; i < count; i++) {
        double *column = columns_of(sampler, i);
        for (int stage = i < first[last] ? last : 0; stage <= last; stage++)
            column[LOG_PROPOSALS] =
                log_add(column[LOG_PROPOSALS],
                        log((stage < last ? first[stage + 1] : count) - first[stage]) +
                            log_proposal(sampler, stage, unconstrained_of(sampler, i)));
    }
}

/* Sets weight[count] for every draw against the mixture of all proposals so far. Returns the
 * ESS. */
static double amis_weights(const Importance *sampler, double exponent, double *weight) {
    for (int i = 0; i < sampler->state.count; i++) {
        const double *column = columns_of(sampler, i);
        weight[i] = tempered(column, column[LOG_POSTERIOR] - column[LOG_PROPOSALS], exponent);
    }
    return normalise(weight, (int)sampler->state.count);
}

/* About the largest exponent that keeps half of the ESS. */
static double next_exponent(const Importance *sampler, double *weight) {
    double exponent = sampler->state.exponent;
    double min_ess = amis_weights(sampler, exponent, weight) / 2;
    do
        exponent = fmin(1.15 * exponent, 1);
    while (exponent < 1 && amis_weights(sampler, fmin(1.15 * exponent, 1), weight) > min_ess);
    return exponent;
}

/* A mixture that matches a ridge's moments stops short of its ends, and so never samples them. Each
 * log weight is therefore raised by half of the amount by which the log prior lies below its
 * tangent plane at the mean. That lengthens only the directions that the data leave undetermined.
 * Sets log_boost[count] to the change in each log weight. */
static void flatten_prior(const Importance *sampler, double *weight, double *log_boost) {
    const Problem *problem = sampler->plan.problem;
    int count = (int)sampler->state.count;
    size_t size = (size_t)problem->unknowns;
    double mean[PROBLEM_MAX_UNKNOWNS] = {0};
    double gradient[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < count; i++)
        if (weight[i] > 0)
            add_doubles(mean, weight[i], unconstrained_of(sampler, i), size);
    double at_mean = transform_log_prior(problem, mean);
    for (size_t j = 0; j < size; j++) {
        double saved = mean[j];
        double step = 1e-7 * fabs(saved) + 1e-12;
        mean[j] += step;
        gradient[j] = (transform_log_prior(problem, mean) - at_mean) / step;
        mean[j] = saved;
    }
    for (int i = 0; i < count; i++) {
        const double *unconstrained = unconstrained_of(sampler, i);
        double deficit = at_mean - transform_log_prior(problem, unconstrained);
        for (size_t j = 0; j < size; j++)
            deficit += gradient[j] * (unconstrained[j] - mean[j]);
        log_boost[i] = fmin(fmax(0.5 * deficit, 0), MAX_LOG_BOOST);
        weight[i] = log(weight[i]) + log_boost[i];
    }
    normalise(weight, count);
}

/* Adds components at the draws where the ratio of the target to the mixture is largest. */
static void add_components(const Importance *sampler, Mixture mixture, const double *weight,
                           const double *log_boost, int new_components) {
    int count = (int)sampler->state.count;
    for (int added = 0; added < new_components; added++) {
        int worst = -1;
        double largest = -INFINITY;
        for (int i = 0; i < count; i++) {
            const double *column = columns_of(sampler, i);
            if (weight[i] * count < 1)
                continue;
            double ratio = tempered(column, column[LOG_POSTERIOR], sampler->state.exponent) +
                           log_boost[i] -
                           mixture_log_density(mixture, 1, unconstrained_of(sampler, i));
            worst = ratio > largest ? i : worst;
            largest = fmax(largest, ratio);
        }
        if (worst >= 0)
            mixture_add_near(mixture, 0.1, unconstrained_of(sampler, worst));
    }
    mixture_normalise(mixture, 0);
}

/* Starts the next stage. The exponent is raised only if the last stage's efficiency, its ESS per
 * draw, was high enough. */
static void adapt(Arena *arena, Importance *sampler, double efficiency) {
    int stage = (int)sampler->state.stage;
    double *weight = ARENA_NEW(arena, double, sampler->state.count);
    double *log_boost = ARENA_NEW(arena, double, sampler->state.count);
    end_stage(sampler);
    sampler->state.pilots += sampler->state.exponent == 1 || efficiency < MIN_TEMPERED_EFFICIENCY;
    if (sampler->state.exponent < 1 && efficiency >= MIN_TEMPERED_EFFICIENCY)
        sampler->state.exponent = next_exponent(sampler, weight);
    amis_weights(sampler, sampler->state.exponent, weight);
    if (sampler->state.has_ridge > 0)
        flatten_prior(sampler, weight, log_boost);
    Mixture next = mixture_of(sampler, stage + 1);
    copy_doubles(next.values, mixture_of(sampler, stage).values, mixture_length(sampler));
    add_components(sampler, next, weight, log_boost,
                   stage < NEW_COMPONENTS ? stage : NEW_COMPONENTS);
    mixture_fit(next, sampler->draws, draw_length(sampler), weight, (int)sampler->state.count);
    mixture_normalise(next, UNIFORM_FRACTION);
    sampler->state.first_draw[stage + 1] = sampler->state.count;
    sampler->state.stage++;
}

/* The draws that a stage takes before its first review. A tempered stage takes more, since it must
 * cover its whole ridge. */
static double pilot_draws(const Importance *sampler) {
    double base = 100 + 30.0 * sampler->plan.problem->unknowns;
    return ceil(base * (sampler->state.exponent < 1 ? 3 + sampler->state.stage / 4 : 1) *
                pow(1.25, sampler->state.pilots));
}

/* Finishes, or plans more draws from the same mixture, or starts a new stage if that is expected to
 * finish sooner. */
static void review_stage(Arena *arena, Importance *sampler) {
    bool is_tempered = sampler->state.exponent < 1;
    Stage stage = stage_weights(arena, sampler, sampler->state.exponent);
    double target_ess = sampler->plan.target_ess;
    double remaining = sampler->plan.max_draws - sampler->state.count;
    if ((stage.ess >= target_ess && !stage.has_heavy_tail && !is_tempered) || remaining == 0) {
        sampler->state.finished = 1;
        return;
    }
    double efficiency = fmax(stage.ess, 0.5) / stage.count;
    double needed = stage.ess < target_ess ? (target_ess - stage.ess) / efficiency : stage.count;
    double needed_if_adapted = target_ess / fmin(1.5 * efficiency, 0.7);
    bool can_adapt = stage.ess > 0 && sampler->state.stage + 1 < IMPORTANCE_MAX_STAGES &&
                     remaining > 2 * stage.count;
    double extra = fmin(fmax(ceil(needed), MIN_EXTENSION), stage.count);
    if (can_adapt && (is_tempered || needed_if_adapted < needed ||
                      (stage.has_heavy_tail && stage.ess >= target_ess))) {
        adapt(arena, sampler, efficiency);
        extra = pilot_draws(sampler);
        needed = needed_if_adapted;
    } else {
        sampler->state.exponent = 1;
    }
    sampler->state.next_review += fmin(extra, remaining);
    sampler->state.expected_draws = sampler->state.count + fmin(fmax(needed, extra), remaining);
}

Status importance_step(Importance *sampler, NewtonObjective log_likelihood, int batch) {
    if (sampler->state.next_review == 0) {
        sampler->state.has_ridge = sampler->state.exponent < 1;
        mixture_normalise(mixture_of(sampler, 0), UNIFORM_FRACTION);
        sampler->state.next_review = fmin(pilot_draws(sampler), sampler->plan.max_draws);
    }
    TRY(add_draws(sampler, log_likelihood,
                  (int)fmin(batch, sampler->state.next_review - sampler->state.count)));
    SCOPED_ARENA(arena);
    if (sampler->state.count == sampler->state.next_review)
        review_stage(&arena, sampler);
    return STATUS_OK;
}

/* Systematic resampling. The result is shuffled, so that copies are not adjacent. */
static void resample(const Importance *sampler, Stage stage, Fit *fit) {
    size_t length = (size_t)sampler->plan.problem->unknowns + 1;
    NestorStream stream = stream_of(sampler, -1);
    fit->chains = 1;
    fit->draws = DRAWS_PER_ESS * sampler->plan.target_ess;
    fit->trace = ARENA_NEW(fit->arena, double, (size_t)fit->draws *length);
    int *source = ARENA_NEW(fit->arena, int, fit->draws + 1);
    nk_systematic_resample(stage.weight, stage.count, nestor_random_uniform(&stream), source,
                           fit->draws);
    for (int i = 0; i < fit->draws; i++) {
        double *shuffled = fit_draw(fit, (int)fmin(nestor_random_uniform(&stream) * (i + 1), i), 0);
        copy_doubles(fit_draw(fit, i, 0), shuffled, length);
        copy_doubles(shuffled, unconstrained_of(sampler, first_of_stage(sampler) + source[i]),
                     length);
    }
}

Status importance_conclude(const Importance *sampler, Fit *fit, ImportanceReport *report) {
    Stage stage = stage_weights(fit->arena, sampler, 1);
    if (stage.ess == 0)
        return FAILED(NOWHERE, "none of the last %d draws has a likelihood; raise fit.solves",
                      stage.count);
    *report = (ImportanceReport){stage.ess, stage.pareto_k, (int)sampler->state.stage + 1};
    resample(sampler, stage, fit);
    fit_summarise_draws(fit);
    fit->log_evidence =
        sample_log_mean_exp((Sample){columns_of(sampler, first_of_stage(sampler)) + LOG_WEIGHT,
                                     (size_t)stage.count, draw_length(sampler)});
    if (stage.ess < sampler->plan.target_ess)
        fit->warning = arena_printf(fit->arena,
                                    "%d solves gave only %.0f effective draws of %d; raise "
                                    "fit.solves, or choose parameters "
                                    "that the data determine separately",
                                    sampler->plan.max_draws, stage.ess, sampler->plan.target_ess);
    else if (stage.has_heavy_tail)
        fit->warning = arena_printf(fit->arena,
                                    "a few draws outweigh the others (Pareto k is %.2f), so the "
                                    "posterior's tails may be missed; raise fit.solves",
                                    stage.pareto_k);
    return STATUS_OK;
}

Importance *importance_create(Memory *memory, Resumable *resumable, ImportancePlan plan) {
    int size = plan.problem->unknowns;
    Importance *sampler = ARENA_NEW(memory->arena, Importance, 1);
    *sampler = (Importance){plan, (int)fmax(fmin(8192.0 / (size * size), 64), 4),
                            .state.expected_draws = fmin(2.0 * plan.target_ess, plan.max_draws)};
    resumable_add_field(resumable,
                        (CheckpointField){"sampler", (double *)&sampler->state,
                                          .count = sizeof sampler->state / sizeof(double)});
    sampler->mixtures = resumable_array(resumable, memory, "mixtures",
                                        IMPORTANCE_MAX_STAGES * mixture_length(sampler));
    sampler->draws =
        resumable_array(resumable, memory, "draws", (size_t)plan.max_draws * draw_length(sampler));
    return sampler;
}

const FitMethod fit_importance = {"importance", FIT_IMPORTANCE_SAMPLER, .fits_pdes = true};
