/* Goes just before the user's model on the CPU. These libm functions have no vector form, or a slow
 * one. */
#ifndef NK_INLINE_MATH_H
#define NK_INLINE_MATH_H

#include <nestor/detail/math.h>

#define fmin(a, b) nestor_min(a, b)
#define fmax(a, b) nestor_max(a, b)
/* A constant must stay one, for the initialiser of a static. */
#define exp(x) (__builtin_constant_p(x) ? __builtin_exp(x) : nestor_exp(x))

#endif
