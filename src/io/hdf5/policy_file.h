/* The group /policy of a policy file or a checkpoint. docs/files.md gives its layout. */
#ifndef IO_HDF5_POLICY_FILE_H
#define IO_HDF5_POLICY_FILE_H

#include "io/hdf5/h5_read.h"
#include "policy/policy.h"

void policy_write(H5Writer *writer, const Run *run, const Policy *policy);

/* Fills in the arrays of a policy whose form is known. */
void policy_read_arrays(H5Reader *reader, Policy *policy);

/* A policy, with the names of what it reads and sets. */
typedef struct {
    const Policy *policy;
    Names seen, actions;
    Names believed; /* the fields of the cloud that it reads */
} StoredPolicy;

/* Collective. */
Status policy_read(Arena *arena, const char *path, StoredPolicy *stored);

/* Collective. Refuses a policy that was made for other fields or bounds, or for a shorter horizon.
 * Adds to the job the kernels that the policy needs. */
Status policy_fit(Run *run, const char *path, const StoredPolicy *stored);

#endif
