/* Evaluates a policy or a baseline on new episodes: its expected return, bounds on its expected
 * information gain, or both. The bounds are sPCE and sNMC (Foster et al., 2021), and their
 * importance-sampled forms. See docs/evaluation.md. */
#ifndef SMC_DECIDE_EVALUATOR_H
#define SMC_DECIDE_EVALUATOR_H

#include "smc/decide/episodes.h"
#include "smc/decide/objective.h"

typedef struct {
    Goal goal;
    int episodes;
    int contrasts; /* prior samples for sPCE and sNMC; 0 leaves those out */
    int samples;   /* importance samples; if 0, a pilot run chooses */
    int particles; /* for each likelihood, if the state is hidden; if 0, a pilot run chooses */
    uint32_t seed;
    bool deterministic_state; /* a hidden state has no noise, so likelihoods are exact */
    bool with_curve;          /* also estimate an InformationCurve */
    bool is_pilot; /* the episodes choose a policy, so they differ from those that score it */
} EvaluatorSettings;

typedef struct {
    double mean, standard_error;
} Estimate;

/* How well the episodes pin down an unknown or a derived quantity, by its posterior mean. */
typedef struct {
    double rmse, sd; /* the sd is the mean of the posteriors' */
    double coverage; /* of the central 95% interval */
} Accuracy;

/* A lower bound on the information gained by each of a few steps. The last is the horizon. */
typedef struct {
    int count; /* 0 if it was not estimated */
    double step[NK_MAX_CUTS + 1];
    Estimate lower[NK_MAX_CUTS + 1];
} InformationCurve;

enum { RETURN_QUANTILES = 5 }; /* at 5, 25, 50, 75 and 95% */

/* Information is in nats, and is NaN if the goal does not include it. */
typedef struct {
    Goal goal;
    Estimate value; /* of the goal: the lower bound, the return, their sum, or the variance */
    Estimate total_reward;                    /* the return */
    double return_quantile[RETURN_QUANTILES]; /* if the goal has a reward, and not in a pilot */
    Estimate lower, upper; /* the sampled bounds, or sPCE and sNMC where clearly tighter */
    Estimate sampled_lower, sampled_upper, spce, snmc;
    InformationCurve curve;
    int samples, particles;
    int estimands;            /* the unknowns, and the derived quantities if any is a target */
    const Accuracy *accuracy; /* [estimands] */
    bool random_state;        /* a hidden state had noise in some episode */
    int first, count;         /* this rank's episodes */
    const NkBounds *terms;    /* [count] */
    const double *returns;    /* [count] for GOAL_VARIANCE, the mean relative squared error */
    HostEpisodes examples;    /* the first few episodes, on the root */
} PolicyEvaluation;

/* What this rank's episode `index` adds to the goal. Higher is better. */
double evaluation_merit(const PolicyEvaluation *evaluation, int index);

typedef struct Evaluator Evaluator;

/* Receives how many of this rank's `total` batches are done, while any rank has more to do. It is
 * called equally often on every rank, and stops the evaluation by returning an error. */
typedef Status (*EvaluatorProgress)(void *context, int done, int total);

Evaluator *evaluator_create(Memory *memory, const Problem *problem,
                            const EvaluatorSettings *settings, ActionRule rule);

/* Collective. With one seed, every ActionRule meets the same parameters and the same noise.
 * `progress` may be NULL. */
Status evaluator_run(Evaluator *evaluator, EvaluatorProgress progress, void *context,
                     PolicyEvaluation *evaluation);

#endif
