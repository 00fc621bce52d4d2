/* Replaces the libm functions that have no vector form, or a slow one. It is included just before
 * the user's model on the CPU. */
#ifndef NK_MODEL_INLINE_MATH_H
#define NK_MODEL_INLINE_MATH_H

#include <nestor/detail/elementary.h>

#define fmin(a, b) nestor_min(a, b)
#define fmax(a, b) nestor_max(a, b)
/* A constant argument must give a constant expression, so that it can initialise a static
 * variable. */
#define exp(...)                                                                                   \
    (__builtin_constant_p(__VA_ARGS__) ? __builtin_exp(__VA_ARGS__) : nestor_exp(__VA_ARGS__))
#define log(...)                                                                                   \
    (__builtin_constant_p(__VA_ARGS__) ? __builtin_log(__VA_ARGS__) : nestor_log(__VA_ARGS__))
#ifdef __FP_FAST_FMA
#define sin(...)                                                                                   \
    (__builtin_constant_p(__VA_ARGS__) ? __builtin_sin(__VA_ARGS__)                                \
                                       : nestor_shifted_sin(__VA_ARGS__, 0))
#define cos(...)                                                                                   \
    (__builtin_constant_p(__VA_ARGS__) ? __builtin_cos(__VA_ARGS__)                                \
                                       : nestor_shifted_sin(__VA_ARGS__, 1))
#endif

#endif
