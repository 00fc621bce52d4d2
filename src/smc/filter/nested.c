/* Filters with a sampler over the state's components in each particle: nested SMC (Naesseth,
 * Lindsten and Schön, 2015) and divide-and-conquer SMC (Lindsten et al., 2017). Their kernels are
 * in kernel/filter/cpu_only/nested.h. */
#include "kernel/filter/cpu_only_args.h"
#include "smc/filter/methods.h"

static void extend_shape(const Inference *inference, FilterBatchShape *shape) {
    shape->extra_scratch = nk_nested_scratch_length(
        inference->problem->model->state.elements.count, inference->series->observation_size,
        inference->base_args.options.nested.inner_particles);
}

#define NESTED_TRAITS                                                                              \
    .kernel_groups = KERNELS_NESTED, .needs_hidden_state = true, .single_transitions = true,       \
    .limits = {1024, 1024, "enkf"},                                                                \
    .defaults = {.particles = 256, .island_size = 512, .inner_particles = 16},                     \
    .extend_shape = extend_shape

const FilterMethod filter_nested = {"nested", FILTER_PARTICLE, KERNEL_nested_filter, NESTED_TRAITS,
                                    .needs = {{NK_CANNOT_SCORE_MOVES, ADVISE_BOOTSTRAP},
                                              {NK_CANNOT_DRAW_FIELDS, ADVISE_BOOTSTRAP}}};

const FilterMethod filter_divide_and_conquer = {
    "divide_and_conquer", FILTER_PARTICLE, KERNEL_divide_conquer_filter, NESTED_TRAITS,
    .needs = {{NK_CANNOT_SCORE_MOVES, ADVISE_BOOTSTRAP},
              {NK_CANNOT_REPARAMETERISE, "Use nested"},
              {NK_CANNOT_DIVIDE_CONQUER, "Use nested"}}};
