/* The vector loop in which every bootstrap filter, on data or inside a trajectory, scores an
 * observation. model/kernels.c asks the compiler about each outermost loop in this file. */
#ifndef NK_PARTICLES_SCORE_LANES_H
#define NK_PARTICLES_SCORE_LANES_H

#include "kernel/particles/move_lanes.h"

/* In the vector loop `mode`, and whether `unset` is NULL, must be constants. */
typedef struct {
    NestorMode mode;
    const double *given; /* [observed fields] a local copy, NaN where missing */
    /* [observed fields] In a trajectory, that OBSERVE left a field unset is itself evidence: 1 if
     * it did, 0 if it did not, and NaN if the field is missing for another reason. NULL on data. */
    const double *unset;
    double density_penalty; /* for each term that is a density rather than a probability */
    /* SCORE: [observed fields][size] the standardised residuals. FAST_CONDITION: [2][size] scratch
     * for a deferred density. */
    double *residual;
} NkScoring;

NESTOR_INLINE double nk_is_unset(double value) {
    return nestor_bits(value) == NK_UNSET_BITS ? 1.0 : 0.0;
}

/* 0, or -inf if a block that gave `value` cannot have generated the observed field. Doubles stand
 * for booleans, since GCC cannot vectorise a mix of conditions that vary by lane and conditions
 * that do not. */
NESTOR_INLINE double nk_log_match(double value, NkScoring scoring, int field) {
    double mismatch = nk_mismatch(value, scoring.given[field]);
    if (!scoring.unset)
        return mismatch;
    return mismatch + (fabs(nk_is_unset(value) - scoring.unset[field]) > 0.5 ? -INFINITY : 0);
}

/* Sets log_increment to each particle's log density of the observation. In SCORE mode the caller
 * zeroes it first: starting from a constant 0 makes GCC fold tests into a form it cannot
 * vectorise. */
NESTOR_INLINE void nk_score_lanes(NkOperands operands, NkBlock block, const NkBlockInputs *common,
                                  NkScoring scoring) {
    const int size = operands.set.size & -NK_VECTOR;
    const NkParameters shared = *operands.parameters;
    const bool defers = scoring.mode == NESTOR_FAST_CONDITION;
    const bool standardises = scoring.mode == NESTOR_SCORE;
    double *log_increment = operands.log_increment;
    uint64_t any_deferred = 0;
    NK_MODEL_LANES (lane, size) {
        NkParameters parameters =
            nk_lane_parameters(&shared, operands.per_particle, operands.set.value, size, lane);
        NkBlockInputs inputs = nk_particle_inputs(common, operands.set, lane);
        nk_make_lane_dependent(&inputs, standardises ? 0 : operands.set.weight[lane]);
        NkObservation out;
        NkObservation noise = {{0}};
        double deferred[3] = {0, 0, 1};
        double *residual = standardises ? noise.field : NULL;
        NestorContext context = nestor_context(scoring.mode, NK_OBSERVED_SIZE, out.field,
                                               scoring.given, defers ? deferred : residual, NULL,
                                               NULL, standardises ? log_increment[lane] : 0);
        nk_call_block(block, &context, &inputs, &parameters);
#pragma GCC unroll 64
        for (int i = 0; i < NK_OBSERVED_SIZE; i++) {
            context.log_density += nk_log_match(out.field[i], scoring, i);
            if (standardises)
                NK_CELL(scoring.residual, i, size, lane) = noise.field[i];
        }
        log_increment[lane] =
            context.log_density - (standardises ? scoring.density_penalty * context.dimension : 0);
        if (defers) {
            NK_CELL(scoring.residual, 0, size, lane) = deferred[1];
            NK_CELL(scoring.residual, 1, size, lane) = deferred[2];
            any_deferred |= nestor_bits(deferred[0]);
        }
    }
    if (!any_deferred)
        return;
    NK_MODEL_LANES (lane, size) {
        log_increment[lane] += nestor_fast_normal_log_density(
            NK_CELL(scoring.residual, 0, size, lane), NK_CELL(scoring.residual, 1, size, lane));
    }
}

#endif
