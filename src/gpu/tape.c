#include "gpu/tape.h"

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
    uint64_t last_used; /* Tape.clock at its last use */
} CachedGraph;

struct Tape {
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
    Tape *tape = resource;
    for (int i = 0; i < GRAPH_CACHE_SIZE; i++)
        evict(&tape->cache[i]);
}

Tape *tape_create(Arena *arena, Device *device) {
    Tape *tape = ARENA_NEW(arena, Tape, 1);
    tape->device = device;
    tape->device_arguments = device_allocate(device, arena, ARGUMENT_BYTES);
    arena_defer(arena, evict_all, tape);
    return tape;
}

static Operation *append(Tape *tape, OperationKind kind, size_t args_bytes) {
    if (tape->count == MAX_OPERATIONS || tape->used + args_bytes > ARGUMENT_BYTES)
        tape_flush(tape);
    Operation *operation = memset(&tape->operation[tape->count++], 0, sizeof *operation);
    operation->kind = kind;
    return operation;
}

void tape_zero(Tape *tape, void *memory, size_t bytes) {
    if (bytes == 0)
        return;
    Operation *operation = append(tape, ZERO, 0);
    operation->memory = memory;
    operation->bytes = bytes;
}

void tape_multiply(Tape *tape, const Product *product) {
    Product *copy = &append(tape, MULTIPLY, 0)->product;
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

void tape_launch(Tape *tape, Launch launch, const void *args, size_t args_bytes) {
    if (launch.tasks == 0)
        return;
    Operation *operation = append(tape, LAUNCH, args_bytes);
    operation->memory = tape->device_arguments + tape->used;
    operation->launch.function = launch.function;
    operation->launch.tasks = launch.tasks;
    operation->launch.teams = launch.teams;
    operation->launch.team_size = launch.team_size;
    memcpy(tape->arguments + tape->used, args, args_bytes);
    tape->used += (args_bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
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

static void issue_all(const Tape *tape) {
    Device *device = tape->device;
    for (const Operation *next = tape->operation; next < tape->operation + tape->count; next++) {
        if (next->kind == ZERO)
            CUDA(device, cuMemsetD8Async, (CUdeviceptr)next->memory, 0, next->bytes,
                 device->stream);
        else if (next->kind == MULTIPLY)
            issue_product(device, &next->product);
        else
            issue_launch(device, next->launch, next->memory);
    }
}

static CUgraphExec capture(const Tape *tape) {
    Device *device = tape->device;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    if (!CUDA(device, cuStreamBeginCapture_v2, device->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL))
        return NULL;
    issue_all(tape);
    /* A capture must be ended even if it has failed. */
    device_check_cuda(device, "cuStreamEndCapture", api.cuStreamEndCapture(device->stream, &graph));
    CUDA(device, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        api.cuGraphDestroy(graph);
    return executable;
}

/* Returns NULL the first time that a list occurs. That direct run also has the libraries load what
 * the list needs, which they should not do during a capture. */
static CUgraphExec graph_for(Tape *tape) {
    XXH128_hash_t hash = XXH3_128bits(tape->operation, (size_t)tape->count * sizeof(Operation));
    CachedGraph *oldest = tape->cache;
    for (CachedGraph *entry = tape->cache; entry < tape->cache + GRAPH_CACHE_SIZE; entry++) {
        if (XXH128_isEqual(entry->hash, hash)) {
            entry->last_used = ++tape->clock;
            entry->graph = entry->graph ? entry->graph : capture(tape);
            return entry->graph;
        }
        oldest = entry->last_used < oldest->last_used ? entry : oldest;
    }
    evict(oldest);
    *oldest = (CachedGraph){hash, NULL, ++tape->clock};
    return NULL;
}

void tape_flush(Tape *tape) {
    Device *device = tape->device;
    if (tape->count == 0)
        return;
    CUgraphExec graph = tape->count >= MIN_GRAPH_OPERATIONS ? graph_for(tape) : NULL;
    if (tape->used > 0)
        CUDA(device, cuMemcpyHtoDAsync_v2, (CUdeviceptr)tape->device_arguments, tape->arguments,
             tape->used, device->stream);
    if (graph)
        CUDA(device, cuGraphLaunch, graph, device->stream);
    else
        issue_all(tape);
    CUDA(device, cuStreamSynchronize, device->stream);
    tape->count = 0;
    tape->used = 0;
}
