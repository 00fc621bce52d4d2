/* The square-root Kalman filter (Morf and Kailath, 1975), extended where the model is not linear.
 * For a team of one, which runs NK_WIDTH filters at once. A filter's memory is one normal
 * distribution.
 *
 * With a history, the filter also tracks the previous time's standardised state: the z for which
 * that state was mean + L z. It is independent of all later data given the present state, which is
 * what kalman_smoother.h needs. */
#ifndef NK_FILTER_KALMAN_H
#define NK_FILTER_KALMAN_H

#include "kernel/filter/linearise.h"

typedef struct {
    const NkFilterBatchArgs *args;
    int filter[NK_WIDTH]; /* the filter that each lane runs */
    NkLanes log_likelihood;
    NkNormal state;
    NkLanes sd[NK_AT_LEAST_ONE(NK_N)];                      /* of the state, as last computed */
    NkJacobianColumn *move_jacobian, *observation_jacobian; /* [NK_N] */
    NkColumn *noise_jacobian; /* [noise_columns] of a move, without its zero columns */
    int noise_columns;
    double move_dt;                /* the dt for which the move's Jacobians can be reused, or NaN */
    bool has_observation_jacobian; /* observation_jacobian can be reused */
    NkColumn *spare;               /* [2 NK_N] */
    NkLaneCalls calls;
} NkKalman;

/* The point about which the iterated smoother linearises at a time. */
NESTOR_INLINE double *nk_linearisation_point(const NkKalman *kalman, int lane, int time_index) {
    return nk_history(kalman->args, kalman->filter[lane], time_index) + nk_normal_length(2 * NK_N);
}

NESTOR_INLINE void nk_kalman_save_status(const NkKalman *kalman, int lane, int time_index) {
    double value = kalman->log_likelihood[lane];
    bool invalid = kalman->calls.failed[lane] > 0 || !(value < INFINITY);
    NkFilterStatus status = {
        invalid ? -INFINITY : value, 1, {1}, (double)time_index, invalid ? 1.0 : 0.0};
    kalman->args->status[kalman->filter[lane]] = status;
}

NESTOR_INLINE bool nk_lane_is_lost(const NkKalman *kalman, int lane) {
    return kalman->calls.failed[lane] > 0 || !nestor_finite(kalman->log_likelihood[lane]);
}

NK_COLD void nk_copy_lane(NkLanes *values, int count, int from, int to) {
    for (int i = 0; i < count; i++)
        values[i][to] = values[i][from];
}

/* Ends the filters that are lost. Their lanes go on as copies of a live one, so that the model is
 * never called with a NaN. Returns false if none is alive. */
NK_COLD bool nk_retire_lanes(NkKalman *kalman, int time_index) {
    NkLaneCalls *calls = &kalman->calls;
    int donor = 0;
    while (donor < NK_WIDTH && nk_lane_is_lost(kalman, donor))
        donor++;
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        if (!nk_lane_is_lost(kalman, lane))
            continue;
        if (calls->fault[lane])
            nk_kalman_save_status(kalman, lane, time_index);
        calls->fault[lane] = NULL;
        if (donor == NK_WIDTH)
            continue;
        kalman->filter[lane] = kalman->filter[donor];
        kalman->log_likelihood[lane] = calls->failed[lane] = 0;
        nk_copy_lane(calls->parameters, NK_PARAMS_SIZE, donor, lane);
        nk_copy_lane(kalman->state.mean, kalman->state.size, donor, lane);
        for (int j = 0; j < kalman->state.size; j++)
            nk_copy_lane(kalman->state.factor[j], kalman->state.size, donor, lane);
        for (int j = 0; j < NK_N; j++) {
            nk_copy_lane(kalman->move_jacobian[j], NK_N, donor, lane);
            nk_copy_lane(kalman->noise_jacobian[j], NK_N, donor, lane);
            nk_copy_lane(kalman->observation_jacobian[j], NK_OBSERVATION_SIZE, donor, lane);
        }
    }
    return donor < NK_WIDTH;
}

NESTOR_INLINE bool nk_kalman_survives(NkKalman *kalman, int time_index) {
    NkLanes nan_flag;
    NK_ACROSS (lane) {
        nan_flag[lane] = kalman->calls.failed[lane] + 0 * kalman->log_likelihood[lane];
    }
    return !nk_any_nonzero(nan_flag) || nk_retire_lanes(kalman, time_index);
}

