/* The Rao-Blackwellised (marginalised) particle filter (Schon, Gustafsson and Nordlund, 2005). A
 * particle's linear fields hold their conditional mean, and its extra rows a square root of their
 * covariance. The time series must have exactly one transition between times.
 *
 * A particle moves as in the bootstrap filter, from a draw of its linear fields. That gives the
 * other fields their correct distribution, whatever it is. The draw is then discarded, and the
 * linear fields are conditioned on where the others went. */
#ifndef NK_FILTER_CPU_ONLY_RAO_BLACKWELLISED_H
#define NK_FILTER_CPU_ONLY_RAO_BLACKWELLISED_H

#include "kernel/filter/bootstrap.h"
#include "kernel/filter/cpu_only/affine.h"
#include "kernel/filter/linearity_checks.h"

/* The number of linear fields. */
enum { NK_LINEAR = NK_LINEAR_SIZE };

/* Turns the means of the linear fields in state[fields][size] into draws. */
NK_STAGE void nk_add_linear_noise(const NkFilter *filter, int time_index, NkPurpose purpose,
                                  double *state) {
    const int size = filter->set.size & -NK_VECTOR;
    const float *noise = filter->normals;
    for (int j = 0; j < NK_LINEAR; j++) {
        nk_fill_normals(nk_filter_seed(filter, purpose, time_index, j), filter->normals, size);
        for (int i = 0; i < NK_LINEAR; i++) {
            const double *factor = nk_extra_row(filter, i * NK_LINEAR + j);
            double *out = NK_ROW(state, nk_linear_index[i], size);
            NK_LANES (lane, size) {
                out[lane] += factor[lane] * noise[lane];
            }
        }
    }
}

/* A block's residuals and then the linear fields, as affine functions of the linear fields'
 * standardised errors and of the block's noise. */
typedef struct {
    double mean[NK_MAX_DIM + NK_LINEAR], jacobian[(NK_MAX_DIM + NK_LINEAR) * 2 * NK_LINEAR];
    NkBlockResiduals centre;
} NkJointNormal;

NESTOR_INLINE NkAffine nk_joint_normal(NkBlock block, const NkBlockInputs *inputs,
                                       const NkParameters *parameters, const double *given,
                                       const double *factor, NkJointNormal *joint) {
    const int fields = nk_field_count(block);
    const bool observing = block == NK_OBSERVE;
    NkAffine values = {fields + NK_LINEAR, observing ? NK_LINEAR : 2 * NK_LINEAR, joint->mean,
                       joint->jacobian};
    double change[2 * NK_LINEAR] = {0};
    NkBlockResiduals shifted;
    nk_block_residuals(block, *inputs, parameters, given, change, &joint->centre);
    NK_UNROLLED (k, values.columns) {
        NK_UNROLLED (i, NK_LINEAR) {
            change[i] = k < NK_LINEAR ? factor[i * NK_LINEAR + k] : 0;
            change[NK_LINEAR + i] = k == NK_LINEAR + i;
        }
        nk_block_residuals(block, *inputs, parameters, given, change, &shifted);
        NK_UNROLLED (i, fields) {
            joint->mean[i] = joint->centre.residual[i];
            joint->jacobian[i * values.columns + k] =
                shifted.residual[i] - joint->centre.residual[i];
        }
        NK_UNROLLED (i, NK_LINEAR) {
            int field = nk_linear_index[i];
            joint->mean[fields + i] =
                observing ? inputs->state[field] : joint->centre.residual[field];
            joint->jacobian[(fields + i) * values.columns + k] =
                observing ? change[i] : joint->jacobian[field * values.columns + k];
        }
    }
    return values;
}

/* Conditions on the block's fields, and returns their log density. */
NESTOR_INLINE double nk_condition_on_fields(NkBlock block, NkAffine values,
                                            const NkBlockResiduals *centre, const double *given) {
    double log_density = centre->log_rest;
    NK_UNROLLED (i, nk_field_count(block)) {
        if (block != NK_OBSERVE && nk_is_linear_field(i))
            continue;
        /* A field without noise may be known already, up to rounding. */
        double min_variance = centre->sd[i] == 0 ? 1e-24 * given[i] * given[i] : 0;
        double variance = nk_affine_condition(values, i, centre->sd[i], min_variance);
        double term =
            -0.5 * (values.mean[i] * values.mean[i] / variance + nestor_fast_log(variance));
        term = variance <= min_variance ? nk_mismatch(given[i] - values.mean[i], given[i])
                                        : term - NESTOR_LOG_ROOT_TWO_PI;
        log_density += variance == INFINITY ? 0 : term;
    }
    return log_density;
}

/* The Kalman update of each particle's linear fields by one block. For a move, filter->gathered is
 * the state before it. For OBSERVE, sets log_increment to the data's log density. */
