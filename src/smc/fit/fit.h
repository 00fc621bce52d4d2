/* Parameter estimation: posterior sampling and maximum likelihood. Each row X(name) of FIT_METHODS
 * is a choice for fit.method, and has a descriptor fit_NAME beside the method's code.
 * docs/fitting.md describes them. */
#ifndef SMC_FIT_FIT_H
#define SMC_FIT_FIT_H

#include "smc/filter/bands.h"
#include "smc/filter/likelihood.h"

// clang-format off
#define FIT_METHODS(X) \
    X(smc2) X(ibis) X(tempered) X(nuts) X(pmmh) X(pgas) X(conjugate) \
    X(if2) X(em) X(saem) X(direct) X(importance)
// clang-format on

typedef struct FitMethod FitMethod;

/* How particle Gibbs renews its path: ancestor sampling, backward sampling, or neither. */
typedef enum { SWEEP_ANCESTOR, SWEEP_BACKWARD, SWEEP_PLAIN } GibbsSweep;

typedef struct {
    const FitMethod *method;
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
    double *estimate, *sd, *rhat, *ess; /* [estimands] */
    double *low, *high; /* [estimands] the 95% interval of a posterior, or else NULL */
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

/* All but a maximiser sample the posterior. An SMC sampler's particles are parameters. */
typedef enum { FIT_SMC_SAMPLER, FIT_MCMC, FIT_IMPORTANCE_SAMPLER, FIT_MAXIMISER } FitKind;

/* What a method may need, besides a density for the observations. */
enum {
    FIT_NEEDS_EXACT_LIKELIHOOD = 1,
    FIT_NEEDS_CONTINUOUS_UNKNOWNS = 2, /* at least one unknown, and no count among them */
    FIT_NEEDS_PATH_DENSITY = 4         /* and so a time index for every sub-step */
};

struct FitMethod {
    const char *name;
    FitKind kind;
    /* Sets the fit's resumable, conclude, trace and draws. NULL if it fits only PDEs. */
    void (*create)(Memory *memory, Fit *fit);
    unsigned needs; /* FIT_NEEDS_ flags */
    struct {
        int particles, iterations, chains;
        int warmup; /* 0 for the usual one */
    } defaults;
    /* The groups of kernels, or 0 for those that fits share. It runs on a GPU if they all do. */
    unsigned kernel_groups;
    bool fits_pdes;
    bool uses_tape;        /* takes an exact likelihood's gradient by automatic differentiation */
    bool bridges_chains;   /* an MCMC method that reports the evidence by bridge sampling */
    bool samples_paths;    /* keeps a path in each chain, and never evaluates the likelihood */
    bool pools_replicates; /* its `chains` are fit.replicates, and not fit.starts */

    /* The rest may be NULL. */
    const FilterMethod *filter;                /* replaces fit.filter */
    Status (*require)(const Problem *problem); /* refuses, with the reason, what it cannot fit */
    bool (*suits)(Arena *arena, const Problem *problem); /* well enough to be the default */
    /* Whether the run's options add FIT_NEEDS_PATH_DENSITY to `needs`. */
    bool (*scores_paths)(const FitPlan *plan, const Inference *inference);
    /* Sets the sizes whose defaults depend on the run. `defaults` fills those that it leaves. */
    void (*choose_sizes)(FitPlan *plan, const Inference *inference);
};

#define DECLARE_FIT_METHOD(name) extern const FitMethod fit_##name;
FIT_METHODS(DECLARE_FIT_METHOD)

/* Returns NULL for NULL, which is how the settings hold a method that was left out. */
const FitMethod *fit_method_named(const char *name);

static inline bool fit_is_bayesian(const FitMethod *method) {
    return method->kind != FIT_MAXIMISER;
}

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

#endif
