/* The inner particle set: weighted particles that approximate one trajectory's posterior. */
#ifndef NK_PARTICLES_INNER_SET_H
#define NK_PARTICLES_INNER_SET_H

#include "kernel/design/score.h"
#include "kernel/model/prior.h"
#include "kernel/model/trace.h"
#include "kernel/particles/ellipsoid.h"

typedef struct {
    int size;
    double *state;    /* [hidden fields][size] */
    double *position; /* [unknowns][size] */
    double *value;    /* [unknowns][size] as the model reads them */
    double *settled;  /* [size] unnormalised: log prior + log-likelihood of the earlier steps */
    double *weight;   /* [size] sums to one */
} NkInnerSet;

/* The update of one inner particle set by the observations at steps [first, last] of its
 * trajectory. */
typedef struct {
    const NkModelArgs *model;
    const NkScratch *scratch;
    NkInnerSet cloud;
    int row, first, last;
    int moves;            /* as in NkInnerFilterArgs */
    bool jitters;         /* as in NkInnerFilterArgs */
    const double *pinned; /* [parameters] the targets' values, or NULL if they are unknown */
    NestorStream stream;
    double peak; /* the largest scratch->log_increment, once the steps are scored */
    /* [hidden fields][size] the proposals' states, if the state is deterministic; otherwise
     * NULL. */
    double *replayed;
} NkUpdate;

/* This team's part of the workspace. */
NESTOR_INLINE NkScratch nk_own_scratch(const NkScratch *all) {
    size_t team = (size_t)nk_team_index();
    size_t lanes = team * (size_t)all->particles;
    NkScratch own = {1,
                     all->particles,
                     all->fresh + lanes,
                     all->trial_weight + lanes,
                     all->trial_position + lanes * NK_UNKNOWNS,
                     all->trial_value + lanes * NK_UNKNOWNS,
                     all->trial_settled + lanes,
                     all->trial_fresh + lanes,
                     all->log_ratio + lanes,
                     all->random + lanes * (NK_UNKNOWNS + 4),
                     all->ancestor + lanes + team,
                     all->residual + lanes * NK_SEEN_SIZE,
                     all->gram + team * NK_SEEN_SIZE * NK_SEEN_SIZE,
                     all->shapes + team * NK_SHAPES * nk_shape_length(NK_UNKNOWNS)};
    return own;
}

/* A view of set `index` in an array of inner particle sets. */
NESTOR_INLINE NkInnerSet nk_inner_set(double *clouds, int index, int size) {
    double *memory = NK_ROW(clouds, index, nk_inner_set_length(NK_HIDDEN_SIZE, NK_UNKNOWNS, size));
    size &= -NK_VECTOR; /* no change, but lets the compiler drop the loops' scalar tails */
    double *position = NK_ROW(memory, NK_HIDDEN_SIZE, size);
    NkInnerSet cloud = {size,
                        memory,
                        position,
                        NK_ROW(position, NK_UNKNOWNS, size),
                        NK_ROW(position, 2 * NK_UNKNOWNS, size),
                        NK_ROW(position, 2 * NK_UNKNOWNS + 1, size)};
    return cloud;
}

NESTOR_INLINE NkParticles nk_particles(const double *value, int count) {
    NkParticles particles = {value, count, count};
    return particles;
}

NESTOR_INLINE NkParameters nk_cloud_parameters(const NkProblem *problem, NkInnerSet cloud,
                                               int lane) {
    NkParameters known = nk_known_parameters(problem);
    return nk_with_unknowns(&known, cloud.value, cloud.size, lane);
}

/* Overwrites the targets' values with the known ones, if there are any. Their unconstrained
 * coordinates remain, but the model never sees them. So a set that knows the targets needs no
 * special case: those coordinates just follow their prior. */
NESTOR_INLINE void nk_pin(const NkUpdate *update, double *value, int count) {
    for (int i = 0; update->pinned && i < NK_UNKNOWNS; i++)
        if (update->model->problem.is_target[i])
            nk_fill(NK_ROW(value, i, count), update->pinned[nk_unknown_place[i]], count);
}

NESTOR_INLINE void nk_place_cloud(const NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    nk_place(&update->model->problem, cloud.position, cloud.value, cloud.settled, cloud.size);
    nk_pin(update, cloud.value, cloud.size);
}

