/* Linear feedback about a plan, as in tube MPPI (Williams et al., 2018). In an unstable system any
 * change to a plan, or any noise, ruins the rest of it unless something steers it back. The gains
 * are those of a linear-quadratic regulator, with derivatives by differences. */
#ifndef NK_LOOKAHEAD_FEEDBACK_H
#define NK_LOOKAHEAD_FEEDBACK_H

#include "kernel/linalg/matrix.h"
#include "kernel/lookahead/rollouts.h"

/* The arguments of a step are the state's fields, and then the levels. */
enum { NK_STEP_ARGUMENTS = NK_STATE_SIZE + NK_ACTION_SIZE };

#define NK_DIFFERENCE_STEP 1e-6

/* The feedback is just strong enough to stabilise, since it also undoes the perturbations by which
 * a plan improves. */
#define NK_STATE_WEIGHT 0.001
enum { NK_RESPONSE_STEPS = 4 };

/* The recursion starts this far past the plan's end, or its last steps would have no feedback. */
enum { NK_SETTLING_STEPS = 16 };

NESTOR_INLINE double *nk_kept_feedback(const NkControlLookaheadArgs *args, int row) {
    return NK_ROW(args->feedback, row,
                  nk_feedback_length(args->lookahead.depth, NK_ACTION_SIZE, NK_STATE_SIZE));
}

/* Drops the feedback of the step that has been taken, and repeats that of the last. */
NESTOR_INLINE void nk_shift_feedback(const NkControlLookaheadArgs *args, int row) {
    double *feedback = nk_kept_feedback(args, row);
    NK_SCALAR_LANES (i, (1 + NK_ACTION_SIZE) * NK_STATE_SIZE) {
        for (int k = 1; k < args->lookahead.depth; k++)
            nk_feedback_at(feedback, k - 1)[i] = nk_feedback_at(feedback, k)[i];
    }
    nk_sync();
}

/* The derivatives of the state after step k by that step's arguments. */
NESTOR_INLINE NkMatrix nk_step_jacobian(double *jacobians, int k) {
    return nk_matrix(NK_ROW(jacobians, k, NK_STATE_SIZE * NK_STEP_ARGUMENTS), NK_STATE_SIZE,
                     NK_STEP_ARGUMENTS);
}

/* Gives every lane the state and the levels of the last one, after any feedback, and makes those
 * step k of the plan. Then moves argument j in lane j, by step[j]. A whole number may be a count or
 * an index, and is not moved. */
NESTOR_INLINE void nk_displace_arguments(const NkRollouts *rollouts, double *feedback, bool closed,
                                         int k, double *step) {
    const int lanes = rollouts->plans;
    double *plan = NK_ROW(nk_kept_plan(rollouts->lookahead, rollouts->row), k, NK_ACTION_SIZE);
    double *expected = nk_feedback_at(feedback, k);
    nk_sync();
    NK_SCALAR_LANES (i, NK_ACTION_SIZE) {
        NkActionRange range = rollouts->lookahead->space.range[i];
        for (int j = 0; closed && j < NK_STATE_SIZE; j++)
            plan[i] += NK_CELL(expected, 1 + i, NK_STATE_SIZE, j) *
                       (NK_CELL(rollouts->state, j, lanes, lanes - 1) - expected[j]);
        plan[i] = nk_clamp_level(range, plan[i]);
        step[NK_STATE_SIZE + i] =
            range.kind == NK_CONTINUOUS ? copysign(NK_DIFFERENCE_STEP, -plan[i]) : 0;
    }
    nk_sync();
    NK_SCALAR_LANES (j, NK_STATE_SIZE) {
        double value = expected[j] = NK_CELL(rollouts->state, j, lanes, lanes - 1);
        step[j] = value == floor(value) ? 0 : -NK_DIFFERENCE_STEP * value;
    }
    double alive = rollouts->alive[lanes - 1];
    double time = rollouts->time[lanes - 1];
    nk_sync();
    NK_SCALAR_LANES (lane, lanes) {
        for (int j = 0; j < NK_STATE_SIZE; j++)
            NK_CELL(rollouts->state, j, lanes, lane) = expected[j] + (lane == j ? step[j] : 0);
        for (int i = 0; i < NK_ACTION_SIZE; i++)
            NK_CELL(rollouts->level, k * NK_ACTION_SIZE + i, lanes, lane) =
                plan[i] + (lane == NK_STATE_SIZE + i ? step[lane] : 0);
        rollouts->alive[lane] = alive;
        rollouts->time[lane] = time;
    }
}

/* Follows the plan from the present state, under its feedback if `closed`. The plan and its
 * expected states become what happens. `step` is scratch for one of each argument. */
NESTOR_INLINE void nk_linearise(const NkControlLookaheadArgs *args, int row, bool closed,
                                uint64_t sequence, double *jacobians, double *step) {
    const int lanes = (NK_STEP_ARGUMENTS + NK_VECTOR) & -NK_VECTOR;
    NkRollouts rollouts = nk_rollouts(args, row, lanes);
    NkRolloutPass pass = NK_ZEROED;
    nk_start_rollouts(&rollouts, 0, 0, &pass);
    nk_fill(rollouts.total, 0, lanes);
    for (int k = 0; k < rollouts.depth; k++) {
        nk_displace_arguments(&rollouts, nk_kept_feedback(args, row), closed, k, step);
        nk_find_actions(&rollouts, k);
        nk_advance_plans(&rollouts, &pass, k, false, &sequence);
        nk_sync();
        NkMatrix jacobian = nk_step_jacobian(jacobians, k);
        NK_SCALAR_LANES (j, NK_STEP_ARGUMENTS) {
            for (int i = 0; i < NK_STATE_SIZE; i++) {
                const double *next = NK_ROW(rollouts.state, i, lanes);
                NK_AT(jacobian, i, j) = step[j] != 0 ? (next[j] - next[lanes - 1]) / step[j] : 0;
            }
        }
    }
    nk_sync();
}

