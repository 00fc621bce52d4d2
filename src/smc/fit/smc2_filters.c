/* The particles' likelihoods in SMC^2.
 *
 * A filter is a function of its parameters and its random keys, so none is ever copied or sent:
 * after a resampling they are all run again. */
#include "smc/fit/smc2.h"

enum { KEYS_PER_ROUND = 1 << 24 };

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
        TRY(likelihood_run(filters, block_end(sampler, block), block_end(sampler, block + 1)));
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
        LogLikelihoods *parts = &points->log_likelihood;
        parts->tempered.at[lane] +=
            parts->untempered.at[lane] - (isfinite(untempered) ? untempered : INFINITY);
        parts->untempered.at[lane] = isfinite(untempered) ? untempered : 0;
    }
}
