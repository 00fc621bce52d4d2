/* A back end that does each launch and product on two others, from the same state, and compares.
 *
 * Whole runs cannot be compared: one resampling that falls the other way parts them for good. So
 * after each operation, the tested device is given the reference's result. */
#ifndef TOOLS_DOCTOR_TWIN_H
#define TOOLS_DOCTOR_TWIN_H

#include "base/backend.h"

/* The kernels, and then the matrix product. */
enum { OPERATION_PRODUCT = KERNEL_COUNT, OPERATIONS };

/* The relative error above which two values differ. Rounding in single precision stays below it. */
#define TWIN_TOLERANCE 1e-3

/* Of the values that an operation changed. */
typedef struct {
    double calls;
    double error;     /* the largest among those that do not differ */
    double differing; /* their share, in whichever of its arrays has the most */
} Agreement;

/* The reference's memory must be the host's. The twin takes its sizes from `tested`. */
Backend *twin_create(Arena *arena, const Backend *reference, const Backend *tested);

/* Over all calls so far. */
Agreement twin_agreement(const Backend *twin, int operation);

const char *twin_operation_name(int operation);

#endif
