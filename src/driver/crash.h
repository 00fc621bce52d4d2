/* The signal handlers and timers through which the library learns that a model has crashed, or that
 * a call of a block never returns. The Python package uses them too. */
#ifndef DRIVER_CRASH_H
#define DRIVER_CRASH_H

#include <stdbool.h>

/* Call it once, after MPI has installed its own handlers, which still get any crash outside the
 * model. Returns false, and does nothing, if NESTOR_BLOCK_TIMEOUT is not from 0.1 to 1e9. */
bool crash_install_handlers(void);

/* For NestorSetup.start_thread. Gives the thread a timer, and a stack for the handlers. */
void crash_start_thread(void);

#endif
