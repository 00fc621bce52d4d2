/* Checks and times what a back end does without a model. All are collective. */
#ifndef TOOLS_DOCTOR_PROBES_H
#define TOOLS_DOCTOR_PROBES_H

#include "base/backend.h"

typedef struct {
    double product_gflops;        /* one worker's, on large matrices in single precision */
    double sum_seconds;           /* of one number over all ranks */
    double link_bytes_per_second; /* as each rank sends to the next */
} Probes;

/* Fails if a result is wrong. */
Status probes_run(const Backend *backend, Probes *probes);

#endif
