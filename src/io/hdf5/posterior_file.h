/* Reads the draws of a Bayesian fit, for `priors_from` to use as the prior of another run. */
#ifndef IO_HDF5_POSTERIOR_FILE_H
#define IO_HDF5_POSTERIOR_FILE_H

#include "config/stored_posterior.h"

/* Collective. Adds the draws' hash to *digest. */
Status posterior_read(Arena *arena, const char *path, Location named_at, const Model *model,
                      uint64_t *digest, StoredPosterior *posterior);

#endif
