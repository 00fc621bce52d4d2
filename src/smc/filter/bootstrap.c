/* The bootstrap filter (Gordon, Salmond and Smith, 1993), in kernel/filter/bootstrap.h. */
#include "smc/filter/methods.h"

const FilterMethod filter_bootstrap = {"bootstrap", FILTER_PARTICLE, KERNEL_bootstrap_filter,
                                       .defaults = {.particles = 10000, .island_size = 2048}};

/* The particles are all equal, and serve only to simulate observations. */
const FilterMethod filter_exact = {"exact", FILTER_NOISELESS, KERNEL_bootstrap_filter,
                                   .defaults = {.particles = 1024, .island_size = 2048}};
