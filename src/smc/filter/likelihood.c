#include "smc/filter/likelihood.h"

#include "base/sorting.h"
#include "numerics/differences.h"

Likelihood likelihood_create(Memory *memory, Inference *inference, int count, int particles) {
    FilterBatchShape shape =
        filter_method_shape(inference, (FilterBatchShape){.count = count, .size = particles});
    bool exact = inference->method->kind == FILTER_NOISELESS;
    if (exact) {
        int size = count > 512 ? 4 * NK_VECTOR : NK_VECTOR;
        shape = (FilterBatchShape){.count = (count + size - 1) / size,
                                   .size = size,
                                   .extra_rows = inference->problem->unknowns + 1};
    }
    FilterBatch *filters = filter_batch_create(memory, inference, shape);
    return (Likelihood){
        filters,
        count,
        particles,
        HOST_ARRAY(memory, double, 1, count),
        exact ? HOST_ARRAY(memory, NkRandomKey, 1, count) : filters->key,
        exact ? HOST_ARRAY(memory, double, filters->islands.total, filters->args.memory_length)
              : NULL};
}

/* For filter_exact: the entry of an extra row that belongs to one parameter vector. */
static double *exact_cell(const Likelihood *likelihood, int index, int row) {
    const NkFilterBatchArgs *args = &likelihood->filters->args;
    int fields = likelihood->filters->inference->problem->model->state.elements.count;
    return NK_ROW(NK_ROW(likelihood->exact_memory, index / args->size, args->memory_length),
                  1 + fields + row, args->size) +
           index % args->size;
}

void likelihood_set_parameters(const Likelihood *likelihood, const double *unconstrained) {
    const FilterBatch *filters = likelihood->filters;
    int unknowns = filters->inference->problem->unknowns;
    filter_batch_set_keys(filters, inference_next_round(filters->inference), 0);
    for (int i = 0; i < filters->islands.total; i++)
        filter_batch_set_parameters(filters, i, 0, NK_ROW(unconstrained, i, unknowns));
    if (!likelihood->exact_memory)
        return;
    /* Spare lanes repeat the last parameter vector. */
    for (int i = 0; i < filters->islands.total * filters->args.size; i++)
        for (int j = 0; j < unknowns; j++)
            *exact_cell(likelihood, i, j) = NK_ROW(
                unconstrained, i < likelihood->count ? i : likelihood->count - 1, unknowns)[j];
    filter_batch_put(filters, filters->args.memory, filters->args.memory_length,
                     likelihood->exact_memory);
}

Status likelihood_run(const Likelihood *likelihood, int first, int end) {
    const FilterBatch *filters = likelihood->filters;
    filter_batch_upload(filters);
    filter_batch_run(filters,
                     likelihood->exact_memory ? KERNEL_exact_likelihood
                                              : filters->inference->method->kernel,
                     first, end);
    TRY(filter_batch_gather_status(filters));
    if (likelihood->exact_memory)
        filter_batch_fetch(filters, filters->args.memory, filters->args.memory_length,
                           likelihood->exact_memory);
    for (int i = 0; i < likelihood->count; i++)
        likelihood->log_likelihood[i] =
            likelihood->exact_memory
                ? *exact_cell(likelihood, i, filters->inference->problem->unknowns)
                : filters->status[i].log_likelihood;
    return STATUS_OK;
}

static Status run_wave(Arena *arena, Inference *inference, LikelihoodRequest request, NkRange wave,
                       double *log_likelihood) {
    int unknowns = inference->problem->unknowns;
    Likelihood likelihood =
        likelihood_create(&(Memory){.arena = arena, .backend = inference->backend}, inference,
                          wave.count, request.particles);
    double *unconstrained = ARENA_NEW(arena, double, (size_t)wave.count *(size_t)unknowns);
    for (int i = 0; i < wave.count; i++)
        copy_doubles(NK_ROW(unconstrained, i, unknowns),
                     NK_ROW(request.unconstrained, (wave.first + i) / request.replicates, unknowns),
                     (size_t)unknowns);
    likelihood_set_parameters(&likelihood, unconstrained);
    filter_batch_set_keys(likelihood.filters, likelihood.filters->key[0].round, wave.first);
    TRY(likelihood_run(&likelihood, 0, request.times ? request.times : inference->series->length));
    copy_doubles(log_likelihood + wave.first, likelihood.log_likelihood, (size_t)wave.count);
    return STATUS_OK;
}

