/* Resampling in the SMC sampler, and the islands that follow its genealogy.
 *
 * The initial particles are divided into islands, and a particle stays on its ancestor's island.
 * The islands are independent runs except for their shared tuning, and resampling gives each a size
 * in proportion to its own estimate of the evidence. So the variance of their sizes gives the error
 * of the evidence, and the variance of their means gives that of a posterior mean (Chan and Lai,
 * 2013). */
#include "smc/fit/smc2.h"

#include "kernel/particles/island_kernels.h"
#include "kernel/particles/resample.h"

/* Fewer than MIN_ISLANDS effective islands give no usable variance. The variance so far is then
 * saved, and new islands are formed (Olsson and Douc, 2019). */
enum { ISLANDS = 32, MIN_ISLANDS = 8 };

void smc2_draw_ancestors(const Smc2 *sampler, int draws) {
    const Inference *inference = sampler->fit->inference;
    copy_doubles(sampler->scratch, sampler->log_weight, (size_t)sampler->count);
    nk_normalise_weights(sampler->scratch, sampler->weight, sampler->count);
    NestorStream stream = inference_stream(inference, inference_next_round(inference), 0);
    nk_systematic_resample(sampler->weight, sampler->count, nestor_random_uniform(&stream),
                           sampler->ancestor, draws);
    for (int i = 0; i < draws; i++)
        copy_doubles(NK_ROW(sampler->resampled, i, sampler->length),
                     particle_of(sampler, sampler->ancestor[i]), sampler->length);
}

void smc2_resample(Smc2 *sampler) {
    smc2_draw_ancestors(sampler, sampler->count);
    copy_doubles(sampler->particle, sampler->resampled, (size_t)sampler->count * sampler->length);
    copy_doubles(sampler->scratch, sampler->island, (size_t)sampler->count);
    for (int i = 0; i < sampler->count; i++)
        sampler->island[i] = sampler->scratch[sampler->ancestor[i]];
    clear_doubles(sampler->log_weight, (size_t)sampler->count);
    sampler->state.sweeps = 1;
    sampler->filters_up_to_date = sampler->proposals.up_to_date = false;
}

static int island_count(const Smc2 *sampler) {
    return sampler->count < ISLANDS ? sampler->count : ISLANDS;
}

void smc2_form_islands(const Smc2 *sampler) {
    for (int i = 0; i < sampler->count; i++)
        sampler->island[i] = 1 + floor((double)i * island_count(sampler) / sampler->count);
}

double smc2_variance_between_islands(const Smc2 *sampler) {
    double islands = island_count(sampler);
    double excess = (islands / clusters_effective_count(islands_of(sampler)) - 1) / (islands - 1);
    return excess / fmax(1 - excess, 0.1);
}

void smc2_reform_islands(Smc2 *sampler) {
    if (clusters_effective_count(islands_of(sampler)) >= MIN_ISLANDS)
        return;
    sampler->state.evidence_variance += smc2_variance_between_islands(sampler);
    sampler->extra.islands_reformed = 1;
    smc2_form_islands(sampler);
}
