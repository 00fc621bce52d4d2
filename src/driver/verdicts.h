/* What the parts of `check` share. */
#ifndef DRIVER_VERDICTS_H
#define DRIVER_VERDICTS_H

#include "session/summary.h"

/* Collective. With --target, builds the job's kernels for that hardware, to leave them in the
 * cache. */
Status compile_for_target(Summary *summary, const Run *run);

/* Adds to the object alone. `refusal` is NULL for a method that is admitted. */
void record_method(Summary *summary, const char *method, const char *refusal);

/* A refusal is a finding. Any other failure is passed on. */
Status report_method(Summary *summary, const char *method, Status verdict);

void report_vectorised(Summary *summary, const Run *run);

/* Collective. The commands and methods on data, for a job that has just been read. It sets only the
 * job's back end. */
Status check_data(Summary *summary, Run *run);

#endif
