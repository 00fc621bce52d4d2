/* Checks every load and store of the kernels, through the calls that GCC adds for
 * -fsanitize=thread. Each must be in bounds, and a barrier must lie between two threads' accesses
 * to a word unless both read it or both are atomic. Races are found whichever thread ran first. */
#include "stand_in.h"

enum { WORD = 4, IMAGE_SPAN = 64 << 20 };

typedef enum { PLAIN_READ, PLAIN_WRITE, ATOMIC_READ, ATOMIC_WRITE } AccessKind;

typedef struct {
    uint32_t time; /* 0 if there has been no access */
    uint32_t thread : 31, atomic : 1;
} Access;

/* The last accesses to a word. Two reads are kept, so that a writer's own read cannot hide another
 * thread's. */
typedef struct {
    Access write, read[2];
} History;

static bool ordered_before(Access access, bool shared) {
    uint32_t in_block = access.thread - running.block_first;
    if (access.time < running.launch_time || access.thread == running.id)
        return true;
    /* Another block has its own shared memory. */
    if (in_block >= running.grid->width * running.grid->height)
        return shared;
    return access.time < running.block_barrier_time ||
           (access.thread / WARP == running.id / WARP && access.time < running.warp_barrier_time);
}

static bool races(Access earlier, Access current, bool shared) {
    return !ordered_before(earlier, shared) && !(earlier.atomic && current.atomic);
}

static void record_access(History *history, AccessKind kind, bool shared, const void *code) {
    Access current = {running.now, running.id, kind >= ATOMIC_READ};
    bool writing = kind == PLAIN_WRITE || kind == ATOMIC_WRITE;
    if (races(history->write, current, shared))
        threads_fault("a race with an earlier write", code);
    if (!writing) {
        history->read[!ordered_before(history->read[0], shared)] = current;
        return;
    }
    if (races(history->read[0], current, shared) || races(history->read[1], current, shared))
        threads_fault("a race with an earlier read", code);
    history->write = current;
}

static void check_access(const void *address, size_t bytes, AccessKind kind, const void *code) {
    static History *on_device, *in_image;
    const char *first = address;
    if (!running.grid || (first >= running.stack && first < running.stack_end)) {
        if (kind == ATOMIC_WRITE)
            threads_fault("an atomic operation on a thread's own memory", code);
        return;
    }
    if (!on_device) {
        on_device = zeroed_pages(DEVICE_SPAN / WORD * sizeof(History));
        in_image = zeroed_pages(IMAGE_SPAN / WORD * sizeof(History));
    }
    CUfunction function = running.grid->function;
    bool shared = first >= function->image && first < function->image_end;
    if (!shared && !memory_is_live(address, bytes))
        threads_fault(kind == PLAIN_READ ? "a read out of range" : "a write out of range", code);
    if (bytes <= sizeof(double) && (uintptr_t)address % (bytes & -bytes) != 0)
        threads_fault("a misaligned address", code);
    size_t offset = (size_t)(first - (shared ? function->image : device_base));
    History *history = shared ? in_image : on_device;
    for (size_t word = offset / WORD; word <= (offset + bytes - 1) / WORD; word++)
        record_access(&history[word], kind, shared, code);
}

#define HOOK(name, bytes, kind)                                                                    \
    EXPORTED void hook_##name(const void *address) __asm__("__tsan_" #name);                       \
    void hook_##name(const void *address) {                                                        \
        check_access(address, bytes, kind, __builtin_return_address(0));                           \
    }
#define HOOKS(bytes) HOOK(read##bytes, bytes, PLAIN_READ) HOOK(write##bytes, bytes, PLAIN_WRITE)
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
HOOK(volatile_read4, 4, ATOMIC_READ)

#define RANGE_HOOK(name, kind)                                                                     \
    EXPORTED void hook_##name(const void *address, size_t bytes) __asm__("__tsan_" #name);         \
    void hook_##name(const void *address, size_t bytes) {                                          \
        check_access(address, bytes, kind, __builtin_return_address(0));                           \
    }
RANGE_HOOK(read_range, PLAIN_READ)
RANGE_HOOK(write_range, PLAIN_WRITE)

EXPORTED void hook_init(void) __asm__("__tsan_init");
void hook_init(void) {
}

/* Called before an atomic operation, which needs nothing more as fibres take turns. */
EXPORTED void stand_in_atomic(const int *address) {
    check_access(address, sizeof *address, ATOMIC_WRITE, __builtin_return_address(0));
}
