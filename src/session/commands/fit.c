/* `fit`: estimates the parameters from data. A PDE is handed to its module. */
#include "io/checkpoint.h"
#include "io/hdf5/fit_file.h"
#include "session/commands/commands.h"
#include "session/fit_summary.h"
#include "session/inference_plans.h"
#include "session/modules.h"
#include "session/run_loop.h"
#include "session/run_reader.h"
#include "session/step_check.h"
#include "smc/fit/ekf_check.h"
#include "smc/fit/integration_check.h"
#include "smc/fit/taping.h"

Status command_fit(Arena *arena, const NestorOptions *options, Summary *summary) {
    InferenceSession session = {0};
    const Run *run = &session.run;
    FitPlan plan;
    Fit *fit = NULL;
    RunLoop loop;
    TRY(run_read(arena, options, &session.run));
    const PdeModule *module = NULL;
    if (run->model.is_pde) {
        TRY(pde_module_load(arena, &module));
        return module->fit(&session.run, summary);
    }
    TRY(plan_fit(&session, &plan));
    /* A finished fit can be run on for more iterations, unless it is an SMC sampler. */
    bool extensible = plan.method->kind != FIT_SMC_SAMPLER;
    TRY(run_loop_claim_output(run, extensible, &loop));
    TRY(inference_session_try_gpu(&session));
    const char *no_tape_reason = NULL;
    if (plan.method->uses_tape)
        TRY(taping_record(arena, session.inference, &no_tape_reason));
    TRY(inference_session_create(&session, (void **)&fit));
    TRY(run_loop_run(run, &fit->resumable, extensible, &loop));
    /* The reported rate is that of the loop, so the filters of fit_conclude are not counted. */
    double steps = session.inference->particle_steps;
    TRY(fit_conclude(fit));
    session.inference->particle_steps = steps;
    stored_posterior_widen_evidence_error(arena, &run->posterior, fit);
    TRY(step_check_fit(&session, fit));
    TRY(integration_check(fit));
    /* Check the EKF's approximation, unless the model is linear or the method never calls the
     * filter. */
    if (session.inference->method->likelihood == LIKELIHOOD_LINEARISED &&
        !plan.method->samples_paths && !inference_session_proof(&session)->linear)
        TRY(ekf_check(fit));

    /* The fit may have extended itself. */
    session.run.settings.fit.iterations = fit->plan.iterations;
    H5Writer *writer = h5_create(arena, run, loop.output, "fit", true);
    fit_write(writer, run, fit);
    if (extensible)
        checkpoint_write(writer, run, &fit->resumable);
    TRY(run_loop_finish(writer, run, &loop));

    fit_report(summary, fit);
    if (fit->inference->tape || no_tape_reason)
        summary_text(summary, "gradients", no_tape_reason ? "differences" : "automatic");
    if (no_tape_reason)
        summary_line(summary,
                     "%-16s by differences, which is slow with many unknowns, since the model %s",
                     "gradients", no_tape_reason);
    if (!fit_is_bayesian(plan.method))
        fit_suggest_options(summary, fit);
    summary_number(summary, "particles", plan.particles ? plan.particles : fit->state_particles);
    inference_session_summarise(&session, summary, loop.seconds);
    summary_finish(summary, run->backend, loop.output);
    return summary->status;
}
