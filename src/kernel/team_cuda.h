/* The team primitives of lanes.h for CUDA.
 *
 * A team lies along a block's x axis, and is one thread, one warp, or a whole block of warps. Teams
 * of one thread or one warp share a block along its y axis, and never wait for each other. */
#ifndef NK_TEAM_CUDA_H
#define NK_TEAM_CUDA_H

#include <nestor/detail/math.h>

enum { NK_SIMD_WIDTH = 1 };

#define NK_FULL_MASK 0xFFFFFFFFU

NESTOR_INLINE int nk_team_index(void) {
    return (int)(blockIdx.x * blockDim.y + threadIdx.y);
}

NESTOR_INLINE int nk_team_size(void) {
    return (int)blockDim.x;
}

NESTOR_INLINE int nk_member(void) {
    return (int)threadIdx.x;
}

NESTOR_INLINE void nk_sync(void) {
    if (nk_team_size() > NK_WARP)
        __syncthreads();
    else if (nk_team_size() > 1)
        __syncwarp(NK_FULL_MASK);
}

struct NkSumOp {
    static double combine(double a, double b) {
        return a + b;
    }
};

struct NkMaxOp {
    static double combine(double a, double b) {
        return a > b ? a : b;
    }
};

struct NkFirstOp {
    static double combine(double a, double) {
        return a;
    }
};

/* Combines one value from each of the first `warps` warps, in order. In each warp, the value is
 * that of the thread for which `contributes` is true. */
template <class Op>
NESTOR_INLINE double nk_combine_warps(double value, bool contributes, int warps) {
    __shared__ double partial[NK_MAX_TEAM_SIZE / NK_WARP];
    if (contributes)
        partial[nk_member() / NK_WARP] = value;
    __syncthreads();
    double result = warps > 0 ? partial[0] : 0;
    for (int warp = 1; warp < warps; warp++)
        result = Op::combine(result, partial[warp]);
    __syncthreads();
    return result;
}

/* Combines the values in lane 0 of each warp, and gives every thread the same result. If each
 * thread reduced in its own order, the last bits could differ, and the team would diverge at the
 * next branch. */
template <class Op> NESTOR_INLINE double nk_finish_reduction(double value) {
    if (nk_team_size() == NK_WARP)
        return __shfl_sync(NK_FULL_MASK, value, 0);
    return nk_combine_warps<Op>(value, nk_member() % NK_WARP == 0, nk_team_size() / NK_WARP);
}

template <class Op> NESTOR_NOINLINE double nk_reduce(double value) {
    if (nk_team_size() == 1)
        return value;
    for (int offset = NK_WARP / 2; offset > 0; offset /= 2)
        value = Op::combine(value, __shfl_down_sync(NK_FULL_MASK, value, offset));
    return nk_finish_reduction<Op>(value);
}

/* An exclusive scan of non-negative values. */
template <class Op> NESTOR_NOINLINE double nk_scan(double value) {
    if (nk_team_size() == 1)
        return 0;
    int lane = nk_member() % NK_WARP;
    for (int offset = 1; offset < NK_WARP; offset *= 2) {
        double earlier = __shfl_up_sync(NK_FULL_MASK, value, offset);
        value = lane >= offset ? Op::combine(earlier, value) : value;
    }
    double prefix = __shfl_up_sync(NK_FULL_MASK, value, 1);
    prefix = lane > 0 ? prefix : 0;
    if (nk_team_size() == NK_WARP)
        return prefix;
    return Op::combine(nk_combine_warps<Op>(value, lane == NK_WARP - 1, nk_member() / NK_WARP),
                       prefix);
}

NESTOR_NOINLINE double nk_broadcast(double value) {
    return nk_team_size() == 1 ? value : nk_finish_reduction<NkFirstOp>(value);
}

NESTOR_INLINE double nk_team_sum(double value) {
    return nk_reduce<NkSumOp>(value);
}

NESTOR_INLINE double nk_exclusive_sum(double value) {
    return nk_scan<NkSumOp>(value);
}

NESTOR_INLINE int nk_exclusive_max(int value) {
    return (int)nk_scan<NkMaxOp>(value);
}

/* Only the leader keeps the initial values of the sums, so that they are counted once. */
template <class... Sums> NESTOR_INLINE bool nk_begin_sums(Sums &...sums) {
    ((sums = nk_member() == 0 ? sums : 0), ...);
    return true;
}

template <class... Sums> NESTOR_INLINE bool nk_end_sums(Sums &...sums) {
    ((sums = nk_team_sum(sums)), ...);
    return false;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names
/* A member has few lanes, and unrolling its loop doubles the compile time. */
#define NK_SCALAR_LANES(lane, count)                                                               \
    _Pragma("unroll 1") for (int lane = nk_member(); lane < (count); lane += nk_team_size())
#define NK_LANES_SUM(lane, count, ...)                                                             \
    for (bool nk_once = nk_begin_sums(__VA_ARGS__); nk_once; nk_once = nk_end_sums(__VA_ARGS__))   \
        NK_SCALAR_LANES (lane, count)
#define NK_LANES_MAX(lane, count, maximum)                                                         \
    for (bool nk_once = true; nk_once; maximum = nk_reduce<NkMaxOp>(maximum), nk_once = false)     \
        NK_SCALAR_LANES (lane, count)
// NOLINTEND(bugprone-macro-parentheses)
#define NK_LANES NK_SCALAR_LANES
#define NK_MODEL_LANES NK_SCALAR_LANES
#define NK_SIMD NK_EACH
#define NK_SIMD_SUM(lane, count, ...) NK_EACH (lane, count)

/* Each level of calls holds registers, so the stages around the hot loop are inlined. Inlining any
 * more doubles the compile time. */
#define NK_STAGE NESTOR_INLINE
#define NK_HOT NESTOR_NOINLINE
#define NK_COLD NESTOR_NOINLINE

NESTOR_INLINE void nk_store_max(int *target, int value) {
    atomicMax(target, value);
}

NESTOR_INLINE void nk_set_flags(int *flags, int bits) {
    if (bits)
        atomicOr(flags, bits);
}

NESTOR_INLINE void nk_increment(int64_t *counter) {
    atomicAdd((unsigned long long *)counter, 1ULL);
}

NESTOR_INLINE bool nk_claim(int *flag, int value) {
    return atomicCAS(flag, 0, value) == 0;
}

/* Another team can set the flag at any moment, so the leader reads it and broadcasts the value. */
NESTOR_INLINE bool nk_is_claimed(const int *flag) {
    return nk_broadcast(nk_member() == 0 ? *(const volatile int *)flag : 0) != 0;
}

NESTOR_INLINE void nk_copy_words(uint32_t *out, const uint32_t *in, size_t count) {
    for (size_t i = nk_member(); i < count; i += nk_team_size())
        out[i] = in[i];
}

#endif
