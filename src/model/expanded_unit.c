/* The model as model/mistakes.c reads it, after the preprocessor. It is never run.
 *
 * Functions whose values are whole numbers get the type long long here, so that `int k = floor(t)`
 * is not reported as a truncation. */
#include <nestor/detail/context.h>

/* <tgmath.h> would undo the macros below. */
#define _TGMATH_H // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#define floor(...) ((long long)floor(__VA_ARGS__))
#define ceil(...) ((long long)ceil(__VA_ARGS__))
#define round(...) ((long long)round(__VA_ARGS__))
#define trunc(...) ((long long)trunc(__VA_ARGS__))
#define rint(...) ((long long)rint(__VA_ARGS__))
#define nearbyint(...) ((long long)nearbyint(__VA_ARGS__))
#define floorf(...) ((long long)floorf(__VA_ARGS__))
#define ceilf(...) ((long long)ceilf(__VA_ARGS__))
#define roundf(...) ((long long)roundf(__VA_ARGS__))
#define truncf(...) ((long long)truncf(__VA_ARGS__))

/* The next functions get an integer type if their arguments have one. */
#define NK_CAST_LIKE(value) (__typeof__((value) + 0LL))
#define fabs(x) (NK_CAST_LIKE(x) fabs(x))
#define fmin(a, b) (NK_CAST_LIKE((a) + (b)) fmin(a, b))
#define fmax(a, b) (NK_CAST_LIKE((a) + (b)) fmax(a, b))
#define fmod(a, b) (NK_CAST_LIKE((a) + (b)) fmod(a, b))
#define pow(a, b) (NK_CAST_LIKE((a) + (b)) pow(a, b))
#define copysign(a, b) (NK_CAST_LIKE(a) copysign(a, b))

#include "nestor_model/nestor_model.h"