/* Loads NK_WIDTH filters, starting at `first`. Returns whether any of them is alive. */
NESTOR_NOINLINE bool nk_open_kalman(NkKalman *kalman, const NkFilterBatchArgs *args, int first,
                                    bool from_start) {
    kalman->args = args;
    kalman->state.size = NK_N;
    kalman->state.factor = (NkColumn *)NK_ROW(args->scratch, nk_team_index(), args->scratch_length);
    kalman->spare = kalman->state.factor + (size_t)3 * NK_N;
    kalman->noise_jacobian = kalman->spare + (size_t)2 * NK_N;
    kalman->move_jacobian = (NkJacobianColumn *)(kalman->noise_jacobian + NK_N);
    kalman->observation_jacobian = kalman->move_jacobian + NK_N;
    kalman->move_dt = NAN;
    kalman->has_observation_jacobian = false;
    nk_set_lanes(kalman->state.mean, 0, NK_N);
    for (int j = 0; j < NK_N; j++)
        nk_set_lanes(kalman->state.factor[j], 0, NK_N);
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        bool in_batch = first + lane < args->model.batch.rows;
        int filter = kalman->filter[lane] = in_batch ? first + lane : first;
        NkParameters parameters = nk_parameter_set(args, filter, 0);
        for (int i = 0; i < NK_PARAMS_SIZE; i++)
            kalman->calls.parameters[i][lane] = parameters.value[i];
        if (from_start)
            args->fault[filter].kind = NK_NO_FAULT;
        else
            nk_load_normal(&kalman->state, lane, NK_ROW(args->memory, filter, args->memory_length));
        kalman->log_likelihood[lane] = from_start ? 0 : args->status[filter].log_likelihood;
        kalman->calls.failed[lane] = 0;
        kalman->calls.fault[lane] =
            in_batch && !nk_lane_is_lost(kalman, lane) ? args->fault + filter : NULL;
    }
    return nk_kalman_survives(kalman, 0);
}

/* Prepares to call a block at the state's mean or, if `point_index` is not negative, at the
 * iterated smoother's point for that time. */
NESTOR_INLINE void nk_prepare_calls(NkKalman *kalman, NkBlock block, int time_index, int substep,
                                    int point_index) {
    NkLaneCalls *calls = &kalman->calls;
    calls->block = block;
    calls->time_index = time_index;
    calls->inputs = nk_move_inputs(kalman->args, time_index, substep);
    calls->checked = true;
    nk_copy_lanes(calls->point, kalman->state.mean, NK_N);
    for (int lane = 0; point_index >= 0 && lane < NK_WIDTH; lane++)
        for (int i = 0; i < NK_N; i++)
            calls->point[i][lane] = nk_linearisation_point(kalman, lane, point_index)[i];
    nk_set_lanes(calls->point + NK_N, 0, nk_field_count(block));
    nk_set_lanes(calls->data, NAN, nk_field_count(block));
}

/* A Jacobian that will be `reused` needs even the columns of fields whose sd is 0 at present. */
NESTOR_NOINLINE void nk_state_jacobian(NkKalman *kalman, const NkLaneOutputs *centre, bool affine,
                                       bool reused, NkJacobianColumn *jacobian) {
    NkLanes unit;
    nk_set_lanes(&unit, 1, 1);
    nk_marginal_sds(&kalman->state, kalman->sd);
    for (int j = 0; j < NK_N; j++)
        nk_differentiate(&kalman->calls, centre, affine, j, reused ? unit : kalman->sd[j],
                         jacobian[j]);
}

/* Makes one field of the state a known value. */
NESTOR_INLINE void nk_fix_field(NkKalman *kalman, int field, double value) {
    nk_set_lanes(kalman->state.mean + field, value, 1);
    for (int j = 0; j <= field; j++)
        nk_set_lanes(kalman->state.factor[j] + field, 0, 1);
}

/* Adds the standardised state, as the second half of the distribution. */
NESTOR_INLINE void nk_augment(NkNormal *state) {
    state->size = 2 * NK_N;
    nk_set_lanes(state->mean + NK_N, 0, NK_N);
    for (int j = 0; j < NK_N; j++) {
        nk_set_lanes(state->factor[j] + NK_N, 0, NK_N);
        nk_set_lanes(state->factor[j] + NK_N + j, 1, 1);
        nk_set_lanes(state->factor[NK_N + j], 0, 2 * NK_N);
    }
}

