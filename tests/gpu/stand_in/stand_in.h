/* A stand-in for the CUDA driver, NVRTC, cuBLAS and NCCL, for tests only. It runs Nestor's real
 * host code and real kernels on the CPU, and is stricter than a GPU. It shows logic, never speed.
 *
 *   STAND_IN_GPUS        how many the node has; default 0. CUDA_VISIBLE_DEVICES applies
 *   STAND_IN_DRIVER      the CUDA version of the driver; default 13000
 *   STAND_IN_MEMORY      bytes on each; default 4e9
 *   STAND_IN_PROCESSORS  the multiprocessors that each claims; default 1
 *   STAND_IN_FP64_RATIO  how many times slower it claims to be in double precision; default 2
 *   STAND_IN_FAIL_AFTER  GPU 0 fails after this many kernels
 *   STAND_IN_WRONG_GPU   on this GPU, logarithms are 10% too large
 *   STAND_IN_PAUSE_AFTER GPU 1 takes STAND_IN_PAUSE seconds longer over the kernel after this many
 *   STAND_IN_NCCL_FAULT  on rank 1: "refuse" (the call fails), "error" (it fails later) or "hang";
 *                        with "stuck" added, ncclCommAbort hangs too
 *   STAND_IN_NCCL_AFTER  that fault comes after this many operations; by default, in NCCL's start
 *   STAND_IN_UNWATCHED   if 1, kernels' loads and stores are not checked, and run faster
 *   STAND_IN_UNLOADABLE  NVRTC makes images for this architecture, as sm_80, that no GPU loads
 *   STAND_IN_EDIT        a sed script to apply to the kernels' sources
 *   STAND_IN_LOG         a file, to which each process adds a line of JSON counts */
#ifndef STAND_IN_H
#define STAND_IN_H

#include "gpu/api.h"
#include "kernel/lanes.h"

#include <stdint.h>

#pragma GCC visibility push(default)
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments make a declaration
#define DECLARE_CALL(Result, name, ...) Result name(__VA_ARGS__);
GPU_CALLS(DECLARE_CALL)
#pragma GCC visibility pop

#define EXPORTED __attribute__((visibility("default")))

enum { WARP = 32, MAX_THREADS = NK_MAX_TEAM_SIZE, LAUNCH_FAILED = 719 };

/* driver.c */

double env_number(const char *name, double default_value);

/* Ends the program if the host code has broken a rule of the libraries. */
#define REQUIRE(rule) ((rule) ? (void)0 : require_failed(__func__, #rule))
void require_failed(const char *call, const char *rule) __attribute__((noreturn));

typedef struct {
    int gpu;   /* the current context's device, as the node numbers it, or -1 */
    int links; /* NCCL communicators that are open */
    long kernels, products, graph_launches, waits, reductions, sends;
} Counts;
extern Counts counts;

/* memory.c: device memory, which the host cannot touch. */

enum { DEVICE_SPAN = 2000 << 20 };
extern char *device_base;
bool memory_is_live(const void *address, size_t bytes);

/* Address space that costs nothing until it is touched. */
void *zeroed_pages(size_t bytes);

/* Allows or forbids this process's loads and stores in device memory. */
void memory_expose(bool exposed);

/* stream.c: work is queued in a stream, and runs only when the host waits for it. */

typedef struct StreamTask {
    bool (*run)(const struct StreamTask *); /* false if the device has failed */
    void *memory[3];
    size_t number[8];
} StreamTask;

CUresult stream_add(CUstream stream, StreamTask task);
bool stream_any_busy(void);

/* nccl.c */

/* Whether an NCCL operation on the stream is still in progress. Completes those that have ended. */
bool nccl_is_busy(void);

/* threads.c: a fibre for each CUDA thread. */

struct CUfunc_st {
    void (*entry)(const void *args, int tasks, int teams);
    const char *name;
    const char *file;
    char *image, *image_end; /* where the module's constants and shared memory are */
};

typedef struct {
    CUfunction function;
    const void *args;
    int tasks, teams;
    unsigned blocks, width, height;
} Grid;

/* Runs a kernel launch. Returns false after a fault, which it has described on stderr. */
bool threads_run(const Grid *grid);

/* The CUDA thread that is running. Times come from a logical clock that ticks at every barrier. */
typedef struct {
    const Grid *grid;
    uint32_t id, block_first; /* indices in the grid: its own, and its block's first thread's */
    uint32_t now, launch_time, block_barrier_time, warp_barrier_time;
    char *stack, *stack_end;
} RunningThread;
extern RunningThread running;

/* Ends the launch. `code` is where in the kernel it went wrong. */
void threads_fault(const char *what, const void *code) __attribute__((noreturn));

#endif
