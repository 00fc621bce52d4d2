/* The state of a library context that all layers share, and the way out of a call that cannot go
 * on.
 *
 * Each public function binds its context to the calling thread until it returns, and the CPU back
 * end binds it to its workers. So errors, logging and communication need no extra argument, and
 * nothing is left in the thread between calls. */
#ifndef BASE_CONTEXT_H
#define BASE_CONTEXT_H

#include "base/error.h"
#include "kernel/model/watch_args.h"

#include <stdatomic.h>

typedef struct {
    NestorSetup setup;
    int rank, ranks;     /* as comm/comm.h gives them */
    struct Comm *comm;   /* private to comm/comm.c */
    struct Meter *meter; /* private to comm/meter.c */

    /* The fields below describe the call in progress. */
    const char *command;    /* such as "fit" */
    const char *model_path; /* for the message after a crash; NULL until a model has been read */
    double started;         /* by clock_seconds */
    bool resumable;         /* a run loop is saving checkpoints */
    bool cancelled;         /* by an interruption outside a run loop */
    double next_poll;       /* when to ask about such an interruption again */
    atomic_bool crashing;   /* some thread is finding out where the model crashed */
    atomic_bool abandoned;  /* context_abandon has been called */
    char last_note[1024];
    char error[ERROR_CAPACITY];
} Context;

/* What the library keeps for each thread. */
typedef struct {
    Context *context;
    struct RecoveryPoint *recovery; /* the innermost context_run or context_try */
    bool started;                   /* setup.start_thread has been called */
    NkWatch watch;
    unsigned long call_at_tick; /* watch.calls at the last tick of the caller's timer */
    double call_first_seen;     /* the CPU time of the first tick in that call */
} ThreadState;

/* Exported, so that the PDE and GPU modules share the library's copy. It is not public. */
__attribute__((visibility("default"), const)) ThreadState *nestor_private_thread_state(void);

static inline Context *context_current(void) {
    return nestor_private_thread_state()->context;
}

/* Calls `work` with `context` bound to this thread. Returns false if it called context_abandon. */
bool context_run(Context *context, void (*work)(void *argument), void *argument);

/* Jumps out of the innermost context_run. It is for failures that cannot be returned as a Status or
 * agreed with other ranks, so the error must have been recorded. Scratch arenas leak. */
void context_abandon(void) __attribute__((noreturn));

/* Calls `work`, and returns false if it crashes or hangs. It is for running a model on inputs that
 * the model is not required to handle, and relies on nestor_handle_signal. */
bool context_try(void (*work)(void *argument), void *argument);

/* For a signal handler. If the thread is inside context_try, makes that call return false. */
void context_fail_try(void);

/* The calling thread's record of the block that it is in. A thread calls this before any model. */
NkWatch *context_watch(void);

void context_notify(NestorEvent event);

/* Seconds on a monotonic clock. */
double clock_seconds(void);

#endif
