/* Builds the plan of each command on data. All functions are collective. */
#ifndef SESSION_INFERENCE_PLANS_H
#define SESSION_INFERENCE_PLANS_H

#include "session/inference_session.h"
#include "smc/filter/filter_run.h"
#include "smc/fit/fit.h"
#include "smc/fit/score.h"

/* Each takes a session straight from run_read. It binds and starts the session, refuses what the
 * model does not support, and fills in the default settings. session->planned then refers to *plan.
 */
Status plan_filter(InferenceSession *session, FilterRunPlan *plan);
Status plan_smooth(InferenceSession *session, FilterRunPlan *plan);
Status plan_fit(InferenceSession *session, FitPlan *plan);
Status plan_score(InferenceSession *session, ScorePlan *plan);

/* The rest of plan_filter, for a session that has been bound. */
Status plan_bound_filter(InferenceSession *session, unsigned more_kernels, FilterRunPlan *plan);

/* If no parameter has a prior, makes all of them unknown. Then gives each unknown a normal prior
 * about its value, whose transform is the identity, so that it varies in its own units. */
Status plan_vary_parameters(InferenceSession *session);

/* The method that fit.method names, or else the general sampler for this kind of model. */
const FitMethod *plan_fit_method(const Run *run);

/* Refuses priors, starting values or a priors_from that do not suit `method`, for a PDE too. */
Status plan_require_priors(const Run *run, const FitMethod *method);

#endif
