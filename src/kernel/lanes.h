/* The kernels' programming model (teams, and loops over lanes), and their random streams.
 *
 * Kernels share a translation unit with the user's model, so every file-scope name under kernel/
 * starts with nk_. They are written in the common subset of C and C++.
 *
 * A task, such as one trajectory, is done by a team: one thread on the CPU; a thread, a warp or a
 * block on a GPU. A lane is one iteration of a parallel loop, usually one particle. All members of
 * a team run all of the code, and must hold the same local values and take the same branches,
 * except under `if (nk_is_leader())` and inside these loops:
 *
 *   NK_LANES         divides the lanes among the members; lane i always goes to the same member
 *   NK_LANES_SUM     NK_LANES, after which every member holds the named sums
 *   NK_LANES_MAX     NK_LANES, after which every member holds the named maximum
 *   NK_MODEL_LANES   NK_LANES for a loop that contains the user's code
 *   NK_SCALAR_LANES  NK_LANES for a loop that is not to be vectorised
 *   NK_SIMD          a vector loop that each member runs in full, ideally NK_SIMD_WIDTH long
 *   NK_SIMD_SUM      NK_SIMD, which also adds into the named sums
 *   NK_EACH          a plain loop that each member runs in full
 *
 * The barrier nk_sync() must separate a write from another member's use of that memory, in either
 * order. Nothing else orders memory. nk_broadcast (from the leader), nk_team_sum, nk_exclusive_sum
 * and nk_exclusive_max are collective: every member must call them. Any member of any team may call
 * the atomic operations: nk_claim (sets a flag if it is 0), nk_set_flags (bitwise or),
 * nk_increment, and nk_store_max (keeps the maximum, provided that each member stores increasing
 * values). */
#ifndef NK_LANES_H
#define NK_LANES_H

#include <nestor/detail/random.h>

/* Particle sets hold a multiple of NK_VECTOR particles, so that no loop has a scalar tail. */
enum { NK_VECTOR = 16, NK_WARP = 32, NK_MAX_TEAM_SIZE = 256 };

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a declared name
#define NK_EACH(lane, count) for (int lane = 0; lane < (count); lane++)

#ifdef __CUDACC__
#include "kernel/team_cuda.h"
#else
#include "kernel/team_cpu.h"
#endif

NESTOR_INLINE bool nk_is_leader(void) {
    return nk_member() == 0;
}

/* A range of consecutive lanes. */
typedef struct {
    int first, count;
} NkRange;

/* Range number `index`, when `total` lanes are cut into ranges of `length`. The last may be
 * shorter. */
NESTOR_INLINE NkRange nk_subrange(int index, int length, int total) {
    int first = index * length < total ? index * length : total;
    NkRange range = {first, total - first < length ? total - first : length};
    return range;
}

/* A long loop with independent lanes is cut into tasks of NK_CHUNK lanes. */
enum { NK_CHUNK = 256 };

NESTOR_INLINE int nk_chunks(int total) {
    return (total + NK_CHUNK - 1) / NK_CHUNK;
}

NESTOR_INLINE NkRange nk_chunk(int index, int total) {
    return nk_subrange(index, NK_CHUNK, total);
}

#ifdef __cplusplus
#define NK_ZEROED                                                                                  \
    {}
#else
#define NK_ZEROED                                                                                  \
    { 0 }
#endif

#define NK_AT_LEAST_ONE(size) ((size) > 0 ? (size) : 1)

/* An array of doubles as one of the model's structs. */
#define NK_AS(word, values) ((const struct nestor_##word *)(values))

/* Row `row` of a matrix whose rows hold `length` values. */
#define NK_ROW(matrix, row, length) ((matrix) + (size_t)(row) * (size_t)(length))
#define NK_CELL(matrix, row, length, column) (NK_ROW(matrix, row, length)[column])

