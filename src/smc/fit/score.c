#include "smc/fit/score.h"

#include "smc/fit/score_error.h"

enum { PILOT_PARTICLES = 2048, MAX_SHRINKS = 3 };

/* Unless the user has set them, the replicates may grow to this many times the default. */
enum { MAX_REPLICATE_GROWTH = 8 };

/* Narrows each width until the likelihood is positive at `sds` widths on both sides, so that
 * perturbations avoid values that the model cannot take. */
static Status narrow_to_support(const Score *score, double sds) {
    int size = score->size;
    for (int i = 0; i < size; i++) {
        LogMean estimate[2] = {{-INFINITY, 0}, {0, 0}};
        for (int tries = 0; tries < 30 && isinf(estimate[0].value + estimate[1].value); tries++) {
            double point[2 * PROBLEM_MAX_UNKNOWNS];
            score->width[i] *= tries > 0 ? 0.7 : 1;
            for (int j = 0; j < 2 * size; j++)
                point[j] = score->point[j % size] + (j == i          ? sds
                                                     : j == size + i ? -sds
                                                                     : 0) *
                                                        score->width[i];
            TRY(likelihood_mean(score->inference,
                                (LikelihoodRequest){point, 2, PILOT_PARTICLES, 1, 0}, estimate));
        }
    }
    return STATUS_OK;
}

static Status choose_widths(const Score *score) {
    const ScoreMethod *method = score_plan(score).method;
    double scale =
        method->perturbation ? method->perturbation(score->inference->series->length) : 1;
    for (int i = 0; i < score->size; i++)
        score->width[i] = scale * score->sd[i];
    return method->perturbation ? narrow_to_support(score, 4) : STATUS_OK;
}

/* The first filters are strict: at the given values a NaN is an error, as it is in `filter`. */
static Status begin(Score *score) {
    Inference *inference = score->inference;
    score->state.begun = 1;
    inference->base_args.strict = true;
    Status status = likelihood_mean(
        inference, (LikelihoodRequest){score->point, 1, score->plan.particles, 8, 0},
        &score->log_likelihood);
    inference->base_args.strict = false;
    TRY(status);
    if (score->log_likelihood.value == -INFINITY)
        return inference_fail_zero_likelihood(inference, "there, so it has no gradient");
    TRY(likelihood_widths(inference, score->point, PILOT_PARTICLES, score->sd));
    return choose_widths(score);
}

static void restart(Score *score, const char *reason) {
    score->state.done = 0;
    score->revisions.extra_replicates = 0;
    score->resumable.restart_reason = reason;
    score->inference->failures = (FilterFailures){0};
    clear_doubles(score->estimate, (size_t)score->capacity * score_length(score));
}

static Status fall_back_from_fisher(Score *score) {
    if (!score->plan.auto_method)
        return BAD_INPUT(
            NOWHERE, "score.method fisher needs the density of a path to be continuous in the "
                     "parameters, and here it jumps, as when one is a threshold or the edge of a "
                     "distribution; use finite_differences, or leave score.method out");
    score->revisions.fell_back = 1;
    /* A jump often gives the likelihood features that are narrower than an sd. */
    scale_doubles(score->width, 0.7, (size_t)score->size);
    restart(score, "the density of a path jumps as the parameters change, so finite "
                   "differences take over from Fisher's identity");
    return STATUS_OK;
}

/* When the planned replicates are done: finishes, adds replicates, or restarts. */
static void review(Score *score) {
    ScorePlan plan = score_plan(score);
    ScoreErrors errors = score_errors(score);
    double max_replicates = plan.auto_replicates ? score->capacity : plan.replicates;
    bool attainable = errors.noise * sqrt(plan.replicates / max_replicates) < SCORE_MAX_ERROR;
    double needed =
        fmin(ceil(plan.replicates * pow(errors.noise / SCORE_TARGET_ERROR, 2)), max_replicates);
    bool improvable =
        !score_is_exact(plan, score->inference) && isfinite(errors.noise) && !errors.collapsed;
    if (improvable && errors.should_shrink && score->revisions.shrinks < MAX_SHRINKS) {
        score->revisions.shrinks++;
        score_shrink_widths(score, errors);
        restart(score, "the log likelihood is far from quadratic, so the score starts again "
                       "with smaller changes to the parameters");
    } else if (improvable && !attainable && plan.method->needs_path_density && plan.auto_method) {
        score->revisions.fell_back = 1;
        restart(score, "Louis's identity is too noisy here, so finite differences take over");
    } else if (improvable && attainable && needed > 1.3 * plan.replicates) {
        score->revisions.extra_replicates += needed - plan.replicates;
    } else {
        score->revisions.finished = 1;
    }
}

