/* Binds a context of one rank to the main thread of each test's process. */
#include "base/context.h"
#include "comm/comm.h"

__attribute__((constructor)) static void bind_context(void) {
    static Context context = {.command = "train"};
    static Arena arena;
    nestor_private_thread_state()->context = &context;
    comm_open(&arena);
}
