/* Turns signals into requests to stop at the next point where a checkpoint can be saved. */
#ifndef DRIVER_STOP_H
#define DRIVER_STOP_H

#include <stdbool.h>

/* Makes SIGUSR1 a stop request. Call it first, since a scheduler may signal before MPI starts. */
void stop_listen(void);

/* With `saving`, SIGTERM and SIGINT are stop requests. Without it, they end the program. SIGTERM
 * also ends it if stop_acknowledge is not called within a short grace period. Only the process with
 * `reports` then says so. */
void stop_on_termination(bool saving, bool reports);

/* For NestorSetup.interrupted. */
bool stop_requested(void *user, bool resumable);

/* Call when all ranks have agreed to stop. It allows more time, for the checkpoint. */
void stop_acknowledge(void);

#endif
