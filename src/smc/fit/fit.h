/* Parameters from data. A method is one file, and one row of the table in fit.c. docs/fitting.md
 * describes them. */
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
    FIT_IMPORTANCE, /* for a PDE alone */
    FIT_METHODS
} FitMethod;
typedef enum { SWEEP_ANCESTOR, SWEEP_BACKWARD, SWEEP_PLAIN } GibbsSweep;

typedef struct {
    FitMethod method;
    int particles; /* of parameters for smc2 and ibis, else of states. For pmmh, 0 has it tuned */
    int inner_particles; /* for smc2; 0 has it tuned */
    int iterations, warmup;
    int chains; /* or starts, or filters whose paths are pooled */
    bool langevin;
    GibbsSweep sweep;
    int paths;
    bool goes_on;         /* until it has converged, or has spent its budget */
    double newton_budget; /* for a maximiser on a noisy likelihood, in particle steps; or NaN */
} FitPlan;

typedef struct {
    Resumable resumable;
    Status (*conclude)(void *self); /* the method's part of fit_conclude */
    Arena *arena;
    Inference *inference;
    FitPlan plan;

    /* [draws][chains][unknowns + 1] positions, each with its log likelihood; for pgas, with the
     * log density of its path and the data. A maximiser's draws are its iterations. */
    double *trace;
    int draws, chains;

    /* The rest are set by fit_conclude. NaN where they do not apply. */
    double *estimate, *sd, *rhat, *ess; /* [unknowns] of the values */
    double *low, *high; /* [unknowns] the 95% interval of a posterior, or else NULL */
    /* Of a maximiser: its position, and an sd along each of its Hessian's principal axes,
     * [unknowns][unknowns] */
    double *optimum, *axis;
    LogMean log_likelihood, log_evidence;
    double acceptance, divergences;
    int state_particles;
    int failed_starts;
    const char *doubt;    /* why it has not converged, or NULL */
    const char *sd_doubt; /* why a maximiser that has converged lacks some sd, or NULL */
    int paths;
    double *path;      /* [paths][rows][columns] */
    double *path_draw; /* [paths] the index of each one's draw in the trace */
} Fit;

bool fit_is_bayesian(FitMethod method);

/* Whether it takes particles of parameters from the prior to the posterior. */
bool fit_is_sampler(FitMethod method);

/* Whether it is a Markov chain. */
bool fit_is_chain(FitMethod method);

/* Whether it needs the density of whole paths, and so a record with a row for each move. */
bool fit_scores_paths(FitPlan plan, const Inference *inference);

/* Fills in the sizes that are 0, and the warm-up and the paths if they are negative. */
FitPlan fit_complete_plan(FitPlan plan, const Inference *inference);

/* A fit with no course, whose results are all NaN. */
Fit fit_blank(Arena *arena, Inference *inference, FitPlan plan);

/* Sets the estimates and the intervals, from draws of a posterior. Not collective. */
void fit_summarise_draws(Fit *fit);

Fit *fit_create(Memory *memory, Inference *inference, FitPlan plan);

/* After the course: the estimates, the diagnostics, and any paths. */
Status fit_conclude(Fit *fit);

static inline double *fit_draw(const Fit *fit, int draw, int chain) {
    return NK_ROW(fit->trace, (size_t)draw * (size_t)fit->chains + (size_t)chain,
                  fit->inference->problem->unknowns + 1);
}

/* The methods. Each sets the course, the conclusion, the trace and its sizes. */
void smc2_create(Memory *memory, Fit *fit);
void nuts_create(Memory *memory, Fit *fit);
void pmmh_create(Memory *memory, Fit *fit);
void gibbs_create(Memory *memory, Fit *fit);
void if2_create(Memory *memory, Fit *fit);
void em_create(Memory *memory, Fit *fit);
void direct_create(Memory *memory, Fit *fit);

#endif