static Status run_batch(Score *score) {
    ScorePlan plan = score_plan(score);
    int done = (int)score->state.done;
    NkRange batch = {done,
                     (int)fmin(inference_concurrency(score->inference), plan.replicates - done)};
    SCOPED_ARENA(arena);
    score->has_jumps = false;
    Status status = plan.method->estimate(
        &(Memory){.arena = &arena, .backend = score->inference->backend}, score, batch);
    score->state.done += batch.count;
    return status == STATUS_OK && score->has_jumps ? fall_back_from_fisher(score) : status;
}

static Status step(void *self) {
    Score *score = self;
    score->resumable.restart_reason = NULL;
    if (score->state.begun == 0) {
        TRY(begin(score));
        /* The search for widths tries bad values on purpose, so its failures are not reported. */
        score->inference->failures = (FilterFailures){0};
        return STATUS_OK;
    }
    TRY(score->state.done < score_plan(score).replicates ? run_batch(score) : STATUS_OK);
    if (score->state.done == score_plan(score).replicates)
        review(score);
    return STATUS_OK;
}

static double progress(const void *self) {
    const Score *score = self;
    return score->revisions.finished > 0
               ? 1
               : fmin(score->state.done / score_plan(score).replicates, 0.999);
}

Status score_conclude(Arena *arena, Score *score) {
    ScoreErrors errors = score_errors(score);
    for (size_t i = 0; i < score_length(score); i++)
        if (!isfinite(score->mean[i]))
            return FAILED(NOWHERE,
                          "the likelihood is 0 at values near these, or some filter lost all of "
                          "its particles; raise score.particles, or give priors to just the "
                          "parameters that the score is wanted for");
    score->warning = score_warning(arena, score, errors);
    return STATUS_OK;
}

static double *optional_array(Score *score, Memory *memory, const char *name, size_t count) {
    double *values = HOST_ARRAY(memory, double, 1, count);
    resumable_add_field(&score->resumable, (CheckpointField){name, values, .count = count,
                                                             .grows = true, .optional = true});
    return values;
}

Score *score_create(Memory *memory, Inference *inference, ScorePlan plan) {
    Score *score = ARENA_NEW(memory->arena, Score, 1);
    int size = inference->problem->unknowns;
    int capacity = score_is_exact(plan, inference)
                       ? 1
                       : (int)fmax(MAX_REPLICATE_GROWTH * plan.method->replicates, plan.replicates);
    *score = (Score){{.self = score, .step = step, .progress = progress},
                     inference,
                     plan,
                     size,
                     capacity,
                     .point = ARENA_NEW(memory->arena, double, size),
                     .mean = HOST_ARRAY(memory, double, size + 1, size),
                     .error = HOST_ARRAY(memory, double, size + 1, size)};
    transform_given_values(inference->problem, score->point);
    Resumable *resumable = &score->resumable;
    size_t values = (size_t)capacity * score_length(score);
    RESUMABLE_STATE(resumable, &score->state);
    resumable_add_field(
        resumable, (CheckpointField){"log_likelihood", &score->log_likelihood.value, .count = 2});
    resumable_add_field(resumable,
                        (CheckpointField){"revisions", (double *)&score->revisions,
                                          .count = sizeof score->revisions / sizeof(double),
                                          .optional = true});
    score->width = resumable_array(resumable, memory, "width", (size_t)size);
    score->sd = optional_array(score, memory, "sd", (size_t)size);
    score->estimate = optional_array(score, memory, "estimate", values);
    score->extrapolation = optional_array(score, memory, "extrapolation", values);
    score->replicate_log_likelihood = optional_array(score, memory, "replicates", (size_t)capacity);
    if (memory->counting)
        plan.method->estimate(
            memory, score,
            (NkRange){0, (int)fmin(inference_concurrency(inference), plan.replicates)});
    return score;
}
