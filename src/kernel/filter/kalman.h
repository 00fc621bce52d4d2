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
    int swarm[NK_W]; /* the filter that each lane runs */
    NkLanes log_likelihood;
    NkNormal state;
    NkLanes sd[NK_AT_MIN_ONE(NK_N)];                        /* of the state, as last computed */
    NkJacobianColumn *move_jacobian, *observation_jacobian; /* [NK_N] */
    NkColumn *noise_jacobian; /* [noise_columns] of a move, without its zero columns */
    int noises;
    double move_dt;                /* the dt for which the move's Jacobians can be reused, or NaN */
    bool has_observation_jacobian; /* observation_jacobian can be reused */
    NkColumn *spare;               /* [2 NK_N] */
    NkProbe probe;
} NkKalman;

/* The point about which the iterated smoother linearises at a time. */
NESTOR_INLINE double *nk_linearisation_point(const NkKalman *kalman, int lane, int row) {
    return nk_history(kalman->args, kalman->swarm[lane], row) + nk_normal_length(2 * NK_N);
}

NESTOR_INLINE void nk_save_standing(const NkKalman *kalman, int lane, int row) {
    double value = kalman->log_likelihood[lane];
    bool invalid = kalman->probe.failed[lane] > 0 || !(value < INFINITY);
    NkFilterStatus standing = {invalid ? -INFINITY : value, 1, 1, (double)row, invalid ? 1.0 : 0.0};
    kalman->args->standing[kalman->swarm[lane]] = standing;
}

NESTOR_INLINE bool nk_lane_is_lost(const NkKalman *kalman, int lane) {
    return kalman->probe.failed[lane] > 0 || !nestor_finite(kalman->log_likelihood[lane]);
}

NK_COLD void nk_copy_lane(NkLanes *values, int count, int from, int to) {
    for (int i = 0; i < count; i++)
        values[i][to] = values[i][from];
}

/* Ends the filters that are lost. Their lanes go on as copies of a live one, so that the model is
 * never called with a NaN. Returns false if none is alive. */
NK_COLD bool nk_retire_lanes(NkKalman *kalman, int row) {
    NkProbe *probe = &kalman->probe;
    int model = 0;
    while (model < NK_W && nk_lane_is_lost(kalman, model))
        model++;
    for (int lane = 0; lane < NK_W; lane++) {
        if (!nk_lane_is_lost(kalman, lane))
            continue;
        if (probe->fault[lane])
            nk_save_standing(kalman, lane, row);
        probe->fault[lane] = NULL;
        if (model == NK_W)
            continue;
        kalman->swarm[lane] = kalman->swarm[model];
        kalman->log_likelihood[lane] = probe->failed[lane] = 0;
        nk_copy_lane(probe->parameters, NK_PARAMS_SIZE, model, lane);
        nk_copy_lane(kalman->state.mean, kalman->state.size, model, lane);
        for (int j = 0; j < kalman->state.size; j++)
            nk_copy_lane(kalman->state.factor[j], kalman->state.size, model, lane);
        for (int j = 0; j < NK_N; j++) {
            nk_copy_lane(kalman->move_jacobian[j], NK_N, model, lane);
            nk_copy_lane(kalman->noise_jacobian[j], NK_N, model, lane);
            nk_copy_lane(kalman->observation_jacobian[j], NK_OBSERVATION_SIZE, model, lane);
        }
    }
    return model < NK_W;
}

NESTOR_INLINE bool nk_kalman_survives(NkKalman *kalman, int row) {
    NkLanes doubt;
    NK_ACROSS (lane) {
        doubt[lane] = kalman->probe.failed[lane] + 0 * kalman->log_likelihood[lane];
    }
    return !nk_any(doubt) || nk_retire_lanes(kalman, row);
}

/* Loads NK_WIDTH filters, starting at `first`. Returns whether any of them is alive. */
NESTOR_OUTLINE bool nk_open_kalman(NkKalman *kalman, const NkFilterBatchArgs *args, int first,
                                   bool afresh) {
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
    for (int lane = 0; lane < NK_W; lane++) {
        bool own = first + lane < args->model.batch.rows;
        int swarm = kalman->swarm[lane] = own ? first + lane : first;
        NkParameters parameters = nk_probe(args, swarm, 0);
        for (int i = 0; i < NK_PARAMS_SIZE; i++)
            kalman->probe.parameters[i][lane] = parameters.value[i];
        if (afresh)
            args->fault[swarm].kind = NK_NO_FAULT;
        else
            nk_load_normal(&kalman->state, lane, NK_ROW(args->memory, swarm, args->length));
        kalman->log_likelihood[lane] = afresh ? 0 : args->standing[swarm].log_likelihood;
        kalman->probe.failed[lane] = 0;
        kalman->probe.fault[lane] =
            own && !nk_lane_is_lost(kalman, lane) ? args->fault + swarm : NULL;
    }
    return nk_kalman_survives(kalman, 0);
}

