/* The program's side of kernel/model/watch_args.h: each thread's record of the block that it is in.
 */
#ifndef BASE_WATCH_H
#define BASE_WATCH_H

#include "kernel/model/watch_args.h"

/* The calling thread's record. Every thread calls this before it runs a model. */
NkWatch *watch_this_thread(void);

/* Has each thread call `prepare` before it next runs a model, and never again. */
void watch_prepare_threads(void (*prepare)(void));

/* Calls `work`, and returns false if that crashes or never ends. It is for running a model in ways
 * that it need not survive. */
bool watch_attempt(void (*work)(void *context), void *context);

/* For a signal handler. Abandons the thread's attempt, if it is in one. */
void watch_abandon_attempt(void);

/* For a signal handler, as it prepares nothing. */
const NkWatch *watch_peek(void);

#endif
