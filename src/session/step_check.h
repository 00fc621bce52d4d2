/* Whether the answer on data would be another at half the time step. If so, a step that Nestor
 * chose is refused, and one that the user gave as a number gets a warning. Collective. */
#ifndef SESSION_STEP_CHECK_H
#define SESSION_STEP_CHECK_H

#include "session/inference_session.h"
#include "smc/fit/fit.h"
#include "smc/fit/score.h"
#include "smc/fit/step_error.h"

/* The kernels that the check may need, beside a filter's own. */
unsigned step_check_kernels(const Run *run);

/* Before the filter or the smoother runs. */
Status step_check_tracking(InferenceSession *session, FilterRunPlan plan);

/* These two come after the method has concluded. A refusal removes its checkpoint. */
Status step_check_fit(InferenceSession *session, const Fit *fit);
Status step_check_score(InferenceSession *session, const Score *score);

#endif
