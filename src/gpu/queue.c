#include "gpu/queue.h"

#include <string.h>
#include <xxhash.h>

enum {
    MAX_OPERATIONS = 8192,
    ARGUMENT_BYTES = 2 << 20,
    ALIGNMENT = 16,
    MIN_GRAPH_OPERATIONS = 16,
    GRAPH_CACHE_SIZE = 512, /* interacting islands need a graph for each step */
    THREADS_IN_SHARED_BLOCK = 64
};

typedef enum { ZERO, MULTIPLY, LAUNCH } OperationKind;

/* An Operation is hashed as bytes, padding included, so it is cleared and then filled field by
 * field. */
typedef struct {
    OperationKind kind;
    void *memory; /* ZERO: what to clear. LAUNCH: the arguments */
    size_t bytes;
    Product product;
    Launch launch;
} Operation;

typedef struct {
    XXH128_hash_t hash;
    CUgraphExec graph;  /* NULL until the list of operations occurs again */
    uint64_t last_used; /* Queue.clock at its last use */
} CachedGraph;

struct Queue {
    Device *device;
    int count;
    Operation operation[MAX_OPERATIONS];
    size_t used; /* bytes of `arguments` */
    char arguments[ARGUMENT_BYTES];
    char *device_arguments;
    uint64_t clock;
    CachedGraph cache[GRAPH_CACHE_SIZE];
};

static void evict(CachedGraph *entry) {
    if (entry->graph)
        api.cuGraphExecDestroy(entry->graph);
    *entry = (CachedGraph){0};
}

static void evict_all(void *resource) {
    Queue *queue = resource;
    for (int i = 0; i < GRAPH_CACHE_SIZE; i++)
        evict(&queue->cache[i]);
}

Queue *queue_create(Arena *arena, Device *device) {
    Queue *queue = ARENA_NEW(arena, Queue, 1);
    queue->device = device;
    queue->device_arguments = device_allocate(device, arena, ARGUMENT_BYTES);
    arena_defer(arena, evict_all, queue);
    return queue;
}

static Operation *append(Queue *queue, OperationKind kind, size_t args_bytes) {
    if (queue->count == MAX_OPERATIONS || queue->used + args_bytes > ARGUMENT_BYTES)
        queue_flush(queue);
    Operation *operation = memset(&queue->operation[queue->count++], 0, sizeof *operation);
    operation->kind = kind;
    return operation;
}

void queue_zero(Queue *queue, void *memory, size_t bytes) {
    if (bytes == 0)
        return;
    Operation *operation = append(queue, ZERO, 0);
    operation->memory = memory;
    operation->bytes = bytes;
}

void queue_multiply(Queue *queue, const Product *product) {
    Product *copy = &append(queue, MULTIPLY, 0)->product;
    copy->rows = product->rows;
    copy->columns = product->columns;
    copy->inner = product->inner;
    copy->left.values = product->left.values;
    copy->left.transposed = product->left.transposed;
    copy->right.values = product->right.values;
    copy->right.transposed = product->right.transposed;
    copy->result = product->result;
    copy->accumulate = product->accumulate;
}

void queue_launch(Queue *queue, Launch launch, const void *args, size_t args_bytes) {
    if (launch.tasks == 0)
        return;
    Operation *operation = append(queue, LAUNCH, args_bytes);
    operation->memory = queue->device_arguments + queue->used;
    operation->launch.function = launch.function;
    operation->launch.tasks = launch.tasks;
    operation->launch.teams = launch.teams;
    operation->launch.team_size = launch.team_size;
    memcpy(queue->arguments + queue->used, args, args_bytes);
    queue->used += (args_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

/* cuBLAS is column-major, and so sees each of our matrices transposed: C' = B' A'. */
static void issue_product(Device *device, const Product *product) {
    static const float one = 1;
    static const float zero = 0;
    Operand left = product->left;
    Operand right = product->right;
    CUBLAS(device, cublasSgemm_v2, device->blas, right.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
           left.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, product->columns, product->rows,
           product->inner, &one, right.values, right.transposed ? product->inner : product->columns,
           left.values, left.transposed ? product->rows : product->inner,
           product->accumulate ? &one : &zero, product->result, product->columns);
}

/* The layout is the one that kernel/team_cuda.h expects. */
static void issue_launch(Device *device, Launch launch, void *args) {
    int teams_per_block =
        launch.team_size <= NK_WARP ? THREADS_IN_SHARED_BLOCK / launch.team_size : 1;
    void *parameters[] = {&args, &launch.tasks, &launch.teams};
    CUDA(device, cuLaunchKernel, launch.function,
         (launch.teams + teams_per_block - 1) / teams_per_block, 1, 1, launch.team_size,
         teams_per_block, 1, 0, device->stream, parameters, NULL);
}

static void issue_all(const Queue *queue) {
    Device *device = queue->device;
    for (const Operation *next = queue->operation; next < queue->operation + queue->count; next++) {
        if (next->kind == ZERO)
            CUDA(device, cuMemsetD8Async, (CUdeviceptr)next->memory, 0, next->bytes,
                 device->stream);
        else if (next->kind == MULTIPLY)
            issue_product(device, &next->product);
        else
            issue_launch(device, next->launch, next->memory);
    }
}

static CUgraphExec capture(const Queue *queue) {
    Device *device = queue->device;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    if (!CUDA(device, cuStreamBeginCapture_v2, device->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return NULL;
    issue_all(queue);
    /* A capture must be ended even if it has failed. */
    device_check_cuda(device, "cuStreamEndCapture", api.cuStreamEndCapture(device->stream, &graph));
    CUDA(device, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        api.cuGraphDestroy(graph);
    return executable;
}

/* Returns NULL the first time that a list occurs. That direct run also has the libraries load what
 * the list needs, which they should not do during a capture. */
static CUgraphExec graph_for(Queue *queue) {
    XXH128_hash_t hash = XXH3_128bits(queue->operation, (size_t)queue->count * sizeof(Operation));
    CachedGraph *oldest = queue->cache;
    for (CachedGraph *entry = queue->cache; entry < queue->cache + GRAPH_CACHE_SIZE; entry++) {
        if (XXH128_isEqual(entry->hash, hash)) {
            entry->last_used = ++queue->clock;
            entry->graph = entry->graph ? entry->graph : capture(queue);
            return entry->graph;
        }
        oldest = entry->last_used < oldest->last_used ? entry : oldest;
    }
    evict(oldest);
    *oldest = (CachedGraph){hash, NULL, ++queue->clock};
    return NULL;
}

void queue_flush(Queue *queue) {
    Device *device = queue->device;
    if (queue->count == 0)
        return;
    CUgraphExec graph = queue->count >= MIN_GRAPH_OPERATIONS ? graph_for(queue) : NULL;
    if (queue->used > 0)
        CUDA(device, cuMemcpyHtoDAsync_v2, (CUdeviceptr)queue->device_arguments, queue->arguments,
             queue->used, device->stream);
    if (graph)
        CUDA(device, cuGraphLaunch, graph, device->stream);
    else
        issue_all(queue);
    CUDA(device, cuStreamSynchronize, device->stream);
    queue->count = 0;
    queue->used = 0;
}
