/* Tests that a block is affine where a method needs it to be, by a second difference in two random
 * directions. For a team of one. */
#ifndef NK_FILTER_AFFINITY_H
#define NK_FILTER_AFFINITY_H

#include "kernel/filter/lanewise.h"
#include "kernel/filter/listing.h"

/* The corners of a parallelogram: the origin, one step, another step, and both. */
enum { NK_CORNERS = 4 };

/* Coordinate `index` of a corner. Each step is a standard normal. */
NESTOR_INLINE double nk_corner(int corner, int row, int index) {
    NestorStream stream = nk_quick_stream((uint64_t)row << 8, index);
    double first = nestor_random_normal(&stream);
    return (corner & 1) * first + (corner >> 1) * nestor_random_normal(&stream);
}

NESTOR_INLINE bool nk_about_equal(double first, double second) {
    return first == second || fabs(first - second) <= 1e-9 * fabs(first);
}

/* `at` has the residuals at each corner. A NaN at the origin passes, since other checks report
 * it. */
NESTOR_INLINE bool nk_is_affine(const NkReading *at, const double *given, int fields) {
    bool affine = true;
    bool sound = at->log_rest == at->log_rest;
    for (int i = 0; i < fields; i++) {
        double size = 1e-10 * (nestor_finite(given[i]) ? fabs(given[i]) : 0);
        sound &= nestor_finite(at->gap[i]) && at->sd[i] == at->sd[i];
        for (int corner = 0; corner < NK_CORNERS; corner++) {
            size += 1e-8 * fabs(at[corner].gap[i] - at->gap[i]) + 1e-10 * fabs(at[corner].gap[i]);
            affine &= nk_about_equal(at[corner].sd[i], at->sd[i]) &&
                      nk_about_equal(at[corner].log_rest, at->log_rest);
        }
        size += nestor_finite(at->sd[i]) ? 1e-6 * at->sd[i] : 0;
        affine &= fabs(at[0].gap[i] - at[1].gap[i] - at[2].gap[i] + at[3].gap[i]) <= size;
    }
    return affine || !sound;
}

NK_COLD void nk_read_slowly(const NkCall *call, const double *given, const double *change,
                            NkReading *reading) {
    nk_read(call->block, *call->scene, call->parameters, given, change, reading);
}

/* Tests that a block is affine in the linear fields and their noise. `given` is the state that a
 * move gave, or for OBSERVE the data. */
NK_COLD bool nk_require_marginal(NkFault *fault, const NkCall *call, const double *given) {
    NkReading at[NK_CORNERS];
    double change[NK_AT_MIN_ONE(2 * NK_MARGINALS)];
    for (int corner = 0; corner < NK_CORNERS; corner++) {
        for (int i = 0; i < NK_MARGINALS; i++) {
            double reach = 1 + fabs(call->scene->state[nk_marginal_place[i]]);
            change[i] = call->block == NK_INITIAL ? 0 : reach * nk_corner(corner, call->step, i);
            change[NK_MARGINALS + i] = nk_corner(corner, call->step, NK_MARGINALS + i);
        }
        nk_read_slowly(call, given, change, &at[corner]);
    }
    bool normal = true;
    for (int i = 0; call->block != NK_OBSERVE && i < NK_MARGINALS; i++)
        normal &= nestor_finite(at->gap[nk_marginal_place[i]]) ||
                  !nestor_finite(given[nk_marginal_place[i]]);
    return (normal && nk_is_affine(at, given, nk_field_count(call->block))) ||
           nk_raise(fault, NK_FAULT_NOT_MARGINAL, call, NULL, -1);
}

/* Tests that the observation's means are affine in the noise of the last move before it, and that
 * its sds are constant. */
NK_COLD void nk_require_adapted(const NkFilterBatchArgs *args, const NkCall *move) {
    NkReading at[NK_CORNERS];
    NkBlockInputs scene = nk_observing_scene(args, move->step);
    NkCall look = {NK_OBSERVE, move->step, &scene, move->parameters};
    const double *seen = nk_data(&args->record, move->step);
    NkTrace trace;
    double noise[NK_WIDEST];
    for (int corner = 0; corner < NK_CORNERS; corner++) {
        for (int i = 0; i < NK_N; i++)
            noise[i] = nk_corner(corner, move->step, i);
        nk_trace_noise(move, noise, &trace);
        if (nk_settle_state(trace.fields, false, seen, 0) != 0)
            return;
        scene = nk_with_state(&scene, trace.fields, 1, 0);
        nk_trace_data(&look, NULL, seen, &trace);
        at[corner].log_rest = trace.report.flaw_line[NESTOR_INVALID_DISTRIBUTION] ? NAN : 0;
        for (int i = 0; i < NK_SEEN_SIZE; i++) {
            NestorDistribution distribution = trace.site[i].line
                                                  ? trace.site[i].distribution
                                                  : nestor_distribution_normal(trace.fields[i], 0);
            at[corner].gap[i] = nestor_finite(seen[i]) ? distribution.a : 0;
            at[corner].sd[i] = nestor_finite(seen[i]) ? distribution.b : 0;
        }
    }
    if (!nk_is_affine(at, seen, NK_SEEN_SIZE))
        nk_record(args->fault + NK_CANNOT_ADAPT, NK_FAULT_NOT_ADAPTED, &look, NULL, -1);
}

#endif
