/* The group /policy of a policy file or a checkpoint. docs/files.md gives its layout. */
#ifndef IO_HDF5_POLICY_FILE_H
#define IO_HDF5_POLICY_FILE_H

#include "io/hdf5/candidates_file.h"

void policy_write(H5Writer *writer, const Run *run, const Policy *policy);

/* Reads the weights and input scaling of a policy that has been created with the stored form. An
 * array that is NULL is only checked. */
void policy_read_arrays(H5Reader *reader, Policy *policy);

/* A policy, with the names of the fields that it observes and sets. */
typedef struct {
    Policy *policy;
    Names observations, actions;
    Names belief_fields; /* the fields of the inner particle set, for an attention policy */
    Candidates candidates;
} StoredPolicy;

/* Collective. */
Status policy_read(Arena *arena, const char *path, StoredPolicy *stored);

/* Sets *policy to the best of the file's that needs no model, and notes if lookahead is clearly
 * better. Refuses a file that holds lookahead alone. */
Status policy_without_model(const char *path, const StoredPolicy *stored, const Policy **policy);

/* Collective. Refuses a policy that was trained for other fields or bounds, or for a shorter
 * horizon. Adds the kernels that the policy needs to the run's problem. If the run names one of the
 * kinds that the file holds, that becomes the winner. */
Status policy_bind(Run *run, const char *path, StoredPolicy *stored);

#endif
