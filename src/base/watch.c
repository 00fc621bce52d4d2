#include "base/watch.h"

static void (*prepare_thread)(void);
static _Thread_local bool prepared;
static _Thread_local NkWatch watch;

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

const NkWatch *watch_peek(void) {
    return &watch;
}