NESTOR_INLINE void nk_place_trials(const NkUpdate *update, int count) {
    const NkScratch *scratch = update->scratch;
    nk_place(&update->model->problem, scratch->trial_position, scratch->trial_value,
             scratch->trial_settled, count);
    nk_pin(update, scratch->trial_value, count);
}

NESTOR_INLINE void nk_cloud_from_prior(const NkUpdate *update, NestorStream *stream) {
    NkInnerSet cloud = update->cloud;
    nk_draw_prior(&update->model->problem, stream, cloud.position, cloud.size);
    nk_place_cloud(update);
    nk_fill(cloud.weight, 1.0 / cloud.size, cloud.size);
}

NESTOR_INLINE double nk_effective_size(NkInnerSet cloud) {
    return 1 / nk_weighted_mean(cloud.weight, cloud.weight, cloud.size);
}

/* The largest log-likelihood among the particles of positive weight; +inf if any of them has
 * NaN. */
NESTOR_INLINE double nk_peak(NkInnerSet cloud, const double *log_likelihood) {
    double peak = -INFINITY;
    NK_LANES_MAX (lane, cloud.size, peak) {
        double own = log_likelihood[lane] < INFINITY ? log_likelihood[lane] : INFINITY;
        double live = cloud.weight[lane] > 0 ? own : -INFINITY;
        peak = live > peak ? live : peak;
    }
    return peak;
}

/* Sets update->max_increment from scratch->log_increment. Every particle of positive weight must
 * have a finite likelihood, which may be 0. Otherwise this records a fault and returns false. */
NESTOR_INLINE bool nk_check_scores(NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    const double *fresh = update->scratch->fresh;
    update->peak = nk_peak(cloud, fresh);
    if (update->peak < INFINITY)
        return true;
    nk_sync();
    if (!nk_leads())
        return false;
    int lane = 0;
    while (fresh[lane] < INFINITY || cloud.weight[lane] == 0)
        lane++;
    NkParameters parameters = nk_cloud_parameters(&update->model->problem, cloud, lane);
    return nk_explain_score(update->model, update->row, update->first, update->last, &parameters,
                            false);
}

/* Sets scratch->log_increment to each particle's log-likelihood of the update's steps. Returns
 * false after a fault. */
NESTOR_INLINE bool nk_score_cloud(NkUpdate *update) {
    NkInnerSet cloud = update->cloud;
    nk_fill(update->scratch->fresh, 0, cloud.size);
    nk_score_steps(update->model, update->row, update->first, update->last,
                   nk_particles(cloud.value, cloud.size), update->scratch->fresh);
    return nk_check_scores(update);
}

/* A summary of the set's weights after multiplying them by likelihood^exponent. */
typedef struct {
    double total;          /* of the unnormalised weights */
    double ess;            /* effective sample size */
    double log_evidence;   /* log of the weighted mean of likelihood^exponent */
    double log_likelihood; /* under the new weights */
} NkTilt;

/* Sets new_weight[size] to the unnormalised weights, and leaves the set unchanged. `max` is the
 * largest log-likelihood, and must be finite. The factors are computed in single precision, whose
 * error is far below the Monte Carlo error. */
NESTOR_INLINE NkTilt nk_tilt(NkInnerSet cloud, const double *log_likelihood, double peak,
                             double power, double *tilted) {
    double total = 0;
    double squares = 0;
    double moment = 0;
    NK_LANES_SUM (lane, cloud.size & -NK_VECTOR, total, squares, moment) {
        /* A particle of zero weight may have any log-likelihood, including NaN. */
        double below = log_likelihood[lane] - peak;
        below = ((below <= 0) & (below > -INFINITY)) ? below : -DBL_MAX;
        double weight = cloud.weight[lane] * nestor_exp_weight_float((float)(power * below));
        tilted[lane] = weight;
        total += weight;
        squares += weight * weight;
        moment += weight * below;
    }
    NkTilt tilt = {total, total * total / squares, log(total) + power * peak,
                   moment / total + peak};
    return tilt;
}

NESTOR_INLINE void nk_adopt_tilt(NkInnerSet cloud, const double *tilted, NkTilt tilt) {
    double normaliser = 1 / tilt.total;
    NK_LANES (lane, cloud.size & -NK_VECTOR) {
        double weight = tilted[lane] * normaliser;
        cloud.weight[lane] = weight > NK_MIN_WEIGHT ? weight : 0;
    }
}

#endif
