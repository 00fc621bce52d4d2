/* Runs a grid, one block after another. Each thread is a fibre that runs until it must wait for its
 * warp or its block. It is a fault if threads wait at different barriers, or for a thread that has
 * ended. */
#include "stand_in.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { STACK_BYTES = 2 << 20 };

typedef enum { AT_SHUFFLE, AT_WARP_BARRIER, AT_BLOCK_BARRIER, ENDED } State;

/* swapcontext makes a system call, and the sanitizers take over longjmp. The compiler's own jumps
 * do neither. */
typedef void *Jump[5];

typedef struct {
    Jump jump;
    char *stack;
    const void *wait_address; /* in the kernel's code */
    State state;
    unsigned shuffles;
} Fibre;

typedef struct {
    unsigned x, y;
} Index;

EXPORTED Index threadIdx, blockIdx, blockDim;
RunningThread running;

static Fibre fibres[MAX_THREADS];
static unsigned current;
static Jump scheduler;
static bool faulted;
static uint32_t warp_barrier_time[MAX_THREADS / WARP];

__attribute__((noinline, noreturn)) static void jump_to(Jump jump) {
    __builtin_longjmp(jump, 1);
}

__attribute__((noinline)) static void yield(State state, const void *address) {
    fibres[current].state = state;
    fibres[current].wait_address = address;
    if (!__builtin_setjmp(fibres[current].jump))
        jump_to(scheduler);
}

static void fibre_main(void) {
    for (;;) {
        const Grid *grid = running.grid;
        grid->function->entry(grid->args, grid->tasks, grid->teams);
        yield(ENDED, NULL);
    }
}

__attribute__((noinline, noreturn)) static void start(Fibre *fibre) {
    static ucontext_t context;
    fibre->stack = running.stack = zeroed_pages(STACK_BYTES);
    running.stack_end = running.stack + STACK_BYTES;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = fibre->stack, .ss_size = STACK_BYTES};
    makecontext(&context, fibre_main, 0);
    setcontext(&context);
    require_failed(__func__, "a context");
}

__attribute__((noinline)) static void resume(unsigned thread) {
    current = thread;
    threadIdx = (Index){thread % blockDim.x, thread / blockDim.x};
    running.id = running.block_first + thread;
    running.warp_barrier_time = warp_barrier_time[thread / WARP];
    running.stack = fibres[thread].stack;
    running.stack_end = running.stack ? running.stack + STACK_BYTES : NULL;
    if (__builtin_setjmp(scheduler))
        return;
    if (!fibres[current].stack)
        start(&fibres[current]);
    jump_to(fibres[current].jump);
}

static void report_fault(const char *what, const void *code) {
    CUfunction function = running.grid->function;
    fprintf(stderr, "stand-in: %s, in %s, block %u, thread %u of %u x %u, at\n", what,
            function->name, blockIdx.x, current, blockDim.x, blockDim.y);
    char offset[32];
    snprintf(offset, sizeof offset, "%tx", (const char *)code - 1 - function->image);
    char *argv[] = {"addr2line", "-sipe", (char *)function->file, offset, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child = 0;
    if (posix_spawnp(&child, argv[0], &actions, NULL, argv, environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
    faulted = true;
}

void threads_fault(const char *what, const void *code) {
    report_fault(what, code);
    jump_to(scheduler);
}

/* Whether threads [first, end) all wait in the same state at the same address. If not, reports a
 * fault. */
static bool converged(unsigned first, unsigned end) {
    for (current = first; current < end; current++) {
        const Fibre *fibre = &fibres[current];
        if (fibre->state != fibres[first].state ||
            fibre->wait_address != fibres[first].wait_address) {
            report_fault("threads have parted ways",
                         fibre->wait_address ? fibre->wait_address : fibres[first].wait_address);
            return false;
        }
    }
    return true;
}

/* Runs a warp until it ends or reaches a barrier of the block. */
static void run_warp(unsigned first) {
    do {
        for (unsigned thread = first; thread < first + WARP && !faulted; thread++)
            resume(thread);
        if (faulted || !converged(first, first + WARP))
            return;
        if (fibres[first].state == AT_WARP_BARRIER)
            warp_barrier_time[first / WARP] = ++running.now;
    } while (fibres[first].state < AT_BLOCK_BARRIER);
}

static void run_block(unsigned threads) {
    for (unsigned thread = 0; thread < threads; thread++)
        fibres[thread].shuffles = 0;
    do {
        running.block_barrier_time = ++running.now;
        for (unsigned first = 0; first < threads && !faulted; first += WARP)
            run_warp(first);
    } while (!faulted && converged(0, threads) && fibres[0].state != ENDED);
}

bool threads_run(const Grid *grid) {
    running.grid = grid;
    running.launch_time = ++running.now;
    blockDim = (Index){grid->width, grid->height};
    /* Blocks run in reverse: a GPU promises no order, and the CPU back end runs forwards. */
    for (unsigned block = grid->blocks; block-- > 0 && !faulted;) {
        blockIdx.x = block;
        running.block_first = block * grid->width * grid->height;
        run_block(grid->width * grid->height);
    }
    running.grid = NULL;
    return !faulted;
}

EXPORTED void stand_in_sync_block(void) {
    yield(AT_BLOCK_BARRIER, __builtin_return_address(0));
}

EXPORTED void stand_in_sync_warp(void) {
    yield(AT_WARP_BARRIER, __builtin_return_address(0));
}

/* A lane outside the warp gives the thread its own value. As on a GPU, this orders no memory. */
EXPORTED double stand_in_shuffle(double value, int lane) {
    static double exchanged[2][MAX_THREADS];
    double *buffer = exchanged[fibres[current].shuffles++ % 2];
    buffer[current] = value;
    yield(AT_SHUFFLE, __builtin_return_address(0));
    return lane >= 0 && lane < WARP ? buffer[current / WARP * WARP + (unsigned)lane] : value;
}
