/* The translation unit of a PDE, which is compiled at run time. The user's model comes last. */
#include "kernel/stencil.h"

__attribute__((visibility("default")))
const NkEquation nk_equation = {nk_initial, nk_boundary, nk_rates};

/* A block that the model lacks leaves its zeros. */
#if !NK_HAS_INITIAL
INITIAL {
}
#endif
#if !NK_HAS_BOUNDARY
BOUNDARY {
}
#endif
#if !NK_HAS_FLUX
FLUX { // NOLINT(readability-function-size)
}
#endif
#if !NK_HAS_RATE
RATE { // NOLINT(readability-function-size)
}
#endif

#include "kernel/watched_blocks.h"

#include "nestor_model/nestor_model.h"
