/* The state that `train`, `evaluate` and `check` share: a run that trains or evaluates a policy. */
#ifndef SESSION_POLICY_SESSION_H
#define SESSION_POLICY_SESSION_H

#include "session/placement.h"
#include "smc/decide/assessment.h"
#include "smc/decide/trainer.h"

typedef struct {
    Run *run;
    bool gaussian;   /* set by policy_session_audit: the Gaussian stage reward applies */
    bool determined; /* set by policy_session_audit: there is a hidden state, and it has no noise */
    bool quiet;      /* policy_session_audit prints no notes */
} PolicySession;

/* Starts a session, and refuses settings that conflict with the model's declarations. */
Status policy_session_open(Run *run, PolicySession *task);

/* Collective, after placement_choose. Refuses a model that cannot be simulated, or that has no
 * density where one is needed. */
Status policy_session_audit(PolicySession *task);

Trainer *policy_session_trainer(const PolicySession *task, Memory *memory, PolicyKind kind);
Assessor *policy_session_assessor(const PolicySession *task, Memory *memory, Chooser chooser);

/* Creates a trainer and an evaluator with a counting Memory, to measure them. */
void policy_session_reserve_training(const PolicySession *task, Memory *counter, PolicyKind kind);

/* The estimated work of training one policy, and of evaluating `policies` policies. */
Work policy_session_training_work(const PolicySession *task, PolicyKind kind);
Work policy_session_scoring_work(const PolicySession *task, int policies);

/* The resources that `train` needs. */
Demand policy_session_training_demand(const PolicySession *task);

/* Collective. Estimates a policy's or a baseline's value from fresh episodes, showing progress
 * under `label`. The result's arrays live in `arena`. */
Status policy_session_assess(const PolicySession *task, Arena *arena, Chooser chooser,
                             const char *label, Assessment *assessment);

#endif
