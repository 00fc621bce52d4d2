/* Allocates the arrays whose size depends on the user's settings, and counts their bytes.
 *
 * A method allocates all such arrays when it is created, and does not touch them until it runs.
 * Creating it with `counting` set therefore gives its exact need without allocating. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/backend.h"

typedef struct {
    Arena *arena;
    const Backend *backend;
    bool counting;                   /* a dry run: bytes are counted, and arrays are NULL */
    double host_bytes, device_bytes; /* allocated or counted so far */
} Memory;

void *memory_on_device(Memory *memory, size_t rows, size_t columns, size_t size);
void *memory_on_host(Memory *memory, size_t rows, size_t columns, size_t size);

#define DEVICE_ARRAY(memory, type, rows, columns)                                                  \
    ((type *)memory_on_device(memory, (size_t)(rows), (size_t)(columns), sizeof(type)))
#define HOST_ARRAY(memory, type, rows, columns)                                                    \
    ((type *)memory_on_host(memory, (size_t)(rows), (size_t)(columns), sizeof(type)))

/* Device scratch, whose contents are undefined between launches. It is allocated as plain bytes. */
#define DEVICE_SCRATCH(memory, type, rows, columns)                                                \
    ((type *)memory_on_device(memory, (size_t)(rows), (size_t)(columns) * sizeof(type), 1))

/* A device copy of a small host array. */
void *memory_upload(Memory *memory, const void *host, size_t count, size_t size);

#endif
