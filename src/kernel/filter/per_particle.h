/* Particle sets in which each particle has its own unknowns. The first extra rows hold them,
 * unconstrained, in one row each. */
#ifndef NK_FILTER_PER_PARTICLE_H
#define NK_FILTER_PER_PARTICLE_H

#include "kernel/filter/bootstrap.h"
#include "kernel/model/prior.h"

NESTOR_INLINE double *nk_positions(const NkParticleSet *swarm) {
    return NK_ROW(swarm->state, NK_STATE_SIZE, swarm->size);
}

NESTOR_INLINE void nk_place_swarm(const NkParticleSet *swarm) {
    nk_place(&swarm->args->model.problem, nk_positions(swarm), swarm->value, swarm->spare,
             swarm->size);
}

/* If nothing latent is random, one particle gives the exact likelihood. So each particle is a
 * separate filter, whose log likelihood is in the row after the unknowns. */
NESTOR_INLINE void nk_exact_likelihood(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    double *sum = NK_ROW(nk_positions(&swarm), NK_UNKNOWNS, swarm.size);
    if (args->first == 0) {
        nk_fill(swarm.weight, 1, swarm.size);
        nk_fill(sum, 0, swarm.size);
    }
    nk_place_swarm(&swarm);
    for (int row = args->first; row < args->end && nk_is_alive(&swarm); row++) {
        double peak = nk_carry(&swarm, row, true);
        double unless = peak > -INFINITY ? 0 : peak;
        NK_LANES (lane, swarm.size & -NK_VECTOR) {
            sum[lane] += (swarm.weight[lane] > 0 ? swarm.fresh[lane] : -INFINITY) + unless;
            swarm.weight[lane] = sum[lane] > -INFINITY ? 1 : 0;
            sum[lane] = swarm.weight[lane] > 0 ? sum[lane] : -INFINITY;
        }
        swarm.standing.log_likelihood = unless;
        swarm.standing.lost_row = row;
    }
    nk_close_swarm(&swarm);
}

NK_STAGE void nk_perturb(const NkParticleSet *swarm, int row) {
    const NkFilterBatchArgs *args = swarm->args;
    int size = swarm->size & -NK_VECTOR;
    NkWalk walk = args->walk;
    bool anew = row == 0 && !walk.carried;
    float *noise = (float *)swarm->spare;
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        double *position = NK_ROW(nk_positions(swarm), i, size);
        double centre = NK_ROW(walk.centre, swarm->index, NK_UNKNOWNS)[i];
        double sd = NK_ROW(walk.sd, swarm->index, NK_UNKNOWNS)[i] * (row == 0 ? walk.opening : 1);
        double kept = anew ? 0 : walk.kept;
        nk_stock_normals(nk_swarm_seed(swarm, NK_FOR_PROPOSAL, row, i), noise, size);
        NK_LANES (lane, size) {
            position[lane] = centre + kept * (position[lane] - centre) + sd * noise[lane];
        }
        if (walk.tally == 0)
            continue;
        double *tally = NK_ROW(position, walk.tally * NK_UNKNOWNS, size);
        double before = row == args->first ? 0 : 1;
        NK_LANES (lane, size) {
            tally[lane] = before * tally[lane] + noise[lane];
        }
    }
    nk_sync();
    nk_place_swarm(swarm);
}

/* The bootstrap filter with unknowns that follow a random walk, as in IF2 (Ionides et al.,
 * 2015). */
NESTOR_INLINE void nk_perturbed_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    for (int row = args->first; row < args->end && nk_is_alive(&swarm); row++) {
        nk_renew(&swarm, row, true);
        nk_perturb(&swarm, row);
        nk_weigh(&swarm, row, nk_carry(&swarm, row, true));
    }
    /* The next pass starts from equal weights. */
    if (args->walk.carried && nk_is_alive(&swarm)) {
        nk_choose_ancestors(&swarm, args->end);
        nk_inherit_swarm(&swarm);
    }
    nk_close_swarm(&swarm);
}

#endif
