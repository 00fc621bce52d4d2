/* A joint prior that approximates an earlier posterior. The unconstrained coordinates of its
 * members follow a normal mixture with mean near 0 and covariance near I. A Cholesky factor maps
 * them to correlated normal scores, and a monotone spline maps each score to a parameter.
 * model/joint_prior.c fits all three to the posterior draws.
 *
 * Each member's entry in the independent prior is a standard normal. The functions here correct
 * that to the mixture. */
#ifndef NK_MODEL_JOINT_PRIOR_H
#define NK_MODEL_JOINT_PRIOR_H

#include "kernel/lanes.h"
#include "kernel/model/unconstrained.h"

enum { NK_MAX_KNOTS = 32 };

typedef struct {
    double score, value, derivative;
} NkKnot;

/* A monotone rational quadratic spline (Gregory and Delbourgo, 1982). It is increasing, has a
 * continuous derivative, and is linear beyond its knots. */
typedef struct {
    int count;
    NkKnot knot[NK_MAX_KNOTS];
} NkSpline;

/* A small fraction of each component is a tail, NK_TAIL_SCALE times as wide, so that the prior's
 * tails are not much lighter than the draws justify. A single wide component for the whole mixture
 * would spill off a thin ridge. */
enum { NK_TAIL_SCALE = 2 };

typedef struct {
    double weight;
    /* log(weight x det(factor)), counting only the weight outside the tail. */
    double log_normaliser;
    double tail_fraction, log_tail_normaliser;
} NkMixtureComponent;

/* Within each component, factor x point - offset is a standard normal vector. */
typedef struct {
    int count;
    NkMixtureComponent *component; /* [count] */
    double *factor;                /* [count][size][size] lower triangular */
    double *offset;                /* [count][size] */
} NkNormalMixture;

typedef struct {
    int count;
    const int *member;                 /* [count] indices among the unknowns */
    const NestorDistribution *support; /* [count] the priors of the earlier fit */
    const double *cholesky;   /* [count][count] the Cholesky factor of the scores' covariance */
    const NkSpline *marginal; /* [count] from a score to the unconstrained scale of `support` */
    NkNormalMixture mixture;
} NkJointPrior;

NESTOR_INLINE int nk_knots_below(const NkSpline *spline, double score) {
    int below = 0;
    for (int i = 0; i < spline->count; i++)
        below += spline->knot[i].score < score;
    return below;
}

NESTOR_INLINE double nk_spline_value(const NkSpline *spline, double score) {
    int below = nk_knots_below(spline, score);
    NkKnot left = spline->knot[below > 0 ? below - 1 : 0];
    if (below == 0 || below == spline->count)
        return left.value + left.derivative * (score - left.score);
    NkKnot right = spline->knot[below];
    double inverse_width = 1 / (right.score - left.score);
    double secant = (right.value - left.value) * inverse_width;
    double t = (score - left.score) * inverse_width;
    return left.value +
           (right.value - left.value) * t * (secant * t + left.derivative * (1 - t)) /
               (secant + (left.derivative + right.derivative - 2 * secant) * t * (1 - t));
}

/* The value of member `index`, from the unconstrained coordinates of all unknowns, which are
 * `stride` apart. */
NESTOR_NOINLINE double nk_joint_value(const NkJointPrior *joint, int index,
                                      const double *unconstrained, int stride) {
    double score = 0;
    for (int j = 0; j <= index; j++)
        score += NK_ROW(joint->cholesky, index, joint->count)[j] *
                 *NK_ROW(unconstrained, joint->member[j], stride);
    return nk_constrain(joint->support[index], nk_spline_value(&joint->marginal[index], score));
}

/* The first non-zero column in a row of a factor. The coordinates are whitened, so a lone
 * component's factor is I. */
NESTOR_INLINE int nk_first_column(NkNormalMixture mixture, int row) {
    return mixture.count == 1 ? row : 0;
}