/* Replaces L by Jacobian x L, in the state's rows. Most large Jacobians are sparse, so this works
 * on runs of non-zero entries. */
NESTOR_INLINE void nk_propagate_factor(NkKalman *kalman) {
    NkColumn *factor = kalman->state.factor;
    NkColumn *product = kalman->spare;
    for (int k = 0; k < NK_N; k++) {
        NkLanes *column = kalman->move_jacobian[k];
        nk_set_lanes(product[k], 0, NK_N);
        for (int first = 0, end = 0; first < NK_N; first = ++end) {
            while (end < NK_N && nk_any_nonzero(column[end]))
                end++;
            for (int j = 0; first < end && j <= k; j++)
                nk_add_lanes(product[j], factor[j][k], column, first, end);
        }
    }
    for (int j = 0; j < NK_N; j++)
        nk_copy_lanes(factor[j], product[j], NK_N);
}

NESTOR_INLINE bool nk_is_plain_transition(const NkLaneCalls *calls) {
    return calls->block == NK_TRANSITION && calls->inputs.impulse == 0;
}

NESTOR_NOINLINE void nk_linearise_move(NkKalman *kalman, const NkLaneOutputs *centre) {
    NkLinearity proved = kalman->args->options.kalman.linearity;
    NkLaneCalls *calls = &kalman->calls;
    NkColumn *noise_jacobian = kalman->noise_jacobian;
    bool reused = proved.invariant_transition && nk_is_plain_transition(calls);
    NkLanes unit;
    nk_set_lanes(&unit, 1, 1);
    nk_state_jacobian(kalman, centre, proved.affine, reused, kalman->move_jacobian);
    for (int j = 0; j < NK_N; j++)
        nk_differentiate(calls, centre, proved.affine, NK_N + j, unit, noise_jacobian[j]);
    if (kalman->args->options.kalman.tests_linearity)
        nk_test_linearity(calls, centre, &kalman->state, kalman->move_jacobian, noise_jacobian);
    kalman->noise_columns = 0;
    for (int j = 0; j < NK_N; j++) {
        int i = 0;
        while (i < NK_N && !nk_any_nonzero(noise_jacobian[j][i]))
            i++;
        if (i < NK_N)
            nk_copy_lanes(noise_jacobian[kalman->noise_columns++], noise_jacobian[j], NK_N);
    }
    kalman->move_dt = reused ? calls->inputs.dt : NAN;
}

NESTOR_NOINLINE void nk_kalman_predict(NkKalman *kalman, int time_index, int substep) {
    const NkFilterBatchArgs *args = kalman->args;
    NkLaneCalls *calls = &kalman->calls;
    NkNormal *state = &kalman->state;
    NkLaneOutputs centre;
    nk_prepare_calls(kalman, nk_move_block(&args->series, time_index), time_index, substep,
                     args->options.kalman.relinearises ? time_index - 1 : -1);
    for (int i = 0; substep == 0 && i < NK_N; i++) {
        if (nk_keeps_field(args, time_index, i) > 0)
            continue;
        nk_fix_field(kalman, i, 0);
        nk_set_lanes(calls->point + i, 0, 1);
    }
    nk_call_and_check(calls, &centre);
    if (!nk_is_plain_transition(calls) || calls->inputs.dt != kalman->move_dt)
        nk_linearise_move(kalman, &centre);
    for (int j = 0; args->options.kalman.relinearises && j < NK_N; j++) {
        NkLanes offset;
        NK_ACROSS (lane) {
            offset[lane] = state->mean[j][lane] - calls->point[j][lane];
        }
        nk_add_lanes(centre.mean, offset, kalman->move_jacobian[j], 0, NK_N);
    }
    nk_copy_lanes(state->mean, centre.mean, NK_N);
    nk_propagate_factor(kalman);
    for (int j = 0; j < kalman->noise_columns; j++) {
        NkLanes *column = state->factor[state->size + j];
        nk_copy_lanes(column, kalman->noise_jacobian[j], NK_N);
        nk_set_lanes(column + NK_N, 0, state->size - NK_N);
    }
    nk_triangularise(state, state->size + kalman->noise_columns);
}

