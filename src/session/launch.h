/* Refuses a launch whose tasks would not work together as the ranks of one run. */
#ifndef SESSION_LAUNCH_H
#define SESSION_LAUNCH_H

#include "base/error.h"

/* Collective. A device of `auto` is replaced by any that another rank names. If MPI has not joined
 * the tasks, each of them fails, but only the first has a message. `abstention` is why this rank
 * runs no command, or NULL. */
Status launch_check(NestorOptions *options, const char *abstention);

#endif
