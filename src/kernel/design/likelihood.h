/* The log-likelihood of a whole episode. If the hidden state is random, a particle filter estimates
 * it. */
#ifndef NK_DESIGN_LIKELIHOOD_H
#define NK_DESIGN_LIKELIHOOD_H

#include "kernel/design/replay.h"

/* The log density used for an observation that is impossible under every particle. Any finite value
 * keeps a lower bound valid, and one this low adds nothing to a mean of likelihoods. */
#define NK_UNEXPLAINED (-100.0)

/* Systematic resampling, conditional on particle `reference` having an offspring: one of the evenly
 * spaced points is then uniform in its interval of the CDF. Returns that offspring's index. */
NESTOR_INLINE int nk_resample_keeping(const NkUpdate *update, int kept) {
    NkInnerSet cloud = update->cloud;
    NestorStream stream = update->stream;
    double within = nestor_random_unit(&stream);
    double point = 0;
    NK_LANES_SUM (lane, cloud.size, point) {
        point += cloud.weight[lane] * (lane < kept ? 1.0 : 0.0) +
                 cloud.weight[lane] * (lane == kept ? within : 0.0);
    }
    point = nestor_min(point * cloud.size, cloud.size - 1e-9);
    nk_resample_cloud(update, nestor_min(1 - (point - floor(point)), 1 - 1e-12));
    return (int)point;
}

/* Filters the whole episode, and returns the log of the likelihood estimate. Given
 * true_states[horizon + 1][hidden fields], it is conditional SMC with those as the reference
 * path. */
NESTOR_OUTLINE double nk_follow_episode(NkUpdate *whole, const double *true_states) {
    NkUpdate update = *whole;
    NkInnerSet cloud = update.cloud;
    int kept = (int)(nestor_random_unit(&update.stream) * cloud.size);
    double log_likelihood = 0;
    for (update.last = 0; update.last <= update.model->paths.horizon; update.last++) {
        if (nk_is_depleted(cloud) && true_states)
            kept = nk_resample_keeping(&update, kept);
        else if (nk_is_depleted(cloud))
            nk_renew_belief(&update);
        nk_skip_renewal(&update);
        nk_predict(&update, false);
        NK_SHARE (lane, true_states ? cloud.size : 0) {
            for (int i = 0; lane == kept && i < NK_HIDDEN_SIZE; i++)
                NK_CELL(cloud.state, i, cloud.size, lane) =
                    NK_ROW(true_states, update.last, NK_HIDDEN_SIZE)[i];
        }
        if (!nk_is_observed(&update.model->problem, update.last))
            continue;
        nk_score_members(&update, 0);
        nk_rule_out_undefined(&update);
        double log_evidence = nk_weigh_belief(&update).log_evidence;
        log_likelihood += log_evidence == log_evidence ? log_evidence : NK_UNEXPLAINED;
    }
    whole->stream = update.stream;
    return log_likelihood;
}

/* A particle filter's estimate of the log-likelihood. The likelihood estimate is unbiased, so its
 * log is biased downwards. If the filter is `conditional` on the true states, the log is biased
 * upwards. All of an episode's filters share their random numbers, so much of their error cancels
 * in a ratio. */
NESTOR_INLINE double nk_filter_likelihood(const NkBoundsArgs *args, int row,
                                          const NkParameters *parameters, bool knowing) {
    const NkScratch scratch = nk_own_scratch(&args->state_scratch);
    NkInnerSet cloud = nk_inner_set(args->state_cloud, nk_team_index(), args->state_particles);
    NkUpdate update = {&args->model,
                       &scratch,
                       cloud,
                       row,
                       0,
                       0,
                       0,
                       false,
                       NULL,
                       nk_world_stream(&args->model, NK_FOR_MOVES, knowing, row),
                       0,
                       NULL};
    for (int i = 0; i < NK_UNKNOWNS; i++)
        nk_fill(NK_ROW(cloud.value, i, cloud.size), parameters->value[nk_unknown_place[i]],
                cloud.size);
    nk_fill(cloud.weight, 1.0 / cloud.size, cloud.size);
    size_t states = (size_t)(args->model.paths.horizon + 1) * NK_HIDDEN_SIZE;
    return nk_follow_episode(&update, knowing ? NK_ROW(args->hidden, row, states) : NULL);
}

/* Sets at least the first `used` entries of log_likelihood[count], for the parameters
 * value[unknowns][count]. Overwrites scratch->log_ratio. */
NESTOR_INLINE void nk_episode_likelihoods(const NkBoundsArgs *args, const NkUpdate *update,
                                          double *value, int count, int used,
                                          double *log_likelihood) {
    int row = update->row;
    NkParticles particles = nk_particles(value, count);
    nk_fill(log_likelihood, 0, count);
    if (NK_HIDDEN_SIZE == 0) {
        nk_score_steps(&args->model, row, NK_FIRST_SEEN, args->model.paths.horizon, particles,
                       log_likelihood);
        return;
    }
    if (update->replayed) {
        NkInnerSet cloud = {count, update->replayed, NULL, value, log_likelihood, NULL};
        double *latest = update->scratch->log_ratio;
        nk_replay(update, cloud, latest);
        NK_LANES (lane, count) {
            log_likelihood[lane] += latest[lane];
        }
        return;
    }
    NkParameters known = nk_known_parameters(&args->model.problem);
    nk_sync();
    for (int lane = 0; lane < used; lane++) {
        NkParameters parameters = nk_with_unknowns(&known, particles.value, particles.stride, lane);
        double estimate = nk_filter_likelihood(args, row, &parameters, false);
        if (nk_leads())
            log_likelihood[lane] = estimate;
    }
    nk_sync();
}

#endif
