/* Ends the run with one message when a model crashes, or when a call of a block never returns. */
#ifndef DRIVER_CRASH_H
#define DRIVER_CRASH_H

#include "base/error.h"

/* Call after MPI has installed its own signal handlers, which still get any crash outside the
 * model. */
Status crash_install_handlers(const char *model_path);

#endif
