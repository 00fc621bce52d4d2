/* Linearises a block in the state and in its normal noise, by finite differences. For a team of
 * one, with a parameter vector in each lane. */
#ifndef NK_FILTER_LINEARISE_H
#define NK_FILTER_LINEARISE_H

#include "kernel/filter/listing.h"
#include "kernel/filter/square_root.h"

/* One call of a block in each lane. */
typedef struct {
    NkBlock block;
    int row;
    NkBlockInputs scene; /* apart from the state */
    NkLanes parameters[NK_AT_MIN_ONE(NK_PARAMS_SIZE)];
    NkLanes input[NK_N + NK_WIDEST]; /* the state, and then each field's standard normal */
    /* For OBSERVE, whose fields take these values where the noise is NaN. */
    NkLanes data[NK_WIDEST];
    bool watched;         /* a NaN or an invalid distribution fails its lane */
    NkLanes failed;       /* 1 in a lane that has failed */
    NkFault *fault[NK_W]; /* NULL for a lane that only copies another */
} NkProbe;

/* For a move, `mean` is the next state, and `sd` and `family` are unused. For OBSERVE, they
 * describe each field's distribution; for a lognormal field, `mean` and `sd` are those of its
 * logarithm. */
typedef struct {
    NkLanes mean[NK_WIDEST], sd[NK_WIDEST], family[NK_WIDEST];
    NkLanes log_factor;
} NkResponse;

typedef NkLanes NkJacobianColumn[NK_WIDEST];

/* One lane of an NkLaneCalls. */
typedef struct {
    NkParameters parameters;
    NkBlockInputs scene;
    double noise[NK_WIDEST], data[NK_WIDEST];
} NkProbeLane;

NESTOR_INLINE NkProbeLane nk_probe_lane(const NkProbe *probe, NkBlock block,
                                        const NkBlockInputs *scene, int lane) {
    NkProbeLane own;
    own.scene = nk_with_state(scene, probe->input[0], NK_W, lane);
#pragma GCC unroll 256
    for (int i = 0; i < NK_PARAMS_SIZE; i++)
        own.parameters.value[i] = probe->parameters[i][lane];
    NK_UNROLLED (i, nk_field_count(block)) {
        own.noise[i] = probe->input[NK_N + i][lane];
        own.data[i] = probe->data[i][lane];
    }
    return own;
}

NESTOR_INLINE void nk_move_in_lanes(const NkProbe *probe, NkBlock block, NkResponse *response) {
    const NkBlockInputs scene = probe->scene;
    NK_MODEL_LANES (lane, NK_W) {
        NkProbeLane own = nk_probe_lane(probe, block, &scene, lane);
        double next[NK_WIDEST];
        NestorContext context =
            nestor_context(NESTOR_DRIVE, NK_N, next, own.noise, NULL, NULL, NULL, 0);
        nk_call_block(block, &context, &own.scene, &own.parameters);
        response->log_factor[lane] = context.log_density;
        NK_UNROLLED (i, NK_N) {
            response->mean[i][lane] = next[i];
        }
    }
}

NESTOR_INLINE void nk_observe_in_lanes(const NkProbe *probe, NkResponse *response) {
    const NkBlockInputs scene = probe->scene;
    NK_MODEL_LANES (lane, NK_W) {
        NkProbeLane own = nk_probe_lane(probe, NK_OBSERVE, &scene, lane);
        NkListing listing;
        nk_list(NK_OBSERVE, &own.scene, &own.parameters, own.data, own.noise, &listing);
        response->log_factor[lane] = listing.log_factor;
        NK_UNROLLED (i, NK_OBSERVATION_SIZE) {
            NestorDistribution distribution = nk_listed_distribution(&listing, i);
            response->mean[i][lane] = distribution.a;
            response->sd[i][lane] = distribution.b;
            response->family[i][lane] = distribution.family;
        }
    }
}

NK_HOT void nk_call_in_lanes(const NkProbe *probe, NkResponse *response) {
    if (NK_HAS_OBSERVE && probe->block == NK_OBSERVE)
        nk_observe_in_lanes(probe, response);
    else if (probe->block == NK_TRANSITION)
        nk_move_in_lanes(probe, NK_TRANSITION, response);
    else
        nk_move_in_lanes(probe, NK_INITIAL, response);
}

