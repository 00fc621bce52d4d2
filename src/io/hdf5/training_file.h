/* A trainer's whole state between two iterations, in the groups /policy and /training. It does not
 * depend on the number of ranks or threads. The Resumable must be a Trainer's. */
#ifndef IO_HDF5_TRAINING_FILE_H
#define IO_HDF5_TRAINING_FILE_H

#include "io/hdf5/h5_read.h"
#include "smc/resumable.h"

void training_write(H5Writer *writer, const Run *run, const Resumable *resumable);

/* With `check_only`, looks for damage and leaves the trainer as it is. */
void training_read(H5Reader *reader, const Run *run, const Resumable *resumable, bool check_only);

#endif
