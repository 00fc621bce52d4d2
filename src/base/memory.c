#include "base/memory.h"

void *memory_on_device(Memory *memory, size_t rows, size_t columns, size_t size) {
    memory->device_bytes += (double)rows * (double)columns * (double)size;
    if (memory->counting)
        return NULL;
    return memory->backend->allocate(memory->backend, memory->arena, rows * columns, size);
}

void *memory_on_host(Memory *memory, size_t rows, size_t columns, size_t size) {
    memory->host_bytes += (double)rows * (double)columns * (double)size;
    return memory->counting ? NULL : arena_alloc(memory->arena, rows * columns, size);
}

void *memory_upload(Memory *memory, const void *host, size_t count, size_t size) {
    void *device = memory_on_device(memory, count, 1, size);
    if (device && count > 0)
        memory->backend->upload(memory->backend, device, host, count * size);
    return device;
}
