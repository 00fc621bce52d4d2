/* The group /policy of a policy file or a checkpoint. docs/files.md gives its layout. */
#ifndef DRIVER_POLICY_FILE_H
#define DRIVER_POLICY_FILE_H

#include "driver/h5_read.h"
#include "policy/policy.h"

void policy_write(H5Writer *writer, const Job *job, const Policy *policy);

/* Fills in the arrays of a policy whose form is known. */
void policy_read_arrays(H5Reader *reader, Policy *policy);

/* Collective. Reads a policy file, and refuses one that was made for other fields or bounds, or for
 * a shorter horizon. */
Status policy_load(const Job *job, const char *path, const Policy **policy);

#endif
