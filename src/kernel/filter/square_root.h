/* Normal distributions held as a mean and a lower-triangular factor L of the covariance L L'. They
 * change only by Givens rotations of the factor's columns, so a variance is never subtracted from
 * another, and one of 1e20 does no harm to one of 1e-4.
 *
 * For a team of one, which works on NK_WIDTH distributions side by side, one in each vector lane. A
 * lane's result does not depend on the other lanes. */
#ifndef NK_FILTER_SQUARE_ROOT_H
#define NK_FILTER_SQUARE_ROOT_H

#include "kernel/filter/filter.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name
#if defined(__CUDACC__) || NK_KALMAN_LANES(NK_STATE_SIZE, NK_OBSERVATION_SIZE) == 1
enum { NK_WIDTH = 1 };
#define NK_ACROSS(lane) NK_EACH (lane, 1)
#else
enum { NK_WIDTH = NK_KALMAN_LANES(NK_STATE_SIZE, NK_OBSERVATION_SIZE) };
#define NK_ACROSS(lane) NK_SIMD (lane, NK_WIDTH)
#endif
// NOLINTEND(bugprone-macro-parentheses)

/* Smoothing needs the joint distribution of two states. */
enum { NK_JOINT_SIZE = NK_AT_LEAST_ONE(2 * NK_N) };

typedef double NkLanes[NK_WIDTH];
typedef NkLanes NkColumn[NK_JOINT_SIZE];

typedef struct {
    int size; /* NK_N or 2 NK_N */
    NkColumn mean;
    NkColumn *factor; /* `size` columns, and space for NK_N more */
} NkNormal;

NESTOR_INLINE bool nk_any_nonzero(const double *values) {
    uint64_t bits = 0;
    NK_EACH (lane, NK_WIDTH) {
        bits |= nestor_bits(values[lane]);
    }
    return bits << 1 != 0;
}

NESTOR_INLINE void nk_set_lanes(NkLanes *out, double value, int count) {
    for (int i = 0; i < count; i++) {
        NK_ACROSS (lane) {
            out[i][lane] = value;
        }
    }
}

NESTOR_INLINE void nk_copy_lanes(NkLanes *out, NkLanes *in, int count) {
    for (int i = 0; i < count; i++) {
        NK_ACROSS (lane) {
            out[i][lane] = in[i][lane];
        }
    }
}

/* out[first, end) += scale x in[first, end) */
NESTOR_INLINE void nk_add_lanes(NkLanes *out, const double *scale, NkLanes *in, int first,
                                int end) {
    NkLanes multiplier;
    NK_ACROSS (lane) {
        multiplier[lane] = scale[lane];
    }
    for (int i = first; i < end; i++) {
        NK_ACROSS (lane) {
            out[i][lane] += multiplier[lane] * in[i][lane];
        }
    }
}

/* Applies to rows [first, end) of two columns the rotation that adds `entry` into `pivot`. */
NESTOR_INLINE void nk_rotate(double *pivot, double *entry, NkLanes *kept, NkLanes *cleared,
                             int first, int end) {
    NkLanes cosine;
    NkLanes sine;
    NK_ACROSS (lane) {
        double square = entry[lane] * entry[lane];
        double length = sqrt(pivot[lane] * pivot[lane] + square);
        bool skip = square < DBL_MIN;
        double inverse = 1 / (skip ? 1 : length);
        cosine[lane] = skip ? 1 : pivot[lane] * inverse;
        sine[lane] = skip ? 0 : entry[lane] * inverse;
        pivot[lane] = skip ? pivot[lane] : length;
        entry[lane] = 0;
    }
    for (int i = first; i < end; i++) {
        NK_ACROSS (lane) {
            double first_value = kept[i][lane];
            double second_value = cleared[i][lane];
            kept[i][lane] = cosine[lane] * first_value + sine[lane] * second_value;
            cleared[i][lane] = cosine[lane] * second_value - sine[lane] * first_value;
        }
    }
}

/* Makes a factor of `width` columns lower triangular again. Within the first `size` columns an
 * entry is rotated into its left neighbour, which leaves few to clear in later rows if the model
 * only shifts its fields. */
NESTOR_NOINLINE void nk_triangularise(NkNormal *normal, int width) {
    NkColumn *factor = normal->factor;
    for (int i = 0; i < normal->size; i++) {
        for (int j = width - 1; j > i; j--) {
            int target = j < normal->size ? j - 1 : i;
            if (nk_any_nonzero(factor[j][i]))
                nk_rotate(factor[target][i], factor[j][i], factor[target], factor[j], i + 1,
                          normal->size);
        }
    }
}

/* Sets sd[NK_N] to the marginal sds of the first NK_N values. */
NESTOR_INLINE void nk_marginal_sds(const NkNormal *normal, NkLanes *sd) {
    nk_set_lanes(sd, 0, NK_N);
    for (int j = 0; j < NK_N; j++) {
        for (int i = j; i < NK_N; i++) {
            NK_ACROSS (lane) {
                sd[i][lane] += normal->factor[j][i][lane] * normal->factor[j][i][lane];
            }
        }
    }
    for (int i = 0; i < NK_N; i++) {
        NK_ACROSS (lane) {
            sd[i][lane] = sqrt(sd[i][lane]);
        }
    }
}

/* Sets loading[NK_N] = gradient' L. Its norm is the sd of gradient' x, where x is the first NK_N
 * values. */
NESTOR_INLINE void nk_project(const NkNormal *normal, NkLanes *gradient, NkLanes *loading) {
    nk_set_lanes(loading, 0, NK_N);
    for (int k = 0; k < NK_N; k++) {
        if (!nk_any_nonzero(gradient[k]))
            continue;
        for (int j = 0; j <= k; j++) {
            NK_ACROSS (lane) {
                loading[j][lane] += gradient[k][lane] * normal->factor[j][k][lane];
            }
        }
    }
}

/* Carlson's (1973) update on a scalar observation, given its loading from nk_project, its
 * innovation, and its noise's sd. Overwrites `sd` with the innovation's sd. */
NESTOR_INLINE void nk_condition_normal(NkNormal *normal, NkLanes *loading, const double *innovation,
                                       double *sd) {
    NkColumn gain;
    NkLanes standardised;
    nk_set_lanes(gain, 0, normal->size);
    for (int j = NK_N - 1; j >= 0; j--)
        if (nk_any_nonzero(loading[j]))
            nk_rotate(sd, loading[j], gain, normal->factor[j], j, normal->size);
    NK_ACROSS (lane) {
        standardised[lane] = sd[lane] > 0 ? innovation[lane] / sd[lane] : 0;
    }
    nk_add_lanes(normal->mean, standardised, gain, 0, normal->size);
}

/* Stores one lane, in the layout of nk_normal_length. */
NESTOR_NOINLINE void nk_store_normal(const NkNormal *normal, int lane, double *out) {
    for (int i = 0; i < normal->size; i++)
        *out++ = normal->mean[i][lane];
    for (int j = 0; j < normal->size; j++)
        for (int i = j; i < normal->size; i++)
            *out++ = normal->factor[j][i][lane];
}

NESTOR_NOINLINE void nk_load_normal(NkNormal *normal, int lane, const double *in) {
    for (int i = 0; i < normal->size; i++)
        normal->mean[i][lane] = *in++;
    for (int j = 0; j < normal->size; j++)
        for (int i = 0; i < normal->size; i++)
            normal->factor[j][i][lane] = i < j ? 0 : *in++;
}

#endif
