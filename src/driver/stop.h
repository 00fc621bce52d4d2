/* Requests to stop at the next safe point. */
#ifndef DRIVER_STOP_H
#define DRIVER_STOP_H

#include <stdbool.h>

/* SIGUSR1 is a request from now on. A scheduler may send it at any time, even before MPI starts. */
void stop_listen(void);

/* SIGTERM and SIGINT are requests only while there is work to save. Otherwise they end the program.
 * SIGTERM also ends it if no safe point comes within a short grace. */
void stop_on_termination(bool saving);

/* Collective. Whether any rank has had a request. */
bool stop_requested(void);

#endif
