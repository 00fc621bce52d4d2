/* A Resumable's checkpoint fields, as the arrays of the group /state. Each rank writes and reads
 * its own slices, so both functions are collective. */
#ifndef IO_HDF5_CHECKPOINT_FIELDS_H
#define IO_HDF5_CHECKPOINT_FIELDS_H

#include "io/hdf5/h5_read.h"
#include "smc/resumable.h"

void checkpoint_fields_write(H5Writer *writer, const Run *run, const Resumable *resumable);

/* With `check_only`, looks for damage and leaves the fields as they are. */
void checkpoint_fields_read(H5Reader *reader, const Run *run, const Resumable *resumable,
                            bool check_only);

#endif
