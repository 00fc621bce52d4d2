/* The program's side of kernel/watch_args.h: each thread's record of the block that it is in. */
#ifndef BASE_WATCH_H
#define BASE_WATCH_H

#include "kernel/watch_args.h"

/* The calling thread's record. Every thread calls this before it runs a model. */
NkWatch *watch_this_thread(void);

/* Has each thread call `prepare` before it next runs a model, and never again. */
void watch_prepare_threads(void (*prepare)(void));

/* For a signal handler, as it prepares nothing. */
const NkWatch *watch_peek(void);

#endif
