/* Empty definitions of the blocks that a PDE model omits. Their outputs stay zero. */
#ifndef NK_MODEL_ABSENT_BLOCKS_H
#define NK_MODEL_ABSENT_BLOCKS_H

#include "model_shape.h"

#include <nestor/pde.h>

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

#endif