/* Prepares to call a block at the state's mean or, if `point_index` is not negative, at the
 * iterated smoother's point for that time. */
NESTOR_INLINE void nk_aim_probe(NkKalman *kalman, NkBlock block, int row, int substep,
                                int point_row) {
    NkProbe *probe = &kalman->probe;
    probe->block = block;
    probe->row = row;
    probe->scene = nk_row_scene(kalman->args, row, substep);
    probe->watched = true;
    nk_copy_lanes(probe->input, kalman->state.mean, NK_N);
    for (int lane = 0; point_row >= 0 && lane < NK_W; lane++)
        for (int i = 0; i < NK_N; i++)
            probe->input[i][lane] = nk_linearisation_point(kalman, lane, point_row)[i];
    nk_set_lanes(probe->input + NK_N, 0, nk_field_count(block));
    nk_set_lanes(probe->data, NAN, nk_field_count(block));
}

/* A Jacobian that will be `reused` needs even the columns of fields whose sd is 0 at present. */
NESTOR_OUTLINE void nk_state_jacobian(NkKalman *kalman, const NkResponse *centre, bool affine,
                                      bool kept, NkJacobianColumn *jacobian) {
    NkLanes unit;
    nk_set_lanes(&unit, 1, 1);
    nk_marginal_sds(&kalman->state, kalman->sd);
    for (int j = 0; j < NK_N; j++)
        nk_differentiate(&kalman->probe, centre, affine, j, kept ? unit : kalman->sd[j],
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
            while (end < NK_N && nk_any(column[end]))
                end++;
            for (int j = 0; first < end && j <= k; j++)
                nk_add_lanes(product[j], factor[j][k], column, first, end);
        }
    }
    for (int j = 0; j < NK_N; j++)
        nk_copy_lanes(factor[j], product[j], NK_N);
}

NESTOR_OUTLINE void nk_linearise_move(NkKalman *kalman, const NkResponse *centre) {
    NkLinearity proved = kalman->args->linearity;
    NkProbe *probe = &kalman->probe;
    NkColumn *noise_jacobian = kalman->noise_jacobian;
    bool kept = proved.invariant_move && probe->block == NK_TRANSITION;
    NkLanes unit;
    nk_set_lanes(&unit, 1, 1);
    nk_state_jacobian(kalman, centre, proved.affine, kept, kalman->move_jacobian);
    for (int j = 0; j < NK_N; j++)
        nk_differentiate(probe, centre, proved.affine, NK_N + j, unit, noise_jacobian[j]);
    if (kalman->args->tests_linearity)
        nk_test_linearity(probe, centre, &kalman->state, kalman->move_jacobian, noise_jacobian);
    kalman->noises = 0;
    for (int j = 0; j < NK_N; j++) {
        int i = 0;
        while (i < NK_N && !nk_any(noise_jacobian[j][i]))
            i++;
        if (i < NK_N)
            nk_copy_lanes(noise_jacobian[kalman->noises++], noise_jacobian[j], NK_N);
    }
    kalman->move_dt = kept ? probe->scene.dt : NAN;
}

