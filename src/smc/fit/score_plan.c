/* The sizes of a run of `score`: their defaults, and the revisions that the run makes. */
#include "smc/fit/score.h"

/* A few large filters keep the bias of a covariance below its noise. */
static const struct {
    int particles, replicates;
} defaults[SCORE_METHODS] = {[SCORE_FISHER] = {4096, 32},
                             [SCORE_ITERATED_FILTERING] = {131072, 8},
                             [SCORE_ITERATED_SMOOTHING] = {131072, 8},
                             [SCORE_FINITE_DIFFERENCES] = {16384, 32}};

int score_default_replicates(ScoreMethod method) {
    return defaults[method].replicates;
}

bool score_is_exact(ScorePlan plan, const Inference *inference) {
    return plan.method == SCORE_FINITE_DIFFERENCES && !inference_is_noisy(inference);
}

ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference) {
    plan.auto_particles = plan.particles == 0;
    plan.auto_replicates = plan.replicates == 0;
    plan.particles =
        round_up_to_vector(plan.particles ? plan.particles : defaults[plan.method].particles);
    plan.replicates = score_is_exact(plan, inference) ? 1
                      : plan.replicates               ? plan.replicates
                                                      : defaults[plan.method].replicates;
    return plan;
}

ScorePlan score_plan(const Score *score) {
    ScorePlan plan = score->plan;
    plan.replicates += (int)score->revisions.extra_replicates;
    if (score->revisions.fell_back > 0) {
        plan.method = SCORE_FINITE_DIFFERENCES;
        plan.particles = plan.auto_particles ? defaults[plan.method].particles : plan.particles;
    }
    return plan;
}
