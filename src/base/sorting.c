#include "base/sorting.h"

#include "base/arena.h"

#include <nestor/detail/math.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS };

/* Maps doubles to unsigned integers that have the same order. */
static uint64_t key_of(double value) {
    uint64_t bits = nestor_bits(value);
    return bits >> 63 ? ~bits : bits | (uint64_t)1 << 63;
}

/* A radix sort, from the least significant digit. It is several times as fast as qsort. */
void sort_indexed(IndexedValue *entry, size_t count) {
    IndexedValue *scratch = check_allocation(malloc((count + 1) * sizeof *scratch));
    IndexedValue *from = entry;
    IndexedValue *to = scratch;
    for (int shift = 0; shift < 64; shift += DIGIT_BITS) {
        size_t start[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            start[1 + (key_of(from[i].value) >> shift) % DIGITS]++;
        for (int digit = 1; digit < DIGITS; digit++)
            start[digit] += start[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[start[(key_of(from[i].value) >> shift) % DIGITS]++] = from[i];
        IndexedValue *sorted = to;
        to = from;
        from = sorted;
    }
    _Static_assert((64 + DIGIT_BITS - 1) / DIGIT_BITS % 2 == 0, "the last pass must fill `entry`");
    free(scratch);
}
