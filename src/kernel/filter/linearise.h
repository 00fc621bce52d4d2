/* Linearises a block in the state and in its normal noise, by finite differences. For a team of
 * one, with a parameter vector in each lane. */
#ifndef NK_FILTER_LINEARISE_H
#define NK_FILTER_LINEARISE_H

#include "kernel/filter/listing.h"
#include "kernel/filter/square_root.h"

/* One call of a block in each lane. */
typedef struct {
    NkBlock block;
    int time_index;
    NkBlockInputs inputs; /* apart from the state */
    NkLanes parameters[NK_AT_LEAST_ONE(NK_PARAMS_SIZE)];
    NkLanes point[NK_N + NK_MAX_DIM]; /* the state, and then each field's standard normal */
    /* For OBSERVE, whose fields take these values where the noise is NaN. */
    NkLanes data[NK_MAX_DIM];
    bool checked;             /* a NaN or an invalid distribution fails its lane */
    NkLanes failed;           /* 1 in a lane that has failed */
    NkFault *fault[NK_WIDTH]; /* NULL for a lane that only copies another */
} NkLaneCalls;

/* For a move, `mean` is the next state, and `sd` and `family` are unused. For OBSERVE, they
 * describe each field's distribution; for a lognormal field, `mean` and `sd` are those of its
 * logarithm. */
typedef struct {
    NkLanes mean[NK_MAX_DIM], sd[NK_MAX_DIM], family[NK_MAX_DIM];
    NkLanes log_factor;
} NkLaneOutputs;

/* nestor_is_normal, for a family that is held in NkLaneOutputs. */
NESTOR_INLINE bool nk_is_normal_family(double family) {
    return (family == NESTOR_NORMAL) | (family == NESTOR_LOGNORMAL);
}

typedef NkLanes NkJacobianColumn[NK_MAX_DIM];

/* One lane of an NkLaneCalls. */
typedef struct {
    NkParameters parameters;
    NkBlockInputs inputs;
    double noise[NK_MAX_DIM], data[NK_MAX_DIM];
} NkLaneCall;

NESTOR_INLINE NkLaneCall nk_lane_call(const NkLaneCalls *calls, NkBlock block,
                                      const NkBlockInputs *inputs, int lane) {
    NkLaneCall one;
    one.inputs = nk_with_state(inputs, calls->point[0], NK_WIDTH, lane);
#pragma GCC unroll 256
    for (int i = 0; i < NK_PARAMS_SIZE; i++)
        one.parameters.value[i] = calls->parameters[i][lane];
    NK_UNROLLED (i, nk_field_count(block)) {
        one.noise[i] = calls->point[NK_N + i][lane];
        one.data[i] = calls->data[i][lane];
    }
    return one;
}

NESTOR_INLINE void nk_move_in_lanes(const NkLaneCalls *calls, NkBlock block,
                                    NkLaneOutputs *outputs) {
    const NkBlockInputs inputs = calls->inputs;
    const bool flows = NK_FLOWS_IN_LANES && block == NK_TRANSITION;
    NkFlow flow;
    if (flows) {
        NK_EACH (lane, NK_ODE_WIDTH) {
            NkLaneCall one = nk_lane_call(calls, block, &inputs, lane % NK_WIDTH);
            nk_flow_put(&flow, lane, &one.inputs, &one.parameters, 1);
        }
        nk_flow_run(&flow, &inputs);
    }
    NK_MODEL_LANES (lane, NK_WIDTH) {
        NkLaneCall one = nk_lane_call(calls, block, &inputs, lane);
        if (flows)
            nk_flow_take(&flow, lane, &one.inputs);
        double next[NK_MAX_DIM];
        NestorContext context =
            nestor_context(NESTOR_FROM_NOISE, NK_N, next, one.noise, NULL, NULL, NULL, 0);
        nk_call_block(block, &context, &one.inputs, &one.parameters);
        outputs->log_factor[lane] = context.log_density;
        NK_UNROLLED (i, NK_N) {
            outputs->mean[i][lane] = next[i];
        }
    }
}

NESTOR_INLINE void nk_observe_in_lanes(const NkLaneCalls *calls, NkLaneOutputs *outputs) {
    const NkBlockInputs inputs = calls->inputs;
    NK_MODEL_LANES (lane, NK_WIDTH) {
        NkLaneCall one = nk_lane_call(calls, NK_OBSERVE, &inputs, lane);
        NkListing listing;
        nk_list(NK_OBSERVE, &one.inputs, &one.parameters, one.data, one.noise, &listing);
        outputs->log_factor[lane] = listing.log_factor;
        NK_UNROLLED (i, NK_OBSERVATION_SIZE) {
            NestorDistribution distribution = nk_listed_distribution(&listing, i);
            outputs->mean[i][lane] = distribution.a;
            outputs->sd[i][lane] = distribution.b;
            outputs->family[i][lane] = distribution.family;
        }
    }
}

