/* Turns signals into requests to stop at the next point where a checkpoint can be saved. */
#ifndef DRIVER_STOP_H
#define DRIVER_STOP_H

#include <stdbool.h>

/* Makes SIGUSR1 a stop request. Call it first, since a scheduler may signal before MPI starts. */
void stop_listen(void);

/* With `saving`, SIGTERM and SIGINT are stop requests. Without it, they end the program. SIGTERM
 * also ends it if stop_requested is not called within a short grace period. */
void stop_on_termination(bool saving);

/* Collective. Whether any rank has received a stop request. */
bool stop_requested(void);

#endif
