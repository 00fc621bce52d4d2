/* The team primitives of lanes.h for the CPU. A team is one thread, and its loops over lanes are
 * vector loops. */
#ifndef NK_TEAM_CPU_H
#define NK_TEAM_CPU_H

#include <nestor/detail/math.h>

#define NK_PRAGMA(...) _Pragma(#__VA_ARGS__)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declared names
#define NK_SIMD(lane, count) NK_PRAGMA(omp simd) NK_EACH (lane, count)
#define NK_SIMD_SUM(lane, count, ...)                                                              \
    NK_PRAGMA(omp simd reduction(+ : __VA_ARGS__)) NK_EACH (lane, count)
#define NK_LANES_MAX(lane, count, maximum)                                                         \
    NK_PRAGMA(omp simd reduction(max : maximum)) NK_EACH (lane, count)
// NOLINTEND(bugprone-macro-parentheses)
#define NK_LANES NK_SIMD
#define NK_LANES_SUM NK_SIMD_SUM
#define NK_SCALAR_LANES NK_EACH

/* Unlike `omp simd`, ivdep leaves the compiler free not to vectorise. Unrolling the loop's tail
 * would only make a model slow to compile. */
#ifdef __clang__
#define NK_MODEL_LANES NK_EACH
#else
#define NK_MODEL_LANES(lane, count)                                                                \
    NK_PRAGMA(GCC ivdep) NK_PRAGMA(GCC unroll 1) NK_EACH (lane, count)
#endif

/* NK_COLD marks a function that runs once, or only after a fault. It is optimised lightly, to keep
 * compilation short. */
#ifdef __clang__
#define NK_COLD NESTOR_NOINLINE
#else
#define NK_COLD NESTOR_NOINLINE __attribute__((cold, optimize("O1")))
#endif

/* NK_STAGE marks a stage of a kernel, and NK_HOT a function that holds a hot loop over the user's
 * code. */
#define NK_STAGE NESTOR_NOINLINE
#define NK_HOT static __attribute__((noinline, flatten, nonnull, unused))

enum { NK_SIMD_WIDTH = 16 };

NESTOR_INLINE int nk_team_index(void) {
    return 0;
}

NESTOR_INLINE int nk_team_size(void) {
    return 1;
}

NESTOR_INLINE int nk_member(void) {
    return 0;
}

NESTOR_INLINE void nk_sync(void) {
}

NESTOR_INLINE double nk_broadcast(double value) {
    return value;
}

NESTOR_INLINE double nk_team_sum(double value) {
    return value;
}

NESTOR_INLINE double nk_exclusive_sum(double value) {
    (void)value;
    return 0;
}

NESTOR_INLINE int nk_exclusive_max(int value) {
    (void)value;
    return 0;
}

NESTOR_INLINE void nk_store_max(int *target, int value) {
    *target = value;
}

NESTOR_INLINE void nk_set_flags(int *flags, int bits) {
    *flags |= bits;
}

/* All workers share the counter. */
// NOLINTNEXTLINE(readability-non-const-parameter): written by the builtin
NESTOR_INLINE void nk_increment(int64_t *counter) {
    __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

NESTOR_INLINE bool nk_claim(int *flag, int value) {
    bool unclaimed = *flag == 0;
    *flag = unclaimed ? value : *flag;
    return unclaimed;
}

NESTOR_INLINE bool nk_is_claimed(const int *flag) {
    return *flag != 0;
}

NESTOR_INLINE void nk_copy_words(uint32_t *out, const uint32_t *in, size_t count) {
    __builtin_memcpy(out, in, count * sizeof *out);
}

#endif
