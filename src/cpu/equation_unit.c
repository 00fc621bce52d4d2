/* The translation unit of a PDE, which is compiled at run time. The user's model comes last. */
#include "kernel/subcell.h"

__attribute__((visibility("default")))
const NkEquation nk_equation = {nk_initial, nk_initial_at, nk_boundary, nk_rates, nk_sample_cell};

#include "kernel/absent_blocks.h"

#include "kernel/watched_blocks.h"

#include "nestor_model/nestor_model.h"
