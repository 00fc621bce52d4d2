/* Asks the context's callback whether to stop, and agrees on the answer with the other ranks. */
#ifndef COMM_INTERRUPTION_H
#define COMM_INTERRUPTION_H

#include "base/error.h"

/* Marks the start or the end of a stage that saves a checkpoint when it is interrupted. */
void interruption_set_resumable(bool resumable);

/* Collective, at a point from which the run can be resumed. Whether any rank wants to stop. */
bool interruption_requested(void);

/* Not collective, so pass its result to comm_agree. Outside a resumable stage, it returns
 * STATUS_STOPPED if the caller wants to stop although the work would be lost. It then does so for
 * the rest of the call, so that no fallback can turn the interruption into a result. */
Status interruption_poll(void);

#endif
