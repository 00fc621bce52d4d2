/* Streams and graphs, and the copies and launches that go into them. Nothing runs until the host
 * waits, so a result that is read too early is not there. */
#include "stand_in.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct CUgraph_st {
    size_t count, capacity;
    StreamTask *task;
};

struct CUstream_st {
    struct CUgraph_st waiting;
    CUgraph captured; /* while capturing */
};

static size_t total_waiting;
static bool failed;

static void append(CUgraph list, StreamTask task) {
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 64;
        StreamTask *grown = realloc(list->task, list->capacity * sizeof task);
        REQUIRE(grown);
        list->task = grown;
    }
    list->task[list->count++] = task;
}

CUresult stream_add(CUstream stream, StreamTask task) {
    REQUIRE(stream && "a stream of Nestor's own");
    append(stream->captured ? stream->captured : &stream->waiting, task);
    total_waiting += !stream->captured;
    return 0;
}

bool stream_any_busy(void) {
    return total_waiting > 0 && !failed;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    REQUIRE(counts.gpu >= 0 && flags == CU_STREAM_NON_BLOCKING);
    *stream = calloc(1, sizeof **stream);
    return 0;
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    REQUIRE(!stream->captured);
    free(stream->waiting.task);
    free(stream);
    return 0;
}

static CUresult run_waiting(CUstream stream) {
    REQUIRE(!stream->captured);
    memory_expose(true);
    for (size_t i = 0; i < stream->waiting.count && !failed; i++)
        failed = !stream->waiting.task[i].run(&stream->waiting.task[i]);
    memory_expose(false);
    total_waiting -= stream->waiting.count;
    stream->waiting.count = 0;
    return failed ? LAUNCH_FAILED : 0;
}

CUresult cuStreamSynchronize(CUstream stream) {
    counts.waits++;
    CUresult result = run_waiting(stream);
    REQUIRE(!nccl_is_busy() && "a deadline on any wait for NCCL");
    return result;
}

CUresult cuStreamQuery(CUstream stream) {
    CUresult result = run_waiting(stream);
    return result ? result : nccl_is_busy() ? CUDA_ERROR_NOT_READY : 0;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
    REQUIRE(!stream->captured && mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    stream->captured = calloc(1, sizeof *stream->captured);
    return 0;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    REQUIRE(stream->captured);
    *graph = stream->captured;
    stream->captured = NULL;
    return 0;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph, unsigned long long flags) {
    CUgraph copy = calloc(1, sizeof *copy);
    REQUIRE(copy && flags == 0);
    for (size_t i = 0; i < graph->count; i++)
        append(copy, graph->task[i]);
    *ready = (CUgraphExec)copy;
    return 0;
}

CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    CUgraph graph = (CUgraph)ready;
    counts.graph_launches++;
    for (size_t i = 0; i < graph->count; i++)
        stream_add(stream, graph->task[i]);
    return 0;
}

CUresult cuGraphDestroy(CUgraph graph) {
    free(graph->task);
    free(graph);
    return 0;
}

CUresult cuGraphExecDestroy(CUgraphExec ready) {
    return cuGraphDestroy((CUgraph)ready);
}

static char *pointer(CUdeviceptr device) {
    return device_base + (device - (CUdeviceptr)device_base);
}

static bool run_fill(const StreamTask *task) {
    REQUIRE(memory_is_live(task->memory[0], task->number[0]));
    return memset(task->memory[0], (int)task->number[1], task->number[0]);
}

CUresult cuMemsetD8Async(CUdeviceptr device, unsigned char value, size_t bytes, CUstream stream) {
    return stream_add(stream, (StreamTask){run_fill, {pointer(device)}, {bytes, value}});
}

static bool run_copy(const StreamTask *task) {
    return memcpy(task->memory[0], task->memory[1], task->number[0]);
}

/* Pageable host memory cannot be copied inside a graph. */
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr device, const void *host, size_t bytes, CUstream stream) {
    REQUIRE(!stream->captured && memory_is_live(pointer(device), bytes) &&
            !memory_is_live(host, 1));
    return stream_add(stream, (StreamTask){run_copy, {pointer(device), (void *)host}, {bytes}});
}

CUresult cuMemcpyDtoHAsync_v2(void *host, CUdeviceptr device, size_t bytes, CUstream stream) {
    REQUIRE(!stream->captured && memory_is_live(pointer(device), bytes) &&
            !memory_is_live(host, 1));
    return stream_add(stream, (StreamTask){run_copy, {host, pointer(device)}, {bytes}});
}

static bool run_kernel(const StreamTask *task) {
    const size_t *number = task->number;
    if ((double)counts.kernels == env_number("STAND_IN_PAUSE_AFTER", -1) && counts.gpu == 1)
        sleep((unsigned)env_number("STAND_IN_PAUSE", 0));
    if ((double)++counts.kernels > env_number("STAND_IN_FAIL_AFTER", 1e18) && counts.gpu == 0)
        return false;
    return threads_run(&(Grid){task->memory[0], task->memory[1], (int)number[0], (int)number[1],
                               (unsigned)number[2], (unsigned)number[3], (unsigned)number[4]});
}

/* Every kernel of Nestor's has the same three parameters. The limit on a block's threads is the one
 * in the kernels' launch bounds. */
// NOLINTNEXTLINE(readability-function-size): the driver's signature
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    REQUIRE(function && grid_x > 0 && grid_x <= INT32_MAX && grid_y == 1 && grid_z == 1);
    REQUIRE(block_x * block_y > 0 && block_x * block_y <= MAX_THREADS && block_z == 1);
    REQUIRE(block_x * block_y % WARP == 0 && shared_bytes == 0 && !extra);
    return stream_add(stream,
                      (StreamTask){run_kernel,
                                   {function, *(void **)parameters[0]},
                                   {(size_t) * (int *)parameters[1],
                                    (size_t) * (int *)parameters[2], grid_x, block_x, block_y}});
}
