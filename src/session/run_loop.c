#include "session/run_loop.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "comm/interruption.h"
#include "io/checkpoint.h"
#include "io/hdf5/timing.h"
#include "io/output.h"

enum { PROGRESS_RESOLUTION = 1000000 };

Status run_loop_claim_output(const Run *run, bool extensible, RunLoop *loop) {
    *loop = (RunLoop){.label = run->command};
    TRY(output_choose(run, "h5", &loop->output));
    return checkpoint_claim_output(run, loop->output, extensible, &loop->earlier_iterations);
}

/* The next save is due in a second, or later where saving would take over 1% of the time. */
static Status save(const Run *run, const Resumable *resumable, const char *output, double *due) {
    double started = clock_seconds();
    TRY(checkpoint_save(run, resumable, output));
    double finished = clock_seconds();
    *due = finished + fmin(fmax(100 * (finished - started), 1), 600);
    return STATUS_OK;
}

/* How far the run has got, as "iteration 3 of 20" or "15%". */
static const char *progress_text(Arena *arena, const Resumable *resumable) {
    double done = resumable->progress(resumable->self);
    int iterations = resumable->iterations;
    return iterations ? arena_printf(arena, "iteration %.0f of %d", done * iterations, iterations)
                      : arena_printf(arena, "%.0f%%", 100 * done);
}

static Status run_steps(const Run *run, const Resumable *resumable, const RunLoop *loop,
                        Progress *progress) {
    bool training = !run->command;
    double due = clock_seconds() + (training ? 0.5 : 5);
    while (resumable->progress(resumable->self) < 1) {
        TRY(resumable->step(resumable->self));
        double done = resumable->progress(resumable->self);
        if (resumable->restart_reason) {
            progress_finish(progress);
            progress_note("%s", resumable->restart_reason);
            *progress = progress_start(loop->label, 0);
        }
        bool stop = interruption_requested();

        if (stop && !loop->output) {
            error_record(NOWHERE, "stopped while %s; run the same command to resume", loop->label);
            return STATUS_STOPPED;
        }
        /* Training saves its last step too, since the scoring that follows may be stopped. */
        if (loop->output &&
            (stop || (done < 1 ? comm_any(comm_is_root() && clock_seconds() >= due) : training)))
            TRY(save(run, resumable, loop->output, &due));
        if (stop) {
            error_record((Location){checkpoint_path(run, loop->output), 0},
                         "stopped %s %s; run the same command to resume",
                         resumable->iterations ? "after" : "at",
                         progress_text(run->arena, resumable));
            return STATUS_STOPPED;
        }
        progress_update(progress, (int)(done * PROGRESS_RESOLUTION), PROGRESS_RESOLUTION,
                        resumable->metric_name,
                        resumable->metric ? resumable->metric(resumable->self) : 0);
    }
    return STATUS_OK;
}

Status run_loop_run(const Run *run, const Resumable *resumable, bool extensible, RunLoop *loop) {
    if (loop->output)
        TRY(checkpoint_resume(run, resumable, loop->output, extensible, loop->earlier_iterations));
    loop->resumed_from = resumable->progress(resumable->self);
    if (loop->resumed_from > 0)
        progress_note("%s: resuming from %s", loop->label, progress_text(run->arena, resumable));
    Progress progress =
        progress_start(loop->label, (int)(loop->resumed_from * PROGRESS_RESOLUTION));
    double started = progress.started;
    interruption_set_resumable(true);
    Phase phase = meter_enter(run->command ? PHASE_EVALUATE : PHASE_TRAIN);
    Status status = run_steps(run, resumable, loop, &progress);
    interruption_set_resumable(false);
    progress_finish(&progress);
    meter_enter(phase);
    loop->seconds = clock_seconds() - started;
    return status;
}

Status run_loop_finish(H5Writer *writer, const Run *run, const RunLoop *loop) {
    MeterTotals timing = comm_meter_totals();
    timing_write(writer, &timing);
    TRY(h5_finish(writer, run->options->force));
    checkpoint_remove(run, loop->output);
    return STATUS_OK;
}
