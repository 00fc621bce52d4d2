/* SIMD vectors for the host. Methods work on NK_VECTOR points at once, one in each lane. An array
 * of Lanes holds those points coordinate by coordinate. */
#ifndef BASE_LANES_H
#define BASE_LANES_H

#include "base/cpu_dispatch.h"
#include "kernel/lanes.h"

typedef struct {
    double at[NK_VECTOR];
} Lanes;

#define EACH_LANE(lane) NK_SIMD (lane, NK_VECTOR)

NESTOR_INLINE Lanes lanes_of(double value) {
    Lanes lanes;
    EACH_LANE(lane) {
        lanes.at[lane] = value;
    }
    return lanes;
}

/* The number of groups of NK_VECTOR lanes that are needed to hold `points` points. */
static inline int lanes_groups(int points) {
    return (points + NK_VECTOR - 1) / NK_VECTOR;
}

/* Copy between lanes[size] and `count` rows of `size` values, which start `stride` apart. Loading
 * repeats the last row in any spare lanes. */
void lanes_load(int size, const double *rows, size_t stride, int count, Lanes *lanes);
void lanes_store(int size, const Lanes *lanes, double *rows, size_t stride, int count);

void lanes_copy(int size, const Lanes *from, Lanes *to);

/* Copies only the lanes in which `mask` is above 0. */
void lanes_copy_if(int size, const Lanes *mask, const Lanes *from, Lanes *to);

/* to += factor x from */
void lanes_axpy(int size, const Lanes *factor, const Lanes *from, Lanes *to);

Lanes lanes_dot(int size, const Lanes *first, const Lanes *second);

/* out = L in, or out = L' in, where L is the lower triangular factor[size][size]. `in` and `out`
 * must not overlap. */
void lanes_multiply(int size, const double *factor, const Lanes *in, Lanes *out);
void lanes_multiply_transposed(int size, const double *factor, const Lanes *in, Lanes *out);

typedef struct {
    const double *entry;
    int rows, columns;
    size_t row_stride, column_stride; /* into `entry` */
} LaneMatrix;

/* out += matrix x in. The elements of `in` and of `out` are `stride` apart. */
void lanes_add_product(LaneMatrix matrix, const Lanes *in, Lanes *out, size_t stride);

/* Draw uniforms in (0, 1), or standard normals[size] that are accurate to single precision. */
Lanes lanes_uniform(NestorStream *stream);
void lanes_normal(int size, NestorStream *stream, Lanes *normals);

#endif
