/* The inner particle set: weighted particles that approximate one trajectory's posterior. */
#ifndef NK_PARTICLES_INNER_SET_H
#define NK_PARTICLES_INNER_SET_H

#include "kernel/design/score.h"
#include "kernel/model/known_targets.h"
#include "kernel/model/prior.h"
#include "kernel/particles/ellipsoid.h"
#include "kernel/particles/stages.h"

/* The update of one inner particle set by the observations at steps [first, last] of its
 * trajectory. */
typedef struct {
    const NkModelArgs *model;
    const NkScratch *scratch;
    NkParticleSet set;
    int row, first, last;
    int moves;                   /* as in NkInnerFilterArgs */
    bool jitters;                /* as in NkInnerFilterArgs */
    const double *known_targets; /* [parameters] the targets' values, or NULL if they are unknown */
    NestorStream stream;
    double max_increment; /* the largest scratch->log_increment, once the steps are scored */
    /* [replicas][hidden fields][size] the proposals' states, if they are replayed; otherwise
     * NULL. */
    double *replay_state;
    bool thorough; /* more moves, of more sizes, for a posterior with ridges or several modes */
    double log_evidence; /* nk_ibis_update adds each update's */
} NkInnerUpdate;

/* This team's part of the workspace. */
NESTOR_INLINE NkScratch nk_team_scratch(const NkScratch *all) {
    size_t team = (size_t)nk_team_index();
    size_t lanes = team * (size_t)all->particles;
    size_t replicated = all->replicas > 1 ? (size_t)all->replicas : 0;
    NkScratch part = {1,
                      all->particles,
                      all->log_increment + lanes,
                      all->new_weight + lanes,
                      all->proposed_unconstrained + lanes * NK_UNKNOWNS,
                      all->proposed_value + lanes * NK_UNKNOWNS,
                      all->proposed_log_posterior + lanes,
                      all->proposed_log_increment + lanes,
                      all->log_ratio + lanes,
                      all->random + lanes * (NK_UNKNOWNS + 4),
                      all->ancestor + lanes + team,
                      all->residual + lanes * NK_OBSERVED_SIZE,
                      all->gram + team * NK_OBSERVED_SIZE * NK_OBSERVED_SIZE,
                      all->ellipsoids + team * NK_ELLIPSOIDS * nk_ellipsoid_length(NK_UNKNOWNS),
                      all->replicas,
                      all->replica_weight + lanes * replicated,
                      all->replica_state + lanes * replicated * NK_HIDDEN_SIZE};
    return part;
}

NESTOR_INLINE int nk_replicas(const NkScratch *scratch) {
    return NK_HIDDEN_SIZE > 0 && NK_UNKNOWNS > 0 ? scratch->replicas : 1;
}

/* A view of set `index` in an array of inner particle sets, whose states are
 * [replicas][hidden fields][size]. */
NESTOR_INLINE NkParticleSet nk_replicated_set(double *sets, int index, int size, int replicas) {
    int state_rows = replicas * NK_HIDDEN_SIZE;
    double *memory = NK_ROW(sets, index, nk_inner_set_length(state_rows, NK_UNKNOWNS, size));
    size &= -NK_VECTOR; /* no change, but lets the compiler drop the loops' scalar tails */
    double *unconstrained = NK_ROW(memory, state_rows, size);
    NkParticleSet set = {size,
                         memory,
                         unconstrained,
                         NK_ROW(unconstrained, NK_UNKNOWNS, size),
                         NK_ROW(unconstrained, 2 * NK_UNKNOWNS, size),
                         NK_ROW(unconstrained, 2 * NK_UNKNOWNS + 1, size),
                         1};
    return set;
}

NESTOR_INLINE NkParticleSet nk_inner_set(double *sets, int index, int size) {
    return nk_replicated_set(sets, index, size, 1);
}

NESTOR_INLINE NkParameterParticles nk_parameter_particles(const double *value, int count) {
    NkParameterParticles particles = {value, count, count};
    return particles;
}

NESTOR_INLINE NkParameters nk_inner_parameters(const NkProblem *problem, NkParticleSet set,
                                               int lane) {
    NkParameters known = nk_known_parameters(problem);
    return nk_with_unknowns(&known, set.value, set.size, lane);
}

