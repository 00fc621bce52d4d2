/* The Rao-Blackwellised (marginalised) particle filter (Schon, Gustafsson and Nordlund, 2005). A
 * particle's linear fields hold their conditional mean, and its extra rows a square root of their
 * covariance. The time series must have exactly one transition between times.
 *
 * A particle moves as in the bootstrap filter, from a draw of its linear fields. That gives the
 * other fields their correct distribution, whatever it is. The draw is then discarded, and the
 * linear fields are conditioned on where the others went. */
#ifndef NK_FILTER_CPU_ONLY_RAO_BLACKWELLISED_H
#define NK_FILTER_CPU_ONLY_RAO_BLACKWELLISED_H

#include "kernel/filter/affinity.h"
#include "kernel/filter/bootstrap.h"
#include "kernel/filter/cpu_only/affine.h"

/* The number of linear fields. */
enum { NK_L = NK_MARGINALS };

/* Turns the means of the linear fields in state[fields][size] into draws. */
NK_STAGE void nk_scatter_beliefs(const NkParticleSet *swarm, int row, NkPurpose purpose,
                                 double *state) {
    const int size = swarm->size & -NK_VECTOR;
    const float *noise = swarm->stock;
    for (int j = 0; j < NK_L; j++) {
        nk_stock_normals(nk_swarm_seed(swarm, purpose, row, j), swarm->stock, size);
        for (int i = 0; i < NK_L; i++) {
            const double *root = nk_more(swarm, i * NK_L + j);
            double *own = NK_ROW(state, nk_marginal_place[i], size);
            NK_LANES (lane, size) {
                own[lane] += root[lane] * noise[lane];
            }
        }
    }
}

/* A block's residuals and then the linear fields, as affine functions of the linear fields'
 * standardised errors and of the block's noise. */
typedef struct {
    double mean[NK_WIDEST + NK_L], slope[(NK_WIDEST + NK_L) * 2 * NK_L];
    NkReading centre;
} NkJointBelief;

NESTOR_INLINE NkAffine nk_join_belief(NkBlock block, const NkBlockInputs *scene,
                                      const NkParameters *parameters, const double *given,
                                      const double *root, NkJointBelief *joint) {
    const int fields = nk_field_count(block);
    const bool seeing = block == NK_OBSERVE;
    NkAffine values = {fields + NK_L, seeing ? NK_L : 2 * NK_L, joint->mean, joint->slope};
    double change[2 * NK_L] = {0};
    NkReading shifted;
    nk_read(block, *scene, parameters, given, change, &joint->centre);
    NK_UNROLLED (k, values.columns) {
        NK_UNROLLED (i, NK_L) {
            change[i] = k < NK_L ? root[i * NK_L + k] : 0;
            change[NK_L + i] = k == NK_L + i;
        }
        nk_read(block, *scene, parameters, given, change, &shifted);
        NK_UNROLLED (i, fields) {
            joint->mean[i] = joint->centre.gap[i];
            joint->slope[i * values.columns + k] = shifted.gap[i] - joint->centre.gap[i];
        }
        NK_UNROLLED (i, NK_L) {
            int place = nk_marginal_place[i];
            joint->mean[fields + i] = seeing ? scene->state[place] : joint->centre.gap[place];
            joint->slope[(fields + i) * values.columns + k] =
                seeing ? change[i] : joint->slope[place * values.columns + k];
        }
    }
    return values;
}

/* Conditions on the block's fields, and returns their log density. */
NESTOR_INLINE double nk_take_fields(NkBlock block, NkAffine values, const NkReading *centre,
                                    const double *given) {
    double log_density = centre->log_rest;
    NK_UNROLLED (i, nk_field_count(block)) {
        if (block != NK_OBSERVE && nk_is_marginal(i))
            continue;
        /* A field without noise may be known already, up to rounding. */
        double least = centre->sd[i] == 0 ? 1e-24 * given[i] * given[i] : 0;
        double variance = nk_affine_take(values, i, centre->sd[i], least);
        double own =
            -0.5 * (values.mean[i] * values.mean[i] / variance + nestor_rough_log(variance));
        own = variance <= least ? nk_mismatch(given[i] - values.mean[i], given[i])
                                : own - NESTOR_LOG_ROOT_TWO_PI;
        log_density += variance == INFINITY ? 0 : own;
    }
    return log_density;
}

/* The Kalman update of each particle's linear fields by one block. For a move, set->gathered is the
 * state before it. For OBSERVE, sets log_increment to the data's log density. */
