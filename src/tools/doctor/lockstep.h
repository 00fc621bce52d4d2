/* A back end that runs each kernel and matrix product on two other back ends in lockstep, from the
 * same state, and compares the results.
 *
 * Whole runs cannot be compared, since they diverge for good once rounding changes one ancestor in
 * a resampling. So after each operation, the tested back end is given the reference's result. */
#ifndef TOOLS_DOCTOR_LOCKSTEP_H
#define TOOLS_DOCTOR_LOCKSTEP_H

#include "base/backend.h"

/* An operation is a Kernel, or the matrix product. */
enum { OPERATION_PRODUCT = KERNEL_COUNT, OPERATIONS };

/* Values mismatch above this relative error. Rounding in single precision stays below it. */
#define LOCKSTEP_TOLERANCE 1e-3

/* How well the two back ends agree on the values that an operation changed. */
typedef struct {
    double calls;
    double max_error;         /* the largest relative error within the tolerance */
    double mismatch_fraction; /* of the changed values, in the operation's worst array */
} Agreement;

/* The reference's memory must be the host's. The batch and scratch sizes are those of `tested`. */
Backend *lockstep_create(Arena *arena, const Backend *reference, const Backend *tested);

/* The agreement over all calls of an operation so far. */
Agreement lockstep_agreement(const Backend *lockstep, int operation);

const char *lockstep_operation_name(int operation);

#endif
