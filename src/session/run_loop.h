/* Runs a course to its end, with progress, and with checkpoints beside the command's output. All of
 * these are collective. */
#ifndef SESSION_RUN_LOOP_H
#define SESSION_RUN_LOOP_H

#include "io/hdf5/h5_write.h"
#include "smc/resumable.h"

typedef struct {
    const char *output;
    int continued; /* the iterations of a finished fit at the output, which this one extends */
    double resumed_from; /* as a share */
    double seconds;
} RunLoop;

/* output_claim, once the settings are complete. With `extensible`, the same fit with fewer
 * iterations is no obstacle. */
Status run_loop_claim_output(const Run *run, bool extensible, RunLoop *loop);

/* A setting of the checkpoint that this command would resume from, or NULL. */
const char *run_loop_stored_setting(const Run *run, const char *key);

/* Resumes if there is a checkpoint. SIGUSR1, SIGTERM and SIGINT stop it with one. */
Status run_loop_run(const Run *run, const Resumable *resumable, bool extensible, RunLoop *loop);

/* What a later run needs in order to go on. */
void run_loop_write(H5Writer *writer, const Run *run, const Resumable *resumable);

/* Adds the timing, publishes the output, and removes the checkpoint. */
Status run_loop_finish(H5Writer *writer, const Run *run, const RunLoop *loop);

#endif