NK_HOT void nk_call_in_lanes(const NkLaneCalls *calls, NkLaneOutputs *outputs) {
    if (NK_HAS_OBSERVE && calls->block == NK_OBSERVE)
        nk_observe_in_lanes(calls, outputs);
    else if (calls->block == NK_TRANSITION)
        nk_move_in_lanes(calls, NK_TRANSITION, outputs);
    else
        nk_move_in_lanes(calls, NK_INITIAL, outputs);
}

/* Fails a lane, and calls its block again to find the line. `kind` is recorded if the call shows
 * no flaw. */
NK_COLD void nk_fail_lane(NkLaneCalls *calls, int lane, NkFaultKind kind, int field) {
    NkFault *fault = calls->fault[lane];
    NkLaneCall one = nk_lane_call(calls, calls->block, &calls->inputs, lane);
    NkCall call = {calls->block, calls->time_index, &one.inputs, &one.parameters};
    NkTrace trace;
    calls->failed[lane] = 1;
    if (!fault || fault->kind != NK_NO_FAULT)
        return;
    if (call.block == NK_OBSERVE)
        nk_trace_data(&call, NULL, one.data, &trace);
    else
        nk_trace_noise(&call, one.noise, &trace);
    for (int i = 0; i < nk_field_count(call.block); i++)
        if (trace.site[i].line && !nestor_is_normal(trace.site[i].distribution))
            trace.report.flaw_line[NESTOR_NOT_NORMAL] = trace.site[i].line;
    /* A nonlinearity is attributed to a field only if the cause is that the field is lognormal. */
    if (kind == NK_FAULT_NOT_LINEAR && (call.block == NK_OBSERVE || !trace.site[field].line ||
                                        trace.site[field].distribution.family != NESTOR_LOGNORMAL))
        field = -1;
    if (nk_check_sampled_once(fault, &call, &trace) &&
        nk_check_no_flaw(fault, NESTOR_USES_FACTOR, &call, &trace) &&
        nk_check_data_sampled(fault, &call, &trace) &&
        nk_check_no_flaw(fault, NESTOR_NOT_NORMAL, &call, &trace) &&
        nk_check_no_flaw(fault, NESTOR_INVALID_DISTRIBUTION, &call, &trace))
        nk_record_fault(fault, kind, &call, &trace, field);
}

/* 0 if an observed field's outputs can be used, and otherwise NaN. */
NESTOR_INLINE double nk_observation_nan(const NkLaneCalls *calls, const NkLaneOutputs *outputs,
                                        int i, int lane) {
    double sd = outputs->sd[i][lane] >= 0 ? outputs->sd[i][lane] : NAN;
    double nan_flag = nk_is_normal_family(outputs->family[i][lane]) ? 0 * sd : NAN;
    return nestor_finite(calls->data[i][lane]) ? nan_flag + 0 * outputs->mean[i][lane] : 0;
}

NK_COLD void nk_fail_lanes(NkLaneCalls *calls, const NkLaneOutputs *outputs,
                           const double *nan_flag) {
    for (int lane = 0; lane < NK_WIDTH; lane++) {
        int field = -1;
        for (int i = nk_field_count(calls->block) - 1; i >= 0; i--)
            if (calls->block == NK_OBSERVE ? nk_observation_nan(calls, outputs, i, lane) != 0
                                           : !nestor_finite(outputs->mean[i][lane]))
                field = i;
        if (nan_flag[lane] != 0)
            nk_fail_lane(calls, lane, NK_FAULT_NOT_FINITE, field);
    }
}

NESTOR_NOINLINE void nk_call_and_check(NkLaneCalls *calls, NkLaneOutputs *outputs) {
    NkLanes nan_flag;
    nk_call_in_lanes(calls, outputs);
    if (!calls->checked)
        return;
    nk_copy_lanes(&nan_flag, &outputs->log_factor, 1);
    for (int i = 0; calls->block == NK_OBSERVE && i < NK_OBSERVATION_SIZE; i++) {
        NK_ACROSS (lane) {
            nan_flag[lane] += nk_observation_nan(calls, outputs, i, lane);
        }
    }
    for (int i = 0; calls->block != NK_OBSERVE && i < NK_N; i++) {
        NK_ACROSS (lane) {
            nan_flag[lane] += 0 * outputs->mean[i][lane];
        }
    }
    if (nk_any_nonzero(nan_flag))
        nk_fail_lanes(calls, outputs, nan_flag);
}