NESTOR_INLINE void nk_inner_constrain(const NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    nk_constrain_particles(&update->model->problem, set.unconstrained, set.value, set.log_posterior,
                           set.size);
    nk_fix_targets(&update->model->problem, update->known_targets, set.value, set.log_posterior,
                   set.size);
}

NESTOR_INLINE void nk_constrain_proposals(const NkInnerUpdate *update, int count) {
    const NkScratch *scratch = update->scratch;
    nk_constrain_particles(&update->model->problem, scratch->proposed_unconstrained,
                           scratch->proposed_value, scratch->proposed_log_posterior, count);
    nk_fix_targets(&update->model->problem, update->known_targets, scratch->proposed_value,
                   scratch->proposed_log_posterior, count);
}

NESTOR_INLINE void nk_inner_store_weights(NkParticleSet set, const double *new_weight,
                                          NkReweighting reweighting) {
    double normaliser = 1 / reweighting.total;
    NK_LANES (lane, set.size & -NK_VECTOR) {
        double weight = new_weight[lane] * normaliser;
        set.weight[lane] = weight > NK_MIN_WEIGHT ? weight : 0;
    }
}

/* Draws the set from the prior, whatever it knows of the targets. */
NESTOR_INLINE void nk_inner_from_prior(const NkInnerUpdate *update, NestorStream *stream) {
    NkParticleSet set = update->set;
    nk_draw_prior(&update->model->problem, stream, set.unconstrained, set.size);
    nk_constrain_particles(&update->model->problem, set.unconstrained, set.value, set.log_posterior,
                           set.size);
    nk_fill(set.weight, 1.0 / set.size, set.size);
}

/* Conditions a set from the prior on any known targets. Derived targets weight the particles:
 * this then leaves their log weights in scratch->log_increment, and returns the log of their mean
 * weight. */
NESTOR_INLINE double nk_inner_condition_on_targets(const NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    double *log_weight = update->scratch->log_increment;
    bool weighted = NK_DERIVED_TARGETS && update->known_targets;
    if (weighted)
        nk_fill(log_weight, 0, set.size);
    nk_fix_targets(&update->model->problem, update->known_targets, set.value, log_weight, set.size);
    if (!weighted)
        return 0;
    NK_LANES (lane, set.size) {
        set.log_posterior[lane] += log_weight[lane];
    }
    double max = nk_max_log_likelihood(set, log_weight);
    if (!nestor_finite(max))
        return -INFINITY;
    NkReweighting reweighting =
        nk_multiply_weights(set, log_weight, max, 1, update->scratch->new_weight);
    nk_inner_store_weights(set, update->scratch->new_weight, reweighting);
    return reweighting.log_evidence;
}

NESTOR_INLINE double nk_inner_ess(NkParticleSet set) {
    return 1 / nk_weighted_mean(set.weight, set.weight, set.size);
}

/* Sets update->max_increment from scratch->log_increment. Every particle of positive weight must
 * have a finite likelihood, which may be 0. Otherwise this records a fault and returns false. */
NESTOR_INLINE bool nk_check_increments(NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    const double *log_increment = update->scratch->log_increment;
    update->max_increment = nk_max_log_likelihood(set, log_increment);
    if (update->max_increment < INFINITY)
        return true;
    nk_sync();
    if (!nk_is_leader())
        return false;
    int lane = 0;
    while (log_increment[lane] < INFINITY || set.weight[lane] == 0)
        lane++;
    NkParameters parameters = nk_inner_parameters(&update->model->problem, set, lane);
    return nk_diagnose_score(update->model, update->row, update->first, update->last, &parameters,
                             false);
}

/* Sets scratch->log_increment to each particle's log-likelihood of the update's steps. Returns
 * false after a fault. */
NESTOR_INLINE bool nk_inner_score(NkInnerUpdate *update) {
    NkParticleSet set = update->set;
    nk_fill(update->scratch->log_increment, 0, set.size);
    nk_score_steps(update->model, update->row, update->first, update->last,
                   nk_parameter_particles(set.value, set.size), update->scratch->log_increment);
    return nk_check_increments(update);
}

#endif
