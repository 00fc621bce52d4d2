#include "session/fixed_design.h"

#include "base/progress.h"
#include "config/defaults.h"
#include "session/run_loop.h"
#include "session/trial.h"
#include "smc/decide/exchange.h"

enum { DESIGNS_PER_ITERATION = 4, FIRST_EPISODES = 256, MAX_EPISODES = 1024 };

Status fixed_design_train(const PolicySession *session, double share, const char *output,
                          const Policy **policy) {
    Run *run = ARENA_NEW(session->run->arena, Run, 1);
    *run = *session->run;
    run->settings.train.iterations = (int)ceil(share * run->settings.train.iterations);
    PolicySession own = *session;
    own.run = run;
    Trainer *trainer = policy_session_trainer(
        &own, &(Memory){.arena = run->arena, .backend = run->backend}, POLICY_STATIC);
    RunLoop loop = {output, .label = "training a fixed design"};
    *policy = trainer->policy;
    return run_loop_run(run, &trainer->resumable, true, &loop);
}

static Status exchange(const PolicySession *session, const Policy *start, const Policy **found) {
    const Run *run = session->run;
    const Settings *given = &run->settings;
    Progress progress = progress_start("exchanging", 0);
    ExchangeSettings settings = {start,
                                 (Goal)given->train.objective,
                                 given->train.slew_penalty,
                                 given->seed,
                                 DESIGNS_PER_ITERATION * given->train.iterations,
                                 policy_session_on_progress,
                                 &progress};
    Status status = exchange_run(run->arena, run->backend, &run->problem, &settings, found);
    progress_finish(&progress);
    return status;
}

Status fixed_design_refine(const PolicySession *session, const Policy **policy) {
    const Run *run = session->run;
    if (!defaults_admit_fisher(&run->problem, &run->settings) || session->informative_ending ||
        (problem_hidden_size(&run->problem) > 0 && !session->deterministic_state))
        return STATUS_OK;
    const Policy *found = NULL;
    TRY(exchange(session, *policy, &found));
    /* The Fisher information is blind to ambiguity away from the truth, so it does not decide. */
    Estimate lead = {0, 1};
    for (int episodes = FIRST_EPISODES;
         found && episodes <= MAX_EPISODES && fabs(lead.mean) < 3 * lead.standard_error;
         episodes *= 4) {
        Trial trained;
        Trial exchanged;
        TRY(trial_run(session, (ActionRule){NK_ACT_MEAN, .policy = *policy}, episodes,
                      "the trained design", &trained));
        Status status = trial_run(session, (ActionRule){NK_ACT_MEAN, .policy = found}, episodes,
                                  "the exchanged design", &exchanged);
        if (status != STATUS_OK)
            return status == STATUS_STOPPED ? status : STATUS_OK;
        lead = trial_lead(&exchanged, &trained);
    }
    *policy = lead.mean > 0 ? found : *policy;
    return STATUS_OK;
}