/* The regulator's weights need no units from the user. A level has weight 1, and a field is
 * measured by how far the levels can move it in a few steps. Both matrices are scratch. */
NESTOR_INLINE void nk_weigh_arguments(double *jacobians, int depth, NkMatrix response,
                                      NkMatrix next, double *weight) {
    NK_SCALAR_LANES (i, NK_STEP_ARGUMENTS) {
        weight[i] = i >= NK_STATE_SIZE;
        for (int j = 0; j < NK_ACTION_SIZE; j++)
            NK_AT(response, i, j) = i == NK_STATE_SIZE + j;
    }
    nk_sync();
    for (int k = 0; k < depth && k < NK_RESPONSE_STEPS; k++) {
        nk_multiply(next, 1, nk_step_jacobian(jacobians, k), response, false);
        NK_SCALAR_LANES (i, NK_STATE_SIZE) {
            for (int j = 0; j < NK_ACTION_SIZE; j++) {
                NK_AT(response, i, j) = NK_AT(next, i, j);
                weight[i] = nestor_max(weight[i], fabs(NK_AT(next, i, j)));
            }
        }
        nk_sync();
    }
    NK_SCALAR_LANES (i, NK_STATE_SIZE) {
        weight[i] = weight[i] > 0 ? NK_STATE_WEIGHT / (weight[i] * weight[i]) : 0;
    }
    nk_sync();
}

/* Eliminates the levels from the Hessian of the cost to go, by Gauss-Jordan steps. That leaves the
 * Hessian in the state as its leading block. Sets gain[actions][state fields]. */
NESTOR_INLINE void nk_minimise_over_levels(NkMatrix hessian, double *gain) {
    for (int pivot = NK_STATE_SIZE; pivot < NK_STEP_ARGUMENTS; pivot++) {
        NK_SCALAR_LANES (i, NK_STEP_ARGUMENTS) {
            double factor = NK_AT(hessian, i, pivot) / NK_AT(hessian, pivot, pivot);
            for (int j = 0; i != pivot && j < NK_STEP_ARGUMENTS; j++)
                NK_AT(hessian, i, j) -= factor * NK_AT(hessian, pivot, j);
        }
        nk_sync();
    }
    NK_SCALAR_LANES (j, NK_STATE_SIZE) {
        for (int i = NK_STATE_SIZE; i < NK_STEP_ARGUMENTS; i++) {
            double value = -NK_AT(hessian, i, j) / NK_AT(hessian, i, i);
            NK_CELL(gain, i - NK_STATE_SIZE, NK_STATE_SIZE, j) = nestor_finite(value) ? value : 0;
        }
    }
    nk_sync();
}

/* Makes the plan start from the present state, and finds its gains by the Riccati recursion.
 * `closed` if it has feedback already, which it needs to be followed. */
NESTOR_NOINLINE void nk_update_feedback(const NkControlLookaheadArgs *args, int row, bool closed,
                                        uint64_t seed) {
    int depth = nk_plan_depth(&args->lookahead);
    double *jacobians =
        NK_ROW(args->riccati, nk_team_index(),
               nk_riccati_length(args->lookahead.depth, NK_ACTION_SIZE, NK_STATE_SIZE));
    double *next = nk_step_jacobian(jacobians, depth).data;
    NkMatrix product = nk_scratch_matrix(&next, NK_STATE_SIZE, NK_STEP_ARGUMENTS);
    NkMatrix hessian = nk_scratch_matrix(&next, NK_STEP_ARGUMENTS, NK_STEP_ARGUMENTS);
    NkMatrix cost = nk_submatrix(hessian, 0, 0, NK_STATE_SIZE, NK_STATE_SIZE);
    double *weight = next;
    nk_linearise(args, row, closed, seed, jacobians, weight);
    nk_weigh_arguments(jacobians, depth,
                       nk_submatrix(hessian, 0, 0, NK_STEP_ARGUMENTS, NK_ACTION_SIZE),
                       nk_submatrix(product, 0, 0, NK_STATE_SIZE, NK_ACTION_SIZE), weight);
    nk_set_scaled_identity(hessian, 0);
    for (int step = depth + NK_SETTLING_STEPS; step >= 0; step--) {
        int k = step < depth ? step : depth - 1;
        nk_multiply(product, 1, cost, nk_step_jacobian(jacobians, k), false);
        nk_multiply(hessian, 1, nk_transposed(nk_step_jacobian(jacobians, k)), product, false);
        NK_SCALAR_LANES (i, NK_STEP_ARGUMENTS) {
            NK_AT(hessian, i, i) += weight[i];
        }
        nk_sync();
        nk_minimise_over_levels(hessian,
                                nk_feedback_at(nk_kept_feedback(args, row), k) + NK_STATE_SIZE);
    }
}

#endif
