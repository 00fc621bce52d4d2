/* Loops over arrays of doubles on the host. */
#ifndef BASE_DOUBLES_H
#define BASE_DOUBLES_H

#include <stddef.h>

static inline void copy_doubles(double *to, const double *from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] = from[i];
}

static inline void clear_doubles(double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = 0;
}

static inline void scale_doubles(double *values, double factor, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] *= factor;
}

/* to += factor x from */
static inline void add_doubles(double *to, double factor, const double *from, size_t count) {
    for (size_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

#endif
