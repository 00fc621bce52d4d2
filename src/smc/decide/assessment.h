/* Evaluates a policy or a baseline on new episodes: its expected return, bounds on its expected
 * information gain, or both. The bounds are sPCE and sNMC (Foster et al., 2021), and their
 * importance-sampled forms. See docs/evaluation.md. */
#ifndef SMC_DECIDE_ASSESSMENT_H
#define SMC_DECIDE_ASSESSMENT_H

#include "smc/decide/episodes.h"
#include "smc/decide/objective.h"

typedef struct {
    Goal goal;
    int episodes;
    int contrasts; /* prior samples for sPCE and sNMC; 0 leaves those out */
    int samples;   /* importance samples; if 0, a pilot run chooses */
    int particles; /* for each likelihood, if the state is hidden; if 0, a pilot run chooses */
    uint32_t seed;
    bool determined; /* a hidden state has no noise, so likelihoods are exact */
} AssessmentSettings;

typedef struct {
    double mean, standard_error;
} Estimate;

/* Information is in nats, and is NaN if the goal does not include it. */
typedef struct {
    Goal goal;
    Estimate value;        /* of the goal: the lower bound, the return, or their sum */
    Estimate total_reward; /* the return */
    Estimate lower, upper; /* the sampled bounds, or sPCE and sNMC where clearly tighter */
    Estimate sampled_lower, sampled_upper, spce, snmc;
    int samples, particles;
    bool random_state;     /* a hidden state had noise in some episode */
    int first, count;      /* this rank's episodes */
    const NkBounds *terms; /* [count] */
    const double *returns; /* [count] */
    EpisodeRecord shown;   /* the first few episodes, on the root */
} Assessment;

typedef struct Assessor Assessor;

/* Receives how many of this rank's `total` batches are done, while any rank has more to do. It is
 * called equally often on every rank, and stops the evaluation by returning an error. */
typedef Status (*Watcher)(void *context, int done, int total);

Assessor *assessor_create(Memory *memory, const Problem *problem,
                          const AssessmentSettings *settings, Chooser chooser);

/* Collective. With one seed, every ActionRule meets the same parameters and the same noise.
 * `progress` may be NULL. */
Status assessor_run(Assessor *assessor, Watcher watcher, void *context, Assessment *assessment);

#endif