NESTOR_INLINE void nk_believe_lanes(const NkParticleSet *swarm, int row, NkBlock block) {
    const int size = swarm->size & -NK_VECTOR;
    const bool seeing = block == NK_OBSERVE;
    const NkParameters parameters = swarm->parameters;
    const NkBlockInputs common =
        seeing ? nk_observing_scene(swarm->args, row) : nk_row_scene(swarm->args, row, 0);
    const NkOutcome data = nk_given(&swarm->args->record, row);
    const double *before = seeing ? swarm->state : swarm->gathered;
    double *state = swarm->state;
    double *roots = nk_more(swarm, 0);
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs scene = nk_with_state(&common, before, size, lane);
        NkBlockInputs after = nk_with_state(&common, state, size, lane);
        NkOutcome seen;
        nk_lane_data(&data, scene.state[0], seen.field);
        const double *given = seeing ? seen.field : after.state;
        double root[NK_L * NK_L];
        NkJointBelief joint;
        NK_UNROLLED (i, NK_L * NK_L) {
            root[i] = NK_ROW(roots, i, size)[lane];
        }
        NkAffine values = nk_join_belief(block, &scene, &parameters, given, root, &joint);
        double log_density = nk_take_fields(block, values, &joint.centre, given);
        fresh[lane] = seeing ? log_density : 0;
        /* After a move, Gram-Schmidt makes the factor square again. */
        const int first = nk_field_count(block);
        NK_UNROLLED (i, NK_L) {
            double *mean = NK_ROW(state, nk_marginal_place[i], size) + lane;
            *mean = values.mean[first + i];
        }
        NK_UNROLLED (j, NK_L) {
            double length = sqrt(nk_affine_covariance(values, first + j, first + j));
            NK_UNROLLED (i, NK_L) {
                double *own = NK_ROW(roots, i * NK_L + j, size) + lane;
                *own = seeing  ? values.slope[(first + i) * NK_L + j]
                       : i < j ? 0
                               : nk_affine_covariance(values, first + i, first + j) /
                                     (length > 0 ? length : 1);
            }
            if (!seeing)
                nk_affine_take(values, first + j, 0, 0);
        }
    }
}

NK_HOT void nk_believe(const NkParticleSet *swarm, int row, NkBlock block) {
    if (block == NK_OBSERVE)
        nk_believe_lanes(swarm, row, NK_OBSERVE);
    else if (block == NK_INITIAL)
        nk_believe_lanes(swarm, row, NK_INITIAL);
    else
        nk_believe_lanes(swarm, row, NK_TRANSITION);
}

/* The audit followed the prior, and the data may lead elsewhere. So linearity is tested again on
 * one particle at each time. */
NK_STAGE bool nk_stays_marginal(NkParticleSet *swarm, int row) {
    const NkFilterBatchArgs *args = swarm->args;
    NkBlockInputs moving = nk_row_scene(args, row, 0);
    NkBlockInputs seeing = nk_observing_scene(args, row);
    moving = nk_with_state(&moving, swarm->gathered, swarm->size, row % swarm->size);
    seeing = nk_with_state(&seeing, swarm->state, swarm->size, row % swarm->size);
    NkCall move = {nk_moving_block(&args->record, row), row, &moving, &swarm->parameters};
    NkCall look = {NK_OBSERVE, row, &seeing, &swarm->parameters};
    bool linear = nk_require_marginal(swarm->fault, &move, seeing.state) &&
                  (args->record.row[row].blank ||
                   nk_require_marginal(swarm->fault, &look, nk_data(&args->record, row)));
    swarm->standing.invalid = linear ? swarm->standing.invalid : 1;
    return linear;
}

/* Sets log_increment, and returns its maximum as nk_propagate_and_score does. */
NK_STAGE double nk_carry_beliefs(NkParticleSet *swarm, int row) {
    const NkFilterBatchArgs *args = swarm->args;
    nk_clear_counters(swarm, row);
    for (int i = 0; i < NK_L; i++)
        if (nk_kept(args, row, nk_marginal_place[i]) == 0)
            nk_fill(nk_more(swarm, i * NK_L), 0, NK_L * swarm->size);
    nk_copy(swarm->gathered, swarm->state, NK_N * swarm->size);
    nk_scatter_beliefs(swarm, row, NK_FOR_PROPOSAL, swarm->state);
    if (nk_move_swarm(swarm, row, false) == -INFINITY || !nk_stays_marginal(swarm, row))
        return -INFINITY;
    nk_believe(swarm, row, nk_moving_block(&args->record, row));
    if (args->record.row[row].blank)
        return 0;
    /* Keep the state before the update, from which any NaN must be traced. */
    nk_copy(swarm->gathered, swarm->state, NK_N * swarm->size);
    nk_believe(swarm, row, NK_OBSERVE);
    NkParticleSet unseen = *swarm;
    NkMove look = {NK_OBSERVE, row, true, 0, nk_observing_scene(args, row)};
    unseen.state = swarm->gathered;
    double peak = nk_screen(&unseen, &look, false);
    swarm->standing = unseen.standing;
    return peak;
}

NESTOR_INLINE void nk_rao_blackwell_filter(const NkFilterBatchArgs *args, int index) {
    NkParticleSet swarm = nk_open_swarm(args, index);
    for (int row = args->first; row < args->end; row++) {
        if (nk_is_alive(&swarm)) {
            nk_renew(&swarm, row, false);
            nk_weigh(&swarm, row, nk_carry_beliefs(&swarm, row));
        }
        if (args->sketch) {
            nk_copy(swarm.gathered, swarm.state, NK_N * swarm.size);
            nk_scatter_beliefs(&swarm, row, NK_FOR_PATHS, swarm.gathered);
        }
        nk_report_row(&swarm, row, swarm.gathered);
    }
    nk_close_swarm(&swarm);
}

#endif
