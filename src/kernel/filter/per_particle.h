/* Particle sets in which each particle has its own unknowns. The first extra rows hold them,
 * unconstrained, in one row each. */
#ifndef NK_FILTER_PER_PARTICLE_H
#define NK_FILTER_PER_PARTICLE_H

#include "kernel/filter/bootstrap.h"
#include "kernel/model/prior.h"

NESTOR_INLINE double *nk_unconstrained_rows(const NkParticleSet *set) {
    return NK_ROW(set->state, NK_STATE_SIZE, set->size);
}

NESTOR_INLINE void nk_constrain_set(const NkParticleSet *set) {
    nk_constrain_particles(&set->args->model.problem, nk_unconstrained_rows(set), set->value,
                           set->spare, set->size);
}

/* If nothing latent is random, one particle gives the exact likelihood. So each particle is a
 * separate filter, whose log likelihood is in the row after the unknowns. */
NESTOR_INLINE void nk_exact_likelihood(const NkFilterBatchArgs *args, int index) {
    NkParticleSet set = nk_open_set(args, index);
    double *sum = NK_ROW(nk_unconstrained_rows(&set), NK_UNKNOWNS, set.size);
    if (args->first == 0) {
        nk_fill(set.weight, 1, set.size);
        nk_fill(sum, 0, set.size);
    }
    nk_constrain_set(&set);
    for (int time_index = args->first; time_index < args->end && nk_is_alive(&set); time_index++) {
        double peak = nk_propagate_and_score(&set, time_index, true);
        double penalty = peak > -INFINITY ? 0 : peak;
        NK_LANES (lane, set.size & -NK_VECTOR) {
            sum[lane] += (set.weight[lane] > 0 ? set.log_increment[lane] : -INFINITY) + penalty;
            set.weight[lane] = sum[lane] > -INFINITY ? 1 : 0;
            sum[lane] = set.weight[lane] > 0 ? sum[lane] : -INFINITY;
        }
        set.status.log_likelihood = penalty;
        set.status.lost_at = time_index;
    }
    nk_close_set(&set);
}

NK_STAGE void nk_perturb(const NkParticleSet *set, int time_index) {
    const NkFilterBatchArgs *args = set->args;
    int size = set->size & -NK_VECTOR;
    NkRandomWalk walk = args->options.walk;
    bool from_centre = time_index == 0 && !walk.warm_start;
    float *noise = (float *)set->spare;
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        double *unconstrained = NK_ROW(nk_unconstrained_rows(set), i, size);
        double centre = NK_ROW(walk.centre, set->index, NK_UNKNOWNS)[i];
        double sd = NK_ROW(walk.sd, set->index, NK_UNKNOWNS)[i] *
                    (time_index == 0 ? walk.initial_scale : 1);
        double persistence = from_centre ? 0 : walk.persistence;
        nk_fill_normals(nk_filter_seed(set, NK_FOR_PROPOSAL, time_index, i), noise, size);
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
    nk_constrain_set(set);
}

/* The bootstrap filter with unknowns that follow a random walk, as in IF2 (Ionides et al.,
 * 2015). */
NESTOR_INLINE void nk_perturbed_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet set = nk_open_set(args, index);
    for (int time_index = args->first; time_index < args->end && nk_is_alive(&set); time_index++) {
        nk_resample_if_needed(&set, time_index, true);
        nk_perturb(&set, time_index);
        nk_reweight(&set, time_index, nk_propagate_and_score(&set, time_index, true));
    }
    /* The next pass starts from equal weights. */
    if (args->options.walk.warm_start && nk_is_alive(&set)) {
        nk_choose_ancestors(&set, args->end);
        nk_apply_ancestors(&set);
    }
    nk_close_set(&set);
}

#endif
