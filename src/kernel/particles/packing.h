/* Packs rows of an array into the buffers that carry particles between islands, and unpacks
 * them. */
#ifndef NK_PARTICLES_PACKING_H
#define NK_PARTICLES_PACKING_H

#include "kernel/lanes.h"

/* Pairs a row of the array with a slot of the buffer. */
typedef struct {
    int row, slot;
} NkRowSlot;

typedef enum { NK_PACK, NK_UNPACK, NK_ADD_FLOATS, NK_ADD_DOUBLES } NkPackOperation;

typedef struct {
    int count;
    NkPackOperation operation;
    const NkRowSlot *map; /* [count] sorted by row */
    void *data;           /* [rows][bytes] */
    void *buffer;         /* [slots][stride], of which this array uses the first `bytes` */
    size_t bytes, stride;
} NkPackArgs;

NESTOR_INLINE void nk_add_slot(const NkPackArgs *args, char *row, const char *slot) {
    if (args->operation == NK_ADD_FLOATS) {
        NK_SCALAR_LANES (i, (int)(args->bytes / sizeof(float))) {
            ((float *)row)[i] += ((const float *)slot)[i];
        }
    } else {
        NK_SCALAR_LANES (i, (int)(args->bytes / sizeof(double))) {
            ((double *)row)[i] += ((const double *)slot)[i];
        }
    }
}

/* Handles entry `index` of the map. When adding, a row's first entry adds all of that row's slots,
 * so that the order of summation is fixed. */
NESTOR_INLINE void nk_pack_rows(const NkPackArgs *args, int index) {
    NkRowSlot entry = args->map[index];
    char *row = NK_ROW((char *)args->data, entry.row, args->bytes);
    char *slot = NK_ROW((char *)args->buffer, entry.slot, args->stride);
    size_t words = args->bytes / sizeof(uint32_t);
    if (args->operation == NK_PACK)
        nk_copy_words((uint32_t *)slot, (const uint32_t *)row, words);
    else if (args->operation == NK_UNPACK)
        nk_copy_words((uint32_t *)row, (const uint32_t *)slot, words);
    else if (index == 0 || args->map[index - 1].row != entry.row)
        for (int i = index; i < args->count && args->map[i].row == entry.row; i++)
            nk_add_slot(args, row, NK_ROW((char *)args->buffer, args->map[i].slot, args->stride));
}

#endif
