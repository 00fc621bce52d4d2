/* Loops over particles, and the naming of random streams.
 *
 * Kernels share a translation unit with the user's model, so every name at file scope in this
 * folder starts with nk_. They keep to what C and C++ share.
 *
 * A task, such as one trajectory, is done by a team: one thread on the CPU; a thread, a warp or a
 * block on a GPU. All members run all of the code, and must hold the same local values and take the
 * same branches, except inside these loops and under `if (nk_leads())`:
 *
 *   NK_LANES        shares lanes out. Lane i always goes to the same member
 *   NK_LANES_SUM    the same, and then every member has the named sums; NK_LANES_MAX likewise
 *   NK_MODEL_LANES  NK_LANES for a loop that holds the user's code
 *   NK_SHARE        NK_LANES for a loop that is not to be vectorised
 *   NK_SIMD         a loop that each member runs whole, best NK_SIMD_WIDTH long
 *
 * nk_sync() must come between a write and another member's use of that memory, in either order.
 * Nothing else orders memory. nk_from_leader, nk_team_sum, and the exclusive scans nk_sum_before
 * and nk_max_before take a value from every member. Any member of any team may call nk_claim (sets
 * a flag if it is 0), nk_add_flags, and nk_store_rising (the greatest value stays, given that each
 * member's own rise). */
#ifndef NK_LANES_H
#define NK_LANES_H

#include <nestor/detail/random.h>

/* Clouds hold a multiple of NK_VECTOR particles, so that no loop has a scalar tail. */
enum { NK_VECTOR = 16, NK_WARP = 32, NK_LARGEST_TEAM = 256 };

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name
#define NK_EACH(lane, count) for (int lane = 0; lane < (count); lane++)

#ifdef __CUDACC__
#include "kernel/team_cuda.h"
#else
#include "kernel/team_cpu.h"
#endif

NESTOR_INLINE bool nk_leads(void) {
    return nk_member() == 0;
}

/* Consecutive lanes. */
typedef struct {
    int first, count;
} NkRange;

/* Piece `index` of `total` lanes that are cut into pieces of `length`. */
NESTOR_INLINE NkRange nk_piece(int index, int length, int total) {
    int first = index * length < total ? index * length : total;
    NkRange run = {first, total - first < length ? total - first : length};
    return run;
}

/* A long loop whose lanes are independent is cut into tasks of this many. */
enum { NK_CHUNK = 256 };

NESTOR_INLINE int nk_chunks(int total) {
    return (total + NK_CHUNK - 1) / NK_CHUNK;
}

NESTOR_INLINE NkRange nk_chunk(int index, int total) {
    return nk_piece(index, NK_CHUNK, total);
}

/* Row `row` of a matrix whose rows hold `length` values. */
#define NK_ROW(matrix, row, length) ((matrix) + (size_t)(row) * (size_t)(length))
#define NK_CELL(matrix, row, length, column) (NK_ROW(matrix, row, length)[column])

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
    NK_FOR_PROPOSAL,
    NK_FOR_INTERACTION,
    NK_FOR_PATHS,
    NK_FOR_STOCK
} NkPurpose;

/* Keeps the episodes that score a policy apart from those that trained it. */
typedef enum {
    NK_TRAINING,
    NK_AUDITING,
    NK_EVALUATING,
    NK_SIMULATING,
    NK_PILOTING,
    NK_INFERRING
} NkActivity;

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
    NestorRandomBlock counter = {0, (uint32_t)(batch->first + row), (uint32_t)step, use};
    NestorStream stream = nestor_stream(batch->seed, 0, counter);
    return stream;
}

/* A stream of its own for each of the next lanes, for draws that use an unknown number of blocks.
 * The caller then moves `stream` on by as many blocks as there were lanes. */
NESTOR_INLINE NestorStream nk_lane_stream(const NestorStream *stream, int lane) {
    NestorStream own =
        nestor_stream(stream->key0, stream->counter.w0 + (uint32_t)lane + 1, stream->counter);
    own.counter.w0 = 0;
    return own;
}

/* Word `index` of a SplitMix64 sequence. */
NESTOR_INLINE uint64_t nk_word(uint64_t seed, int index) {
    uint64_t sequence = seed + (uint64_t)index * NESTOR_SPLITMIX_STEP;
    return nestor_splitmix(&sequence);
}

/* `count` uniforms of 32 bits each; count is a multiple of 4. Syncs before and after. */
NESTOR_OUTLINE void nk_fill_uniform(NestorStream *stream, double *out, int count) {
    const NestorStream start = *stream;
    int quarter = count / 4;
    double *second = out + quarter;
    double *third = second + quarter;
    double *fourth = third + quarter;
    nk_sync();
    NK_MODEL_LANES (i, quarter) {
        NestorRandomBlock block = start.counter;
        block.w0 += (uint32_t)i;
        block = nestor_philox(block, start.key0, start.key1);
        out[i] = nestor_short_unit(block.w0);
        second[i] = nestor_short_unit(block.w1);
        third[i] = nestor_short_unit(block.w2);
        fourth[i] = nestor_short_unit(block.w3);
    }
    nk_sync();
    stream->counter.w0 += (uint32_t)quarter;
}

/* An even number of standard normals, good to single precision. Syncs before and after. */
NESTOR_OUTLINE void nk_fill_rough_normal(NestorStream *stream, double *out, int count) {
    uint64_t seed = nestor_random_seed(stream);
    double *later = out + count / 2;
    nk_sync();
    NK_MODEL_LANES (i, count / 2) {
        uint64_t word = nk_word(seed, i);
        NestorNormalPair pair = nestor_normal_pair((uint32_t)word, (uint32_t)(word >> 32));
        out[i] = pair.first;
        later[i] = pair.second;
    }
    nk_sync();
}

/* Turns an even number of uniforms into standard normals, in place. Syncs after. */
NESTOR_OUTLINE void nk_uniform_to_normal(double *values, int count) {
    double *partner = values + count / 2;
    NK_LANES (i, count / 2) {
        double radius = sqrt(-2 * log(values[i]));
        double angle = 2 * M_PI * (partner[i] - 0.5);
        double cosine = cos(angle);
        values[i] = radius * cosine;
        partner[i] = copysign(radius * sqrt((1 - cosine) * (1 + cosine)), angle);
    }
    nk_sync();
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
