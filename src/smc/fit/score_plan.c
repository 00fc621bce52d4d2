/* The plan of a run of `score`: its method and its default sizes. */
#include "smc/fit/score.h"

#define DESCRIPTOR(name) &score_##name,

const ScoreMethod *score_method_named(const char *name) {
    static const void *const methods[] = {SCORE_METHODS(DESCRIPTOR) NULL};
    return find_named(methods, name);
}

ScorePlan score_complete_plan(ScorePlan plan, const Inference *inference) {
    plan.fallback = &score_finite_differences;
    plan.auto_particles = plan.particles == 0;
    plan.auto_replicates = plan.replicates == 0;
    plan.particles = round_up_to_vector(plan.particles ? plan.particles : plan.method->particles);
    plan.replicates = score_is_exact(plan, inference) ? 1
                      : plan.replicates               ? plan.replicates
                                                      : plan.method->replicates;
    return plan;
}