Status likelihood_replicates(Inference *inference, LikelihoodRequest request,
                             double *log_likelihood) {
    int total = request.count * request.replicates;
    int wave_size = inference_is_noisy(inference) ? 16 * inference_concurrency(inference) : 1 << 16;
    double round = *inference->round;
    for (int wave = 0; wave * (double)wave_size < total; wave++) {
        SCOPED_ARENA(arena);
        *inference->round = round;
        TRY(run_wave(&arena, inference, request, nk_subrange(wave, wave_size, total),
                     log_likelihood));
    }
    return STATUS_OK;
}

Status likelihood_mean(Inference *inference, LikelihoodRequest request, LogMean *mean) {
    SCOPED_ARENA(arena);
    request.replicates = inference_is_noisy(inference) ? request.replicates : 1;
    double *log_likelihood =
        ARENA_NEW(&arena, double, (size_t)request.count *(size_t)request.replicates);
    TRY(likelihood_replicates(inference, request, log_likelihood));
    for (int i = 0; i < request.count; i++) {
        mean[i] = sample_log_mean_exp(
            (Sample){NK_ROW(log_likelihood, i, request.replicates), (size_t)request.replicates, 1});
        mean[i].standard_error = inference_is_noisy(inference) ? mean[i].standard_error : 0;
    }
    return STATUS_OK;
}

Status likelihood_tune(Inference *inference, const double *unconstrained, double variance,
                       double max_growth, int *particles) {
    enum { REPLICATES = 32, MIN_PARTICLES = 32 };
    double limit = fmin(*particles * max_growth, MAX_TUNED_PARTICLES);
    /* While it is large, the variance falls more slowly than 1 / particles, so a large increase is
     * measured again. */
    for (double ratio = INFINITY;
         inference_is_noisy(inference) && ratio > 3 && (*particles < limit || isinf(ratio));) {
        double log_likelihood[REPLICATES];
        TRY(likelihood_replicates(inference,
                                  (LikelihoodRequest){unconstrained, 1, *particles, REPLICATES, 0},
                                  log_likelihood));
        double sd = sample_mean_sd((Sample){log_likelihood, REPLICATES, 1}).sd;
        ratio = fmin(sd * sd / variance, 8);
        *particles = round_up_to_vector(fmax(fmin(*particles * ratio, limit), MIN_PARTICLES));
    }
    return STATUS_OK;
}

/* Adjusts the step towards that at which the log likelihood drops by 2, averaged over both sides,
 * which is two sds. Returns whether it has converged. */
static bool adjust_step(const LogMean *sides, double centre, double *step, double *max_step) {
    double drop = fabs(centre - 0.5 * (sides[0].value + sides[1].value));
    if (!isfinite(drop))
        *max_step = *step / 2;
    double wanted = fmin(*step * fmin(fmax(sqrt(2 / drop), 0.1), 4), *max_step);
    bool converged = isfinite(drop) && fabs(log(wanted / *step)) < 0.3;
    *step = wanted;
    return converged;
}

Status likelihood_widths(Inference *inference, const double *unconstrained, int particles,
                         double *width) {
    enum { MAX_ROUNDS = 16, REPLICATES = 8 };
    int unknowns = inference->problem->unknowns;
    SCOPED_ARENA(arena);
    double *points = ARENA_NEW(&arena, double, (2 * unknowns + 1) * unknowns);
    LogMean *mean = ARENA_NEW(&arena, LogMean, 2 * unknowns + 1);
    double max_step[PROBLEM_MAX_UNKNOWNS];
    for (int i = 0; i < unknowns; i++) {
        width[i] = inference->typical_scale[i] / 2;
        max_step[i] = (nk_has_real_support(inference->problem->prior[i]) ? 1e4 : 4) *
                      inference->typical_scale[i];
    }
    FilterFailures failures = inference->failures;
    Status status = STATUS_OK;
    bool converged = false;
    for (int round = 0; round < MAX_ROUNDS && !converged && status == STATUS_OK; round++) {
        for (int i = 0; i <= 2 * unknowns; i++)
            stencil_point(unknowns, unconstrained, width, i, NK_ROW(points, i, unknowns));
        status = likelihood_mean(
            inference, (LikelihoodRequest){points, 2 * unknowns + 1, particles, REPLICATES, 0},
            mean);
        converged = true;
        for (int i = 0; i < unknowns; i++)
            converged &=
                adjust_step(NK_ROW(mean + 1, i, 2), mean[0].value, &width[i], &max_step[i]);
    }
    for (int i = 0; i < unknowns; i++)
        width[i] /= 2;
    inference->failures = failures; /* failures at these test points are expected */
    return status;
}

