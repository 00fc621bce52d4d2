/* The SMC sampler's way from the prior to the posterior: block by block, and by tempering within
 * each. */
#include "smc/fit/smc2.h"

#include "kernel/particles/island_kernels.h"

enum { NOISE_SAMPLE = 64 };

/* The variance of the log likelihood at which the filters are enlarged. */
static const double MAX_NOISE_VARIANCE = 2;

/* With more than FEW_UNKNOWNS, the first blocks are merged until there are this many times for each
 * unknown. Smaller blocks would constrain one direction after another, each with its own tempering.
 * With few unknowns that costs little, and it helps to find the modes. */
enum { FIRST_TIMES_PER_UNKNOWN = 8, FEW_UNKNOWNS = 12 };

static void set_tempering(Smc2 *sampler) {
    int block = (int)sampler->state.block;
    sampler->posterior.particles = (int)sampler->state.inner_particles;
    sampler->posterior.tempering =
        (Tempering){block_end(sampler, block - 1 - (int)sampler->extra.merged_blocks),
                    block_end(sampler, block), sampler->state.exponent};
    /* Hamiltonian moves lack the reference's gradient. They use the untempered posterior's, since
     * the two distributions are alike; any force leaves the moves valid. */
    if (sampler->extra.from_reference > 0 && !inference_is_noisy(sampler->fit->inference))
        sampler->posterior.tempering.untempered_times = block_end(sampler, block);
}

static Status start_block(Smc2 *sampler) {
    bool merges = sampler->merges_blocks && sampler->unknowns > FEW_UNKNOWNS;
    int block = (int)sampler->state.block + 1;
    while (merges && block < sampler->blocks &&
           block_end(sampler, block) < FIRST_TIMES_PER_UNKNOWN * sampler->unknowns)
        block++;
    sampler->extra.merged_blocks = block - 1 - sampler->state.block;
    sampler->extra.from_reference = 0;
    sampler->state.block = block;
    sampler->state.exponent = 0;
    set_tempering(sampler);
    return smc2_evaluate_block(sampler);
}

/* Puts in `scratch` the log weights that raising the exponent by `increment` would give, and in
 * `weight` their normalised values. */
static NkWeightStatistics reweight(const Smc2 *sampler, double increment) {
    for (int i = 0; i < sampler->count; i++)
        sampler->scratch[i] =
            sampler->log_weight[i] + increment * likelihood_of(sampler, i)[TEMPERED];
    return nk_normalise_weights(sampler->scratch, sampler->weight, sampler->count);
}

/* The relative ESS at which the particles are resampled. */
static double ess_threshold(const Smc2 *sampler) {
    return 1 / (1 + pow(effort_of(sampler), -2));
}

/* The largest increment of the exponent that keeps the ESS at its threshold, relative to the
 * particles whose likelihood is not 0. It is found by bisection on a log scale. */
static double next_increment(const Smc2 *sampler) {
    double possible = 0;
    for (int i = 0; i < sampler->count; i++)
        possible += sampler->log_weight[i] + likelihood_of(sampler, i)[TEMPERED] > -INFINITY;
    double target_ess = fmin(ess_threshold(sampler) * possible / sampler->count,
                             0.99 * reweight(sampler, DBL_MIN).ess);
    double high = 1 - sampler->state.exponent;
    double low = DBL_MIN;
    if (reweight(sampler, high).ess >= target_ess)
        return high;
    while (high > 1.01 * low) {
        /* The answer is seldom far below `high`, and weights that underflow are slow to compute. */
        double middle = fmax(sqrt(low) * sqrt(high), 1e-3 * high);
        *(reweight(sampler, middle).ess >= target_ess ? &low : &high) = middle;
    }
    return low;
}

/* The variance grows with the length of the data, so the new size allows for later blocks. */
static Status enlarge_if_noisy(Smc2 *sampler, bool *enlarged) {
    const Fit *fit = sampler->fit;
    int times = sampler->posterior.tempering.times;
    FilterNoise noise = {0};
    if (inference_is_noisy(fit->inference) && fit->plan.inner_particles == 0 &&
        (times >= 8 || at_posterior(sampler)))
        TRY(smc2_measure_noise(sampler, NOISE_SAMPLE, &noise));
    double factor =
        fmin(noise.variance * fmin((double)fit->inference->series->length / times, 3), 8);
    return noise.variance > MAX_NOISE_VARIANCE
               ? smc2_enlarge_filters(sampler, factor, "are too noisy", enlarged)
               : STATUS_OK;
}

