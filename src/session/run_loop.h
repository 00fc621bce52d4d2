/* Runs a Resumable to its end, showing progress and saving checkpoints beside the command's output.
 * All functions are collective. */
#ifndef SESSION_RUN_LOOP_H
#define SESSION_RUN_LOOP_H

#include "io/hdf5/h5_write.h"
#include "smc/resumable.h"

typedef struct {
    const char *output; /* NULL for a short run, which keeps no checkpoint */
    const char *label;  /* of the progress */
    /* If this run extends a finished one at the output path, that one's iterations; otherwise 0. */
    int earlier_iterations;
    double resumed_from; /* as a fraction of the run */
    double seconds;
} RunLoop;

/* Like output_claim, but with `extensible` the output may already hold the same fit with fewer
 * iterations, which this run will extend. The settings must be complete. */
Status run_loop_claim_output(const Run *run, bool extensible, RunLoop *loop);

/* Resumes from a checkpoint, if any. If it is interrupted, it saves one and stops. */
Status run_loop_run(const Run *run, const Resumable *resumable, bool extensible, RunLoop *loop);

/* Adds the timing, publishes the output, and removes the checkpoint. */
Status run_loop_finish(H5Writer *writer, const Run *run, const RunLoop *loop);

#endif
