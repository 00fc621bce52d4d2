/* The guided proposal. A move's noise is drawn conditionally on a target: the next data or, if
 * `twisted` (a constant), the next twist. For each particle the target is linearised in the noise.
 * The weights correct for the error. The time series must have exactly one transition between
 * times. */
#ifndef NK_FILTER_CPU_ONLY_PROPOSAL_H
#define NK_FILTER_CPU_ONLY_PROPOSAL_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/cpu_only/affine.h"
#include "kernel/filter/cpu_only_args.h"

/* What all particles share at one time. */
typedef struct {
    NkParameters parameters;
    NkBlockInputs move_inputs, observe_inputs;
    NkObservation data;
    double twist[NK_N * (NK_N + 1)];
} NkGuideTarget;

NESTOR_INLINE NkGuideTarget nk_guide_target(const NkFilter *filter, int time_index, bool twisted) {
    const NkFilterBatchArgs *args = filter->args;
    NkGuideTarget target = {filter->parameters,
                            nk_move_inputs(args, time_index, 0),
                            nk_observe_inputs(args, time_index),
                            nk_copy_data(&args->series, time_index),
                            {0}};
    for (int i = 0; twisted && i < NK_N * (NK_N + 1); i++)
        target.twist[i] =
            NK_ROW(args->options.guidance.twist, time_index, nk_twist_length(NK_N))[i];
    return target;
}

NESTOR_INLINE int nk_target_size(bool twisted) {
    return twisted ? NK_N : NK_OBSERVED_SIZE;
}

/* Sets residual[nk_target_size] to the target's residuals after a move with this noise. */
NESTOR_INLINE void nk_target_residuals(const NkGuideTarget *target, NkBlock block, bool twisted,
                                       const NkBlockInputs *start, const double *noise,
                                       NkResidual *residual) {
    NkBlockInputs end = target->observe_inputs;
    NkListing listing;
    NkObservation data;
    nk_move_from_noise(block, start, &target->parameters, noise, end.state);
    if (twisted) {
        NK_UNROLLED (i, NK_N) {
            NkResidual twist_term = {target->twist[NK_N * NK_N + i], 1, 0};
            NK_UNROLLED (j, NK_N) {
                twist_term.value -= target->twist[i * NK_N + j] * end.state[j];
            }
            residual[i] = twist_term;
        }
        return;
    }
    nk_lane_dependent_data(&target->data, start->state[0], data.field);
    nk_list(NK_OBSERVE, &end, &target->parameters, data.field, NULL, &listing);
    NK_UNROLLED (i, NK_OBSERVED_SIZE) {
        residual[i] = nk_residual(nk_listed_distribution(&listing, i), data.field[i]);
    }
}

/* The standardised residuals, and then the noise, as affine functions of standard normals. */
typedef struct {
    double mean[NK_MAX_DIM + NK_N], jacobian[(NK_MAX_DIM + NK_N) * NK_N];
    double log_scale; /* turns the residuals' log density into the data's, up to a constant */
} NkGuide;

NESTOR_INLINE void nk_linearise_target(const NkGuideTarget *target, NkBlock block, bool twisted,
                                       const NkBlockInputs *start, double *noise, NkGuide *guide) {
    const double step = 1e-2;
    const int count = nk_target_size(twisted);
    NkResidual centre[NK_MAX_DIM];
    NkResidual shifted[NK_MAX_DIM];
    double scale[NK_MAX_DIM];
    nk_target_residuals(target, block, twisted, start, noise, centre);
    guide->log_scale = 0;
    NK_UNROLLED (i, count) {
        scale[i] = centre[i].sd > 0 ? 1 / centre[i].sd : 0;
        guide->mean[i] = scale[i] * centre[i].value;
        guide->log_scale += twisted ? 0 : nestor_fast_log(scale[i] > 0 ? scale[i] : 1);
    }
    NK_UNROLLED (j, NK_N) {
        double original = noise[j];
        noise[j] = original + step;
        nk_target_residuals(target, block, twisted, start, noise, shifted);
        noise[j] = original;
        NK_UNROLLED (i, count) {
            guide->jacobian[i * NK_N + j] =
                scale[i] * (shifted[i].value - centre[i].value) * (1 / step);
            guide->mean[i] -= guide->jacobian[i * NK_N + j] * original;
        }
        guide->mean[count + j] = 0;
        NK_UNROLLED (i, NK_N) {
            guide->jacobian[(count + i) * NK_N + j] = i == j;
        }
    }
}

/* Conditions the noise on the target. Returns log E exp(-|residuals|^2 / 2). */
NESTOR_INLINE double nk_condition_guide(NkGuide *guide, bool twisted) {
    NkAffine values = {nk_target_size(twisted) + NK_N, NK_N, guide->mean, guide->jacobian};
    double log_mean = 0;
    NK_UNROLLED (i, nk_target_size(twisted)) {
        double variance = nk_affine_condition(values, i, 1, 0);
        log_mean -= 0.5 * (guide->mean[i] * guide->mean[i] / variance + nestor_fast_log(variance));
    }
    return log_mean;
}

