#include "session/step_cuts.h"

#include "io/csv/covariate_file.h"
#include "smc/decide/audit.h"

Status step_cuts_make(Run *run) {
    const TimeSeries *series = run->problem.series;
    const NkCovariates *inputs = &run->problem.covariates;
    double cuts = run->settings.inputs.file && covariates_may_cut(run)
                      ? time_series_count_cuts(series, inputs)
                      : 0;
    if (cuts == 0)
        return STATUS_OK;
    if (series->length + cuts > MAX_TIME_POINTS)
        return covariates_refuse_cuts(run, arena_printf(run->arena,
                                                        "that makes %.0f rows, and the limit is %d",
                                                        series->length + cuts, MAX_TIME_POINTS));
    TimeSeries *cut_series = ARENA_NEW(run->arena, TimeSeries, 1);
    *cut_series = time_series_cut(run->arena, series, inputs);
    run->problem.series = cut_series;
    run->problem.cuts_steps = true;
    return STATUS_OK;
}

Status step_cuts_validate(const Run *run, int traits) {
    if (!run->problem.cuts_steps || !(traits & NK_JUMPS))
        return STATUS_OK;
    return covariates_refuse_cuts(
        run, "part of TRANSITION does not shrink with dt, as when it adds a "
             "dose, and would be done again after each cut unless it moves to IMPULSE");
}

Status step_cuts_audit_episodes(Run *run) {
    int traits = 0;
    if (run->problem.cuts_steps || run->model.block_line[NK_RATE])
        TRY(audit_steps(run->backend, &run->problem, run->settings.seed, &traits));
    run->problem.rate_has_pulses = traits & NK_HAS_PULSES;
    return step_cuts_validate(run, traits);
}
