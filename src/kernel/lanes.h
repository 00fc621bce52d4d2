/* Loops over particles, and the naming of random streams.
 *
 * Kernels share a translation unit with the user's model, so every name at file scope in this
 * folder starts with nk_. They keep to what C and C++ share. */
#ifndef NK_LANES_H
#define NK_LANES_H

#include <nestor/detail/random.h>

#define NK_PRAGMA(...) _Pragma(#__VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names
#define NK_EACH(lane, count) for (int lane = 0; lane < (count); lane++)
#define NK_LANES(lane, count) NK_PRAGMA(omp simd) NK_EACH(lane, count)
#define NK_LANES_SUM(lane, count, ...)                                                             \
    NK_PRAGMA(omp simd reduction(+ : __VA_ARGS__)) NK_EACH(lane, count)
#define NK_LANES_MAX(lane, count, ...)                                                             \
    NK_PRAGMA(omp simd reduction(max : __VA_ARGS__)) NK_EACH(lane, count)
// NOLINTEND(bugprone-macro-parentheses)

/* A loop that holds the user's code. Unlike `omp simd`, this leaves the compiler free to decline.
 */
#ifdef __clang__
#define NK_MODEL_LANES(lane, count) NK_EACH(lane, count)
#else
#define NK_MODEL_LANES(lane, count) NK_PRAGMA(GCC ivdep) NK_EACH(lane, count)
#endif

/* Clouds hold a multiple of this many particles, so that no loop has a scalar tail. */
enum { NK_VECTOR = 16 };

/* Row `row` of a matrix whose rows hold `length` values. */
#define NK_ROW(matrix, row, length) ((matrix) + (size_t)(row) * (size_t)(length))

typedef enum {
    NK_FOR_WEIGHTS,
    NK_FOR_RESAMPLING,
    NK_FOR_ACTION,
    NK_FOR_PRIOR,
    NK_FOR_OUTCOME,
    NK_FOR_REWARD,
    NK_FOR_MOVES,
    NK_FOR_TRUTH,
    NK_FOR_CONTRASTS,
    NK_FOR_PROPOSAL
} NkPurpose;

/* Keeps the episodes that score a policy apart from those that trained it. */
typedef enum { NK_TRAINING, NK_AUDITING, NK_EVALUATING, NK_SIMULATING, NK_PILOTING } NkActivity;

/* The whole islands that one launch covers. */
typedef struct {
    int first;       /* the global index of row 0 */
    int rows;        /* particles in the launch */
    int island_size; /* divides rows */
    uint32_t seed;
    NkActivity activity;
    uint32_t round; /* the iteration or replicate, below 2^24 */
} NkBatch;

/* Nothing here depends on ranks or threads, which is why results do not. */
NESTOR_INLINE NestorStream nk_stream(const NkBatch *batch, NkPurpose purpose, int step, int row) {
    uint32_t use = (uint32_t)batch->activity << 29 | (uint32_t)purpose << 24 | batch->round;
    NestorStream stream = {batch->seed, 0, {0, (uint32_t)(batch->first + row), (uint32_t)step, use},
                           false,       0, 0};
    return stream;
}

/* `count` uniforms of 32 bits each; count is a multiple of 4. */
NESTOR_OUTLINE void nk_fill_uniform(NestorStream *stream, double *out, int count) {
    const NestorStream start = *stream;
    int quarter = count / 4;
    double *second = out + quarter;
    double *third = second + quarter;
    double *fourth = third + quarter;
    NK_MODEL_LANES (i, quarter) {
        NestorRandomBlock block = start.counter;
        block.w0 += (uint32_t)i;
        block = nestor_philox(block, start.key0, start.key1);
        out[i] = nestor_short_unit(block.w0);
        second[i] = nestor_short_unit(block.w1);
        third[i] = nestor_short_unit(block.w2);
        fourth[i] = nestor_short_unit(block.w3);
    }
    stream->counter.w0 += (uint32_t)quarter;
}

/* Turns an even number of uniforms into standard normals, in place. */
NESTOR_OUTLINE void nk_uniform_to_normal(double *values, int count) {
    double *partner = values + count / 2;
    NK_LANES (i, count / 2) {
        double radius = sqrt(-2 * log(values[i]));
        double angle = 2 * M_PI * (partner[i] - 0.5);
        double cosine = cos(angle);
        values[i] = radius * cosine;
        partner[i] = copysign(radius * sqrt((1 - cosine) * (1 + cosine)), angle);
    }
}

NESTOR_INLINE void nk_fill(double *out, double value, int count) {
    NK_LANES (i, count) {
        out[i] = value;
    }
}

NESTOR_INLINE void nk_copy(double *out, const double *in, int count) {
    NK_LANES (i, count) {
        out[i] = in[i];
    }
}

#endif
