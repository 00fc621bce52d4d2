/* Alone in its file, so that a module which links its own copy of the engine does not get a second
 * one. */
#include "base/context.h"

ThreadState *nestor_private_thread_state(void) {
    static _Thread_local ThreadState state;
    return &state;
}