static Status temper(Smc2 *sampler) {
    double increment = next_increment(sampler);
    NkWeightStatistics weights = reweight(sampler, increment);
    bool enlarged = false;
    /* Filters that are too small can fail even at good parameters. */
    if (weights.log_mean == -INFINITY) {
        if (sampler->state.inner_particles < 4096)
            TRY(smc2_enlarge_filters(sampler, 8, "have all failed", &enlarged));
        return enlarged ? STATUS_OK
                        : inference_fail_zero_likelihood(sampler->fit->inference,
                                                         "for every parameter particle");
    }
    sampler->state.log_evidence += weights.log_mean;
    for (int i = 0; i < sampler->count; i++)
        sampler->log_weight[i] = sampler->scratch[i] - weights.log_mean;
    sampler->state.exponent =
        increment == 1 - sampler->state.exponent ? 1 : sampler->state.exponent + increment;
    TRY(sampler->state.exponent == 1 ? enlarge_if_noisy(sampler, &enlarged) : STATUS_OK);
    if (!enlarged && (sampler->state.exponent < 1 || weights.ess < ess_threshold(sampler) ||
                      at_posterior(sampler)))
        smc2_resample(sampler);
    return STATUS_OK;
}

void smc2_prepare(Smc2 *sampler) {
    const FitPlan *plan = &sampler->fit->plan;
    if (sampler->state.inner_particles == 0) {
        sampler->state.inner_particles =
            plan->inner_particles ? plan->inner_particles : FIRST_INNER_PARTICLES;
        smc2_start(sampler);
    }
    /* A checkpoint of format 2 has no islands. */
    if (sampler->island[0] == 0) {
        smc2_form_islands(sampler);
        smc2_reset_moves(sampler);
    }
    set_tempering(sampler);
}

Status smc2_advance(Smc2 *sampler) {
    if (sampler->state.sweeps > 0)
        return smc2_sweep(sampler);
    TRY(sampler->state.exponent == 1 ? start_block(sampler) : STATUS_OK);
    return temper(sampler);
}

static Proposals create_proposals(Memory *memory, int size) {
    Proposals proposals = {.median = HOST_ARRAY(memory, double, 1, size + KEYS),
                           .iqr = HOST_ARRAY(memory, double, 1, size + KEYS),
                           .variance = HOST_ARRAY(memory, double, 2, size + KEYS)};
    for (int half = 0; half < 2; half++) {
        proposals.mixture[half] = student_mixture_create(
            memory, size, student_mixture_max_fitted(size) + max_known_modes(size));
        proposals.metric[half] = HOST_ARRAY(memory, double, 1, metric_length(size));
        proposals.funnels[half] = funnels_create(memory, size);
    }
    return proposals;
}

Smc2 *smc2_create(Memory *memory, Fit *fit, bool one_block) {
    Smc2 *sampler = ARENA_NEW(memory->arena, Smc2, 1);
    int size = fit->inference->problem->unknowns;
    int count = fit->plan.particles;
    int groups = lanes_groups(count);
    *sampler = (Smc2){fit, count, .unknowns = size, .one_block = one_block};
    while (block_end(sampler, sampler->blocks) < fit->inference->series->length)
        sampler->blocks++;
    sampler->length = (size_t)size + KEYS + (size_t)sampler->blocks;
    /* Padded, since ranks exchange whole groups. */
    sampler->particle = HOST_ARRAY(memory, double, groups *NK_VECTOR, sampler->length);
    sampler->previous = HOST_ARRAY(memory, double, groups *NK_VECTOR, sampler->length);
    sampler->resampled = HOST_ARRAY(memory, double, count, sampler->length);
    sampler->log_weight = HOST_ARRAY(memory, double, 1, count);
    sampler->island = HOST_ARRAY(memory, double, 1, count);
    sampler->proposals = create_proposals(memory, size);
    sampler->posterior = log_posterior_create(memory, fit->inference, groups);
    sampler->points = log_posterior_points(memory, &sampler->posterior);
    sampler->trajectories = trajectories_create(memory, &sampler->posterior);
    sampler->results = HOST_ARRAY(memory, Lanes, groups, LOG_PARTS);
    sampler->weight = HOST_ARRAY(memory, double, 1, count);
    sampler->scratch = HOST_ARRAY(memory, double, 1, count);
    sampler->ancestor = HOST_ARRAY(memory, int, 1, count + 1);
    return sampler;
}