/* The fraction of an sd that rounding may leave when it should have cancelled. */
NESTOR_INLINE double nk_rounding_tolerance(const NkKalman *kalman) {
    return kalman->args->options.kalman.linearity.affine ? 1e-13 : 1e-8;
}

/* An observation without noise adds nothing if the state already determines it, so this zeroes a
 * loading that is only rounding error. */
NESTOR_NOINLINE void nk_drop_rounding(const NkKalman *kalman, NkLanes *gradient, const double *sd,
                                      NkLanes *loading) {
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        double variance = 0;
        double scale = 0;
        for (int j = 0; j < NK_N; j++) {
            variance += loading[j][lane] * loading[j][lane];
            scale += fabs(gradient[j][lane]) * kalman->sd[j][lane];
        }
        if (sd[lane] == 0 && sqrt(variance) <= nk_rounding_tolerance(kalman) * scale)
            for (int j = 0; j < NK_N; j++)
                loading[j][lane] = 0;
    }
}

/* After an observation without noise, zeroes the variance of the fields that it has determined. */
NESTOR_NOINLINE void nk_clear_fixed_fields(NkKalman *kalman, const double *exact) {
    NkLanes remaining[NK_AT_LEAST_ONE(NK_N)];
    nk_marginal_sds(&kalman->state, remaining);
    for (int lane = 0; lane < NK_WIDTH; lane++)
        for (int i = 0; exact[lane] > 0 && i < NK_N; i++)
            if (remaining[i][lane] <= nk_rounding_tolerance(kalman) * kalman->sd[i][lane])
                for (int j = 0; j <= i; j++)
                    kalman->state.factor[j][i][lane] = 0;
}

/* Conditions on a scalar observation, gradient' state + noise of this sd. If the innovation has no
 * variance, it must be within `tolerance` of zero. */
NESTOR_NOINLINE void nk_kalman_scalar_update(NkKalman *kalman, NkLanes *gradient,
                                             const double *innovation, double *sd,
                                             const double *tolerance) {
    NkLanes loading[NK_AT_LEAST_ONE(NK_N)];
    NkLanes exact;
    nk_project(&kalman->state, gradient, loading);
    NK_ACROSS (lane) {
        exact[lane] = sd[lane] == 0 ? 1 : 0;
    }
    bool any_exact = nk_any_nonzero(exact);
    if (any_exact)
        nk_drop_rounding(kalman, gradient, sd, loading);
    nk_condition_normal(&kalman->state, loading, innovation, sd);
    if (any_exact)
        nk_clear_fixed_fields(kalman, exact);
    NK_ACROSS (lane) {
        double z = innovation[lane] / sd[lane];
        double log_density =
            0 * sd[lane] - 0.5 * z * z - nestor_log_positive(sd[lane]) - NESTOR_LOG_ROOT_TWO_PI;
        double log_point_mass = fabs(innovation[lane]) > tolerance[lane] ? -INFINITY : 0;
        kalman->log_likelihood[lane] += sd[lane] < DBL_MIN ? log_point_mass : log_density;
    }
}

/* For a model without OBSERVE. An observed state field replaces the model's value, as it does in a
 * particle. */
NESTOR_INLINE void nk_kalman_update_state(NkKalman *kalman, const double *observation) {
    NkLanes gradient[NK_AT_LEAST_ONE(NK_N)];
    NkLanes innovation;
    NkLanes sd;
    NkLanes tolerance;
    nk_marginal_sds(&kalman->state, kalman->sd);
    for (int i = 0; i < NK_N; i++) {
        if (!nestor_finite(observation[i]))
            continue;
        nk_set_lanes(gradient, 0, NK_N);
        NK_ACROSS (lane) {
            gradient[i][lane] = 1;
            innovation[lane] = observation[i] - kalman->state.mean[i][lane];
            sd[lane] = 0;
            tolerance[lane] = INFINITY;
        }
        nk_kalman_scalar_update(kalman, gradient, innovation, sd, tolerance);
        nk_fix_field(kalman, i, observation[i]);
    }
}

NK_COLD void nk_note_unexplained(NkKalman *kalman, int field) {
    NkLaneCalls *calls = &kalman->calls;
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        NkLaneCall one = nk_lane_call(calls, NK_OBSERVE, &calls->inputs, lane);
        NkCall call = {NK_OBSERVE, calls->time_index, &one.inputs, &one.parameters};
        if (kalman->log_likelihood[lane] == -INFINITY &&
            nk_record_fault(calls->fault[lane], NK_FAULT_UNEXPLAINED, &call, NULL, -1))
            calls->fault[lane]->field = field;
    }
}