NESTOR_INLINE void nk_update_linear_lanes(const NkFilter *filter, int time_index, NkBlock block) {
    const int size = filter->set.size & -NK_VECTOR;
    const bool observing = block == NK_OBSERVE;
    const NkParameters parameters = filter->parameters;
    const NkBlockInputs common = observing ? nk_observe_inputs(filter->args, time_index)
                                           : nk_move_inputs(filter->args, time_index, 0);
    const NkObservation data = nk_copy_data(&filter->args->series, time_index);
    const double *before = observing ? filter->set.state : filter->gathered;
    double *state = filter->set.state;
    double *factors = nk_extra_row(filter, 0);
    double *log_increment = filter->log_increment;
    NK_MODEL_LANES (lane, size) {
        NkBlockInputs inputs = nk_with_state(&common, before, size, lane);
        NkBlockInputs after = nk_with_state(&common, state, size, lane);
        NkObservation observation;
        nk_lane_dependent_data(&data, inputs.state[0], observation.field);
        const double *given = observing ? observation.field : after.state;
        double factor[NK_LINEAR * NK_LINEAR];
        NkJointNormal joint;
        NK_UNROLLED (i, NK_LINEAR * NK_LINEAR) {
            factor[i] = NK_ROW(factors, i, size)[lane];
        }
        NkAffine values = nk_joint_normal(block, &inputs, &parameters, given, factor, &joint);
        double log_density = nk_condition_on_fields(block, values, &joint.centre, given);
        log_increment[lane] = observing ? log_density : 0;
        /* After a move, Gram-Schmidt makes the factor square again. */
        const int first = nk_field_count(block);
        NK_UNROLLED (i, NK_LINEAR) {
            double *mean = NK_ROW(state, nk_linear_index[i], size) + lane;
            *mean = values.mean[first + i];
        }
        NK_UNROLLED (j, NK_LINEAR) {
            double length = sqrt(nk_affine_covariance(values, first + j, first + j));
            NK_UNROLLED (i, NK_LINEAR) {
                double *out = NK_ROW(factors, i * NK_LINEAR + j, size) + lane;
                *out = observing ? values.jacobian[(first + i) * NK_LINEAR + j]
                       : i < j   ? 0
                                 : nk_affine_covariance(values, first + i, first + j) /
                                     (length > 0 ? length : 1);
            }
            if (!observing)
                nk_affine_condition(values, first + j, 0, 0);
        }
    }
}

NK_HOT void nk_update_linear(const NkFilter *filter, int time_index, NkBlock block) {
    if (block == NK_OBSERVE)
        nk_update_linear_lanes(filter, time_index, NK_OBSERVE);
    else if (block == NK_INITIAL)
        nk_update_linear_lanes(filter, time_index, NK_INITIAL);
    else
        nk_update_linear_lanes(filter, time_index, NK_TRANSITION);
}

/* The audit followed the prior, and the data may lead elsewhere. So linearity is tested again on
 * one particle at each time. */
NK_STAGE bool nk_still_linear(NkFilter *filter, int time_index) {
    const NkFilterBatchArgs *args = filter->args;
    NkBlockInputs move_inputs = nk_move_inputs(args, time_index, 0);
    NkBlockInputs observe_inputs = nk_observe_inputs(args, time_index);
    move_inputs = nk_with_state(&move_inputs, filter->gathered, filter->set.size,
                                time_index % filter->set.size);
    observe_inputs = nk_with_state(&observe_inputs, filter->set.state, filter->set.size,
                                   time_index % filter->set.size);
    NkCall move = {nk_move_block(&args->series, time_index), time_index, &move_inputs,
                   &filter->parameters};
    NkCall observe = {NK_OBSERVE, time_index, &observe_inputs, &filter->parameters};
    bool linear = nk_require_conditionally_linear(filter->fault, &move, observe_inputs.state) &&
                  (args->series.point[time_index].unobserved ||
                   nk_require_conditionally_linear(filter->fault, &observe,
                                                   nk_data(&args->series, time_index)));
    filter->invalid = linear ? filter->invalid : 1;
    return linear;
}

/* Sets log_increment, and returns its maximum as nk_propagate_and_score does. */
NK_STAGE double nk_rao_blackwell_step(NkFilter *filter, int time_index) {
    const NkFilterBatchArgs *args = filter->args;
    nk_clear_counters(filter, time_index);
    for (int i = 0; i < NK_LINEAR; i++)
        if (nk_keeps_field(args, time_index, nk_linear_index[i]) == 0)
            nk_fill(nk_extra_row(filter, i * NK_LINEAR), 0, NK_LINEAR * filter->set.size);
    nk_copy(filter->gathered, filter->set.state, NK_N * filter->set.size);
    nk_add_linear_noise(filter, time_index, NK_FOR_PROPOSAL, filter->set.state);
    if (nk_propagate_set(filter, time_index, false) == -INFINITY ||
        !nk_still_linear(filter, time_index))
        return -INFINITY;
    nk_update_linear(filter, time_index, nk_move_block(&args->series, time_index));
    if (args->series.point[time_index].unobserved)
        return 0;
    /* Keep the state before the update, from which any NaN must be traced. */
    nk_copy(filter->gathered, filter->set.state, NK_N * filter->set.size);
    nk_update_linear(filter, time_index, NK_OBSERVE);
    NkFilter predicted = *filter;
    NkBlockPass observe = {NK_OBSERVE, time_index, true, 0, nk_observe_inputs(args, time_index)};
    predicted.set.state = filter->gathered;
    double peak = nk_screen_increments(&predicted, &observe, false);
    filter->invalid = predicted.invalid;
    return peak;
}

NESTOR_INLINE void nk_rao_blackwell_filter(const NkFilterBatchArgs *args, int index) {
    NkFilter filter = nk_open_filter(args, index);
    for (int time_index = args->first; time_index < args->end; time_index++) {
        if (nk_is_alive(&filter)) {
            nk_resample_if_needed(&filter, time_index, false);
            nk_reweight(&filter, time_index, nk_rao_blackwell_step(&filter, time_index));
        }
        if (args->summary) {
            nk_copy(filter.gathered, filter.set.state, NK_N * filter.set.size);
            nk_add_linear_noise(&filter, time_index, NK_FOR_PATHS, filter.gathered);
        }
        nk_report_step(&filter, time_index, filter.gathered);
    }
    nk_close_filter(&filter);
}

#endif
