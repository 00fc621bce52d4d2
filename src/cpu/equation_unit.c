/* The translation unit that is compiled at run time for a PDE. The user's model comes last. */
#include "kernel/pde/subcell.h"

__attribute__((visibility("default")))
const NkEquation nk_equation = {nk_initial, nk_initial_at, nk_boundary, nk_rates, nk_sample_cell};

#include "kernel/model/absent_blocks.h"

#include "kernel/model/watched_blocks.h"

#include "nestor_model/nestor_model.h"
