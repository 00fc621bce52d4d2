/* Each thread's record of the model block that it is running, so that a crash or an endless loop
 * can be traced to it. kernel/model/watch_args.h has the compiled model's side. */
#ifndef BASE_WATCH_H
#define BASE_WATCH_H

#include "kernel/model/watch_args.h"

/* The calling thread's record. Every thread calls this before it runs a model. */
NkWatch *watch_this_thread(void);

/* Has each thread call `prepare` once, before it next runs a model. */
void watch_prepare_threads(void (*prepare)(void));

/* Calls `work`, and returns false if it crashes or hangs. It is for running a model on inputs that
 * the model is not required to handle. */
bool watch_try(void (*work)(void *context), void *context);

/* For a signal handler. If the thread is inside watch_try, makes that call return false. */
void watch_abort_try(void);

/* The calling thread's record, without running `prepare`, so that a signal handler may call it. */
const NkWatch *watch_peek(void);

#endif
