/* Helpers that the parts of `check` share. */
#ifndef SESSION_COMMANDS_CHECK_REPORT_H
#define SESSION_COMMANDS_CHECK_REPORT_H

#include "session/summary.h"

/* Collective. With --target, builds the run's kernels for that hardware, to leave them in the
 * cache. */
Status compile_for_target(Summary *summary, const Run *run);

/* Records whether a method is supported, in the JSON object only. `refusal` is NULL if it is. */
void record_support(Summary *summary, const char *method, const char *refusal);

/* Reports a method as supported (STATUS_OK) or not (STATUS_BAD_INPUT), and returns STATUS_OK. Any
 * other status is returned unreported. */
Status report_support(Summary *summary, const char *method, Status status);

void report_vectorised(Summary *summary, const Run *run);

/* Collective, after run_read. Reports which commands and methods on data the model supports. It
 * changes only the run's back end. */
Status check_data(Summary *summary, Run *run);

#endif
