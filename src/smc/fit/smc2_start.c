/* Starts the SMC sampler, and starts it again with larger filters if they are too noisy.
 *
 * When the filters must grow, the sampler fits a reference distribution to its particles, draws new
 * ones from it, and tempers from there to the posterior given the data so far (Duan and Fulop,
 * 2015). Exchanging the filters by importance sampling would give weights of unbounded variance
 * just where the old filters were too noisy. */
#include "smc/fit/smc2.h"

#include "base/sorting.h"

#include <string.h>

/* The memory of all of the filters together. */
static const double MAX_FILTERS_BYTES = 2e9;

/* A particle is stuck if its log likelihood exceeds a new filter's by this much, since its
 * proposals are then nearly all rejected. With a variance of 2, one particle in 700 is stuck. */
static const double STUCK_EXCESS = 8;

void smc2_start(Smc2 *sampler) {
    const Inference *inference = sampler->fit->inference;
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    double inner_particles = sampler->state.inner_particles;
    memset(&sampler->state, 0, sizeof sampler->state);
    clear_doubles(sampler->particle, (size_t)sampler->count * sampler->length);
    clear_doubles(sampler->log_weight, (size_t)sampler->count);
    sampler->state.inner_particles = inner_particles;
    sampler->state.exponent = 1;
    sampler->extra.from_reference = sampler->extra.islands_reformed =
        sampler->extra.funnel_repeats = sampler->extra.drift_repeats = 0;
    sampler->filters_up_to_date = false;
    for (int i = 0; i < sampler->count; i++)
        transform_draw_prior(inference->problem, &stream, particle_of(sampler, i));
    smc2_form_islands(sampler);
    smc2_reset_moves(sampler);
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

Status smc2_restart_tempering(Smc2 *sampler, bool from_reference) {
    double block = sampler->state.block;
    smc2_start(sampler);
    if (from_reference)
        draw_from_reference(sampler);
    sampler->state.block = block;
    sampler->state.exponent = 0;
    sampler->extra.merged_blocks = block - 1;
    sampler->extra.from_reference = from_reference;
    sampler->posterior.particles = (int)sampler->state.inner_particles;
    sampler->posterior.tempering.untempered_times = 0;
    TRY(smc2_evaluate_block(sampler));
    PointGroup *points = sampler->points;
    for (int first = 0; from_reference && first < sampler->count; first += NK_VECTOR) {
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
    /* A reference that holds the known modes is kept, since the particles may have lost some. */
    if (sampler->extra.mode_restarts == 0) {
        smc2_draw_ancestors(sampler, sampler->count);
        smc2_fit_mixture(sampler, (NkRange){0, sampler->count}, sampler->reference);
    }
    return smc2_restart_tempering(sampler, true);
}

/* The sampler's filters are size-biased, so on average their log likelihood exceeds a new filter's
 * by its variance. That variance is estimated by the median excess. */
Status smc2_measure_noise(Smc2 *sampler, int draws, FilterNoise *noise) {
    int size = sampler->unknowns;
    draws = draws < sampler->count ? draws : sampler->count;
    smc2_draw_ancestors(sampler, draws);
    sampler->proposals.up_to_date = false;
    for (int i = 0; i < draws; i++)
        copy_doubles(NK_ROW(sampler->previous, i, size),
                     NK_ROW(sampler->resampled, i, sampler->length), (size_t)size);
    SCOPED_ARENA(arena);
    double *value = ARENA_NEW(&arena, double, 2 * draws);
    TRY(likelihood_replicates(sampler->fit->inference,
                              (LikelihoodRequest){sampler->previous, draws,
                                                  (int)sampler->state.inner_particles, 2,
                                                  sampler->posterior.tempering.times},
                              value));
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
    return STATUS_OK;
}
