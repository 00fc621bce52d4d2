#include "base/lanes.h"

void lanes_load(int size, const double *rows, size_t stride, int count, Lanes *lanes) {
    for (int lane = 0; lane < NK_VECTOR; lane++) {
        const double *row = NK_ROW(rows, lane < count ? lane : count - 1, stride);
        for (int i = 0; i < size; i++)
            lanes[i].at[lane] = row[i];
    }
}

void lanes_store(int size, const Lanes *lanes, double *rows, size_t stride, int count) {
    for (int lane = 0; lane < count; lane++)
        for (int i = 0; i < size; i++)
            NK_CELL(rows, lane, stride, i) = lanes[i].at[lane];
}

void lanes_copy(int size, const Lanes *from, Lanes *to) {
    __builtin_memcpy(to, from, (size_t)size * sizeof *to);
}

CPU_DISPATCH void lanes_copy_if(int size, const Lanes *mask, const Lanes *from, Lanes *to) {
    const Lanes selected = *mask;
    for (int i = 0; i < size; i++) {
        EACH_LANE(lane) {
            double old = to[i].at[lane];
            double new = from[i].at[lane];
            to[i].at[lane] = selected.at[lane] > 0 ? new : old;
        }
    }
}

CPU_DISPATCH void lanes_axpy(int size, const Lanes *factor, const Lanes *from, Lanes *to) {
    const Lanes scale = *factor;
    for (int i = 0; i < size; i++) {
        EACH_LANE(lane) {
            to[i].at[lane] += scale.at[lane] * from[i].at[lane];
        }
    }
}

CPU_DISPATCH Lanes lanes_dot(int size, const Lanes *first, const Lanes *second) {
    Lanes sum = lanes_of(0);
    for (int i = 0; i < size; i++) {
        EACH_LANE(lane) {
            sum.at[lane] += first[i].at[lane] * second[i].at[lane];
        }
    }
    return sum;
}

typedef enum { FULL, LOWER, UPPER } MatrixShape;

/* Works on four rows at a time: they share each load of `in`, and their independent sums hide the
 * latency of a multiply-add. A triangular matrix must hold zeros in its other half. A FULL product
 * is added to `out`, and a triangular one overwrites it. */
NESTOR_INLINE void multiply(LaneMatrix matrix, MatrixShape shape, const Lanes *in, Lanes *out,
                            size_t stride) {
    for (int i = 0; i < matrix.rows; i += 4) {
        const int last = i + 3 < matrix.rows ? i + 3 : matrix.rows - 1;
        const int row[4] = {i, i + 1 < last ? i + 1 : last, i + 2 < last ? i + 2 : last, last};
        Lanes sum[4];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            EACH_LANE(lane) {
                sum[k].at[lane] = shape == FULL ? NK_ROW(out, row[k], stride)->at[lane] : 0;
            }
        }
        for (int j = shape == UPPER ? i : 0; j < (shape == LOWER ? last + 1 : matrix.columns);
             j++) {
            const double *column = NK_ROW(matrix.entry, j, matrix.column_stride);
#pragma GCC unroll 4
            for (int k = 0; k < 4; k++) {
                const double entry = *NK_ROW(column, row[k], matrix.row_stride);
                EACH_LANE(lane) {
                    sum[k].at[lane] += entry * NK_ROW(in, j, stride)->at[lane];
                }
            }
        }
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            EACH_LANE(lane) {
                NK_ROW(out, row[k], stride)->at[lane] = sum[k].at[lane];
            }
        }
    }
}

CPU_DISPATCH void lanes_multiply(int size, const double *factor, const Lanes *in, Lanes *out) {
    multiply((LaneMatrix){factor, size, size, (size_t)size, 1}, LOWER, in, out, 1);
}

CPU_DISPATCH void lanes_multiply_transposed(int size, const double *factor, const Lanes *in,
                                            Lanes *out) {
    multiply((LaneMatrix){factor, size, size, 1, (size_t)size}, UPPER, in, out, 1);
}

CPU_DISPATCH void lanes_add_product(LaneMatrix matrix, const Lanes *in, Lanes *out, size_t stride) {
    multiply(matrix, FULL, in, out, stride);
}

CPU_DISPATCH Lanes lanes_uniform(NestorStream *stream) {
    uint64_t seed = nestor_random_seed(stream);
    Lanes uniforms;
    EACH_LANE(lane) {
        uniforms.at[lane] = nestor_uniform64(nk_splitmix_at(seed, lane));
    }
    return uniforms;
}

CPU_DISPATCH void lanes_normal(int size, NestorStream *stream, Lanes *normals) {
    uint64_t seed = nestor_random_seed(stream);
    for (int i = 0; i < size; i += 2) {
        Lanes *second = normals + (i + 1 < size ? i + 1 : i);
        EACH_LANE(lane) {
            uint64_t word = nk_splitmix_at(seed, i * NK_VECTOR + lane);
            NestorNormalPair pair = nestor_normal_pair((uint32_t)word, (uint32_t)(word >> 32));
            normals[i].at[lane] = pair.first;
            second->at[lane] = pair.second;
        }
    }
}
