/* Particle sets in which each particle has its own unknowns. The first extra rows hold them,
 * unconstrained, in one row each. */
#ifndef NK_FILTER_PER_PARTICLE_H
#define NK_FILTER_PER_PARTICLE_H

#include "kernel/filter/bootstrap.h"
#include "kernel/model/prior.h"

NESTOR_INLINE void nk_constrain_set(const NkFilter *filter) {
    nk_constrain_particles(&filter->args->model.problem, filter->set.unconstrained,
                           filter->set.value, filter->spare, filter->set.size);
}

/* If nothing latent is random, one particle gives the exact likelihood. So each particle is a
 * separate filter, whose log likelihood is in the row after the unknowns. */
NESTOR_INLINE void nk_exact_likelihood(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    double *sum = NK_ROW(filter.set.unconstrained, NK_UNKNOWNS, filter.set.size);
    if (args->first == 0) {
        nk_fill(filter.set.weight, 1, filter.set.size);
        nk_fill(sum, 0, filter.set.size);
    }
    nk_constrain_set(&filter);
    for (int time_index = args->first; time_index < args->end && nk_is_alive(&filter);
         time_index++) {
        double peak = nk_propagate_and_score(&filter, time_index, true);
        double penalty = peak > -INFINITY ? 0 : peak;
        NK_LANES (lane, filter.set.size & -NK_VECTOR) {
            sum[lane] +=
                (filter.set.weight[lane] > 0 ? filter.log_increment[lane] : -INFINITY) + penalty;
            filter.set.weight[lane] = sum[lane] > -INFINITY ? 1 : 0;
            sum[lane] = filter.set.weight[lane] > 0 ? sum[lane] : -INFINITY;
        }
        filter.log_likelihood = penalty;
        filter.lost_at = time_index;
    }
    nk_close_filter(&filter);
}

NK_STAGE void nk_perturb(const NkFilter *filter, int time_index) {
    const NkFilterBatchArgs *args = filter->args;
    int size = filter->set.size & -NK_VECTOR;
    NkRandomWalk walk = args->options.walk;
    bool from_centre = time_index == 0 && !walk.warm_start;
    float *noise = (float *)filter->spare;
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        double *unconstrained = NK_ROW(filter->set.unconstrained, i, size);
        double centre = NK_ROW(walk.centre, filter->index, NK_UNKNOWNS)[i];
        double sd = NK_ROW(walk.sd, filter->index, NK_UNKNOWNS)[i] *
                    (time_index == 0 ? walk.initial_scale : 1);
        double persistence = from_centre ? 0 : walk.persistence;
        nk_fill_normals(nk_filter_seed(filter, NK_FOR_PROPOSAL, time_index, i), noise, size);
        NK_LANES (lane, size) {
            unconstrained[lane] =
                centre + persistence * (unconstrained[lane] - centre) + sd * noise[lane];
        }
        if (walk.noise_sum == 0)
            continue;
        double *noise_sum = NK_ROW(unconstrained, walk.noise_sum * NK_UNKNOWNS, size);
        double keep = time_index == args->first ? 0 : 1;
        NK_LANES (lane, size) {
            noise_sum[lane] = keep * noise_sum[lane] + noise[lane];
        }
    }
    nk_sync();
    nk_constrain_set(filter);
}

/* The bootstrap filter with unknowns that follow a random walk, as in IF2 (Ionides et al.,
 * 2015). */
NESTOR_INLINE void nk_perturbed_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    for (int time_index = args->first; time_index < args->end && nk_is_alive(&filter);
         time_index++) {
        nk_resample_if_needed(&filter, time_index, true);
        nk_perturb(&filter, time_index);
        nk_reweight(&filter, time_index, nk_propagate_and_score(&filter, time_index, true));
    }
    /* The next pass starts from equal weights. */
    if (args->options.walk.warm_start && nk_is_alive(&filter)) {
        nk_choose_ancestors(&filter, args->end);
        nk_apply_ancestors(&filter);
    }
    nk_close_filter(&filter);
}

#endif
