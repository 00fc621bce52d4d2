/* Evaluates and samples the prior of all unknowns, for arrays of particles. Only the families in
 * use are compiled. */
#ifndef NK_MODEL_PRIOR_H
#define NK_MODEL_PRIOR_H

#include "kernel/model/blocks.h"
#include "kernel/model/unconstrained.h"

NESTOR_INLINE void nk_constrain_row(NestorFamily family, NestorDistribution prior,
                                    const double *unconstrained, double *value, double *log_prior,
                                    int count) {
    prior.family = family;
    NK_MODEL_LANES (lane, count) {
        double constrained = nk_constrain(prior, unconstrained[lane]);
        value[lane] = constrained;
        log_prior[lane] += nk_log_prior(prior, unconstrained[lane], constrained);
    }
}

NESTOR_INLINE void nk_constrain_joint(const NkJointPrior *joint, const double *unconstrained,
                                      double *value, double *log_prior, int count) {
    for (int i = 0; i < joint->count; i++) {
        NK_SCALAR_LANES (lane, count) {
            NK_CELL(value, joint->member[i], count, lane) =
                nk_joint_value(joint, i, unconstrained + lane, count);
        }
    }
    int vectorised = count & -NK_SIMD_WIDTH;
    NK_SCALAR_LANES (vector, vectorised / NK_SIMD_WIDTH) {
        int first = vector * NK_SIMD_WIDTH;
        nk_joint_add_log_ratio(joint, unconstrained + first, count, log_prior + first,
                               NK_SIMD_WIDTH);
    }
    for (int lane = vectorised; lane < count; lane++)
        nk_joint_add_log_ratio(joint, unconstrained + lane, count, log_prior + lane, 1);
}

/* Sets value[unknowns][count] and log_prior[count] from unconstrained[unknowns][count]. */
NESTOR_NOINLINE void nk_constrain_particles(const NkProblem *problem, const double *unconstrained,
                                            double *value, double *log_prior, int count) {
    nk_fill(log_prior, 0, count);
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        NestorDistribution prior = problem->prior[i];
#define NK_CONSTRAIN_IF(used)                                                                      \
    if (prior.family == (NestorFamily)(used))                                                      \
        nk_constrain_row((NestorFamily)(used), prior, NK_ROW(unconstrained, i, count),             \
                         NK_ROW(value, i, count), log_prior, count);
        NK_PRIOR_FAMILIES(NK_CONSTRAIN_IF)
    }
    for (int i = 0; NK_ARRAY_PRIORS && i < problem->array_priors.count; i++) {
        size_t first = (size_t)problem->array_priors.prior[i].first * (size_t)count;
        NK_SCALAR_LANES (lane, count) {
            nk_apply_array_prior(&problem->array_priors, i, unconstrained + first + lane,
                                 value + first + lane, count);
        }
    }
    if (NK_JOINT)
        nk_constrain_joint(&problem->joint, unconstrained, value, log_prior, count);
}

NESTOR_NOINLINE double nk_draw_one_unknown(NestorDistribution prior, NestorStream *stream) {
#define NK_DRAW_IF(used)                                                                           \
    if (prior.family == (NestorFamily)(used))                                                      \
        return nk_draw_unconstrained(prior, stream);
    NK_PRIOR_FAMILIES(NK_DRAW_IF)
    return NAN;
}

/* Draws unconstrained[unknowns][count] from the prior; count is a multiple of NK_VECTOR. */
NESTOR_NOINLINE void nk_draw_prior(const NkProblem *problem, NestorStream *stream,
                                   double *unconstrained, int count) {
    for (int i = 0; i < NK_UNKNOWNS; i++) {
        NestorDistribution prior = problem->prior[i];
        double *row = NK_ROW(unconstrained, i, count);
        if (nestor_is_normal(prior)) {
            nk_fill_uniform(stream, row, count);
            nk_uniform_to_normal(row, count);
            NK_LANES (lane, count) {
                row[lane] = prior.a + prior.b * row[lane];
            }
        } else if (prior.family == NESTOR_UNIFORM) {
            nk_fill_uniform(stream, row, count);
            NK_LANES (lane, count) {
                row[lane] = log(row[lane] / (1 - row[lane]));
            }
        } else {
            NK_SCALAR_LANES (lane, count) {
                NestorStream lane_stream = nk_lane_stream(stream, lane);
                row[lane] = nk_draw_one_unknown(prior, &lane_stream);
            }
            stream->counter.w0 += (uint32_t)count;
        }
    }
    if (!NK_JOINT)
        return;
    NK_SCALAR_LANES (lane, count) {
        NestorStream lane_stream = nk_lane_stream(stream, lane);
        nk_joint_draw(&problem->joint, &lane_stream, unconstrained + lane, count);
    }
    stream->counter.w0 += (uint32_t)count;
}

#endif
