/* `fit` for a PDE: its settings, its run and its summary. */
#include "comm/comm.h"
#include "io/checkpoint.h"
#include "io/hdf5/fit_file.h"
#include "io/output.h"
#include "pde/estimation.h"
#include "session/fit_summary.h"
#include "session/inference_plans.h"
#include "session/pde/commands.h"
#include "session/pde/setup.h"
#include "session/run_loop.h"

enum { DEFAULT_STARTS = 64, DEFAULT_ITERATIONS = 60, DEFAULT_TARGET_ESS = 1000 };
enum { DEFAULT_SOLVES_PER_ESS = 50, MIN_TARGET_ESS = 100, MAX_ITERATIONS = 10000 };

static Status check_fit_keys(const Run *run) {
    static const char *const keys[] = {"method", "iterations", "starts", "particles", "solves"};
    const FitMethod *method = plan_fit_method(run);
    if (!method->fits_pdes)
        return BAD_INPUT(run_location(run, "fit.method"),
                         "a PDE is fitted by fit.method importance, for the posterior, or direct, "
                         "for the maximum likelihood");
    Names allowed = {fit_is_bayesian(method) ? 5 : 3, keys};
    const Tree *section = tree_find(run->run_file, "fit");
    for (const Tree *key = section ? section->first : NULL; key; key = key->next)
        if (key->kind != TREE_EMPTY && names_find(allowed, key->key) < 0)
            return BAD_INPUT(key->location, "for a PDE, fit.method %s takes only %s; remove fit.%s",
                             method->name, names_join(run->arena, allowed), key->key);
    int target_ess = run->settings.fit.particles;
    if (target_ess > 0 && target_ess < MIN_TARGET_ESS)
        return BAD_INPUT(run_location(run, "fit.particles"),
                         "fit.particles must be at least %d, or the weights cannot be checked",
                         MIN_TARGET_ESS);
    if (run->settings.fit.iterations > MAX_ITERATIONS)
        return BAD_INPUT(run_location(run, "fit.iterations"),
                         "for a PDE, fit.iterations may be at most %d", MAX_ITERATIONS);
    return STATUS_OK;
}

Status pde_require_fittable(const Run *run) {
    if (!settings_given(&run->settings, "data"))
        return BAD_INPUT(
            run_location(run, "data"),
            "`fit` needs measurements, as in `data: {file: readings.csv, noise: 0.01}`");
    if (run->problem.unknowns == 0)
        return BAD_INPUT(run_location(run, "priors"),
                         "no parameter is unknown; give those to be estimated a prior");
    TRY(check_fit_keys(run));
    return plan_require_priors(run, plan_fit_method(run));
}

static EstimationPlan complete_settings(Run *run) {
    __typeof__(run->settings.fit) *fit = &run->settings.fit;
    const FitMethod *method = plan_fit_method(run);
    fit->method = method->name;
    fit->starts = fit->starts ? fit->starts : DEFAULT_STARTS;
    fit->iterations = fit->iterations ? fit->iterations : DEFAULT_ITERATIONS;
    if (fit_is_bayesian(method)) {
        fit->particles = fit->particles ? fit->particles : DEFAULT_TARGET_ESS;
        fit->solves = fit->solves
                          ? fit->solves
                          : DEFAULT_SOLVES_PER_ESS * (int)fmax(fit->particles, DEFAULT_TARGET_ESS);
    }
    return (EstimationPlan){method, fit->starts, fit->iterations, fit->particles, fit->solves};
}

static void report(Summary *summary, const Run *run, const Estimation *estimation) {
    const PdeLikelihood *likelihood = estimation->likelihood;
    fit_report(summary, &estimation->fit);
    if (estimation->sampler) {
        summary_number(summary, "ess", estimation->report.ess);
        summary_number(summary, "pareto_k", estimation->report.pareto_k);
        summary_line(summary, "%-16s %.0f, with a Pareto k of %.2f", "effective draws",
                     estimation->report.ess, estimation->report.pareto_k);
    } else {
        summary_number(summary, "iterations", estimation->fit.draws);
    }
    summary_number(summary, "starts", estimation->search->state.count);
    summary_number(summary, "solves", likelihood->counts.solves);
    summary_number(summary, "failed_solves", likelihood->counts.failures);
    summary_line(summary, "%-16s %.0f, of which %.0f failed and had no likelihood", "solves",
                 likelihood->counts.solves, likelihood->counts.failures);
    if (likelihood->failure[0])
        summary_line(summary, "%-16s %s", "one failure", likelihood->failure);
    summary_data(summary, &run->measurement_file, 16);
    fit_suggest_options(summary, &estimation->fit);
}

Status pde_fit(Run *run, Summary *summary) {
    SolvePlan plan;
    RunLoop loop = {.label = "fit"};
    Solver *solver = NULL;
    TRY(setup_plan(run, true, &plan));
    TRY(pde_require_fittable(run));
    TRY(transform_check_derive(&run->problem));
    TRY(output_claim(run, "h5", &loop.output));
    checkpoint_keep_method(run, loop.output);
    EstimationPlan settings = complete_settings(run);
    TRY(setup_solver(run, &plan, &solver));
    Estimation *estimation =
        estimation_create(&(Memory){.arena = run->arena}, solver, &run->problem, settings);
    Status status = run_loop_run(run, &estimation->fit.resumable, false, &loop);
    status = status == STATUS_OK ? estimation_conclude(estimation) : status;
    TRY(comm_agree(run->backend->finish(run->backend)));
    TRY(status);
    stored_posterior_widen_evidence_error(run->arena, &run->posterior, &estimation->fit);

    H5Writer *writer = h5_create(run->arena, run, loop.output, "fit", true);
    fit_write(writer, run, &estimation->fit);
    /* Store the state, from which `plot` draws the optimiser's iterates. */
    if (!estimation->sampler)
        checkpoint_write(writer, run, &estimation->fit.resumable);
    TRY(run_loop_finish(writer, run, &loop));

    setup_note_unused_options(run);
    report(summary, run, estimation);
    summary_finish(summary, run->backend, loop.output);
    return summary->status;
}
