/* Filters that propose from a linearisation of the model (Doucet, Godsill and Andrieu, 2000), and
 * their auxiliary forms (Pitt and Shephard, 1999), in kernel/filter/cpu_only/guided.h. */
#include "kernel/filter/cpu_only_args.h"
#include "smc/filter/shared_stages.h"

void guided_extend_shape(const Inference *inference, FilterBatchShape *shape) {
    shape->extra_rows = NK_NOISE_ROWS + inference->problem->model->state.elements.count;
}

/* The state is limited because the work for each particle grows as the cube of its size. */
#define GUIDED_TRAITS                                                                              \
    .kind = FILTER_PARTICLE, .kernel = KERNEL_guided_filter, .kernel_groups = KERNELS_GUIDED,      \
    .draws_paths = true, .needs_hidden_state = true, .single_transitions = true,                   \
    .limits = {32, 256, "nested or enkf"}, .defaults = {.particles = 4096, .island_size = 2048},   \
    .extend_shape = guided_extend_shape

const FilterMethod filter_guided = {"guided", GUIDED_TRAITS,
                                    .needs = {{NK_CANNOT_LINEARISE, ADVISE_BOOTSTRAP}}};

const FilterMethod filter_auxiliary = {"auxiliary", GUIDED_TRAITS, .looks_ahead = true,
                                       .needs = {{NK_CANNOT_LINEARISE, ADVISE_BOOTSTRAP}}};

const FilterMethod filter_adapted = {
    "adapted", GUIDED_TRAITS, .looks_ahead = true,
    .needs = {{NK_CANNOT_LINEARISE, ADVISE_BOOTSTRAP},
              {NK_CANNOT_ADAPT, "Use auxiliary, which comes as near as it can"}}};
