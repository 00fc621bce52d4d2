/* Refuses a launch whose tasks would not work together as the ranks of one run. */
#ifndef DRIVER_LAUNCH_H
#define DRIVER_LAUNCH_H

#include "driver/options.h"

/* Collective. If MPI has not joined the tasks, each of them fails, but only the first has a
 * message. */
Status launch_check(Arena *arena, const Options *options);

#endif
