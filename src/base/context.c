#include "base/context.h"

#include <setjmp.h>
#include <time.h>

typedef struct RecoveryPoint {
    sigjmp_buf target;
    bool is_try;
    struct RecoveryPoint *outer;
} RecoveryPoint;

static bool call_recoverably(void (*work)(void *), void *argument, bool is_try) {
    ThreadState *thread = nestor_private_thread_state();
    RecoveryPoint point;
    point.is_try = is_try;
    point.outer = thread->recovery;
    if (sigsetjmp(point.target, 0) != 0) {
        thread->recovery = point.outer;
        thread->watch.block = NULL;
        thread->watch.trap = (NkTrap){0};
        return false;
    }
    thread->recovery = &point;
    work(argument);
    thread->recovery = point.outer;
    return true;
}

bool context_run(Context *context, void (*work)(void *), void *argument) {
    ThreadState *thread = nestor_private_thread_state();
    Context *outer = thread->context;
    thread->context = context;
    bool returned = call_recoverably(work, argument, false);
    thread->context = outer;
    return returned;
}

void context_abandon(void) {
    RecoveryPoint *point = nestor_private_thread_state()->recovery;
    while (point && point->is_try)
        point = point->outer;
    /* Every public function that can get here has set a recovery point. */
    if (!point)
        __builtin_trap();
    context_current()->abandoned = true;
    siglongjmp(point->target, 1);
}

bool context_try(void (*work)(void *), void *argument) {
    return call_recoverably(work, argument, true);
}

void context_fail_try(void) {
    RecoveryPoint *point = nestor_private_thread_state()->recovery;
    if (point && point->is_try)
        siglongjmp(point->target, 1);
}

NkWatch *context_watch(void) {
    ThreadState *thread = nestor_private_thread_state();
    if (!thread->started && thread->context->setup.start_thread) {
        thread->started = true;
        thread->context->setup.start_thread();
    }
    return &thread->watch;
}

void context_notify(NestorEvent event) {
    const NestorSetup *setup = &context_current()->setup;
    if (setup->notify)
        setup->notify(setup->user, event);
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