/* What a random stream is used for. Streams with different purposes are independent. */
typedef enum {
    NK_FOR_WEIGHTS,
    NK_FOR_RESAMPLING,
    NK_FOR_ACTION,
    NK_FOR_PRIOR,
    NK_FOR_OBSERVATION,
    NK_FOR_REWARD,
    NK_FOR_MOVES,
    NK_FOR_TRUTH,
    NK_FOR_CONTRASTS,
    NK_FOR_PROPOSAL,
    NK_FOR_INTERACTION,
    NK_FOR_PATHS,
    NK_FOR_NORMALS
} NkPurpose;

/* The phase of a run. It is part of every stream's counter, so that, for example, the episodes that
 * evaluate a policy are independent of the episodes that trained it. */
typedef enum {
    NK_TRAINING,
    NK_AUDITING,
    NK_EVALUATING,
    NK_SIMULATING,
    NK_PILOTING,
    NK_INFERRING
} NkActivity;

/* The rows (particles) that one kernel launch covers: a whole number of islands. */
typedef struct {
    int first;       /* the global index of row 0 */
    int rows;        /* particles in the launch */
    int island_size; /* divides rows */
    uint32_t seed;
    NkActivity activity;
    uint32_t round; /* the iteration or replicate, below 2^24 */
} NkBatch;

/* The random stream of one row at one step. It does not depend on the layout of ranks or threads,
 * so neither do the results. */
NESTOR_INLINE NestorStream nk_stream(const NkBatch *batch, NkPurpose purpose, int step, int row) {
    uint32_t tag = (uint32_t)batch->activity << 29 | (uint32_t)purpose << 24 | batch->round;
    NestorRandomBlock counter = {0, (uint32_t)(batch->first + row), (uint32_t)step, tag};
    NestorStream stream = nestor_stream(batch->seed, 0, counter);
    return stream;
}

/* A separate stream for one lane, for draws that consume an unknown number of random blocks. After
 * the loop, the caller advances `stream` by one block for each lane. */
NESTOR_INLINE NestorStream nk_lane_stream(const NestorStream *stream, int lane) {
    NestorStream substream =
        nestor_stream(stream->key0, stream->counter.w0 + (uint32_t)lane + 1, stream->counter);
    substream.counter.w0 = 0;
    return substream;
}

/* Word `index` of a SplitMix64 sequence. */
NESTOR_INLINE uint64_t nk_splitmix_at(uint64_t seed, int index) {
    uint64_t sequence = seed + (uint64_t)index * NESTOR_SPLITMIX_STEP;
    return nestor_splitmix(&sequence);
}

/* Fills out[count] with uniforms of 32 bits each; count is a multiple of 4. Syncs before and
 * after. */
NESTOR_NOINLINE void nk_fill_uniform(NestorStream *stream, double *out, int count) {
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
        out[i] = nestor_uniform32(block.w0);
        second[i] = nestor_uniform32(block.w1);
        third[i] = nestor_uniform32(block.w2);
        fourth[i] = nestor_uniform32(block.w3);
    }
    nk_sync();
    stream->counter.w0 += (uint32_t)quarter;
}

/* Fills out[count] with standard normals of single precision; count is even. Syncs before and
 * after. */
NESTOR_NOINLINE void nk_fill_fast_normal(NestorStream *stream, double *out, int count) {
    uint64_t seed = nestor_random_seed(stream);
    double *second_half = out + count / 2;
    nk_sync();
    NK_MODEL_LANES (i, count / 2) {
        uint64_t word = nk_splitmix_at(seed, i);
        NestorNormalPair pair = nestor_normal_pair((uint32_t)word, (uint32_t)(word >> 32));
        out[i] = pair.first;
        second_half[i] = pair.second;
    }
    nk_sync();
}

/* Turns an even number of uniforms into standard normals in place, by Box-Muller. Syncs after. */
NESTOR_NOINLINE void nk_uniform_to_normal(double *values, int count) {
    double *second_half = values + count / 2;
    NK_LANES (i, count / 2) {
        double radius = sqrt(-2 * log(values[i]));
        double angle = 2 * M_PI * (second_half[i] - 0.5);
        double cosine = cos(angle);
        values[i] = radius * cosine;
        second_half[i] = copysign(radius * sqrt((1 - cosine) * (1 + cosine)), angle);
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
