/* A rank's part of a distributed row-major array with several axes. */
#ifndef BASE_BOX_H
#define BASE_BOX_H

#include <stdbool.h>
#include <stddef.h>

enum { BOX_MAX_AXES = 6 };

typedef struct {
    int axes;
    /* Along each axis: the global length, and the range of indices that this rank holds. */
    size_t extent[BOX_MAX_AXES], first[BOX_MAX_AXES], count[BOX_MAX_AXES];
    bool distributed; /* if false, every rank holds the whole array */
} Box;

static inline void box_add_axis(Box *box, size_t extent, size_t first, size_t count) {
    box->extent[box->axes] = extent;
    box->first[box->axes] = first;
    box->count[box->axes++] = count;
}

/* The box of `length` arrays shaped like `inner`, stacked along a new first axis. */
static inline Box box_stack(Box inner, size_t length) {
    Box box = {.distributed = inner.distributed};
    box_add_axis(&box, length, 0, length);
    for (int i = 0; i < inner.axes; i++)
        box_add_axis(&box, inner.extent[i], inner.first[i], inner.count[i]);
    return box;
}

static inline size_t box_local_size(const Box *box) {
    size_t count = 1;
    for (int i = 0; i < box->axes; i++)
        count *= box->count[i];
    return count;
}

#endif
