/* The particles' likelihoods in SMC^2.
 *
 * A filter is a function of its parameters and its random keys, so none is ever copied or sent:
 * after a resampling they are all run again.
 *
 * When the filters must grow, the sampler fits a reference distribution to its particles, draws new
 * ones from it, and tempers from there to the posterior given the data so far (Duan and Fulop,
 * 2015). Exchanging the filters by importance sampling would give weights of unbounded variance
 * just where the old filters were too noisy. */
#include "smc/fit/smc2.h"

#include "base/sorting.h"

enum { KEYS_PER_ROUND = 1 << 24 };

/* The memory of all of the filters together. */
static const double MAX_FILTERS_BYTES = 2e9;

/* The reference distribution is mixed with this much of the prior, so that no region is left
 * out. */
static const double PRIOR_FRACTION = 0.05;

/* A particle is stuck if its log likelihood exceeds a new filter's by this much, since its
 * proposals are then nearly all rejected. With a variance of 2, one particle in 700 is stuck. */
static const double STUCK_EXCESS = 8;

static void record_key(const Smc2 *sampler, int index, int first_block, uint32_t round) {
    nk_fill(likelihood_of(sampler, index) + KEYS + first_block,
            (double)round * KEYS_PER_ROUND + index, sampler->blocks - first_block);
}

void smc2_record_keys(const Smc2 *sampler, int index) {
    record_key(sampler, index, 0, (uint32_t)*sampler->fit->inference->round);
}

/* Reruns the filters from their keys to the end of `blocks` blocks. It uses up no random
 * numbers. */
static Status replay(Smc2 *sampler, const Likelihood *filters, int blocks) {
    const Inference *inference = sampler->fit->inference;
    double round = *inference->round;
    for (int i = 0; i < filters->count; i++)
        copy_doubles(NK_ROW(sampler->previous, i, sampler->unknowns),
                     particle_of(sampler, i % sampler->count), (size_t)sampler->unknowns);
    likelihood_set_parameters(filters, sampler->previous);
    *inference->round = round;
    for (int block = 0; block < blocks; block++) {
        for (int i = 0; i < filters->count; i++) {
            uint64_t key = (uint64_t)likelihood_of(sampler, i % sampler->count)[KEYS + block];
            filters->key[i] =
                (NkRandomKey){(uint32_t)(key / KEYS_PER_ROUND), (int)(key % KEYS_PER_ROUND)};
        }
        TRY(likelihood_run(filters, block_end(sampler->fit, block),
                           block_end(sampler->fit, block + 1)));
    }
    return STATUS_OK;
}

static Status advance_filters(Smc2 *sampler) {
    Tempering tempering = sampler->posterior.tempering;
    int untempered_blocks = (int)(sampler->state.block - 1 - sampler->extra.merged_blocks);
    const Likelihood *filters =
        log_posterior_filters(&sampler->posterior, lanes_groups(sampler->count));
    TRY(sampler->filters_up_to_date ? STATUS_OK : replay(sampler, filters, untempered_blocks));
    sampler->filters_up_to_date = true;
    uint32_t round = inference_next_round(sampler->fit->inference);
    for (int i = 0; i < filters->count; i++)
        filters->key[i] = (NkRandomKey){round, i % sampler->count};
    for (int i = 0; i < sampler->count; i++) {
        record_key(sampler, i, untempered_blocks, round);
        likelihood_of(sampler, i)[UNTEMPERED] =
            untempered_blocks > 0 ? filters->log_likelihood[i] : 0;
    }
    TRY(likelihood_run(filters, tempering.untempered_times, tempering.times));
    for (int i = 0; i < sampler->count; i++) {
        double *likelihood = likelihood_of(sampler, i);
        likelihood[TEMPERED] = filters->log_likelihood[i] > -INFINITY
                                   ? filters->log_likelihood[i] - likelihood[UNTEMPERED]
                                   : -INFINITY;
    }
    return STATUS_OK;
}

Status smc2_evaluate_block(Smc2 *sampler) {
    if (!sampler->fit->inference->tape)
        return advance_filters(sampler);
    TRY(log_posterior_each(&sampler->posterior, sampler->points,
                           (Draws){sampler->particle, sampler->length, sampler->count}, false,
                           sampler->results));
    for (int group = 0; group < lanes_groups(sampler->count); group++)
        lanes_store(KEYS, NK_ROW(sampler->results, group, LOG_PARTS) + LOG_UNTEMPERED,
                    likelihood_of(sampler, group * NK_VECTOR), sampler->length, NK_VECTOR);
    return STATUS_OK;
}

void smc2_apply_reference(const Smc2 *sampler, PointGroup *points) {
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    Lanes log_reference =
        student_mixture_log_density(sampler->reference, points->unconstrained, scratch);
    for (int lane = 0; lane < NK_VECTOR; lane++) {
        double log_ratio = log_reference.at[lane] - points->log_prior.at[lane];
        double max = fmax(log_ratio, 0);
        double untempered =
            max + log((1 - PRIOR_FRACTION) * exp(log_ratio - max) + PRIOR_FRACTION * exp(-max));
        points->log_likelihood.untempered.at[lane] = isfinite(untempered) ? untempered : 0;
        points->log_likelihood.tempered.at[lane] -= isfinite(untempered) ? untempered : INFINITY;
    }
}