/* Adds log(mixture density / standard normal density) to log_prior[lanes], for up to NK_SIMD_WIDTH
 * lanes of unconstrained[unknowns][stride]. */
NESTOR_INLINE void nk_joint_add_log_ratio(const NkJointPrior *joint, const double *unconstrained,
                                          int stride, double *log_prior, int lanes) {
    const NkNormalMixture mixture = joint->mixture;
    const int size = joint->count;
    double max_term[NK_SIMD_WIDTH];
    double sum[NK_SIMD_WIDTH];
    double exponent[NK_SIMD_WIDTH];
    double residual[NK_SIMD_WIDTH];
    NK_SIMD (lane, lanes) {
        max_term[lane] = -DBL_MAX;
        sum[lane] = 0;
    }
    for (int k = 0; k < mixture.count; k++) {
        const NkMixtureComponent component = mixture.component[k];
        NK_SIMD (lane, lanes) {
            exponent[lane] = 0;
        }
        for (int i = 0; i < size; i++) {
            const double *factor = NK_ROW(mixture.factor, k * size + i, size);
            const double offset = mixture.offset[k * size + i];
            NK_SIMD (lane, lanes) {
                residual[lane] = -offset;
            }
            for (int j = nk_first_column(mixture, i); j <= i; j++) {
                const double *row = NK_ROW(unconstrained, joint->member[j], stride);
                NK_SIMD (lane, lanes) {
                    residual[lane] += factor[j] * row[lane];
                }
            }
            NK_SIMD (lane, lanes) {
                exponent[lane] -= 0.5 * residual[lane] * residual[lane];
            }
        }
        NK_SIMD (lane, lanes) {
            double core = component.log_normaliser + exponent[lane];
            double tail = component.log_tail_normaliser +
                          exponent[lane] * (1.0 / (NK_TAIL_SCALE * NK_TAIL_SCALE));
            double term = core > tail ? core : tail;
            double term_sum = 1 + nestor_exp_weight(-fabs(core - tail));
            double ratio = nestor_exp_weight(-fabs(term - max_term[lane]));
            sum[lane] =
                term > max_term[lane] ? sum[lane] * ratio + term_sum : sum[lane] + ratio * term_sum;
            max_term[lane] = term > max_term[lane] ? term : max_term[lane];
        }
    }
    for (int i = 0; i < size; i++) {
        const double *row = NK_ROW(unconstrained, joint->member[i], stride);
        NK_SIMD (lane, lanes) {
            max_term[lane] += 0.5 * row[lane] * row[lane];
        }
    }
    NK_SIMD (lane, lanes) {
        log_prior[lane] += max_term[lane] + nestor_log_positive(sum[lane]);
    }
}

/* Turns the members' unconstrained coordinates, which are `stride` apart, from standard normal
 * draws into a draw from the mixture. */
NESTOR_NOINLINE void nk_joint_draw(const NkJointPrior *joint, NestorStream *stream,
                                   double *unconstrained, int stride) {
    const NkNormalMixture mixture = joint->mixture;
    const int size = joint->count;
    double uniform = nestor_random_uniform(stream);
    int k = 0;
    for (; k < mixture.count - 1 && uniform > mixture.component[k].weight; k++)
        uniform -= mixture.component[k].weight;
    double scale = uniform < mixture.component[k].weight * mixture.component[k].tail_fraction
                       ? NK_TAIL_SCALE
                       : 1;
    for (int i = 0; i < size; i++) {
        const double *factor = NK_ROW(mixture.factor, k * size + i, size);
        double *entry = NK_ROW(unconstrained, joint->member[i], stride);
        double rhs = scale * *entry + mixture.offset[k * size + i];
        for (int j = nk_first_column(mixture, i); j < i; j++)
            rhs -= factor[j] * *NK_ROW(unconstrained, joint->member[j], stride);
        *entry = rhs / factor[i];
    }
}

#endif
