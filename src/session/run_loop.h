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
} CourseRun;

/* output_claim, once the settings are complete. With `extensible`, the same fit with fewer
 * iterations is no obstacle. */
Status course_claim_output(const Job *job, bool extensible, CourseRun *run);

/* A setting of the checkpoint that this command would resume from, or NULL. */
const char *course_stored_setting(const Job *job, const char *key);

/* Resumes if there is a checkpoint. SIGUSR1, SIGTERM and SIGINT stop it with one. */
Status course_run(const Job *job, const Course *course, bool extensible, CourseRun *run);

/* What a later run needs in order to go on. */
void course_write(H5Writer *writer, const Job *job, const Course *course);

/* Adds the timing, publishes the output, and removes the checkpoint. */
Status course_finish(H5Writer *writer, const Job *job, const CourseRun *run);

#endif
