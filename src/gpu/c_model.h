/* Includes the user's model, with macros that bring CUDA C++ as near to C as they can. */
#include <math.h>

#define restrict __restrict__
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): C's own keywords
#define _Bool bool
#define _Static_assert static_assert
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* These forms are evaluated at run time, but unlike the faster ones they can initialise a
 * constant. */
#undef INFINITY
#undef NAN
#define INFINITY (1.0F / 0.0F)
#define NAN (0.0F / 0.0F)

#include "nestor_model/nestor_model.h"