NESTOR_OUTLINE void nk_kalman_predict(NkKalman *kalman, int row, int substep) {
    const NkFilterBatchArgs *args = kalman->args;
    NkProbe *probe = &kalman->probe;
    NkNormal *state = &kalman->state;
    NkResponse centre;
    nk_aim_probe(kalman, nk_moving_block(&args->record, row), row, substep,
                 args->relinearises ? row - 1 : -1);
    for (int i = 0; substep == 0 && i < NK_N; i++) {
        if (nk_kept(args, row, i) > 0)
            continue;
        nk_fix_field(kalman, i, 0);
        nk_set_lanes(probe->input + i, 0, 1);
    }
    nk_respond(probe, &centre);
    if (probe->block != NK_TRANSITION || probe->scene.dt != kalman->move_dt)
        nk_linearise_move(kalman, &centre);
    for (int j = 0; args->relinearises && j < NK_N; j++) {
        NkLanes offset;
        NK_ACROSS (lane) {
            offset[lane] = state->mean[j][lane] - probe->input[j][lane];
        }
        nk_add_lanes(centre.mean, offset, kalman->move_jacobian[j], 0, NK_N);
    }
    nk_copy_lanes(state->mean, centre.mean, NK_N);
    nk_propagate_factor(kalman);
    for (int j = 0; j < kalman->noises; j++) {
        NkLanes *column = state->factor[state->size + j];
        nk_copy_lanes(column, kalman->noise_jacobian[j], NK_N);
        nk_set_lanes(column + NK_N, 0, state->size - NK_N);
    }
    nk_triangularise(state, state->size + kalman->noises);
}

/* The fraction of an sd that rounding may leave when it should have cancelled. */
NESTOR_INLINE double nk_rounding_share(const NkKalman *kalman) {
    return kalman->args->linearity.affine ? 1e-13 : 1e-8;
}

/* An observation without noise adds nothing if the state already determines it, so this zeroes a
 * loading that is only rounding error. */
NESTOR_OUTLINE void nk_drop_rounding(const NkKalman *kalman, NkLanes *gradient, const double *sd,
                                     NkLanes *loading) {
    for (int lane = 0; lane < NK_W; lane++) {
        double variance = 0;
        double scale = 0;
        for (int j = 0; j < NK_N; j++) {
            variance += loading[j][lane] * loading[j][lane];
            scale += fabs(gradient[j][lane]) * kalman->sd[j][lane];
        }
        if (sd[lane] == 0 && sqrt(variance) <= nk_rounding_share(kalman) * scale)
            for (int j = 0; j < NK_N; j++)
                loading[j][lane] = 0;
    }
}

/* After an observation without noise, zeroes the variance of the fields that it has determined. */
NESTOR_OUTLINE void nk_clear_fixed_fields(NkKalman *kalman, const double *exact) {
    NkLanes left[NK_AT_MIN_ONE(NK_N)];
    nk_marginal_sds(&kalman->state, left);
    for (int lane = 0; lane < NK_W; lane++)
        for (int i = 0; exact[lane] > 0 && i < NK_N; i++)
            if (left[i][lane] <= nk_rounding_share(kalman) * kalman->sd[i][lane])
                for (int j = 0; j <= i; j++)
                    kalman->state.factor[j][i][lane] = 0;
}

/* Conditions on a scalar observation, gradient' state + noise of this sd. If the innovation has no
 * variance, it must be within `tolerance` of zero. */
NESTOR_OUTLINE void nk_kalman_observe(NkKalman *kalman, NkLanes *gradient, const double *innovation,
                                      double *sd, const double *tolerance) {
    NkLanes loading[NK_AT_MIN_ONE(NK_N)];
    NkLanes exact;
    nk_project(&kalman->state, gradient, loading);
    NK_ACROSS (lane) {
        exact[lane] = sd[lane] == 0 ? 1 : 0;
    }
    bool any_exact = nk_any(exact);
    if (any_exact)
        nk_drop_rounding(kalman, gradient, sd, loading);
    nk_condition_normal(&kalman->state, loading, innovation, sd);
    if (any_exact)
        nk_clear_fixed_fields(kalman, exact);
    NK_ACROSS (lane) {
        double z = innovation[lane] / sd[lane];
        double spread =
            0 * sd[lane] - 0.5 * z * z - nestor_log_positive(sd[lane]) - NESTOR_LOG_ROOT_TWO_PI;
        double point = fabs(innovation[lane]) > tolerance[lane] ? -INFINITY : 0;
        kalman->log_likelihood[lane] += sd[lane] < DBL_MIN ? point : spread;
    }
}

/* For a model without OBSERVE. An observed state field replaces the model's value, as it does in a
 * particle. */
