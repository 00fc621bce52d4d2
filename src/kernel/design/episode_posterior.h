/* Conditions a set from the prior on all the steps of an update, from the first. */
#ifndef NK_DESIGN_EPISODE_POSTERIOR_H
#define NK_DESIGN_EPISODE_POSTERIOR_H

#include "kernel/design/ibis.h"

/* NK_UNEXPLAINED: one step ruled out every particle, and the set is wider than the posterior. */
typedef enum { NK_FAULTED, NK_UNEXPLAINED, NK_EXPLAINED } NkConditioning;

/* Conditions the set on the update's steps, of which there is one if a state is hidden. Sets
 * *realised to the information, or to NaN. */
NESTOR_NOINLINE NkConditioning nk_condition(NkInnerUpdate *update, double *realised) {
    if (NK_HIDDEN_SIZE > 0)
        nk_predict_and_score(update);
    else if (!nk_inner_score(update))
        return NK_FAULTED;
    *realised = nk_ibis_update(update);
    return nestor_finite(*realised) ? NK_EXPLAINED : NK_UNEXPLAINED;
}

/* Whether the update's steps leave at least half of the particles a likelihood above zero. */
NESTOR_INLINE bool nk_leaves_half(const NkInnerUpdate *update) {
    double *log_likelihood = update->scratch->log_increment;
    nk_fill(log_likelihood, 0, update->set.size);
    nk_score_steps(update->model, update->row, update->first, update->last,
                   nk_parameter_particles(update->set.value, update->set.size), log_likelihood);
    double possible = 0;
    NK_LANES_SUM (lane, update->set.size, possible) {
        possible += log_likelihood[lane] > -INFINITY ? 1.0 : 0.0;
    }
    return possible >= 0.5 * update->set.size;
}

/* Tempers in the steps up to `together` at once, and then takes the others in turn. Each choice
 * loses modes that another keeps. A hidden state is always followed step by step. So are data that
 * rule out most particles, since tempering cannot soften a likelihood of zero. */
NESTOR_NOINLINE NkConditioning nk_condition_on_episode(NkInnerUpdate *episode, int together) {
    NkInnerUpdate update = *episode;
    update.first = NK_HIDDEN_SIZE > 0 ? 0 : episode->first;
    update.last = together > update.first ? together : update.first;
    if (NK_HIDDEN_SIZE > 0 || !nk_leaves_half(&update))
        update.last = update.first;
    NkConditioning result = NK_EXPLAINED;
    double realised = 0;
    for (; update.last <= episode->last && result == NK_EXPLAINED; update.first = ++update.last)
        result = nk_condition(&update, &realised);
    episode->stream = update.stream;
    episode->log_evidence = update.log_evidence;
    return result;
}

/* A choice of `together` for each of several attempts. The first takes all the steps at once. */
NESTOR_INLINE int nk_steps_together(const NkInnerUpdate *update, int attempt) {
    double spread = attempt * 0.6180339887498949;
    return (int)(pow(update->last, 1 - (spread - floor(spread))) + 0.5);
}

#endif
