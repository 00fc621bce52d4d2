/* From a run file that has been read to the plan of a command on data. Each binds and starts the
 * study, refuses what the model does not admit, and completes the settings. All are collective. */
#ifndef SESSION_INFERENCE_PLANS_H
#define SESSION_INFERENCE_PLANS_H

#include "session/inference_session.h"
#include "smc/filter/filter_run.h"
#include "smc/fit/fit.h"
#include "smc/fit/score.h"

Status plan_filter(InferenceSession *session, FilterRunPlan *plan);
Status plan_smooth(InferenceSession *session, FilterRunPlan *plan);
Status plan_fit(InferenceSession *session, FitPlan *plan);
Status plan_score(InferenceSession *session, ScorePlan *plan);

/* Refuses priors, starts and a priors_from that do not suit a fit by that method, of a PDE too. */
Status plan_require_priors(const Run *run, FitMethod method);

/* Creators, for those plans. */
void *create_tracking(Memory *memory, Inference *inference, const void *plan);
void *create_fit(Memory *memory, Inference *inference, const void *plan);
void *create_score(Memory *memory, Inference *inference, const void *plan);

#endif
