/* How good a way of choosing actions is, from fresh episodes: its expected information gain, its
 * expected return, or both. */
#ifndef SMC_DECIDE_ASSESSMENT_H
#define SMC_DECIDE_ASSESSMENT_H

#include "smc/decide/episodes.h"
#include "smc/decide/objective.h"

typedef struct {
    Goal goal;
    int episodes;
    int contrasts; /* prior samples for sPCE and sNMC; 0 leaves those out */
    int samples;   /* importance samples; 0 has a pilot run choose */
    int particles; /* for each likelihood, if the state is hidden; 0 has a pilot run choose */
    uint32_t seed;
    bool determined; /* a hidden state has no noise, so that likelihoods are exact */
} AssessmentSettings;

typedef struct {
    double mean, standard_error;
} Estimate;

/* Information is in nats, and NaN if the goal has none. */
typedef struct {
    Goal goal;
    Estimate value;        /* of the goal: the lower bound, the return, or their sum */
    Estimate total_reward; /* the return */
    Estimate lower, upper; /* the tightest of those below */
    Estimate sampled_lower, sampled_upper, spce, snmc;
    int samples, particles;
    bool random_state;     /* a hidden state had noise in some episode */
    int first, count;      /* this rank's episodes */
    const NkBounds *terms; /* [count] */
    const double *returns; /* [count] */
    EpisodeRecord shown;   /* the first few episodes, on the root */
} Assessment;

typedef struct Assessor Assessor;

/* Told on each rank how many of its `total` batches are done, while any rank has more to do. It is
 * called as often on every rank, and may stop the work. */
typedef Status (*Watcher)(void *context, int done, int total);

Assessor *assessor_create(Memory *memory, const Problem *problem,
                          const AssessmentSettings *settings, Chooser chooser);

/* Collective. Every chooser meets the same parameters and the same noise. `watcher` may be NULL. */
Status assessor_run(Assessor *assessor, Watcher watcher, void *context, Assessment *assessment);

#endif