NESTOR_INLINE void nk_kalman_see_state(NkKalman *kalman, const double *seen) {
    NkLanes gradient[NK_AT_MIN_ONE(NK_N)];
    NkLanes innovation;
    NkLanes sd;
    NkLanes tolerance;
    nk_marginal_sds(&kalman->state, kalman->sd);
    for (int i = 0; i < NK_N; i++) {
        if (!nestor_finite(seen[i]))
            continue;
        nk_set_lanes(gradient, 0, NK_N);
        NK_ACROSS (lane) {
            gradient[i][lane] = 1;
            innovation[lane] = seen[i] - kalman->state.mean[i][lane];
            sd[lane] = 0;
            tolerance[lane] = INFINITY;
        }
        nk_kalman_observe(kalman, gradient, innovation, sd, tolerance);
        nk_fix_field(kalman, i, seen[i]);
    }
}

NK_COLD void nk_note_unexplained(NkKalman *kalman, int field) {
    NkProbe *probe = &kalman->probe;
    for (int lane = 0; lane < NK_W; lane++) {
        NkProbeLane own = nk_probe_lane(probe, NK_OBSERVE, &probe->scene, lane);
        NkCall call = {NK_OBSERVE, probe->row, &own.scene, &own.parameters};
        if (kalman->log_likelihood[lane] == -INFINITY &&
            nk_record(probe->fault[lane], NK_FAULT_UNEXPLAINED, &call, NULL, -1))
            probe->fault[lane]->field = field;
    }
}

NESTOR_INLINE void nk_observation_gradient(const NkKalman *kalman, int field, NkLanes *gradient) {
    for (int j = 0; j < NK_N; j++)
        nk_copy_lanes(gradient + j, kalman->observation_jacobian[j] + field, 1);
}

NESTOR_INLINE void nk_kalman_see_field(NkKalman *kalman, NkResponse *centre, int i, double seen) {
    NkLanes gradient[NK_AT_MIN_ONE(NK_N)];
    NkLanes innovation;
    NkLanes tolerance;
    double logarithm = nk_any(centre->family[i]) && seen > 0 ? log(seen) : 0;
    double log_jacobian = seen > 0 ? -logarithm : -INFINITY;
    nk_observation_gradient(kalman, i, gradient);
    NK_ACROSS (lane) {
        bool lognormal = centre->family[i][lane] == NESTOR_LOGNORMAL;
        double value = lognormal ? logarithm : seen;
        innovation[lane] = value - centre->mean[i][lane];
        tolerance[lane] = 1e-9 * fabs(value);
        kalman->log_likelihood[lane] += lognormal ? log_jacobian : 0;
    }
    for (int j = 0; j < NK_N; j++) {
        NK_ACROSS (lane) {
            double mean = kalman->state.mean[j][lane];
            innovation[lane] -= gradient[j][lane] * (mean - kalman->probe.input[j][lane]);
            tolerance[lane] += 1e-12 * fabs(gradient[j][lane] * mean);
        }
    }
    nk_kalman_observe(kalman, gradient, innovation, centre->sd[i], tolerance);
    NK_ACROSS (lane) {
        tolerance[lane] = 0 * kalman->log_likelihood[lane];
    }
    if (nk_any(tolerance))
        nk_note_unexplained(kalman, i);
}

NESTOR_OUTLINE void nk_kalman_update(NkKalman *kalman, int row) {
    const NkFilterBatchArgs *args = kalman->args;
    const double *seen = nk_data(&args->record, row);
    NkProbe *probe = &kalman->probe;
    NkResponse centre;
    if (!NK_HAS_OBSERVE) {
        nk_kalman_see_state(kalman, seen);
        return;
    }
    nk_aim_probe(kalman, NK_OBSERVE, row, args->record.row[row].substeps,
                 args->relinearises ? row : -1);
    nk_set_lanes(probe->input + NK_N, NAN, NK_OBSERVATION_SIZE);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        nk_set_lanes(probe->data + i, seen[i], 1);
    nk_respond(probe, &centre);
    if (kalman->has_observation_jacobian)
        nk_marginal_sds(&kalman->state, kalman->sd);
    else
        nk_state_jacobian(kalman, &centre, args->linearity.affine,
                          args->linearity.invariant_observation, kalman->observation_jacobian);
    kalman->has_observation_jacobian = args->linearity.invariant_observation;
    if (args->tests_linearity)
        nk_test_linearity(probe, &centre, &kalman->state, kalman->observation_jacobian, NULL);
    for (int i = 0; i < NK_OBSERVATION_SIZE; i++)
        if (nestor_finite(seen[i]))
            nk_kalman_see_field(kalman, &centre, i, seen[i]);
}

/* Sets variance[observation fields] to the predictive variances of a new observation. One field's
 * noise reaches any later field that reads it. */
