/* The stand-in's device memory. Addresses are never reused, and allocations have gaps between them,
 * so that stale and out-of-range accesses are caught. */
#include "stand_in.h"

#include <string.h>
#include <sys/mman.h>

enum { ALIGNMENT = 256, PAGE = 4096, MAX_POISONED = 1 << 20 };

char *device_base;
static bool *live; /* [DEVICE_SPAN] */
static size_t used = ALIGNMENT, live_bytes;

void memory_expose(bool exposed) {
    size_t bytes = (used / PAGE + 1) * PAGE;
    REQUIRE(!device_base ||
            mprotect(device_base, bytes, exposed ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
}

bool memory_is_live(const void *address, size_t bytes) {
    size_t offset = (uintptr_t)address - (uintptr_t)device_base;
    if (offset >= used || bytes > used - offset)
        return false;
    return bytes <= ALIGNMENT ? live[offset] && live[offset + bytes - 1]
                              : !memchr(live + offset, false, bytes);
}

void *zeroed_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    REQUIRE(counts.gpu >= 0);
    *total_bytes = (size_t)env_number("STAND_IN_MEMORY", 4e9);
    *free_bytes = *total_bytes - live_bytes;
    return 0;
}

CUresult cuMemAlloc_v2(CUdeviceptr *device, size_t bytes) {
    REQUIRE(counts.gpu >= 0 && bytes > 0);
    if (!device_base) {
        device_base = zeroed_pages(DEVICE_SPAN);
        live = zeroed_pages(DEVICE_SPAN);
    }
    if ((double)(live_bytes + bytes) > env_number("STAND_IN_MEMORY", 4e9))
        return CUDA_ERROR_OUT_OF_MEMORY;
    size_t offset = used;
    used += (bytes / ALIGNMENT + 2) * ALIGNMENT;
    REQUIRE(used < DEVICE_SPAN - PAGE);
    live_bytes += bytes;
    memset(live + offset, true, bytes);
    /* A GPU does not clear new memory, so fill it with bytes that read as NaNs. Every page in use
     * slows memory_expose, so a large array gets only one page of them. */
    memory_expose(true);
    memset(device_base + offset, 0xFF, bytes < MAX_POISONED ? bytes : PAGE);
    memory_expose(false);
    *device = (CUdeviceptr)(device_base + offset);
    return 0;
}

CUresult cuMemFree_v2(CUdeviceptr device) {
    size_t offset = device - (CUdeviceptr)device_base;
    REQUIRE(offset < used && live[offset] && !live[offset - 1] && !stream_any_busy());
    size_t bytes = strlen((const char *)live + offset);
    memset(live + offset, false, bytes);
    live_bytes -= bytes;
    size_t whole_pages = (offset / PAGE + 1) * PAGE;
    if (offset + bytes > whole_pages)
        madvise(device_base + whole_pages, (offset + bytes - whole_pages) / PAGE * PAGE,
                MADV_DONTNEED);
    return 0;
}
