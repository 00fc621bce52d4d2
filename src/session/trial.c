#include "session/trial.h"

#include "base/statistics.h"
#include "comm/comm.h"

Status trial_run(const PolicySession *session, ActionRule rule, int episodes, const char *name,
                 Trial *trial) {
    Arena *arena = session->run->arena;
    SCOPED_ARENA(scratch);
    PolicyEvaluation evaluation;
    TRY(policy_session_evaluate(
        session, &scratch, rule,
        (EvaluationRequest){arena_printf(arena, "trying %s", name), episodes, true}, &evaluation));
    *trial = (Trial){episodes, ARENA_NEW(arena, double, episodes), evaluation.value};
    for (int i = 0; i < evaluation.count; i++)
        trial->merit[evaluation.first + i] = evaluation_merit(&evaluation, i);
    comm_allreduce_sum(trial->merit, (size_t)episodes);
    return STATUS_OK;
}

Estimate trial_lead(const Trial *first, const Trial *second) {
    SCOPED_ARENA(arena);
    int count = first->episodes < second->episodes ? first->episodes : second->episodes;
    double *difference = ARENA_NEW(&arena, double, count);
    for (int i = 0; i < count; i++)
        difference[i] = first->merit[i] - second->merit[i];
    MeanSd moments = sample_mean_sd((Sample){difference, (size_t)count, 1});
    return (Estimate){moments.mean, moments.sd / sqrt(count)};
}

bool trial_is_ahead(const Trial *first, const Trial *second, double standard_errors) {
    Estimate gap = trial_lead(first, second);
    return gap.mean > standard_errors * gap.standard_error;
}
