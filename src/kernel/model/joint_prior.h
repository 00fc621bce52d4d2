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
    double score, value, slope;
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
enum { NK_TAIL_WIDTH = 2 };

typedef struct {
    double weight;
    double log_peak; /* log(weight x det(factor)), counting only the weight outside the tail */
    double tail_share, log_tail_peak;
} NkComponent;

/* Within each component, factor x point - offset is a standard normal vector. */
typedef struct {
    int count;
    NkComponent *component; /* [count] */
    double *factor;         /* [count][size][size] lower triangular */
    double *offset;         /* [count][size] */
} NkNormalMixture;

typedef struct {
    int count;
    const int *member;                 /* [count] indices among the unknowns */
    const NestorDistribution *support; /* [count] the priors of the earlier fit */
    const double *root;       /* [count][count] the Cholesky factor of the scores' covariance */
    const NkSpline *marginal; /* [count] from a score to the unconstrained scale of `support` */
    NkNormalMixture mixture;
} NkJoint;

NESTOR_INLINE int nk_knots_below(const NkSpline *spline, double score) {
    int below = 0;
    for (int i = 0; i < spline->count; i++)
        below += spline->knot[i].score < score;
    return below;
}

NESTOR_INLINE double nk_spline_value(const NkSpline *spline, double score) {
    int passed = nk_knots_below(spline, score);
    NkKnot left = spline->knot[passed > 0 ? passed - 1 : 0];
    if (passed == 0 || passed == spline->count)
        return left.value + left.slope * (score - left.score);
    NkKnot right = spline->knot[passed];
    double inverse_width = 1 / (right.score - left.score);
    double secant = (right.value - left.value) * inverse_width;
    double t = (score - left.score) * inverse_width;
    return left.value + (right.value - left.value) * t * (secant * t + left.slope * (1 - t)) /
                            (secant + (left.slope + right.slope - 2 * secant) * t * (1 - t));
}

/* The value of member `index`, from the unconstrained coordinates of all unknowns, which are
 * `stride` apart. */
NESTOR_OUTLINE double nk_joint_value(const NkJoint *joint, int index, const double *position,
                                     int stride) {
    double score = 0;
    for (int j = 0; j <= index; j++)
        score += NK_ROW(joint->root, index, joint->count)[j] *
                 *NK_ROW(position, joint->member[j], stride);
    return nk_constrain(joint->support[index], nk_spline_value(&joint->marginal[index], score));
}

/* The first non-zero column in a row of a factor. The coordinates are whitened, so a lone
 * component's factor is I. */
NESTOR_INLINE int nk_first_column(NkNormalMixture mixture, int row) {
    return mixture.count == 1 ? row : 0;
}

/* Adds log(mixture density / standard normal density) to log_prior[lanes], for up to NK_SIMD_WIDTH
 * lanes of unconstrained[unknowns][stride]. */
NESTOR_INLINE void nk_joint_add_log_ratio(const NkJoint *joint, const double *position, int stride,
                                          double *log_prior, int lanes) {
    const NkNormalMixture mixture = joint->mixture;
    const int size = joint->count;
    double peak[NK_SIMD_WIDTH];
    double sum[NK_SIMD_WIDTH];
    double exponent[NK_SIMD_WIDTH];
    double residual[NK_SIMD_WIDTH];
    NK_SIMD (lane, lanes) {
        peak[lane] = -DBL_MAX;
        sum[lane] = 0;
    }
    for (int k = 0; k < mixture.count; k++) {
        const NkComponent component = mixture.component[k];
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
                const double *row = NK_ROW(position, joint->member[j], stride);
                NK_SIMD (lane, lanes) {
                    residual[lane] += factor[j] * row[lane];
                }
            }
            NK_SIMD (lane, lanes) {
                exponent[lane] -= 0.5 * residual[lane] * residual[lane];
            }
        }
        NK_SIMD (lane, lanes) {
            double core = component.log_peak + exponent[lane];
            double tail =
                component.log_tail_peak + exponent[lane] * (1.0 / (NK_TAIL_WIDTH * NK_TAIL_WIDTH));
            double term = core > tail ? core : tail;
            double both = 1 + nestor_exp_weight(-fabs(core - tail));
            double lesser = nestor_exp_weight(-fabs(term - peak[lane]));
            sum[lane] = term > peak[lane] ? sum[lane] * lesser + both : sum[lane] + lesser * both;
            peak[lane] = term > peak[lane] ? term : peak[lane];
        }
    }
    for (int i = 0; i < size; i++) {
        const double *row = NK_ROW(position, joint->member[i], stride);
        NK_SIMD (lane, lanes) {
            peak[lane] += 0.5 * row[lane] * row[lane];
        }
    }
    NK_SIMD (lane, lanes) {
        log_prior[lane] += peak[lane] + nestor_log_positive(sum[lane]);
    }
}

/* Turns the members' unconstrained coordinates, which are `stride` apart, from standard normal
 * draws into a draw from the mixture. */
NESTOR_OUTLINE void nk_joint_draw(const NkJoint *joint, NestorStream *stream, double *position,
                                  int stride) {
    const NkNormalMixture mixture = joint->mixture;
    const int size = joint->count;
    double unit = nestor_random_unit(stream);
    int k = 0;
    for (; k < mixture.count - 1 && unit > mixture.component[k].weight; k++)
        unit -= mixture.component[k].weight;
    double width =
        unit < mixture.component[k].weight * mixture.component[k].tail_share ? NK_TAIL_WIDTH : 1;
    for (int i = 0; i < size; i++) {
        const double *factor = NK_ROW(mixture.factor, k * size + i, size);
        double *own = NK_ROW(position, joint->member[i], stride);
        double rest = width * *own + mixture.offset[k * size + i];
        for (int j = nk_first_column(mixture, i); j < i; j++)
            rest -= factor[j] * *NK_ROW(position, joint->member[j], stride);
        *own = rest / factor[i];
    }
}

#endif
