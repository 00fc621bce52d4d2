/* Refuses a launch whose tasks would not work as the ranks of one run. */
#ifndef DRIVER_LAUNCH_H
#define DRIVER_LAUNCH_H

#include "driver/options.h"

/* Collective. Where tasks that MPI has not joined all refuse, only the first has a message. */
Status launch_check(Arena *arena, const Options *options);

#endif
