/* Tests that a block is affine where a method needs it to be, by a second difference in two random
 * directions. For a team of one. */
#ifndef NK_FILTER_LINEARITY_CHECKS_H
#define NK_FILTER_LINEARITY_CHECKS_H

#include "kernel/filter/lanewise.h"
#include "kernel/filter/listing.h"

/* The corners of a parallelogram: the origin, one step, another step, and both. */
enum { NK_CORNERS = 4 };

/* Coordinate `index` of a corner. Each step is a standard normal. */
NESTOR_INLINE double nk_corner(int corner, int time_index, int index) {
    NestorStream stream = nk_splitmix_stream((uint64_t)time_index << 8, index);
    double first = nestor_random_normal(&stream);
    return (corner & 1) * first + (corner >> 1) * nestor_random_normal(&stream);
}

NESTOR_INLINE bool nk_about_equal(double first, double second) {
    return first == second || fabs(first - second) <= 1e-9 * fabs(first);
}

/* `at` has the residuals at each corner. A NaN at the origin passes, since other checks report
 * it. */
NESTOR_INLINE bool nk_is_affine(const NkBlockResiduals *at, const double *given, int fields) {
    bool affine = true;
    bool valid = at->log_rest == at->log_rest;
    for (int i = 0; i < fields; i++) {
        double tolerance = 1e-10 * (nestor_finite(given[i]) ? fabs(given[i]) : 0);
        valid &= nestor_finite(at->residual[i]) && at->sd[i] == at->sd[i];
        for (int corner = 0; corner < NK_CORNERS; corner++) {
            tolerance += 1e-8 * fabs(at[corner].residual[i] - at->residual[i]) +
                         1e-10 * fabs(at[corner].residual[i]);
            affine &= nk_about_equal(at[corner].sd[i], at->sd[i]) &&
                      nk_about_equal(at[corner].log_rest, at->log_rest);
        }
        tolerance += nestor_finite(at->sd[i]) ? 1e-6 * at->sd[i] : 0;
        affine &= fabs(at[0].residual[i] - at[1].residual[i] - at[2].residual[i] +
                       at[3].residual[i]) <= tolerance;
    }
    return affine || !valid;
}

NK_COLD void nk_block_residuals_cold(const NkCall *call, const double *given, const double *change,
                                     NkBlockResiduals *out) {
    nk_block_residuals(call->block, *call->inputs, call->parameters, given, change, out);
}

/* Tests that a block is affine in the linear fields and their noise. `given` is the state that a
 * move gave, or for OBSERVE the data. */
NK_COLD bool nk_require_conditionally_linear(NkFault *fault, const NkCall *call,
                                             const double *given) {
    NkBlockResiduals at[NK_CORNERS];
    double change[NK_AT_LEAST_ONE(2 * NK_LINEAR_SIZE)];
    for (int corner = 0; corner < NK_CORNERS; corner++) {
        for (int i = 0; i < NK_LINEAR_SIZE; i++) {
            double scale = 1 + fabs(call->inputs->state[nk_linear_index[i]]);
            change[i] = call->block == NK_INITIAL ? 0 : scale * nk_corner(corner, call->step, i);
            change[NK_LINEAR_SIZE + i] = nk_corner(corner, call->step, NK_LINEAR_SIZE + i);
        }
        nk_block_residuals_cold(call, given, change, &at[corner]);
    }
    bool normal = true;
    for (int i = 0; call->block != NK_OBSERVE && i < NK_LINEAR_SIZE; i++)
        normal &= nestor_finite(at->residual[nk_linear_index[i]]) ||
                  !nestor_finite(given[nk_linear_index[i]]);
    return (normal && nk_is_affine(at, given, nk_field_count(call->block))) ||
           nk_raise(fault, NK_FAULT_NOT_CONDITIONALLY_LINEAR, call, NULL, -1);
}

/* Tests that the observation's means are affine in the noise of the last move before it, and that
 * its sds are constant. */
NK_COLD void nk_require_adapted(const NkFilterBatchArgs *args, const NkCall *move) {
    NkBlockResiduals at[NK_CORNERS];
    NkBlockInputs inputs = nk_observe_inputs(args, move->step);
    NkCall observe = {NK_OBSERVE, move->step, &inputs, move->parameters};
    const double *observation = nk_data(&args->series, move->step);
    NkTrace trace;
    double noise[NK_MAX_DIM];
    for (int corner = 0; corner < NK_CORNERS; corner++) {
        for (int i = 0; i < NK_N; i++)
            noise[i] = nk_corner(corner, move->step, i);
        nk_trace_noise(move, noise, &trace);
        if (nk_finalise_state(trace.fields, NULL, 0) != 0)
            return;
        inputs = nk_with_state(&inputs, trace.fields, 1, 0);
        nk_trace_data(&observe, NULL, observation, &trace);
        at[corner].log_rest = trace.report.flaw_line[NESTOR_INVALID_DISTRIBUTION] ? NAN : 0;
        for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
            NestorDistribution distribution = trace.site[i].line
                                                  ? trace.site[i].distribution
                                                  : nestor_distribution_normal(trace.fields[i], 0);
            at[corner].residual[i] = nestor_finite(observation[i]) ? distribution.a : 0;
            at[corner].sd[i] = nestor_finite(observation[i]) ? distribution.b : 0;
        }
    }
    if (!nk_is_affine(at, observation, NK_OBSERVED_SIZE))
        nk_record_fault(args->fault + NK_CANNOT_ADAPT, NK_FAULT_NOT_ADAPTED, &observe, NULL, -1);
}

#endif