/* One Gauss-Newton step: moves each particle's linearisation point to the conditional mean of its
 * noise. Sets log_increment to its log predictive likelihood, or NaN. */
NESTOR_INLINE void nk_gauss_newton_lanes(const NkFilter *filter, int time_index, NkBlock block,
                                         bool twisted) {
    const int size = filter->set.size & -NK_VECTOR;
    const NkGuideTarget target = nk_guide_target(filter, time_index, twisted);
    const double *state = filter->set.state;
    double *noise_rows = nk_extra_row(filter, NK_NOISE_ROWS);
    double *log_increment = filter->log_increment;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs start = nk_with_state(&target.move_inputs, state, size, lane);
        double noise[NK_N];
        NkGuide guide;
        NK_UNROLLED (i, NK_N) {
            noise[i] = NK_ROW(noise_rows, i, size)[lane];
        }
        nk_linearise_target(&target, block, twisted, &start, noise, &guide);
        double log_mean = nk_condition_guide(&guide, twisted);
        log_increment[lane] = log_mean + guide.log_scale + 0 * log_mean;
        NK_UNROLLED (i, NK_N) {
            double *out = NK_ROW(noise_rows, i, size) + lane;
            *out = nestor_finite(log_mean) ? guide.mean[nk_target_size(twisted) + i] : 0;
        }
    }
}

/* Draws noise[NK_N] from the guide or, with probability `defensive_fraction`, from its prior.
 * Returns the log of the prior density over the mixture's. A guide is ignored if it has a NaN, or
 * is so far off that this ratio would be lost to rounding. */
NESTOR_INLINE double nk_draw_guided(const NkGuide *guide, bool twisted, double defensive_fraction,
                                    NestorStream *stream, double *noise) {
    const int count = nk_target_size(twisted);
    NkGuide posterior;
    NK_UNROLLED (i, count + NK_N) {
        posterior.mean[i] = guide->mean[i];
        NK_UNROLLED (j, NK_N) {
            posterior.jacobian[i * NK_N + j] = guide->jacobian[i * NK_N + j];
        }
    }
    double log_mean = nk_condition_guide(&posterior, twisted);
    log_mean = log_mean > -1e9 ? log_mean : NAN;
    double normal[NK_N];
    NK_UNROLLED (i, NK_N) {
        normal[i] = nestor_random_normal(stream);
    }
    bool use_guide = nestor_random_uniform(stream) + 0 * log_mean > defensive_fraction;
    NK_UNROLLED (i, NK_N) {
        double guided = posterior.mean[count + i];
        NK_UNROLLED (j, NK_N) {
            guided += posterior.jacobian[(count + i) * NK_N + j] * normal[j];
        }
        noise[i] = use_guide ? guided : normal[i];
    }
    double log_ratio = -log_mean;
    NK_UNROLLED (i, count) {
        double residual = guide->mean[i];
        NK_UNROLLED (j, NK_N) {
            residual += guide->jacobian[i * NK_N + j] * noise[j];
        }
        log_ratio -= 0.5 * residual * residual;
    }
    return nestor_finite(log_mean) ? -nk_log_mixture(defensive_fraction, log_ratio) : 0;
}

/* The guided counterpart of nk_move_lanes. The look-ahead row becomes the log importance ratio
 * minus the log look-ahead weight: all of the increment except the data's density. */
NESTOR_INLINE void nk_propose_lanes(const NkFilter *filter, const NkBlockPass *pass, NkBlock block,
                                    bool twisted) {
    const int size = filter->set.size & -NK_VECTOR;
    const NkGuideTarget target = nk_guide_target(filter, pass->time_index, twisted);
    const double defensive_fraction = filter->args->options.guidance.defensive_fraction;
    const uint64_t seed = pass->seed;
    const NkOperands operands = nk_operands(filter, false);
    const double *noise_rows = nk_extra_row(filter, NK_NOISE_ROWS);
    double *look_ahead = nk_extra_row(filter, NK_LOOK_AHEAD_ROW);
    double *state = filter->set.state;
    double *log_increment = filter->log_increment;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs start = nk_with_state(&target.move_inputs, state, size, lane);
        NestorStream stream = nk_move_stream(operands, seed, lane);
        double noise[NK_N];
        double next[NK_N];
        NkGuide guide;
        NK_UNROLLED (i, NK_N) {
            noise[i] = NK_ROW(noise_rows, i, size)[lane];
        }
        nk_linearise_target(&target, block, twisted, &start, noise, &guide);
        double log_ratio = nk_draw_guided(&guide, twisted, defensive_fraction + 0 * start.state[0],
                                          &stream, noise);
        nk_move_from_noise(block, &start, &target.parameters, noise, next);
        double nan_flag = nk_finalise_state(next, NULL, 0);
        log_increment[lane] = nan_flag;
        look_ahead[lane] = (nan_flag == 0 ? log_ratio : 0) - look_ahead[lane];
        NK_UNROLLED (i, NK_N) {
            double *out = NK_ROW(state, i, size) + lane;
            *out = nan_flag == 0 ? next[i] : start.state[i];
        }
    }
}

#endif
