/* The team primitives of lanes.h for CUDA.
 *
 * A team lies along a block's x axis, and is one thread, one warp, or a whole block of warps. Teams
 * of one thread or one warp share a block along its y axis, and never wait for each other. */
#ifndef NK_TEAM_CUDA_H
#define NK_TEAM_CUDA_H

#include <nestor/detail/math.h>

enum { NK_SIMD_WIDTH = 1 };

#define NK_WHOLE_WARP 0xFFFFFFFFU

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
        __syncwarp(NK_WHOLE_WARP);
}

struct NkAdd {
    static double join(double a, double b) {
        return a + b;
    }
};

struct NkGreater {
    static double join(double a, double b) {
        return a > b ? a : b;
    }
};

struct NkFirst {
    static double join(double a, double) {
        return a;
    }
};

/* Combines one value from each of the first `warps` warps, in order. In each warp, the value is
 * that of the thread for which `contributes` is true. */
template <class Rule> NESTOR_INLINE double nk_join_warps(double value, bool giving, int warps) {
    __shared__ double given[NK_LARGEST_TEAM / NK_WARP];
    if (giving)
        given[nk_member() / NK_WARP] = value;
    __syncthreads();
    double joined = warps > 0 ? given[0] : 0;
    for (int warp = 1; warp < warps; warp++)
        joined = Rule::join(joined, given[warp]);
    __syncthreads();
    return joined;
}

/* Combines the values in lane 0 of each warp, and gives every thread the same result. If each
 * thread reduced in its own order, the last bits could differ, and the team would diverge at the
 * next branch. */
template <class Rule> NESTOR_INLINE double nk_from_first_lanes(double value) {
    if (nk_team_size() == NK_WARP)
        return __shfl_sync(NK_WHOLE_WARP, value, 0);
    return nk_join_warps<Rule>(value, nk_member() % NK_WARP == 0, nk_team_size() / NK_WARP);
}

template <class Rule> NESTOR_OUTLINE double nk_reduce(double value) {
    if (nk_team_size() == 1)
        return value;
    for (int distance = NK_WARP / 2; distance > 0; distance /= 2)
        value = Rule::join(value, __shfl_down_sync(NK_WHOLE_WARP, value, distance));
    return nk_from_first_lanes<Rule>(value);
}

/* An exclusive scan of non-negative values. */
template <class Rule> NESTOR_OUTLINE double nk_scan(double value) {
    if (nk_team_size() == 1)
        return 0;
    int lane = nk_member() % NK_WARP;
    for (int distance = 1; distance < NK_WARP; distance *= 2) {
        double earlier = __shfl_up_sync(NK_WHOLE_WARP, value, distance);
        value = lane >= distance ? Rule::join(earlier, value) : value;
    }
    double before = __shfl_up_sync(NK_WHOLE_WARP, value, 1);
    before = lane > 0 ? before : 0;
    if (nk_team_size() == NK_WARP)
        return before;
    return Rule::join(nk_join_warps<Rule>(value, lane == NK_WARP - 1, nk_member() / NK_WARP),
                      before);
}

NESTOR_OUTLINE double nk_from_leader(double value) {
    return nk_team_size() == 1 ? value : nk_from_first_lanes<NkFirst>(value);
}

NESTOR_INLINE double nk_team_sum(double value) {
    return nk_reduce<NkAdd>(value);
}

NESTOR_INLINE double nk_sum_before(double value) {
    return nk_scan<NkAdd>(value);
}

NESTOR_INLINE int nk_max_before(int value) {
    return (int)nk_scan<NkGreater>(value);
}

/* Only the leader keeps the initial values of the sums, so that they are counted once. */
template <class... Sums> NESTOR_INLINE bool nk_open_sums(Sums &...sums) {
    ((sums = nk_member() == 0 ? sums : 0), ...);
    return true;
}

template <class... Sums> NESTOR_INLINE bool nk_close_sums(Sums &...sums) {
    ((sums = nk_team_sum(sums)), ...);
    return false;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names
/* A member has few lanes, and unrolling its loop doubles the compile time. */
#define NK_SHARE(lane, count)                                                                      \
    _Pragma("unroll 1") for (int lane = nk_member(); lane < (count); lane += nk_team_size())
#define NK_LANES_SUM(lane, count, ...)                                                             \
    for (bool nk_open = nk_open_sums(__VA_ARGS__); nk_open; nk_open = nk_close_sums(__VA_ARGS__))  \
        NK_SHARE (lane, count)
#define NK_LANES_MAX(lane, count, peak)                                                            \
    for (bool nk_open = true; nk_open; peak = nk_reduce<NkGreater>(peak), nk_open = false)         \
        NK_SHARE (lane, count)
// NOLINTEND(bugprone-macro-parentheses)
#define NK_LANES NK_SHARE
#define NK_MODEL_LANES NK_SHARE
#define NK_SIMD NK_EACH
#define NK_SIMD_SUM(lane, count, ...) NK_EACH (lane, count)

/* Each level of calls holds registers, so the stages around the hot loop are inlined. Inlining any
 * more doubles the compile time. */
#define NK_STAGE NESTOR_INLINE
#define NK_HOT NESTOR_OUTLINE
#define NK_COLD NESTOR_OUTLINE

NESTOR_INLINE void nk_store_rising(int *place, int value) {
    atomicMax(place, value);
}

NESTOR_INLINE void nk_add_flags(int *flags, int more) {
    if (more)
        atomicOr(flags, more);
}

NESTOR_INLINE bool nk_claim(int *flag, int value) {
    return atomicCAS(flag, 0, value) == 0;
}

/* Another team can set the flag at any moment, so the leader reads it and broadcasts the value. */
NESTOR_INLINE bool nk_is_claimed(const int *flag) {
    return nk_from_leader(nk_member() == 0 ? *(const volatile int *)flag : 0) != 0;
}

NESTOR_INLINE void nk_copy_words(uint32_t *out, const uint32_t *in, size_t count) {
    for (size_t i = nk_member(); i < count; i += nk_team_size())
        out[i] = in[i];
}

#endif
