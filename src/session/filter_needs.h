/* What each filter needs of a model. A refusal says why, and what would do instead. */
#ifndef SESSION_FILTER_NEEDS_H
#define SESSION_FILTER_NEEDS_H

#include "session/inference_session.h"

/* Binds filter.linear, if it is given. */
Status filter_method_bind_linear(Run *run);

/* What can be told from the declarations, and must be before the engine's kernels are compiled. */
Status filter_method_require_shape(const Run *run, FilterMethod engine, const char *key);

/* Collective. The rest, for a study that has started. */
Status filter_method_require_findings(const InferenceSession *session, FilterMethod engine);

/* Collective. Whether a command that has been bound is to take the Kalman filter by default: the
 * model is proved linear, it is not too wide, and nothing asks for particles. */
bool filter_method_defaults_to_kalman(InferenceSession *session);

/* When "auto" may be the Kalman filter. */
typedef enum {
    KALMAN_NEVER,
    KALMAN_IF_PROVED,
    KALMAN_UNLESS_REFUTED /* for a method with no other choice. It is then tested as it runs */
} KalmanUse;

/* Collective. Takes a choice of filter_names, and readies the inference for it. "auto" is the exact
 * engine where nothing random is hidden; then the Kalman filter, as `use` allows; and otherwise the
 * bootstrap filter. The advice is for a model that is not linear. */
Status filter_method_choose(InferenceSession *session, int choice, KalmanUse use,
                            const char *advice);

#endif
