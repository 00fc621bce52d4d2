#include "session/step_cuts.h"

#include "comm/comm.h"
#include "io/checkpoint.h"
#include "io/csv/covariate_file.h"
#include "io/output.h"
#include "session/progress.h"
#include "smc/decide/audit.h"

#include <string.h>

/* Whether this is a stored run that can go on, and had no cuts. */
static bool is_uncut(const char *path, const char *kind) {
    Arena arena = {0};
    H5Reader *reader = NULL;
    bool uncut = comm_any(comm_is_root() && file_exists(path)) &&
                 h5_open_in_place(&arena, path, kind, &reader) == STATUS_OK &&
                 h5_has(reader, "/state") && !h5_has_attribute(reader, "/", "cuts");
    arena_release(&arena);
    return uncut;
}

/* A checkpoint's arrays go by its record's rows, so it can go on only as it began. */
static bool resumes_uncut(const Job *job) {
    const char *output = NULL;
    if (job->options->force || strcmp(job->options->command, job->command) != 0 ||
        output_choose(job, "h5", &output) != STATUS_OK ||
        !(is_uncut(saver_start(job, output).path, "checkpoint") || is_uncut(output, "fit")))
        return false;
    progress_note("this run began without cutting its steps at the inputs' times, and goes on so; "
                  "--force starts it again with them");
    return true;
}

Status step_cuts_make(Job *job) {
    const Record *record = job->problem.record;
    const NkCovariates *inputs = &job->problem.covariates;
    double cuts =
        source_has_inputs(job) && covariates_may_cut(job) ? record_count_cuts(record, inputs) : 0;
    if (cuts == 0 || resumes_uncut(job))
        return STATUS_OK;
    if (record->rows + cuts > RECORD_MOST_ROWS)
        return covariates_refuse_cuts(job, arena_print(job->arena,
                                                       "that makes %.0f rows, and the limit is %d",
                                                       record->rows + cuts, RECORD_MOST_ROWS));
    Record *cut = ARENA_NEW(job->arena, Record, 1);
    *cut = record_cut(job->arena, record, inputs);
    job->problem.record = cut;
    job->problem.cuts_steps = true;
    return STATUS_OK;
}

Status step_cuts_admit(const Job *job, int traits) {
    if (!job->problem.cuts_steps || !(traits & NK_JUMPS))
        return STATUS_OK;
    return covariates_refuse_cuts(job,
                                  "part of TRANSITION does not shrink with dt, as when it adds a "
                                  "dose, and would be done again after each cut");
}

Status step_cuts_audit_episodes(const Job *job) {
    int traits = 0;
    if (job->problem.cuts_steps)
        TRY(audit_steps(job->backend, &job->problem, job->settings.seed, &traits));
    return step_cuts_admit(job, traits);
}
