/* The one way that a method reaches hardware.
 *
 * A rank's islands are cut into batches, and each batch is given to a worker. The CPU has a worker
 * for each thread and one island in a batch, so that it stays in cache. A device that wants wide
 * launches has one worker and many islands in a batch. A method calls kernels and matrix products
 * on the batch, and touches device memory only by upload and download. */
#ifndef BASE_BACKEND_H
#define BASE_BACKEND_H

#include "base/arena.h"
#include "kernel/catalogue.h"

typedef enum {
#define KERNEL_ID(name, Args) KERNEL_##name,
    NK_MODEL_KERNELS(KERNEL_ID) NK_FIXED_KERNELS(KERNEL_ID)
#undef KERNEL_ID
        KERNEL_COUNT
} Kernel;

/* A dense row-major matrix, or with `transposed` the transpose of one. */
typedef struct {
    const float *values;
    bool transposed;
} Operand;

/* result[rows][columns] = left[rows][inner] right[inner][columns], added on if `accumulate`. */
typedef struct {
    int rows, columns, inner;
    Operand left, right;
    float *result;
    bool accumulate;
} Product;

typedef void (*BatchWork)(void *context, int worker, int batch);

typedef struct Backend Backend;
struct Backend {
    const char *name;
    int workers;
    int islands_per_batch;

    /* Zeroed device memory that lives as long as the arena. */
    void *(*allocate)(const Backend *, Arena *, size_t count, size_t size);
    void (*zero)(const Backend *, void *device, size_t bytes);
    void (*upload)(const Backend *, void *device, const void *host, size_t bytes);
    void (*download)(const Backend *, void *host, const void *device, size_t bytes);

    /* Calls `work` once for each batch, on workers numbered below min(workers, batches). */
    void (*run)(const Backend *, int batches, BatchWork work, void *context);
    void (*launch)(const Backend *, Kernel, const void *args);
    void (*multiply)(const Backend *, const Product *);
};

/* launch_NAME(backend, &args) for each kernel, so that the compiler checks the arguments' type. */
#define KERNEL_LAUNCHER(name, Args)                                                                \
    static inline void launch_##name(const Backend *backend, const Args *args) {                   \
        backend->launch(backend, KERNEL_##name, args);                                             \
    }
NK_MODEL_KERNELS(KERNEL_LAUNCHER)
NK_FIXED_KERNELS(KERNEL_LAUNCHER)
#undef KERNEL_LAUNCHER

#endif
