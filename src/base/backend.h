/* The interface through which methods use the CPU or a GPU.
 *
 * A rank's islands are cut into batches, and each batch is given to a worker. The CPU has a worker
 * for each thread and one island in a batch, so that it stays in cache. A device that needs wide
 * launches has one worker and many islands in a batch. A method calls kernels and matrix products
 * on the batch, and touches device memory only by upload and download. Work is done in order, but
 * may be deferred until its result is needed. */
#ifndef BASE_BACKEND_H
#define BASE_BACKEND_H

#include "base/arena.h"
#include "base/error.h"
#include "kernel/catalogue.h"

typedef enum {
#define KERNEL_ID(name, ...) KERNEL_##name,
    NK_KERNELS(KERNEL_ID)
#undef KERNEL_ID
        KERNEL_COUNT
} Kernel;

/* A dense row-major matrix, or with `transposed` the transpose of one. */
typedef struct {
    const float *values;
    bool transposed;
} Operand;

/* result[rows][columns] = left[rows][inner] right[inner][columns], or += with `accumulate`. */
typedef struct {
    int rows, columns, inner;
    Operand left, right;
    float *result;
    bool accumulate;
} Product;

typedef enum { REDUCE_MAX_DOUBLE, REDUCE_SUM_INT64 } Reduction;

/* A send or a receive of device memory, to or from rank `peer`. */
typedef struct {
    int peer;
    bool is_send;
    void *device;
    size_t bytes;
} Message;

typedef void (*BatchWork)(void *context, int worker, int batch);

typedef struct Backend Backend;
struct Backend {
    const char *name;
    const char *hardware; /* a GPU's name; NULL on the CPU */
    int workers;
    int rows_per_batch;   /* the target; a batch always holds at least one island */
    int rows_per_product; /* the rows that a matrix product over several steps should cover */
    /* Limit on the scratch of a kernel's teams; one team always gets what it needs. */
    double scratch_bytes;

    /* The device memory that this rank can still allocate. NULL if device memory is host memory. */
    double (*free_bytes)(const Backend *);

    /* Zeroed device memory that lives as long as the arena. */
    void *(*allocate)(const Backend *, Arena *, size_t count, size_t size);
    void (*zero)(const Backend *, void *device, size_t bytes);
    void (*upload)(const Backend *, void *device, const void *host, size_t bytes);
    void (*download)(const Backend *, void *host, const void *device, size_t bytes);

    /* Calls `work` once for each batch, on workers numbered below min(workers, batches). */
    void (*run)(const Backend *, int batches, BatchWork work, void *context);
    void (*launch)(const Backend *, Kernel, const void *args);
    void (*multiply)(const Backend *, const Product *);

    /* Waits for all work, and reports any failure of the device. A failed device does no more work,
     * and its downloads give zeros. */
    Status (*finish)(const Backend *);

    /* All-reduce and point-to-point exchange, for comm/link.h. NULL if the ranks' devices cannot
     * communicate directly. */
    void (*reduce)(const Backend *, void *device, int count, Reduction);
    void (*exchange)(const Backend *, const Message *, int count);
};

/* Backend.run for a back end with one worker. */
static inline void run_batches_serially(const Backend *backend, int batches, BatchWork work,
                                        void *context) {
    (void)backend;
    for (int batch = 0; batch < batches; batch++)
        work(context, 0, batch);
}

/* Defines launch_NAME(backend, &args) for each kernel, so that the arguments' type is checked. */
#define KERNEL_LAUNCHER(name, Args, ...)                                                           \
    static inline void launch_##name(const Backend *backend, const Args *args) {                   \
        backend->launch(backend, KERNEL_##name, args);                                             \
    }
NK_KERNELS(KERNEL_LAUNCHER)
#undef KERNEL_LAUNCHER

#endif
