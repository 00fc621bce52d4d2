/* Lists a block's distributions at given values, for one particle. All of it inlines into a loop
 * over lanes. */
#ifndef NK_FILTER_LISTING_H
#define NK_FILTER_LISTING_H

#include "kernel/filter/filter.h"

/* A loop over fields must unroll for the loop over lanes around it to vectorise. A large model
 * would not vectorise anyway, and would take minutes to compile. GCC cannot unroll a nest whose
 * outer loop has one iteration, so such a loop gets an empty second one. */
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a declared name
#if NK_STATE_SIZE + NK_OBSERVATION_SIZE <= 12 && !defined(__CUDACC__)
#define NK_UNROLLED(field, count)                                                                  \
    NK_PRAGMA(GCC unroll 32)                                                                       \
    for (int field = 0, field##_end = (count); field < field##_end + (field##_end == 1); field++)  \
        if (field < field##_end)
#else
#define NK_UNROLLED(field, count)                                                                  \
    _Pragma("GCC unroll 1") for (int field = 0, field##_end = (count); field < field##_end; field++)
#endif
// NOLINTEND(bugprone-macro-parentheses)

typedef struct {
    double field[NK_MAX_DIM];
    NestorSite site[NK_MAX_DIM];
    double log_factor;
} NkListing;

/* A field whose `noise` is a number is driven by it, and any other takes its value from `given`.
 * `noise` may be NULL. */
NESTOR_INLINE void nk_list(NkBlock block, const NkBlockInputs *inputs,
                           const NkParameters *parameters, const double *given, double *noise,
                           NkListing *listing) {
    NestorReport report = {listing->site, {0}, nestor_distribution_normal(0, 0), 0, 0};
    NK_UNROLLED (i, nk_field_count(block)) {
        listing->site[i].line = 0;
    }
    NestorContext context = nestor_context(NESTOR_LIST, nk_field_count(block), listing->field,
                                           given, noise, NULL, &report, 0);
    nk_call_block(block, &context, inputs, parameters);
    listing->log_factor = context.log_density;
}

/* A field that is only assigned gets a normal distribution with an sd of 0. */
NESTOR_INLINE NestorDistribution nk_listed_distribution(const NkListing *listing, int field) {
    const NestorSite *site = &listing->site[field];
    bool sampled = site->line != 0;
    if (sampled && nestor_has_limits(site->distribution))
        return site->distribution;
    return nestor_distribution(sampled ? site->distribution.family : NESTOR_NORMAL,
                               sampled ? site->distribution.a : listing->field[field],
                               sampled ? site->distribution.b : 0,
                               sampled ? site->distribution.c : 0);
}

/* Copies the data so that they seem to differ by lane; see nk_make_lane_dependent. */
NESTOR_INLINE void nk_lane_dependent_data(const NkObservation *data, double finite, double *out) {
    NK_UNROLLED (i, NK_OBSERVED_SIZE) {
        out[i] = data->field[i] + 0 * finite;
    }
}

/* A field's value (its logarithm, if lognormal) minus the mean, which is normal with this sd. The
 * sd is infinite if the value is missing or has another distribution. `log_rest` is the part of the
 * log density that the normal does not give. */
typedef struct {
    double value, sd, log_rest;
} NkResidual;

NESTOR_INLINE NkResidual nk_residual(NestorDistribution distribution, double value) {
    double transformed = distribution.family == NESTOR_LOGNORMAL ? log(value) : value;
    bool normal = nestor_is_normal(distribution);
    bool usable = nestor_and(normal, nestor_finite(transformed));
    distribution.b += 0 * (usable ? transformed : 0); /* makes the sd seem to differ by lane */
    double log_rest = !normal ? nestor_log_density(distribution, value)
                      : distribution.family == NESTOR_NORMAL
                          ? 0
                          : nestor_if_possible(value > 0, -transformed);
    NkResidual residual = {usable ? transformed - distribution.a : 0,
                           usable ? (nestor_distribution_valid(distribution) ? distribution.b : NAN)
                                  : INFINITY,
                           value == value ? log_rest : 0};
    return residual;
}

/* log(fraction + (1 - fraction) exp(log_ratio)), without overflow. */
NESTOR_INLINE double nk_log_mixture(double fraction, double log_ratio) {
    double shift = log_ratio > (fraction > 0 ? 0 : -INFINITY) ? log_ratio : 0;
    return shift + nestor_fast_log(fraction * nestor_exp_weight(shift > 0 ? -shift : 0) +
                                   (1 - fraction) * nestor_exp_weight(log_ratio - shift));
}

/* Sets `next` to the state that a move gives with these standard normals as its noise. */
NESTOR_INLINE void nk_move_from_noise(NkBlock block, const NkBlockInputs *inputs,
                                      const NkParameters *parameters, const double *noise,
                                      double *next) {
    NestorContext context =
        nestor_context(NESTOR_FROM_NOISE, NK_N, next, noise, NULL, NULL, NULL, 0);
    nk_call_block(block, &context, inputs, parameters);
}

/* The indices of the state fields that the run file declares linear. */
static const int nk_linear_index[NK_AT_LEAST_ONE(NK_LINEAR_SIZE)] = {NK_LINEAR_INDICES};

NESTOR_INLINE bool nk_is_linear_field(int field) {
    bool found = false;
    NK_UNROLLED (i, NK_LINEAR_SIZE) {
        found |= nk_linear_index[i] == field;
    }
    return found;
}

/* The residuals of all of a block's fields. In a move, a linear field instead has the value that
 * its noise gives it. */
typedef struct {
    double residual[NK_MAX_DIM], sd[NK_MAX_DIM];
    double log_rest;
} NkBlockResiduals;

/* change[2][NK_LINEAR_SIZE] has an offset for each linear field of the state, and then the noise of
 * each. */
NESTOR_INLINE void nk_block_residuals(NkBlock block, NkBlockInputs inputs,
                                      const NkParameters *parameters, const double *given,
                                      const double *change, NkBlockResiduals *out) {
    double noise[NK_MAX_DIM];
    NkListing listing;
    NK_UNROLLED (i, NK_N) {
        noise[i] = NAN;
    }
    NK_UNROLLED (i, NK_LINEAR_SIZE) {
        inputs.state[nk_linear_index[i]] += change[i];
        noise[nk_linear_index[i]] = change[NK_LINEAR_SIZE + i];
    }
    nk_list(block, &inputs, parameters, given, block == NK_OBSERVE ? NULL : noise, &listing);
    out->log_rest = listing.log_factor;
    NK_UNROLLED (i, nk_field_count(block)) {
        bool driven = block != NK_OBSERVE && nk_is_linear_field(i);
        NkResidual residual = nk_residual(nk_listed_distribution(&listing, i), given[i]);
        out->residual[i] = driven ? listing.field[i] : residual.value;
        out->sd[i] = driven ? INFINITY : residual.sd;
        out->log_rest += driven ? 0 : residual.log_rest;
    }
}

#endif