/* Fails a lane, and calls its block again to find the line. `kind` is recorded if the call shows
 * no flaw. */
NK_COLD void nk_fail_lane(NkProbe *probe, int lane, NkFaultKind kind, int field) {
    NkFault *fault = probe->fault[lane];
    NkProbeLane own = nk_probe_lane(probe, probe->block, &probe->scene, lane);
    NkCall call = {probe->block, probe->row, &own.scene, &own.parameters};
    NkTrace trace;
    probe->failed[lane] = 1;
    if (!fault || fault->kind != NK_NO_FAULT)
        return;
    if (call.block == NK_OBSERVE)
        nk_trace_data(&call, NULL, own.data, &trace);
    else
        nk_trace_noise(&call, own.noise, &trace);
    for (int i = 0; i < nk_field_count(call.block); i++)
        if (trace.site[i].line && !nestor_is_normal(trace.site[i].distribution))
            trace.report.flaw_line[NESTOR_NOT_NORMAL] = trace.site[i].line;
    /* A nonlinearity is attributed to a field only if the cause is that the field is lognormal. */
    if (kind == NK_FAULT_NOT_LINEAR && (call.block == NK_OBSERVE || !trace.site[field].line ||
                                        trace.site[field].distribution.family != NESTOR_LOGNORMAL))
        field = -1;
    if (nk_samples_fields_once(fault, &call, &trace) &&
        nk_lacks_flaw(fault, NESTOR_USES_FACTOR, &call, &trace) &&
        nk_samples_data(fault, &call, &trace) &&
        nk_lacks_flaw(fault, NESTOR_NOT_NORMAL, &call, &trace) &&
        nk_lacks_flaw(fault, NESTOR_INVALID_DISTRIBUTION, &call, &trace))
        nk_record(fault, kind, &call, &trace, field);
}

/* 0 if an observed field's outputs can be used, and otherwise NaN. */
NESTOR_INLINE double nk_observation_doubt(const NkProbe *probe, const NkResponse *response, int i,
                                          int lane) {
    double sd = response->sd[i][lane] >= 0 ? response->sd[i][lane] : NAN;
    double doubt = response->family[i][lane] <= NESTOR_LOGNORMAL ? 0 * sd : NAN;
    return nestor_finite(probe->data[i][lane]) ? doubt + 0 * response->mean[i][lane] : 0;
}

NK_COLD void nk_fail_lanes(NkProbe *probe, const NkResponse *response, const double *doubt) {
    for (int lane = 0; lane < NK_W; lane++) {
        int field = -1;
        for (int i = nk_field_count(probe->block) - 1; i >= 0; i--)
            if (probe->block == NK_OBSERVE ? nk_observation_doubt(probe, response, i, lane) != 0
                                           : !nestor_finite(response->mean[i][lane]))
                field = i;
        if (doubt[lane] != 0)
            nk_fail_lane(probe, lane, NK_FAULT_NOT_FINITE, field);
    }
}

NESTOR_OUTLINE void nk_respond(NkProbe *probe, NkResponse *response) {
    NkLanes doubt;
    nk_call_in_lanes(probe, response);
    if (!probe->watched)
        return;
    nk_copy_lanes(&doubt, &response->log_factor, 1);
    for (int i = 0; probe->block == NK_OBSERVE && i < NK_OBSERVATION_SIZE; i++) {
        NK_ACROSS (lane) {
            doubt[lane] += nk_observation_doubt(probe, response, i, lane);
        }
    }
    for (int i = 0; probe->block != NK_OBSERVE && i < NK_N; i++) {
        NK_ACROSS (lane) {
            doubt[lane] += 0 * response->mean[i][lane];
        }
    }
    if (nk_any(doubt))
        nk_fail_lanes(probe, response, doubt);
}

/* Computes the Jacobian's column for one entry of calls->point, by central differences scaled to
 * its sd. An sd of 0 gives a zero column. If the block is `affine`, one step so long that the
 * intercept rounds away gives every digit. */
