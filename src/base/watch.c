#include "base/watch.h"

#include <setjmp.h>

static void (*prepare_thread)(void);
static _Thread_local bool prepared;
static _Thread_local NkWatch watch;
static _Thread_local sigjmp_buf *recovery_point;

NkWatch *watch_this_thread(void) {
    if (!prepared && prepare_thread) {
        prepared = true;
        prepare_thread();
    }
    return &watch;
}

void watch_prepare_threads(void (*prepare)(void)) {
    prepare_thread = prepare;
}

bool watch_try(void (*work)(void *context), void *context) {
    sigjmp_buf start;
    if (sigsetjmp(start, 1) != 0) {
        recovery_point = NULL;
        watch.block = NULL;
        return false;
    }
    recovery_point = &start;
    work(context);
    recovery_point = NULL;
    return true;
}

void watch_abort_try(void) {
    if (recovery_point)
        siglongjmp(*recovery_point, 1);
}

const NkWatch *watch_peek(void) {
    return &watch;
}
