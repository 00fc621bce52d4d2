/* Parameter estimation: posterior sampling and maximum likelihood. A method is a file, and a row of
 * the table in fit.c. docs/fitting.md describes them. */
#ifndef SMC_FIT_FIT_H
#define SMC_FIT_FIT_H

#include "smc/filter/bands.h"
#include "smc/filter/likelihood.h"

typedef enum {
    FIT_SMC2,
    FIT_IBIS,
    FIT_TEMPERED,
    FIT_NUTS,
    FIT_PMMH,
    FIT_PGAS,
    FIT_CONJUGATE,
    FIT_IF2,
    FIT_EM,
    FIT_SAEM,
    FIT_DIRECT,
    FIT_IMPORTANCE, /* only for a PDE */
    FIT_METHODS
} FitMethod;
/* How particle Gibbs renews its path: ancestor sampling, backward sampling, or neither. */
typedef enum { SWEEP_ANCESTOR, SWEEP_BACKWARD, SWEEP_PLAIN } GibbsSweep;

typedef struct {
    FitMethod method;
    /* Parameter particles for the SMC samplers, and otherwise state particles. For pmmh, 0 means
     * tuned automatically. */
    int particles;
    int inner_particles; /* state particles for smc2; 0 means tuned automatically */
    int iterations, warmup;
    int chains; /* or a maximiser's starts, or the filters whose paths EM pools */
    bool langevin;
    GibbsSweep sweep;
    int paths;
    bool until_converged; /* run until convergence, or until the budget is spent */
    double newton_budget; /* particle steps for noisy_newton.h; NaN for the default */
} FitPlan;

typedef struct {
    Resumable resumable;
    Status (*conclude)(void *self); /* the method's part of fit_conclude */
    Arena *arena;
    Inference *inference;
    FitPlan plan;

    /* [draws][chains][unknowns + 1] The unconstrained parameters, and then their log likelihood, or
     * for particle Gibbs log p(path, data). A maximiser's draws are its iterates. */
    double *trace;
    int draws, chains;

    /* The fields below are set by fit_conclude, and are NaN where they do not apply. */
    double *estimate, *sd, *rhat, *ess; /* [unknowns] of the constrained values */
    double *low, *high; /* [unknowns] the 95% interval of a posterior, or else NULL */
    /* For a maximiser, in unconstrained coordinates: the estimate [unknowns], and the Hessian's
     * principal axes [unknowns][unknowns], each one sd long. */
    double *optimum, *axis;
    LogMean log_likelihood, log_evidence;
    double acceptance, divergences;
    int state_particles;
    int failed_starts;
    const char *warning;    /* why the fit has not converged, or NULL; `doubt` in the output */
    const char *sd_warning; /* why a maximiser that has converged lacks some sd, or NULL */
    int paths;
    double *path;      /* [paths][times][columns] */
    double *path_draw; /* [paths] the index in the trace of each path's parameters */
} Fit;

bool fit_is_bayesian(FitMethod method);

/* Whether the method is an SMC sampler over the parameters: smc2, ibis or tempered. */
bool fit_is_smc_sampler(FitMethod method);

bool fit_is_mcmc(FitMethod method);

/* Whether the method needs the density of whole paths, and so a time series with a time index for
 * every sub-step. */
bool fit_needs_path_density(FitPlan plan, const Inference *inference);

/* Fills in defaults: for the sizes that are 0, and for `warmup` and `paths` if they are
 * negative. */
FitPlan fit_complete_plan(FitPlan plan, const Inference *inference);

/* A fit with no method attached, whose results are all NaN. */
Fit fit_empty(Arena *arena, Inference *inference, FitPlan plan);

/* Sets the estimates, sds and intervals from the posterior draws in the trace. Not collective. */
void fit_summarise_draws(Fit *fit);

Fit *fit_create(Memory *memory, Inference *inference, FitPlan plan);

/* After the last step: sets the estimates, the diagnostics and any paths. */
Status fit_conclude(Fit *fit);

static inline double *fit_draw(const Fit *fit, int draw, int chain) {
    return NK_ROW(fit->trace, (size_t)draw * (size_t)fit->chains + (size_t)chain,
                  fit->inference->problem->unknowns + 1);
}

/* The methods. Each sets the fit's resumable, conclude, trace and draws. */
void smc2_create(Memory *memory, Fit *fit);
void nuts_create(Memory *memory, Fit *fit);
void pmmh_create(Memory *memory, Fit *fit);
void gibbs_create(Memory *memory, Fit *fit);
void if2_create(Memory *memory, Fit *fit);
void em_create(Memory *memory, Fit *fit);
void direct_create(Memory *memory, Fit *fit);

#endif
