/* Goes just before the user's model on the CPU. These libm functions have no vector form, or a slow
 * one. */
#ifndef NK_INLINE_MATH_H
#define NK_INLINE_MATH_H

#include <nestor/detail/elementary.h>

#define fmin(a, b) nestor_min(a, b)
#define fmax(a, b) nestor_max(a, b)
/* A constant must stay one, for the initialiser of a static. */
#define exp(x) (__builtin_constant_p(x) ? __builtin_exp(x) : nestor_exp(x))
#define log(x) (__builtin_constant_p(x) ? __builtin_log(x) : nestor_log(x))
#ifdef __FP_FAST_FMA
#define sin(x) (__builtin_constant_p(x) ? __builtin_sin(x) : nestor_turned_sine(x, 0))
#define cos(x) (__builtin_constant_p(x) ? __builtin_cos(x) : nestor_turned_sine(x, 1))
#endif

#endif
