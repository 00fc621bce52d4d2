#include "base/watch.h"

#include <setjmp.h>

static void (*prepare_thread)(void);
static _Thread_local bool prepared;
static _Thread_local NkWatch watch;
static _Thread_local sigjmp_buf *attempt;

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

bool watch_attempt(void (*work)(void *context), void *context) {
    sigjmp_buf start;
    if (sigsetjmp(start, 1) != 0) {
        attempt = NULL;
        watch.block = NULL;
        return false;
    }
    attempt = &start;
    work(context);
    attempt = NULL;
    return true;
}

void watch_abandon_attempt(void) {
    if (attempt)
        siglongjmp(*attempt, 1);
}

const NkWatch *watch_peek(void) {
    return &watch;
}
