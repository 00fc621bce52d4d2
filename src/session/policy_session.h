/* What `train`, `evaluate` and `check` share: a job whose point is a policy. */
#ifndef SESSION_POLICY_SESSION_H
#define SESSION_POLICY_SESSION_H

#include "session/placement.h"
#include "smc/decide/assessment.h"
#include "smc/decide/trainer.h"

typedef struct {
    Run *run;
    bool gaussian;   /* set by policy_session_audit: the Gaussian stage reward applies */
    bool determined; /* the same: there is a hidden state, and it has no noise */
    bool quiet;      /* policy_session_audit prints no notes */
} PolicySession;

/* Refuses what the declarations and the run file rule out. */
Status policy_session_open(Run *run, PolicySession *task);

/* Collective. Refuses a model that cannot be simulated, or scored where that is needed. The job
 * must have been placed. */
Status policy_session_audit(PolicySession *task);

Trainer *policy_session_trainer(const PolicySession *task, Memory *memory, PolicyKind kind);
Assessor *policy_session_assessor(const PolicySession *task, Memory *memory, Chooser chooser);

/* Takes what training a policy and then scoring it need, for counting. */
void policy_session_reserve_training(const PolicySession *task, Memory *counter, PolicyKind kind);

/* The work of training a policy, and of scoring `policies` of them. */
Work policy_session_training_work(const PolicySession *task, PolicyKind kind);
Work policy_session_scoring_work(const PolicySession *task, int policies);

/* What `train` demands. */
Demand policy_session_training_demand(const PolicySession *task);

/* Collective. Shows progress under `label`. The result's arrays live in `arena`. */
Status policy_session_assess(const PolicySession *task, Arena *arena, Chooser chooser,
                             const char *label, Assessment *assessment);

#endif
