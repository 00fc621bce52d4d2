#include "cpu/cpu.h"

#include "base/context.h"
#include "cpu/fixed_kernels.h"
#include "cpu/tiled_product.h"

#include <cblas.h>
#include <dlfcn.h>
#include <omp.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

/* Enough rows for efficient matrix products, and few enough that their gradients stay in cache. */
enum { ROWS_IN_CACHE = 64 };

typedef struct {
    Backend interface;
    void (*kernel[KERNEL_COUNT])(const void *);
} CpuBackend;

static void *allocate(const Backend *backend, Arena *arena, size_t count, size_t size) {
    (void)backend;
    return arena_alloc(arena, count, size);
}

static void zero(const Backend *backend, void *device, size_t bytes) {
    (void)backend;
    memset(device, 0, bytes);
}

static void copy(const Backend *backend, void *to, const void *from, size_t bytes) {
    (void)backend;
    memcpy(to, from, bytes);
}

typedef struct {
    BatchWork work;
    void *argument;
    int worker, batch;
} Task;

static void run_task(void *argument) {
    const Task *task = argument;
    task->work(task->argument, task->worker, task->batch);
}

/* The batches that one worker starts on. They are the same at each call, so their data are still in
 * its core's cache. */
typedef struct {
    alignas(64) atomic_int next;
    int end;
} Share;

/* Runs the worker's own share, and then steals what is left of the others. No thread may jump out
 * of a parallel region, so each task has a recovery point of its own. */
static void run_shares(Context *context, Task task, Share *shares, int workers) {
    for (int i = 0; i < workers; i++) {
        Share *share = &shares[(task.worker + i) % workers];
        while (!context->abandoned && share->next < share->end &&
               (task.batch = share->next++) < share->end)
            context_run(context, run_task, &task);
    }
}

static void run(const Backend *backend, int batches, BatchWork work, void *argument) {
    int workers = MIN(batches, backend->workers);
    if (workers <= 1) {
        run_batches_serially(backend, batches, work, argument);
        return;
    }
    Share shares[workers];
    for (int i = 0; i < workers; i++) {
        atomic_init(&shares[i].next, (int)((int64_t)batches * i / workers));
        shares[i].end = (int)((int64_t)batches * (i + 1) / workers);
    }
    Context *context = context_current();
    /* The team keeps its size, since libgomp would end the spare threads and later start others. */
#pragma omp parallel num_threads(backend->workers)
    if (omp_get_thread_num() < workers)
        run_shares(context, (Task){work, argument, omp_get_thread_num(), 0}, shares, workers);
    if (context->abandoned)
        context_abandon();
}

static void launch(const Backend *backend, Kernel kernel, const void *args) {
    context_watch();
    ((const CpuBackend *)backend)->kernel[kernel](args);
}

static void multiply(const Backend *backend, const Product *product) {
    (void)backend;
    if (tiled_product(product))
        return;
    Operand left = product->left;
    Operand right = product->right;
    /* OpenBLAS zeroes the result several times more slowly than memset. */
    if (!product->accumulate)
        memset(product->result, 0,
               (size_t)product->rows * (size_t)product->columns * sizeof(float));
    cblas_sgemm(CblasRowMajor, left.transposed ? CblasTrans : CblasNoTrans,
                right.transposed ? CblasTrans : CblasNoTrans, product->rows, product->columns,
                product->inner, 1, left.values, left.transposed ? product->rows : product->inner,
                right.values, right.transposed ? product->inner : product->columns, 1,
                product->result, product->columns);
}

static Status finish(const Backend *backend) {
    (void)backend;
    return STATUS_OK;
}

Backend *cpu_backend_create(Arena *arena, int threads) {
    /* Nestor runs one thread for each island, so each matrix product must be single-threaded. */
    openblas_set_num_threads(1);
    CpuBackend *cpu = ARENA_NEW(arena, CpuBackend, 1);
    cpu->interface = (Backend){.name = "cpu",
                               .workers = threads,
                               .rows_per_product = ROWS_IN_CACHE,
                               .allocate = allocate,
                               .zero = zero,
                               .upload = copy,
                               .download = copy,
                               .run = run,
                               .launch = launch,
                               .multiply = multiply,
                               .finish = finish};
#define SET_FIXED(name, ...) cpu->kernel[KERNEL_##name] = cpu_##name;
    NK_FIXED_KERNELS(SET_FIXED)
    NK_SCAN_KERNELS(SET_FIXED)
    return &cpu->interface;
}

void cpu_backend_attach(Backend *backend, void *library) {
    CpuBackend *cpu = (CpuBackend *)backend;
#define SET_FROM_MODEL(name, ...)                                                                  \
    cpu->kernel[KERNEL_##name] = (void (*)(const void *))dlsym(library, "nk_cpu_" #name);
    NK_MODEL_KERNELS(SET_FROM_MODEL)
}

static void restore_blas_threads(void *threads) {
    openblas_set_num_threads(*(const int *)threads);
}

void cpu_keep_blas_threads(Arena *arena) {
    int *threads = ARENA_NEW(arena, int, 1);
    *threads = openblas_get_num_threads();
    arena_defer(arena, restore_blas_threads, threads);
}

const char *cpu_blas_name(void) {
    return openblas_get_config();
}
