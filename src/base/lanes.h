/* On the host, methods work on NK_VECTOR points at once, one in each lane of a vector. An array of
 * Lanes holds those points coordinate by coordinate. */
#ifndef BASE_LANES_H
#define BASE_LANES_H

#include "base/clones.h"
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

/* How many groups of NK_VECTOR hold so many points. */
static inline int lanes_groups(int points) {
    return (points + NK_VECTOR - 1) / NK_VECTOR;
}

/* Between lanes[size] and rows of `size` values that are `stride` apart. Loading repeats the last
 * row in any spare lanes. */
void lanes_load(int size, const double *rows, size_t stride, int count, Lanes *lanes);
void lanes_store(int size, const Lanes *lanes, double *rows, size_t stride, int count);

void lanes_copy(int size, const Lanes *from, Lanes *to);

/* Copies only the lanes in which `mask` is above 0. */
void lanes_copy_if(int size, const Lanes *mask, const Lanes *from, Lanes *to);

/* to += factor x from */
void lanes_add(int size, const Lanes *factor, const Lanes *from, Lanes *to);

Lanes lanes_dot(int size, const Lanes *first, const Lanes *second);

/* out = factor x in, and the same for the transpose, of a lower triangular factor[size][size]. The
 * two arrays must differ. */
void lanes_multiply(int size, const double *factor, const Lanes *in, Lanes *out);
void lanes_multiply_transposed(int size, const double *factor, const Lanes *in, Lanes *out);

typedef struct {
    const double *entry;
    int rows, columns;
    size_t down, across; /* the strides of `entry` */
} LaneMatrix;

/* out += matrix x in. The elements of both are `stride` apart. */
void lanes_add_product(LaneMatrix matrix, const Lanes *in, Lanes *out, size_t stride);

/* Uniforms in (0, 1), and standard normals[size] that are good to single precision. */
Lanes lanes_uniform(NestorStream *stream);
void lanes_normal(int size, NestorStream *stream, Lanes *normals);

#endif
