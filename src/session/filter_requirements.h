/* Holds a model to the needs in a filter's descriptor, and chooses the default filter. A refusal
 * gives the reason and an alternative. */
#ifndef SESSION_FILTER_REQUIREMENTS_H
#define SESSION_FILTER_REQUIREMENTS_H

#include "session/inference_session.h"

/* Resolves the names in filter.linear, if it is given, to the state elements that the
 * Rao-Blackwellised filter integrates out. */
Status filter_method_bind_linear(Run *run);

/* Checks the model's declarations and sizes. Call it before the method's kernels are compiled.
 * `key` is the setting that selected the method. */
Status filter_method_require_structure(const Run *run, const FilterMethod *method, const char *key);

/* Collective. Checks the model's capabilities, after inference_session_start. A refusal has the
 * method's advice only if `advises`. */
Status filter_method_require_capabilities(const InferenceSession *session,
                                          const FilterMethod *method, bool advises);

/* Collective, after inference_session_bind. Whether the default method is the Kalman filter: the
 * model is proved linear and Gaussian, its state is small enough, and no setting asks for
 * particles. */
bool filter_method_defaults_to_kalman(InferenceSession *session);

/* When the method "auto" may resolve to the Kalman filter. */
typedef enum {
    KALMAN_NEVER,
    KALMAN_IF_PROVED,
    /* For algorithms that need an exact likelihood; linearity is then tested at run time. */
    KALMAN_UNLESS_REFUTED
} KalmanUse;

/* Collective. Sets the inference's filter method to `choice`. NULL gives the exact likelihood if
 * the hidden state has no noise; otherwise the Kalman filter, if `kalman_use` allows; otherwise the
 * bootstrap filter. `advice` is added to the error when the Kalman filter is chosen for a nonlinear
 * model. */
Status filter_method_choose(InferenceSession *session, const FilterMethod *choice,
                            KalmanUse kalman_use, const char *advice);

#endif