/* Computes the Jacobian's column for one entry of calls->point, by central differences scaled to
 * its sd. An sd of 0 gives a zero column. If the block is `affine`, one step so long that the
 * intercept rounds away gives every digit. */
NESTOR_NOINLINE void nk_differentiate(NkLaneCalls *calls, const NkLaneOutputs *centre, bool affine,
                                      int variable, const double *sd, NkLanes *column) {
    const double long_step = 1267650600228229401496703205376.0; /* 2^100 */
    const int fields = nk_field_count(calls->block);
    double *x = calls->point[variable];
    NkLanes origin;
    NkLanes high;
    NkLanes scale;
    NkLaneOutputs above;
    NkLaneOutputs below;
    if (!nk_any_nonzero(sd)) {
        nk_set_lanes(column, 0, fields);
        return;
    }
    NK_ACROSS (lane) {
        origin[lane] = x[lane];
        scale[lane] = sd[lane] > 0 ? 1 / long_step : 0;
        x[lane] += sd[lane] > 0 ? long_step : 0;
    }
    if (!affine) {
        NK_ACROSS (lane) {
            double step = sd[lane] > 0 ? 1e-3 * sd[lane] + 1e-7 * fabs(origin[lane]) : 0;
            high[lane] = origin[lane] + step;
            x[lane] = origin[lane] - step;
            scale[lane] = step > 0 ? 1 / (high[lane] - x[lane]) : 0;
        }
        nk_call_and_check(calls, &below);
        nk_copy_lanes(&calls->point[variable], &high, 1);
    }
    nk_call_and_check(calls, &above);
    nk_copy_lanes(&calls->point[variable], &origin, 1);
    const NkLaneOutputs *base = affine ? centre : &below;
    for (int i = 0; i < fields; i++) {
        NK_ACROSS (lane) {
            column[i][lane] = (above.mean[i][lane] - base->mean[i][lane]) * scale[lane];
        }
    }
}

/* For a model that could not be proved linear. Fails the lanes in which the block departs from its
 * linearisation at some test points, near and far. `noise_jacobian` is NULL for OBSERVE. */
NK_COLD void nk_test_linearity(NkLaneCalls *calls, const NkLaneOutputs *centre,
                               const NkNormal *state, NkJacobianColumn *jacobian,
                               NkColumn *noise_jacobian) {
    enum { NK_TEST_POINTS = 8 };
    const int variables = noise_jacobian ? 2 * NK_N : NK_N;
    const bool observing = calls->block == NK_OBSERVE;
    NestorStream stream = nk_splitmix_stream((uint64_t)calls->time_index << 8, 0);
    NkColumn origin;
    NkColumn shift;
    NkLaneOutputs outputs;
    nk_copy_lanes(origin, calls->point, variables);
    nk_set_lanes(shift, 0, variables);
    for (int j = 0; j < variables; j++) {
        NkLanes normal;
        nk_set_lanes(&normal, nestor_traced_normal(&stream), 1);
        if (j < NK_N)
            nk_add_lanes(shift, normal, state->factor[j], j, NK_N);
        else
            nk_copy_lanes(shift + j, &normal, 1);
    }
    for (int point = 0; point < NK_TEST_POINTS; point++) {
        double length = (point % 2 ? -1 : 1) * (1 << point / 2 * 2); /* 1, 4, 16 and 64 sds */
        for (int j = 0; j < variables; j++)
            for (int lane = 0; lane < NK_WIDTH; lane++)
                calls->point[j][lane] += length * shift[j][lane];
        nk_call_in_lanes(calls, &outputs);
        nk_copy_lanes(calls->point, origin, variables);
        for (int k = 0; k < nk_field_count(calls->block) * NK_WIDTH; k++) {
            int i = k / NK_WIDTH;
            int lane = k % NK_WIDTH;
            double error = outputs.mean[i][lane] - centre->mean[i][lane];
            double tolerance = 1e-8 * fabs(centre->mean[i][lane]);
            for (int j = 0; j < variables; j++) {
                double term = (j < NK_N ? jacobian[j] : noise_jacobian[j - NK_N])[i][lane] *
                              length * shift[j][lane];
                error -= term;
                tolerance += 1e-6 * fabs(term);
            }
            double sd = observing ? centre->sd[i][lane] : 0;
            if (fabs(error) > tolerance + 1e-6 * sd ||
                (observing && fabs(outputs.sd[i][lane] - sd) > 1e-9 * sd))
                nk_fail_lane(calls, lane, NK_FAULT_NOT_LINEAR, i);
        }
    }
}

#endif
