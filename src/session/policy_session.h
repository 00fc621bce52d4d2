/* What `train`, `evaluate` and `check` share: a job whose point is a policy. */
#ifndef SESSION_POLICY_SESSION_H
#define SESSION_POLICY_SESSION_H

#include "session/placement.h"
#include "smc/decide/assessment.h"
#include "smc/decide/trainer.h"

typedef struct {
    Job *job;
    bool gaussian;   /* set by task_audit: the Gaussian stage reward applies */
    bool determined; /* the same: there is a hidden state, and it has no noise */
    bool quiet;      /* task_audit prints no notes */
} Task;

/* Refuses what the declarations and the run file rule out. */
Status task_open(Job *job, Task *task);

/* Collective. Refuses a model that cannot be simulated, or scored where that is needed. The job
 * must have been placed. */
Status task_audit(Task *task);

Trainer *task_trainer(const Task *task, Memory *memory, PolicyKind kind);
Assessor *task_assessor(const Task *task, Memory *memory, Chooser chooser);

/* Takes what training a policy and then scoring it need, for counting. */
void task_reserve_training(const Task *task, Memory *counter, PolicyKind kind);

/* The work of training a policy, and of scoring `policies` of them. */
Work task_training_work(const Task *task, PolicyKind kind);
Work task_scoring_work(const Task *task, int policies);

/* What `train` demands. */
Demand task_training_demand(const Task *task);

/* Collective. Shows progress under `label`. The result's arrays live in `arena`. */
Status task_assess(const Task *task, Arena *arena, Chooser chooser, const char *label,
                   Assessment *assessment);

#endif
