/* A rank's part of an array with several axes, of which the last is the fastest. */
#ifndef BASE_BOX_H
#define BASE_BOX_H

#include <stdbool.h>
#include <stddef.h>

enum { BOX_MAX_AXES = 6 };

typedef struct {
    int axes;
    size_t whole[BOX_MAX_AXES], first[BOX_MAX_AXES], count[BOX_MAX_AXES];
    bool split; /* if not, every rank has all of it */
} Box;

static inline void box_add_axis(Box *box, size_t whole, size_t first, size_t count) {
    box->whole[box->axes] = whole;
    box->first[box->axes] = first;
    box->count[box->axes++] = count;
}

/* `length` of them, along a new first axis. */
static inline Box box_stack(Box inner, size_t length) {
    Box box = {.split = inner.split};
    box_add_axis(&box, length, 0, length);
    for (int i = 0; i < inner.axes; i++)
        box_add_axis(&box, inner.whole[i], inner.first[i], inner.count[i]);
    return box;
}

static inline size_t box_values(const Box *box) {
    size_t count = 1;
    for (int i = 0; i < box->axes; i++)
        count *= box->count[i];
    return count;
}

#endif