NESTOR_INLINE void nk_observation_gradient(const NkKalman *kalman, int field, NkLanes *gradient) {
    for (int j = 0; j < NK_N; j++)
        nk_copy_lanes(gradient + j, kalman->observation_jacobian[j] + field, 1);
}

NESTOR_INLINE void nk_kalman_update_field(NkKalman *kalman, NkLaneOutputs *centre, int i,
                                          double datum) {
    NkLanes gradient[NK_AT_LEAST_ONE(NK_N)];
    NkLanes innovation;
    NkLanes tolerance;
    NkLanes lognormal;
    NK_ACROSS (lane) {
        lognormal[lane] = centre->family[i][lane] == NESTOR_LOGNORMAL ? 1 : 0;
    }
    double logarithm = nk_any_nonzero(lognormal) && datum > 0 ? log(datum) : 0;
    double log_jacobian = datum > 0 ? -logarithm : -INFINITY;
    nk_observation_gradient(kalman, i, gradient);
    NK_ACROSS (lane) {
        double value = lognormal[lane] != 0 ? logarithm : datum;
        innovation[lane] = value - centre->mean[i][lane];
        tolerance[lane] = 1e-9 * fabs(value);
        kalman->log_likelihood[lane] += lognormal[lane] != 0 ? log_jacobian : 0;
    }
    for (int j = 0; j < NK_N; j++) {
        NK_ACROSS (lane) {
            double mean = kalman->state.mean[j][lane];
            innovation[lane] -= gradient[j][lane] * (mean - kalman->calls.point[j][lane]);
            tolerance[lane] += 1e-12 * fabs(gradient[j][lane] * mean);
        }
    }
    nk_kalman_scalar_update(kalman, gradient, innovation, centre->sd[i], tolerance);
    NK_ACROSS (lane) {
        tolerance[lane] = 0 * kalman->log_likelihood[lane];
    }
    if (nk_any_nonzero(tolerance))
        nk_note_unexplained(kalman, i);
}

NESTOR_NOINLINE void nk_kalman_update(NkKalman *kalman, int time_index) {
    const NkFilterBatchArgs *args = kalman->args;
    const double *observation = nk_data(&args->series, time_index);
    NkLaneCalls *calls = &kalman->calls;
    NkLaneOutputs centre;
    if (!NK_HAS_OBSERVE) {
        nk_kalman_update_state(kalman, observation);
        return;
    }
    nk_prepare_calls(kalman, NK_OBSERVE, time_index, args->series.point[time_index].substeps,
                     args->options.kalman.relinearises ? time_index : -1);
    nk_set_lanes(calls->point + NK_N, NAN, NK_OBSERVATION_SIZE);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        nk_set_lanes(calls->data + i, observation[i], 1);
    nk_call_and_check(calls, &centre);
    if (kalman->has_observation_jacobian)
        nk_marginal_sds(&kalman->state, kalman->sd);
    else
        nk_state_jacobian(kalman, &centre, args->options.kalman.linearity.affine,
                          args->options.kalman.linearity.invariant_observation,
                          kalman->observation_jacobian);
    kalman->has_observation_jacobian = args->options.kalman.linearity.invariant_observation;
    if (args->options.kalman.tests_linearity)
        nk_test_linearity(calls, &centre, &kalman->state, kalman->observation_jacobian, NULL);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        if (nestor_finite(observation[i]))
            nk_kalman_update_field(kalman, &centre, i, observation[i]);
}

/* Sets variance[observation fields] to the predictive variances of a new observation. One field's
 * noise reaches any later field that reads it. */
