/* The guided proposal. A move's noise is drawn conditionally on a target: the next data or, if
 * `twisted` (a constant), the next twist. For each particle the target is linearised in the noise.
 * The weights correct for the error. The time series must have exactly one transition between
 * times. */
#ifndef NK_FILTER_CPU_ONLY_GUIDE_H
#define NK_FILTER_CPU_ONLY_GUIDE_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/cpu_only/affine.h"
#include "kernel/filter/cpu_only_args.h"

/* What all particles share at one time. */
typedef struct {
    NkParameters parameters;
    NkBlockInputs moving, seeing;
    NkOutcome data;
    double twist[NK_N * (NK_N + 1)];
} NkTarget;

NESTOR_INLINE NkTarget nk_target(const NkParticleSet *swarm, int row, bool twisted) {
    const NkFilterBatchArgs *args = swarm->args;
    NkTarget target = {swarm->parameters,
                       nk_row_scene(args, row, 0),
                       nk_observing_scene(args, row),
                       nk_given(&args->record, row),
                       {0}};
    for (int i = 0; twisted && i < NK_N * (NK_N + 1); i++)
        target.twist[i] = NK_ROW(args->guidance.twist, row, nk_twist_length(NK_N))[i];
    return target;
}

NESTOR_INLINE int nk_misses(bool twisted) {
    return twisted ? NK_N : NK_SEEN_SIZE;
}

/* Sets residual[nk_target_size] to the target's residuals after a move with this noise. */
NESTOR_INLINE void nk_miss(const NkTarget *target, NkBlock block, bool twisted,
                           const NkBlockInputs *start, const double *noise, NkGap *miss) {
    NkBlockInputs end = target->seeing;
    NkListing listing;
    NkOutcome data;
    nk_drive(block, start, &target->parameters, noise, end.state);
    if (twisted) {
        NK_UNROLLED (i, NK_N) {
            NkGap bent = {target->twist[NK_N * NK_N + i], 1, 0};
            NK_UNROLLED (j, NK_N) {
                bent.gap -= target->twist[i * NK_N + j] * end.state[j];
            }
            miss[i] = bent;
        }
        return;
    }
    nk_lane_data(&target->data, start->state[0], data.field);
    nk_list(NK_OBSERVE, &end, &target->parameters, data.field, NULL, &listing);
    NK_UNROLLED (i, NK_SEEN_SIZE) {
        miss[i] = nk_gap(nk_listed_distribution(&listing, i), data.field[i]);
    }
}

/* The standardised residuals, and then the noise, as affine functions of standard normals. */
typedef struct {
    double mean[NK_WIDEST + NK_N], slope[(NK_WIDEST + NK_N) * NK_N];
    double log_scale; /* turns the residuals' log density into the data's, up to a constant */
} NkGuide;

NESTOR_INLINE void nk_linearise_miss(const NkTarget *target, NkBlock block, bool twisted,
                                     const NkBlockInputs *start, double *noise, NkGuide *guide) {
    const double step = 1e-2;
    const int misses = nk_misses(twisted);
    NkGap centre[NK_WIDEST];
    NkGap shifted[NK_WIDEST];
    double scale[NK_WIDEST];
    nk_miss(target, block, twisted, start, noise, centre);
    guide->log_scale = 0;
    NK_UNROLLED (i, misses) {
        scale[i] = centre[i].sd > 0 ? 1 / centre[i].sd : 0;
        guide->mean[i] = scale[i] * centre[i].gap;
        guide->log_scale += twisted ? 0 : nestor_rough_log(scale[i] > 0 ? scale[i] : 1);
    }
    NK_UNROLLED (j, NK_N) {
        double own = noise[j];
        noise[j] = own + step;
        nk_miss(target, block, twisted, start, noise, shifted);
        noise[j] = own;
        NK_UNROLLED (i, misses) {
            guide->slope[i * NK_N + j] = scale[i] * (shifted[i].gap - centre[i].gap) * (1 / step);
            guide->mean[i] -= guide->slope[i * NK_N + j] * own;
        }
        guide->mean[misses + j] = 0;
        NK_UNROLLED (i, NK_N) {
            guide->slope[(misses + i) * NK_N + j] = i == j;
        }
    }
}

/* Conditions the noise on the target. Returns log E exp(-|residuals|^2 / 2). */
NESTOR_INLINE double nk_settle_guide(NkGuide *guide, bool twisted) {
    NkAffine values = {nk_misses(twisted) + NK_N, NK_N, guide->mean, guide->slope};
    double log_mean = 0;
    NK_UNROLLED (i, nk_misses(twisted)) {
        double variance = nk_affine_take(values, i, 1, 0);
        log_mean -= 0.5 * (guide->mean[i] * guide->mean[i] / variance + nestor_rough_log(variance));
    }
    return log_mean;
}

