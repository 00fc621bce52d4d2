/* Checks whether a result on data would change if the time step were halved. If so, a default step
 * is refused, and a step that the user gave as a number gets a warning. Collective. */
#ifndef SESSION_STEP_CHECK_H
#define SESSION_STEP_CHECK_H

#include "session/inference_session.h"
#include "smc/fit/fit.h"
#include "smc/fit/score.h"
#include "smc/fit/step_error.h"

/* The groups of kernels that the check may need, in addition to the filter's. */
unsigned step_check_kernels(const Run *run);

/* Call before the filter or the smoother runs. */
Status step_check_filter_run(InferenceSession *session, FilterRunPlan plan);

/* Call after fit_conclude or score_conclude. A refusal removes the run's checkpoint. */
Status step_check_fit(InferenceSession *session, const Fit *fit);
Status step_check_score(InferenceSession *session, const Score *score);

#endif