NESTOR_INLINE void nk_predict_observations(NkKalman *kalman, int time_index, NkLaneOutputs *centre,
                                           NkLanes *variance) {
    NkJacobianColumn gradient;
    NkJacobianColumn loading;
    NkLanes unit;
    nk_prepare_calls(kalman, NK_OBSERVE, time_index,
                     kalman->args->series.point[time_index].substeps, -1);
    kalman->calls.checked = false;
    nk_call_and_check(&kalman->calls, centre);
    if (kalman->has_observation_jacobian)
        nk_marginal_sds(&kalman->state, kalman->sd);
    else
        nk_state_jacobian(kalman, centre, false, false, kalman->observation_jacobian);
    nk_set_lanes(&unit, 1, 1);
    nk_set_lanes(variance, 0, NK_OBSERVATION_SIZE);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++) {
        nk_observation_gradient(kalman, i, gradient);
        nk_project(&kalman->state, gradient, loading);
        for (int j = 0; j < NK_N; j++)
            nk_add_lanes(variance + i, loading[j], loading + j, 0, 1);
        nk_differentiate(&kalman->calls, centre, false, NK_N + i, unit, loading);
        nk_copy_lanes(loading + i, centre->sd + i, 1);
        for (int j = 0; j < NK_OBSERVATION_SIZE; j++)
            nk_add_lanes(variance + j, loading[j], loading + j, 0, 1);
    }
}

NESTOR_NOINLINE void nk_kalman_summarise(NkKalman *kalman, int time_index) {
    const bool simulates = NK_HAS_OBSERVE && !NK_OBSERVE_NEEDS_DATA;
    NkLaneOutputs centre;
    NkJacobianColumn variance;
    if (simulates)
        nk_predict_observations(kalman, time_index, &centre, variance);
    else
        nk_marginal_sds(&kalman->state, kalman->sd);
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        if (!kalman->calls.fault[lane])
            continue;
        double *moments =
            nk_summary_at(kalman->args, kalman->filter[lane], time_index) + NK_SUMMARY_HEADER;
        for (int i = 0; i < NK_N; i++, moments += NK_MOMENTS) {
            moments[NK_MEAN] = kalman->state.mean[i][lane];
            moments[NK_VARIANCE] = kalman->sd[i][lane] * kalman->sd[i][lane];
        }
        for (int i = 0; i < NK_OBSERVATION_SIZE; i++, moments += NK_MOMENTS) {
            bool known =
                simulates && nk_is_normal_family(centre.family[i][lane]) && centre.sd[i][lane] >= 0;
            moments[NK_MEAN] = known ? centre.mean[i][lane] : NAN;
            moments[NK_VARIANCE] = known ? variance[i][lane] : NAN;
            moments[NK_IS_LOG_SCALE] = known && centre.family[i][lane] == NESTOR_LOGNORMAL;
        }
    }
}

/* Predicts and updates for one time. Returns whether any filter is still alive. */
NESTOR_INLINE bool nk_kalman_step(NkKalman *kalman, int time_index) {
    const NkFilterBatchArgs *args = kalman->args;
    if (args->history)
        nk_augment(&kalman->state);
    for (int substep = 0; substep < nk_move_count(&args->series, time_index); substep++) {
        nk_kalman_predict(kalman, time_index, substep);
        if (!nk_kalman_survives(kalman, time_index))
            return false;
    }
    if (!args->series.point[time_index].unobserved)
        nk_kalman_update(kalman, time_index);
    if (!nk_kalman_survives(kalman, time_index))
        return false;
    for (int lane = 0; args->history && lane < NK_WIDTH; lane++)
        if (kalman->calls.fault[lane])
            nk_store_normal(&kalman->state, lane,
                            nk_history(args, kalman->filter[lane], time_index));
    if (args->summary && !args->history)
        nk_kalman_summarise(kalman, time_index);
    return true;
}

NESTOR_INLINE void nk_kalman_filter(const NkFilterBatchArgs *args, int first) {
    NkKalman kalman;
    if (first % NK_WIDTH != 0)
        return;
    bool alive = nk_open_kalman(&kalman, args, first, args->first == 0);
    for (int time_index = args->first; time_index < args->end; time_index++) {
        alive = alive && nk_kalman_step(&kalman, time_index);
        for (int lane = 0;
             args->summary && lane < NK_WIDTH && first + lane < args->model.batch.rows; lane++) {
            double *header = nk_summary_at(args, first + lane, time_index);
            header[NK_SUMMARY_LOG_LIKELIHOOD] =
                kalman.calls.fault[lane] ? kalman.log_likelihood[lane] : -INFINITY;
            header[NK_SUMMARY_ESS] = 1;
        }
    }
    kalman.state.size = NK_N;
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        if (!kalman.calls.fault[lane])
            continue;
        nk_store_normal(&kalman.state, lane,
                        NK_ROW(args->memory, first + lane, args->memory_length));
        nk_kalman_save_status(&kalman, lane, args->end - 1);
    }
}

#endif