NESTOR_OUTLINE void nk_differentiate(NkProbe *probe, const NkResponse *centre, bool affine,
                                     int input, const double *sd, NkLanes *column) {
    const double long_step = 1267650600228229401496703205376.0; /* 2^100 */
    const int fields = nk_field_count(probe->block);
    double *place = probe->input[input];
    NkLanes origin;
    NkLanes high;
    NkLanes scale;
    NkResponse above;
    NkResponse below;
    if (!nk_any(sd)) {
        nk_set_lanes(column, 0, fields);
        return;
    }
    NK_ACROSS (lane) {
        origin[lane] = place[lane];
        scale[lane] = sd[lane] > 0 ? 1 / long_step : 0;
        place[lane] += sd[lane] > 0 ? long_step : 0;
    }
    if (!affine) {
        NK_ACROSS (lane) {
            double step = sd[lane] > 0 ? 1e-3 * sd[lane] + 1e-7 * fabs(origin[lane]) : 0;
            high[lane] = origin[lane] + step;
            place[lane] = origin[lane] - step;
            scale[lane] = step > 0 ? 1 / (high[lane] - place[lane]) : 0;
        }
        nk_respond(probe, &below);
        nk_copy_lanes(&probe->input[input], &high, 1);
    }
    nk_respond(probe, &above);
    nk_copy_lanes(&probe->input[input], &origin, 1);
    const NkResponse *base = affine ? centre : &below;
    for (int i = 0; i < fields; i++) {
        NK_ACROSS (lane) {
            column[i][lane] = (above.mean[i][lane] - base->mean[i][lane]) * scale[lane];
        }
    }
}

/* For a model that could not be proved linear. Fails the lanes in which the block departs from its
 * linearisation at some test points, near and far. `noise_jacobian` is NULL for OBSERVE. */
NK_COLD void nk_test_linearity(NkProbe *probe, const NkResponse *centre, const NkNormal *state,
                               NkJacobianColumn *jacobian, NkColumn *noise_jacobian) {
    enum { NK_TEST_POINTS = 8 };
    const int inputs = noise_jacobian ? 2 * NK_N : NK_N;
    const bool seeing = probe->block == NK_OBSERVE;
    NestorStream stream = nk_quick_stream((uint64_t)probe->row << 8, 0);
    NkColumn origin;
    NkColumn shift;
    NkResponse response;
    nk_copy_lanes(origin, probe->input, inputs);
    nk_set_lanes(shift, 0, inputs);
    for (int j = 0; j < inputs; j++) {
        NkLanes normal;
        nk_set_lanes(&normal, nestor_watched_normal(&stream), 1);
        if (j < NK_N)
            nk_add_lanes(shift, normal, state->factor[j], j, NK_N);
        else
            nk_copy_lanes(shift + j, &normal, 1);
    }
    for (int point = 0; point < NK_TEST_POINTS; point++) {
        double length = (point % 2 ? -1 : 1) * (1 << point / 2 * 2); /* 1, 4, 16 and 64 sds */
        for (int j = 0; j < inputs; j++)
            for (int lane = 0; lane < NK_W; lane++)
                probe->input[j][lane] += length * shift[j][lane];
        nk_call_in_lanes(probe, &response);
        nk_copy_lanes(probe->input, origin, inputs);
        for (int k = 0; k < nk_field_count(probe->block) * NK_W; k++) {
            int i = k / NK_W;
            int lane = k % NK_W;
            double miss = response.mean[i][lane] - centre->mean[i][lane];
            double slack = 1e-8 * fabs(centre->mean[i][lane]);
            for (int j = 0; j < inputs; j++) {
                double term = (j < NK_N ? jacobian[j] : noise_jacobian[j - NK_N])[i][lane] *
                              length * shift[j][lane];
                miss -= term;
                slack += 1e-6 * fabs(term);
            }
            double sd = seeing ? centre->sd[i][lane] : 0;
            if (fabs(miss) > slack + 1e-6 * sd ||
                (seeing && fabs(response.sd[i][lane] - sd) > 1e-9 * sd))
                nk_fail_lane(probe, lane, NK_FAULT_NOT_LINEAR, i);
        }
    }
}

#endif