/* One Gauss-Newton step: moves each particle's linearisation point to the conditional mean of its
 * noise. Sets log_increment to its log predictive likelihood, or NaN. */
NESTOR_INLINE void nk_aim_lanes(const NkParticleSet *swarm, int row, NkBlock block, bool twisted) {
    const int size = swarm->size & -NK_VECTOR;
    const NkTarget target = nk_target(swarm, row, twisted);
    const double *state = swarm->state;
    double *aim = nk_more(swarm, NK_AIM);
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs start = nk_with_state(&target.moving, state, size, lane);
        double noise[NK_N];
        NkGuide guide;
        NK_UNROLLED (i, NK_N) {
            noise[i] = NK_ROW(aim, i, size)[lane];
        }
        nk_linearise_miss(&target, block, twisted, &start, noise, &guide);
        double log_mean = nk_settle_guide(&guide, twisted);
        fresh[lane] = log_mean + guide.log_scale + 0 * log_mean;
        NK_UNROLLED (i, NK_N) {
            double *own = NK_ROW(aim, i, size) + lane;
            *own = nestor_finite(log_mean) ? guide.mean[nk_misses(twisted) + i] : 0;
        }
    }
}

/* Draws noise[NK_N] from the guide or, with probability `defensive_fraction`, from its prior.
 * Returns the log of the prior density over the mixture's. A guide is ignored if it has a NaN, or
 * is so far off that this ratio would be lost to rounding. */
NESTOR_INLINE double nk_draw_guided(const NkGuide *guide, bool twisted, double defence,
                                    NestorStream *stream, double *noise) {
    const int misses = nk_misses(twisted);
    NkGuide settled;
    NK_UNROLLED (i, misses + NK_N) {
        settled.mean[i] = guide->mean[i];
        NK_UNROLLED (j, NK_N) {
            settled.slope[i * NK_N + j] = guide->slope[i * NK_N + j];
        }
    }
    double log_mean = nk_settle_guide(&settled, twisted);
    log_mean = log_mean > -1e9 ? log_mean : NAN;
    double plain[NK_N];
    NK_UNROLLED (i, NK_N) {
        plain[i] = nestor_random_normal(stream);
    }
    bool heeds = nestor_random_unit(stream) + 0 * log_mean > defence;
    NK_UNROLLED (i, NK_N) {
        double guided = settled.mean[misses + i];
        NK_UNROLLED (j, NK_N) {
            guided += settled.slope[(misses + i) * NK_N + j] * plain[j];
        }
        noise[i] = heeds ? guided : plain[i];
    }
    double log_ratio = -log_mean;
    NK_UNROLLED (i, misses) {
        double miss = guide->mean[i];
        NK_UNROLLED (j, NK_N) {
            miss += guide->slope[i * NK_N + j] * noise[j];
        }
        log_ratio -= 0.5 * miss * miss;
    }
    return nestor_finite(log_mean) ? -nk_log_mixture(defence, log_ratio) : 0;
}

/* The guided counterpart of nk_move_lanes. The look-ahead row becomes the log importance ratio
 * minus the log look-ahead weight: all of the increment except the data's density. */
NESTOR_INLINE void nk_guide_lanes(const NkParticleSet *swarm, const NkMove *move, NkBlock block,
                                  bool twisted) {
    const int size = swarm->size & -NK_VECTOR;
    const NkTarget target = nk_target(swarm, move->row, twisted);
    const double defence = swarm->args->guidance.defence;
    const uint64_t seed = move->seed;
    const float *stock = swarm->stock;
    const double *aim = nk_more(swarm, NK_AIM);
    double *lead = nk_more(swarm, NK_LEAD);
    double *state = swarm->state;
    double *fresh = swarm->fresh;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs start = nk_with_state(&target.moving, state, size, lane);
        NestorStream stream = nk_move_stream(seed, stock, size, lane);
        double noise[NK_N];
        double next[NK_N];
        NkGuide guide;
        NK_UNROLLED (i, NK_N) {
            noise[i] = NK_ROW(aim, i, size)[lane];
        }
        nk_linearise_miss(&target, block, twisted, &start, noise, &guide);
        double log_ratio =
            nk_draw_guided(&guide, twisted, defence + 0 * start.state[0], &stream, noise);
        nk_drive(block, &start, &target.parameters, noise, next);
        double doubt = nk_settle_state(next, false, next, 0);
        fresh[lane] = doubt;
        lead[lane] = (doubt == 0 ? log_ratio : 0) - lead[lane];
        NK_UNROLLED (i, NK_N) {
            double *own = NK_ROW(state, i, size) + lane;
            *own = doubt == 0 ? next[i] : start.state[i];
        }
    }
}

#endif
