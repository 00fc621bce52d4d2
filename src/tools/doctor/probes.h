/* Microbenchmarks of a back end that need no model, and that also check its results. */
#ifndef TOOLS_DOCTOR_PROBES_H
#define TOOLS_DOCTOR_PROBES_H

#include "base/backend.h"

typedef struct {
    double product_gflops;        /* of one worker, on large matrices in single precision */
    double sum_seconds;           /* for an all-reduce of one number */
    double link_bytes_per_second; /* as each rank sends to the next, in a ring */
} Probes;

/* Collective. Fails if a result is wrong. */
Status probes_run(const Backend *backend, Probes *probes);

#endif
