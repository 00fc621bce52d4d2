/* Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). Short
 * sequences of unknown length come from SplitMix64 (Steele, Lea and Flood, 2014), seeded by
 * Philox. */
#ifndef NESTOR_DETAIL_RANDOM_H
#define NESTOR_DETAIL_RANDOM_H

#include "elementary.h"

typedef struct {
    uint32_t w0, w1, w2, w3;
} NestorRandomBlock;

/* A random stream. Its key and counter words 1 to 3 identify it, and word 0 counts its blocks. */
typedef struct {
    uint32_t key0, key1;
    NestorRandomBlock counter;
    bool has_spare; /* the second half of a Box-Muller pair is waiting */
    double spare_radius, spare_angle;
    /* Normals come four to a block, in single precision, which is much faster. */
    bool single_precision;
    int buffered; /* how many of second, third and fourth are unused */
    float second, third, fourth;
    bool use_splitmix; /* blocks come from the SplitMix64 `sequence` instead of Philox */
    uint64_t sequence;
    int normals_left, normals_stride; /* pregenerated `normals`, which are used first */
    const float *normals;
    /* With `single_try`, the samplers make one attempt and have no loops, so they vectorise. When
     * an attempt fails, `try_failed` becomes NaN. Rerunning the stream without `single_try`
     * reproduces the successful draws and completes the failed ones. */
    bool single_try;
    double try_failed;
} NestorStream;

NESTOR_INLINE NestorStream nestor_stream(uint32_t key0, uint32_t key1, NestorRandomBlock counter) {
    NestorStream stream = {key0, key1, counter, false, 0, 0, false, 0,     0,
                           0,    0,    false,   0,     0, 0, NULL,  false, 0};
    return stream;
}

NESTOR_INLINE NestorRandomBlock nestor_philox(NestorRandomBlock block, uint32_t key0,
                                              uint32_t key1) {
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t first = (uint64_t)0xD2511F53U * block.w0;
        uint64_t second = (uint64_t)0xCD9E8D57U * block.w2;
        block.w0 = (uint32_t)(second >> 32) ^ block.w1 ^ key0;
        block.w1 = (uint32_t)second;
        block.w2 = (uint32_t)(first >> 32) ^ block.w3 ^ key1;
        block.w3 = (uint32_t)first;
        key0 += 0x9E3779B9U;
        key1 += 0xBB67AE85U;
    }
    return block;
}

#define NESTOR_SPLITMIX_STEP 0x9E3779B97F4A7C15U

NESTOR_INLINE uint64_t nestor_splitmix(uint64_t *sequence) {
    uint64_t word = *sequence += NESTOR_SPLITMIX_STEP;
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9U;
    word = (word ^ word >> 27) * 0x94D049BB133111EBU;
    return word ^ word >> 31;
}

NESTOR_INLINE NestorRandomBlock nestor_next_block(NestorStream *stream) {
    if (stream->use_splitmix) {
        uint64_t front = nestor_splitmix(&stream->sequence);
        uint64_t back = nestor_splitmix(&stream->sequence);
        NestorRandomBlock halves = {(uint32_t)(front >> 32), (uint32_t)front,
                                    (uint32_t)(back >> 32), (uint32_t)back};
        return halves;
    }
    NestorRandomBlock block = nestor_philox(stream->counter, stream->key0, stream->key1);
    stream->counter.w0++;
    return block;
}

/* 64 random bits, such as the seed of a SplitMix64 sequence. */
NESTOR_INLINE uint64_t nestor_random_seed(NestorStream *stream) {
    if (stream->use_splitmix)
        return nestor_splitmix(&stream->sequence);
    NestorRandomBlock block = nestor_next_block(stream);
    return (uint64_t)block.w0 << 32 | block.w1;
}

/* A uniform in the open interval (0, 1), from the top 52 bits of the word. */
NESTOR_INLINE double nestor_uniform64(uint64_t word) {
    return nestor_from_bits(0x3FF0000000000000U | word >> 12) - (1 - 0x1p-53);
}

