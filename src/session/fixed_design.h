/* Finds the best fixed design. All functions are collective. */
#ifndef SESSION_FIXED_DESIGN_H
#define SESSION_FIXED_DESIGN_H

#include "session/policy_session.h"

/* Trains a static policy for `share` of the iterations. With an `output`, the training is
 * checkpointed beside it. */
Status fixed_design_train(const PolicySession *session, double share, const char *output,
                          const Policy **policy);

/* Replaces a trained design by one from coordinate exchange, if the model admits that and pilot
 * episodes find it better. */
Status fixed_design_refine(const PolicySession *session, const Policy **policy);

#endif
