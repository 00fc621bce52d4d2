/* The state that `train`, `evaluate` and `check` share: a run that trains or evaluates a policy. */
#ifndef SESSION_POLICY_SESSION_H
#define SESSION_POLICY_SESSION_H

#include "io/hdf5/candidates_file.h"
#include "session/placement.h"
#include "session/summary.h"
#include "smc/decide/evaluator.h"
#include "smc/decide/trainer.h"

typedef struct {
    Run *run;
    bool gaussian;           /* set by policy_session_audit: the Gaussian stage reward applies */
    bool informative_ending; /* the same: DONE tells about an unknown or the hidden state */
    /* Set by policy_session_audit: there is a hidden state, and it has no noise. */
    bool deterministic_state;
    bool needs_lookahead;  /* the audit then refuses a model that lookahead cannot serve */
    bool admits_lookahead; /* set by policy_session_audit, if lookahead may be wanted */
    bool wants_curve;      /* evaluations also estimate the information against the step */
    bool quiet;            /* policy_session_audit prints no notes */
} PolicySession;

/* Starts a session, and refuses settings that conflict with the model's declarations. */
Status policy_session_open(Run *run, PolicySession *session);

/* Before placement_choose. */
void policy_session_add_lookahead_kernels(const PolicySession *session);

/* Collective, after placement_choose. Refuses a model for which lookahead can keep no belief. */
Status policy_session_admit_lookahead(const PolicySession *session);

/* Collective, after placement_choose. Refuses a model that cannot be simulated, or that has no
 * density where one is needed. */
Status policy_session_audit(PolicySession *session);

/* The first starts a count of the integrations of RATE that fail. The second, which is collective,
 * reports it. */
void policy_session_count_failures(const PolicySession *session);
void policy_session_report_failures(const PolicySession *session, Summary *summary);

PolicySpec policy_session_spec(const PolicySession *session, PolicyKind kind);
Trainer *policy_session_trainer(const PolicySession *session, Memory *memory, PolicyKind kind);
/* Lookahead for the run's objective. The run file's sizes override these, and any that is left at 0
 * gets its default. */
ActionRule policy_session_lookahead(const PolicySession *session, Arena *arena,
                                    LookaheadSizes sizes);

/* The rule of the candidate that won. `policy` is the one that was trained. */
ActionRule policy_session_winner(const PolicySession *session, const Policy *policy,
                                 const Candidates *candidates);

/* Collective. Sets *rule to the table that the options name as `design`, if they name one. */
Status policy_session_read_design(const Run *run, ActionRule *rule);

typedef struct {
    const char *label; /* of the progress */
    int episodes;
    bool is_pilot; /* its episodes are not those of an evaluation */
} EvaluationRequest;

Evaluator *policy_session_evaluator(const PolicySession *session, Memory *memory, ActionRule rule,
                                    EvaluationRequest request);

/* Adds to a counting Memory what evaluating by this rule needs. */
void policy_session_reserve_evaluation(const PolicySession *session, Memory *counter,
                                       ActionRule rule);

/* Creates a trainer and an evaluator with a counting Memory, to measure them. */
void policy_session_reserve_training(const PolicySession *session, Memory *counter,
                                     PolicyKind kind);

/* The estimated work of training one policy, and of evaluating `policies` policies. */
Work policy_session_training_work(const PolicySession *session, PolicyKind kind);
Work policy_session_evaluation_work(const PolicySession *session, int policies);

/* Of `episodes` episodes by lookahead, apart from their bounds. */
Work policy_session_lookahead_work(const PolicySession *session, int episodes);

/* The resources that `train` needs. */
ResourceRequest policy_session_training_request(const PolicySession *session);

/* An EvaluatorProgress whose context is a Progress. It stops the work if that is requested. */
Status policy_session_on_progress(void *progress, int done, int total);

/* Collective. Estimates a policy's or a baseline's value from fresh episodes. The
 * result's arrays live in `arena`. */
Status policy_session_evaluate(const PolicySession *session, Arena *arena, ActionRule rule,
                               EvaluationRequest request, PolicyEvaluation *evaluation);

#endif
