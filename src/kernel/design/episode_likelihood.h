/* The log-likelihood of an episode, from its start to an update's last step. If the hidden state is
 * random, a particle filter estimates it. */
#ifndef NK_DESIGN_EPISODE_LIKELIHOOD_H
#define NK_DESIGN_EPISODE_LIKELIHOOD_H

#include "kernel/design/replay.h"

/* The log density used for an observation that is impossible under every particle. Any finite value
 * keeps a lower bound valid, and one this low adds nothing to a mean of likelihoods. */
#define NK_LOG_IMPOSSIBLE (-100.0)

/* Systematic resampling, conditional on particle `reference` having an offspring: one of the evenly
 * spaced points is then uniform in its interval of the CDF. Returns that offspring's index. */
NESTOR_INLINE int nk_inner_resample_conditional(const NkInnerUpdate *update, int reference) {
    NkParticleSet set = update->set;
    NestorStream stream = update->stream;
    double fraction = nestor_random_uniform(&stream);
    double point = 0;
    NK_LANES_SUM (lane, set.size, point) {
        point += set.weight[lane] * (lane < reference ? 1.0 : 0.0) +
                 set.weight[lane] * (lane == reference ? fraction : 0.0);
    }
    point = nestor_min(point * set.size, set.size - 1e-9);
    nk_inner_resample(update, nestor_min(1 - (point - floor(point)), 1 - 1e-12));
    return (int)point;
}

/* Filters the episode, and returns the log of the likelihood estimate. Given
 * true_states[horizon + 1][hidden fields], it is conditional SMC with those as the reference
 * path. */
NESTOR_NOINLINE double nk_filter_episode(NkInnerUpdate *episode, const double *true_states) {
    NkInnerUpdate update = *episode;
    NkParticleSet set = update.set;
    int reference = (int)(nestor_random_uniform(&update.stream) * set.size);
    double log_likelihood = 0;
    for (update.last = 0; update.last <= episode->last; update.last++) {
        if (nk_ess_is_low(set) && true_states)
            reference = nk_inner_resample_conditional(&update, reference);
        else if (nk_ess_is_low(set))
            nk_belief_resample(&update);
        nk_skip_resampling_draws(&update);
        nk_belief_predict(&update, false);
        NK_SCALAR_LANES (lane, true_states ? set.size : 0) {
            for (int i = 0; lane == reference && i < NK_HIDDEN_SIZE; i++)
                NK_CELL(set.state, i, set.size, lane) =
                    NK_ROW(true_states, update.last, NK_HIDDEN_SIZE)[i];
        }
        if (!nk_is_observed(&update.model->problem, update.last))
            continue;
        nk_score_states(&update, 0);
        nk_rule_out_undefined(&update);
        double log_evidence = nk_belief_reweight(&update).log_evidence;
        log_likelihood += log_evidence == log_evidence ? log_evidence : NK_LOG_IMPOSSIBLE;
    }
    episode->stream = update.stream;
    return log_likelihood;
}

/* A particle filter's estimate of the log-likelihood. The likelihood estimate is unbiased, so its
 * log is biased downwards. If the filter is `conditional` on the true states, the log is biased
 * upwards. All of an episode's filters share their random numbers, so much of their error cancels
 * in a ratio. */
NESTOR_INLINE double nk_estimate_log_likelihood(const NkBoundsArgs *args, int row, int last,
                                                const NkParameters *parameters, bool conditional) {
    const NkScratch scratch = nk_team_scratch(&args->state_scratch);
    double *memory = NK_ROW(args->state_set, nk_team_index(),
                            nk_inner_set_length(NK_HIDDEN_SIZE, NK_UNKNOWNS, scratch.particles));
    NkParticleSet set =
        nk_inner_set(memory, 0, args->state_particles * (conditional ? NK_TRUTH_FILTER_FACTOR : 1));
    nk_sync();
    NkInnerUpdate update = {&args->model,
                            &scratch,
                            set,
                            row,
                            0,
                            last,
                            0,
                            false,
                            NULL,
                            nk_trajectory_stream(&args->model, NK_FOR_MOVES, conditional, row),
                            0,
                            NULL,
                            false,
                            0};
    for (int i = 0; i < NK_UNKNOWNS; i++)
        nk_fill(NK_ROW(set.value, i, set.size), parameters->value[nk_unknown_index[i]], set.size);
    nk_fill(set.weight, 1.0 / set.size, set.size);
    size_t states = (size_t)(args->model.paths.horizon + 1) * NK_HIDDEN_SIZE;
    return nk_filter_episode(&update, conditional ? NK_ROW(args->hidden, row, states) : NULL);
}

/* Sets at least the first `used` entries of log_likelihood[count], for the parameters
 * value[unknowns][count]. Overwrites scratch->log_ratio. */
NESTOR_INLINE void nk_episode_likelihoods(const NkBoundsArgs *args, NkInnerUpdate *update,
                                          double *value, int count, int used,
                                          double *log_likelihood) {
    int row = update->row;
    NkParameterParticles particles = nk_parameter_particles(value, count);
    nk_fill(log_likelihood, 0, count);
    if (NK_HIDDEN_SIZE == 0) {
        nk_score_steps(&args->model, row, NK_FIRST_OBSERVED, update->last, particles,
                       log_likelihood);
        return;
    }
    if (args->state_particles == 0) {
        NkParticleSet set = {count, update->replay_state, NULL, value, log_likelihood, NULL, 1};
        double *log_increment = update->scratch->log_ratio;
        nk_replay(update, set, log_increment);
        NK_LANES (lane, count) {
            log_likelihood[lane] += log_increment[lane];
        }
        return;
    }
    NkParameters known = nk_known_parameters(&args->model.problem);
    nk_sync();
    for (int lane = 0; lane < used; lane++) {
        NkParameters parameters = nk_with_unknowns(&known, particles.value, particles.stride, lane);
        double estimate = nk_estimate_log_likelihood(args, row, update->last, &parameters, false);
        if (nk_is_leader())
            log_likelihood[lane] = estimate;
    }
    nk_sync();
}

#endif