NESTOR_INLINE void nk_predict_outcomes(NkKalman *kalman, int row, NkResponse *centre,
                                       NkLanes *variance) {
    NkJacobianColumn gradient;
    NkJacobianColumn loading;
    NkLanes unit;
    nk_aim_probe(kalman, NK_OBSERVE, row, kalman->args->record.row[row].substeps, -1);
    kalman->probe.watched = false;
    nk_respond(&kalman->probe, centre);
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
        nk_differentiate(&kalman->probe, centre, false, NK_N + i, unit, loading);
        nk_copy_lanes(loading + i, centre->sd + i, 1);
        for (int j = 0; j < NK_OBSERVATION_SIZE; j++)
            nk_add_lanes(variance + j, loading[j], loading + j, 0, 1);
    }
}

NESTOR_OUTLINE void nk_kalman_sketch(NkKalman *kalman, int row) {
    const bool simulates = NK_HAS_OBSERVE && !NK_OBSERVE_NEEDS_DATA;
    NkResponse centre;
    NkJacobianColumn variance;
    if (simulates)
        nk_predict_outcomes(kalman, row, &centre, variance);
    else
        nk_marginal_sds(&kalman->state, kalman->sd);
    for (int lane = 0; lane < NK_W; lane++) {
        if (!kalman->probe.fault[lane])
            continue;
        double *moments = nk_sketch_of(kalman->args, kalman->swarm[lane], row) + NK_SKETCH_HEAD;
        for (int i = 0; i < NK_N; i++, moments += NK_MOMENTS) {
            moments[NK_MEAN] = kalman->state.mean[i][lane];
            moments[NK_VARIANCE] = kalman->sd[i][lane] * kalman->sd[i][lane];
        }
        for (int i = 0; i < NK_OBSERVATION_SIZE; i++, moments += NK_MOMENTS) {
            bool known =
                simulates && centre.family[i][lane] <= NESTOR_LOGNORMAL && centre.sd[i][lane] >= 0;
            moments[NK_MEAN] = known ? centre.mean[i][lane] : NAN;
            moments[NK_VARIANCE] = known ? variance[i][lane] : NAN;
            moments[NK_OF_LOGARITHM] = known && centre.family[i][lane] == NESTOR_LOGNORMAL;
        }
    }
}

/* Predicts and updates for one time. Returns whether any filter is still alive. */
NESTOR_INLINE bool nk_kalman_step(NkKalman *kalman, int row) {
    const NkFilterBatchArgs *args = kalman->args;
    if (args->history)
        nk_augment(&kalman->state);
    for (int substep = 0; substep < nk_calls(&args->record, row); substep++) {
        nk_kalman_predict(kalman, row, substep);
        if (!nk_kalman_survives(kalman, row))
            return false;
    }
    if (!args->record.row[row].blank)
        nk_kalman_update(kalman, row);
    if (!nk_kalman_survives(kalman, row))
        return false;
    for (int lane = 0; args->history && lane < NK_W; lane++)
        if (kalman->probe.fault[lane])
            nk_store_normal(&kalman->state, lane, nk_history(args, kalman->swarm[lane], row));
    if (args->sketch && !args->history)
        nk_kalman_sketch(kalman, row);
    return true;
}

NESTOR_INLINE void nk_kalman_filter(const NkFilterBatchArgs *args, int first) {
    NkKalman kalman;
    if (first % NK_W != 0)
        return;
    bool alive = nk_open_kalman(&kalman, args, first, args->first == 0);
    for (int row = args->first; row < args->end; row++) {
        alive = alive && nk_kalman_step(&kalman, row);
        for (int lane = 0; args->sketch && lane < NK_W && first + lane < args->model.batch.rows;
             lane++) {
            double *head = nk_sketch_of(args, first + lane, row);
            head[NK_SKETCH_LOG_LIKELIHOOD] =
                kalman.probe.fault[lane] ? kalman.log_likelihood[lane] : -INFINITY;
            head[NK_SKETCH_ESS] = 1;
        }
    }
    kalman.state.size = NK_N;
    for (int lane = 0; lane < NK_W; lane++) {
        if (!kalman.probe.fault[lane])
            continue;
        nk_store_normal(&kalman.state, lane, NK_ROW(args->memory, first + lane, args->length));
        nk_save_standing(&kalman, lane, args->end - 1);
    }
}

#endif
