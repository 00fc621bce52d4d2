/* Sorting of doubles on the host. */
#ifndef BASE_SORTING_H
#define BASE_SORTING_H

#include <stdlib.h>

static inline int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts into ascending order. No value may be NaN. */
static inline void sort_doubles(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
}

typedef struct {
    double value;
    size_t index;
} IndexedValue;

/* A stable sort by ascending value. */
void sort_indexed(IndexedValue *entry, size_t count);

#endif