NESTOR_INLINE double nestor_uniform2x32(uint32_t high, uint32_t low) {
    return nestor_uniform64((uint64_t)high << 32 | low);
}

/* A uniform in the open interval (0, 1), from 32 bits. */
NESTOR_INLINE double nestor_uniform32(uint32_t word) {
    return (double)(int32_t)word * 0x1p-32 + (0.5 + 0x1p-33);
}

NESTOR_INLINE double nestor_random_uniform(NestorStream *stream) {
    return nestor_uniform64(nestor_random_seed(stream));
}

typedef struct {
    float first, second;
} NestorNormalPair;

/* Two standard normals by Box-Muller, with series of single precision in place of library calls.
 * Their tails end at 6.6 sd. No sum has two products, so compilers that fuse a multiply with an add
 * all round alike, and a GPU draws the very numbers of a CPU that has the instruction. */
NESTOR_INLINE NestorNormalPair nestor_normal_pair(uint32_t radius_bits, uint32_t angle_bits) {
    union {
        float number;
        int32_t bits;
    } uniform = {((float)(int32_t)(radius_bits >> 1) + 0.5F) * 0x1p-31F};
    /* Leaves a fraction in [1 / sqrt(2), sqrt(2)). */
    int32_t exponent = (uniform.bits - 0x3F3504F3) >> 23;
    uniform.bits -= exponent * (1 << 23);
    float s = (uniform.number - 1) / (uniform.number + 1);
    float s2 = s * s;
    const float unit = (float)(2 / M_LN2);
    float series = unit + s2 * (unit / 3 + s2 * (unit / 5 + s2 * (unit / 7)));
    float log2_uniform = (float)exponent + s * series;
    float radius = sqrtf((float)(-2 * M_LN2) * log2_uniform);

    /* An angle within pi / 4 of zero. The top two bits then choose among the four quadrants. */
    float a = (float)(int32_t)(angle_bits << 2) * (float)(M_PI * 0x1p-33);
    float a2 = a * a;
    float sine = a * (1 - a2 * (1 / 6.0F - a2 * (1 / 120.0F - a2 * (1 / 5040.0F))));
    float cosine = 1 - a2 * (0.5F - a2 * (1 / 24.0F - a2 * (1 / 720.0F - a2 * (1 / 40320.0F))));
    cosine = angle_bits & 0x40000000U ? -cosine : cosine;
    bool swapped = (int32_t)angle_bits < 0;
    NestorNormalPair pair = {radius * (swapped ? sine : cosine),
                             radius * (swapped ? cosine : sine)};
    return pair;
}

NESTOR_INLINE double nestor_normal_from_bits(uint64_t word) {
    return nestor_normal_pair((uint32_t)(word >> 32), (uint32_t)word).first;
}

NESTOR_INLINE float nestor_random_normal_float(NestorStream *stream) {
    float next = stream->second;
    stream->second = stream->third;
    stream->third = stream->fourth;
    if (stream->buffered-- > 0)
        return next;
    NestorRandomBlock block = nestor_next_block(stream);
    NestorNormalPair front = nestor_normal_pair(block.w0, block.w1);
    NestorNormalPair back = nestor_normal_pair(block.w2, block.w3);
    stream->second = front.second;
    stream->third = back.first;
    stream->fourth = back.second;
    stream->buffered = 3;
    return front.first;
}

NESTOR_INLINE double nestor_random_normal(NestorStream *stream) {
    if (stream->normals_left > 0) {
        float normal = *stream->normals;
        stream->normals += stream->normals_stride;
        stream->normals_left--;
        return normal;
    }
    if (stream->single_precision)
        return nestor_random_normal_float(stream);
    stream->has_spare = !stream->has_spare;
    if (!stream->has_spare)
        return stream->spare_radius * sin(stream->spare_angle);
    NestorRandomBlock block = nestor_next_block(stream);
    stream->spare_radius = sqrt(-2 * log(nestor_uniform2x32(block.w0, block.w1)));
    stream->spare_angle = 2 * M_PI * (nestor_uniform2x32(block.w2, block.w3) - 0.5);
    return stream->spare_radius * cos(stream->spare_angle);
}

#endif
