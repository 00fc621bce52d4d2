/* Lists a block's distributions at given values, for one particle. All of it inlines into a loop
 * over lanes. */
#ifndef NK_FILTER_LISTING_H
#define NK_FILTER_LISTING_H

#include "kernel/filter/particle_set.h"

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
    double field[NK_WIDEST];
    NestorSite site[NK_WIDEST];
    double log_factor;
} NkListing;

/* A field whose `noise` is a number is driven by it, and any other takes its value from `given`.
 * `noise` may be NULL. */
NESTOR_INLINE void nk_list(NkBlock block, const NkBlockInputs *scene,
                           const NkParameters *parameters, const double *given, double *noise,
                           NkListing *listing) {
    NestorReport report = {listing->site, {0}, {NESTOR_NORMAL, 0, 0, 0}, 0, 0};
    NK_UNROLLED (i, nk_field_count(block)) {
        listing->site[i].line = 0;
    }
    NestorContext context = nestor_context(NESTOR_LIST, nk_field_count(block), listing->field,
                                           given, noise, NULL, &report, 0);
    nk_call_block(block, &context, scene, parameters);
    listing->log_factor = context.log_density;
}

/* A field that is only assigned gets a normal distribution with an sd of 0. */
NESTOR_INLINE NestorDistribution nk_listed_distribution(const NkListing *listing, int field) {
    const NestorSite *site = &listing->site[field];
    bool sampled = site->line != 0;
    return nestor_distribution(sampled ? site->distribution.family : NESTOR_NORMAL,
                               sampled ? site->distribution.a : listing->field[field],
                               sampled ? site->distribution.b : 0,
                               sampled ? site->distribution.c : 0);
}

/* Copies the data so that they seem to differ by lane; see nk_make_lane_dependent. */
NESTOR_INLINE void nk_lane_data(const NkOutcome *data, double finite, double *own) {
    NK_UNROLLED (i, NK_SEEN_SIZE) {
        own[i] = data->field[i] + 0 * finite;
    }
}

/* A field's value (its logarithm, if lognormal) minus the mean, which is normal with this sd. The
 * sd is infinite if the value is missing or has another distribution. `log_rest` is the part of the
 * log density that the normal does not give. */
typedef struct {
    double gap, sd, log_rest;
} NkGap;

NESTOR_INLINE NkGap nk_gap(NestorDistribution distribution, double value) {
    double own = distribution.family == NESTOR_LOGNORMAL ? log(value) : value;
    bool normal = nestor_is_normal(distribution);
    bool usable = nestor_both(normal, nestor_finite(own));
    distribution.b += 0 * (usable ? own : 0); /* makes the sd seem to differ by lane */
    double log_rest = !normal ? nestor_log_density(distribution, value)
                      : distribution.family == NESTOR_NORMAL ? 0
                                                             : nestor_only_if(value > 0, -own);
    NkGap gap = {usable ? own - distribution.a : 0,
                 usable ? (nestor_distribution_valid(distribution) ? distribution.b : NAN)
                        : INFINITY,
                 value == value ? log_rest : 0};
    return gap;
}

/* log(fraction + (1 - fraction) exp(log_ratio)), without overflow. */
NESTOR_INLINE double nk_log_mixture(double share, double log_ratio) {
    double lift = log_ratio > (share > 0 ? 0 : -INFINITY) ? log_ratio : 0;
    return lift + nestor_rough_log(share * nestor_exp_weight(lift > 0 ? -lift : 0) +
                                   (1 - share) * nestor_exp_weight(log_ratio - lift));
}

/* Sets `next` to the state that a move gives with these standard normals as its noise. */
NESTOR_INLINE void nk_drive(NkBlock block, const NkBlockInputs *scene,
                            const NkParameters *parameters, const double *noise, double *next) {
    NestorContext context = nestor_context(NESTOR_DRIVE, NK_N, next, noise, NULL, NULL, NULL, 0);
    nk_call_block(block, &context, scene, parameters);
}

/* The indices of the state fields that the run file declares linear. */
static const int nk_marginal_place[NK_AT_MIN_ONE(NK_MARGINALS)] = {NK_MARGINAL_PLACES};

NESTOR_INLINE bool nk_is_marginal(int field) {
    bool found = false;
    NK_UNROLLED (i, NK_MARGINALS) {
        found |= nk_marginal_place[i] == field;
    }
    return found;
}

/* The residuals of all of a block's fields. In a move, a linear field instead has the value that
 * its noise gives it. */
typedef struct {
    double gap[NK_WIDEST], sd[NK_WIDEST];
    double log_rest;
} NkReading;

/* change[2][NK_MARGINALS] has an offset for each linear field of the state, and then the noise of
 * each. */
NESTOR_INLINE void nk_read(NkBlock block, NkBlockInputs scene, const NkParameters *parameters,
                           const double *given, const double *change, NkReading *reading) {
    double noise[NK_WIDEST];
    NkListing listing;
    NK_UNROLLED (i, NK_N) {
        noise[i] = NAN;
    }
    NK_UNROLLED (i, NK_MARGINALS) {
        scene.state[nk_marginal_place[i]] += change[i];
        noise[nk_marginal_place[i]] = change[NK_MARGINALS + i];
    }
    nk_list(block, &scene, parameters, given, block == NK_OBSERVE ? NULL : noise, &listing);
    reading->log_rest = listing.log_factor;
    NK_UNROLLED (i, nk_field_count(block)) {
        bool driven = block != NK_OBSERVE && nk_is_marginal(i);
        NkGap own = nk_gap(nk_listed_distribution(&listing, i), given[i]);
        reading->gap[i] = driven ? listing.field[i] : own.gap;
        reading->sd[i] = driven ? INFINITY : own.sd;
        reading->log_rest += driven ? 0 : own.log_rest;
    }
}

#endif
