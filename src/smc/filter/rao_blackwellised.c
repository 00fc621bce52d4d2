/* The Rao-Blackwellised particle filter (Schön, Gustafsson and Nordlund, 2005), in
 * kernel/filter/cpu_only/rao_blackwellised.h. */
#include "smc/filter/methods.h"

static void extend_shape(const Inference *inference, FilterBatchShape *shape) {
    shape->extra_rows = inference->problem->linear_size * inference->problem->linear_size;
}

const FilterMethod filter_marginal = {
    "marginal",
    FILTER_PARTICLE,
    KERNEL_rao_blackwell_filter,
    KERNELS_RAO_BLACKWELL,
    .needs = {{NK_CANNOT_SCORE_MOVES, ADVISE_BOOTSTRAP},
              {NK_CANNOT_RAO_BLACKWELLISE, "Name fewer fields there, or use bootstrap"}},
    .needs_hidden_state = true,
    .needs_linear_fields = true,
    .single_transitions = true,
    .defaults = {.particles = 10000, .island_size = 2048},
    .extend_shape = extend_shape};