/* An exact likelihood is cheap, and a narrow peak among many is found only by many draws. */
static int draws_to_screen(const Inference *inference, int count) {
    enum { DRAWS_PER_START = 64, MIN_DRAWS = 256, MAX_VALUES = 1 << 16, MAX_MOVES = 1 << 23 };
    double affordable = inference->method->kind != FILTER_NOISELESS
                            ? 0
                            : fmin((double)MAX_MOVES / time_series_substeps(inference->series),
                                   (double)MAX_VALUES / inference->problem->unknowns);
    return (int)fmax(fmax(DRAWS_PER_START * count, MIN_DRAWS), affordable);
}

/* Chooses the best `count` of some draws from the prior. A start with zero likelihood is replaced
 * by the best one. */
static Status best_draws(Inference *inference, int particles, bool use_given, int count,
                         double *unconstrained) {
    SCOPED_ARENA(arena);
    enum { MAX_PARTICLES = 4096 };
    const Problem *problem = inference->problem;
    size_t unknowns = (size_t)problem->unknowns;
    int draws = use_given && transform_given_values(problem, unconstrained) == problem->unknowns
                    ? count
                    : draws_to_screen(inference, count);
    double *drawn = ARENA_NEW(&arena, double, (size_t)draws *unknowns);
    IndexedValue *ranked = ARENA_NEW(&arena, IndexedValue, draws);
    double *log_likelihood = ARENA_NEW(&arena, double, draws);
    do {
        NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
        for (int i = 0; i < draws; i++) {
            transform_draw_prior(problem, &stream, NK_ROW(drawn, i, unknowns));
            if (use_given)
                transform_given_values(problem, NK_ROW(drawn, i, unknowns));
        }
        TRY(likelihood_replicates(inference, (LikelihoodRequest){drawn, draws, particles, 1, 0},
                                  log_likelihood));
        for (size_t i = 0; i < (size_t)draws; i++)
            ranked[i] = (IndexedValue){
                -log_likelihood[i] - transform_log_prior(problem, NK_ROW(drawn, i, unknowns)), i};
        sort_indexed(ranked, (size_t)draws);
        particles *= 4;
    } while (!isfinite(ranked[0].value) && inference_is_noisy(inference) &&
             particles <= MAX_PARTICLES);
    if (!isfinite(ranked[0].value))
        return inference_fail_zero_likelihood(
            inference,
            draws == count
                ? "at the values under `parameters`, where the fit starts"
                : "at every start that was drawn from the priors; give one under `parameters`");
    for (int i = 0; i < count; i++)
        copy_doubles(NK_ROW(unconstrained, i, unknowns),
                     NK_ROW(drawn, ranked[isfinite(ranked[i].value) ? i : 0].index, unknowns),
                     unknowns);
    return STATUS_OK;
}

Status likelihood_starts(Inference *inference, int particles, int given, int count,
                         double *unconstrained) {
    size_t unknowns = (size_t)inference->problem->unknowns;
    given = transform_given_values(inference->problem, unconstrained) > 0 ? given : 0;
    TRY(given > 0 ? best_draws(inference, particles, true, given, unconstrained) : STATUS_OK);
    if (given == count)
        return STATUS_OK;
    for (int i = given; i < count; i++)
        copy_doubles(NK_ROW(unconstrained, i, unknowns), unconstrained, unknowns);
    Status status = best_draws(inference, particles, false, count - given,
                               NK_ROW(unconstrained, given, unknowns));
    /* Priors may be too vague to give a start. That is no error if the given values did. */
    return given > 0 && status == STATUS_FAILED ? STATUS_OK : status;
}