static void draw_from_reference(const Smc2 *sampler) {
    const Inference *inference = sampler->fit->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    Lanes scratch[2 * PROBLEM_MAX_UNKNOWNS];
    for (int group = 0; group < lanes_groups(sampler->count); group++) {
        student_mixture_draw(sampler->reference, &stream, sampler->points->unconstrained, scratch);
        lanes_store(sampler->unknowns, sampler->points->unconstrained,
                    particle_of(sampler, group * NK_VECTOR), sampler->length, NK_VECTOR);
    }
    for (int i = 0; i < sampler->count; i++)
        if (nestor_random_uniform(&stream) < PRIOR_FRACTION)
            transform_draw_prior(inference->problem, &stream, particle_of(sampler, i));
}

static Status start_from_reference(Smc2 *sampler) {
    double block = sampler->state.block;
    smc2_draw_ancestors(sampler, sampler->count);
    smc2_fit_mixture(sampler, (NkRange){0, sampler->count}, sampler->reference);
    smc2_start(sampler);
    draw_from_reference(sampler);
    sampler->state.block = block;
    sampler->state.exponent = 0;
    sampler->extra.merged_blocks = block - 1;
    sampler->extra.from_reference = 1;
    sampler->posterior.particles = (int)sampler->state.inner_particles;
    sampler->posterior.tempering.untempered_times = 0;
    TRY(advance_filters(sampler));
    PointGroup *points = sampler->points;
    for (int first = 0; first < sampler->count; first += NK_VECTOR) {
        int count = (int)fmin(sampler->count - first, NK_VECTOR);
        Lanes *parts = &points->log_likelihood.untempered;
        lanes_load(sampler->unknowns, particle_of(sampler, first), sampler->length, count,
                   points->unconstrained);
        lanes_load(KEYS, likelihood_of(sampler, first), sampler->length, count, parts);
        log_posterior_evaluate_prior(&sampler->posterior, points, 0);
        smc2_apply_reference(sampler, points);
        lanes_store(KEYS, parts, likelihood_of(sampler, first), sampler->length, count);
    }
    return STATUS_OK;
}

Status smc2_enlarge_filters(Smc2 *sampler, double factor, const char *reason, bool *enlarged) {
    Fit *fit = sampler->fit;
    double particle_bytes = (fit->inference->problem->model->state.elements.count + 1.0) *
                            sizeof(double) * sampler->count;
    double max_particles =
        fmin(fmax(MAX_FILTERS_BYTES / particle_bytes, 1024), MAX_TUNED_PARTICLES);
    *enlarged = fit->plan.inner_particles == 0 && inference_is_noisy(fit->inference) &&
                1.5 * sampler->state.inner_particles <= max_particles;
    if (!*enlarged)
        return STATUS_OK;
    int inner = round_up_to_vector(fmin(sampler->state.inner_particles * factor, max_particles));
    fit->resumable.restart_reason = arena_printf(
        fit->arena, "filters of %.0f particles %s after %d of %d rows, so the fit goes on with %d",
        sampler->state.inner_particles, reason, sampler->posterior.tempering.times,
        fit->inference->series->length, inner);
    sampler->state.inner_particles = inner;
    return start_from_reference(sampler);
}

/* The sampler's filters are size-biased, so on average their log likelihood exceeds a new filter's
 * by its variance. That variance is estimated by the median excess. */
Status smc2_measure_noise(Smc2 *sampler, int draws, FilterNoise *noise) {
    int size = sampler->unknowns;
    draws = draws < sampler->count ? draws : sampler->count;
    smc2_draw_ancestors(sampler, draws);
    for (int i = 0; i < draws; i++)
        copy_doubles(NK_ROW(sampler->previous, i, size),
                     NK_ROW(sampler->resampled, i, sampler->length), (size_t)size);
    Arena arena = {0};
    double *value = ARENA_NEW(&arena, double, 2 * draws);
    Status status = likelihood_replicates(
        sampler->fit->inference,
        (LikelihoodRequest){sampler->previous, draws, (int)sampler->state.inner_particles, 2,
                            sampler->posterior.tempering.times},
        value);
    *noise = (FilterNoise){0, 0};
    for (int i = 0; i < draws; i++) {
        const double *likelihood = NK_ROW(sampler->resampled, i, sampler->length) + size;
        double *excess = NK_ROW(value, i, 2);
        for (int j = 0; j < 2; j++)
            excess[j] = fmin(likelihood[UNTEMPERED] + likelihood[TEMPERED] - excess[j], DBL_MAX);
        /* A new filter that fails outright counts only if the other also falls far short, since
         * occasional failures do no harm. */
        for (int j = 0; j < 2; j++)
            noise->stuck_fraction += (excess[j] > STUCK_EXCESS &&
                                      (excess[j] < DBL_MAX || excess[1 - j] > STUCK_EXCESS)) /
                                     (2.0 * draws);
    }
    sort_doubles(value, 2 * (size_t)draws);
    noise->variance = value[draws];
    arena_release(&arena);
    return status;
}
