/* The state that the files of the SMC sampler over parameters share. smc2.c has the methods'
 * descriptors. The other files are declared below, each after those that it calls. */
#ifndef SMC_FIT_SMC2_H
#define SMC_FIT_SMC2_H

#include "numerics/mcmc_diagnostics.h"
#include "numerics/student_mixture.h"
#include "smc/fit/fit.h"
#include "smc/fit/funnel.h"
#include "smc/fit/hamiltonian.h"

/* The kinds before MOVE_FUNNEL are chosen by their measured efficiency. */
typedef enum { MOVE_INDEPENDENT, MOVE_DIFFERENTIAL, MOVE_HAMILTONIAN, MOVE_FUNNEL } MoveKind;

/* A particle is its unconstrained parameters, the two parts of its log likelihood (see Tempering),
 * and then its filter's random key for each block of times. These are offsets from likelihood_of,
 * so KEYS is also the number of parts. */
enum { UNTEMPERED, TEMPERED, KEYS };

typedef enum {
    SMC_RUNNING,
    SMC_CONVERGED,
    SMC_NOISY_FILTERS,
    SMC_UNMIXED,
    SMC_DEEP_FUNNEL,
    SMC_LOW_ESS,
    SMC_UNCERTAIN_EVIDENCE,
    SMC_MISSED_MODE
} Smc2Verdict;

/* What the sweeps after one resampling share. It depends only on the resampled particles, so a
 * checkpoint need not hold it. */
typedef struct {
    bool up_to_date, has_metrics, has_funnels;
    /* Each half of the particles uses proposals that were fitted to the other half. A proposal that
     * is fitted to the particles that it moves would bias the evidence. */
    StudentMixture mixture[2];
    double *metric[2];
    Funnels funnels[2];   /* found only at the final posterior */
    double *median, *iqr; /* [unknowns + KEYS] of the parameters and the two log likelihoods */
    double *variance;     /* [2][unknowns + KEYS] of bounded_statistic, and of its absolute value */
} Proposals;

typedef struct {
    Fit *fit;
    int count, unknowns, blocks;
    size_t length;      /* of a particle */
    bool one_block;     /* the whole likelihood is tempered at once */
    bool merges_blocks; /* may merge its first blocks; see FEW_UNKNOWNS */
    /* Checkpoints hold `state` and `extra` as arrays, so a new field goes at the end of `extra`. */
    struct {
        double inner_particles; /* in each filter; 0 before the first step */
        double block;           /* the block of times that is being added, counted from 1 */
        double exponent;        /* on that block's likelihood */
        double log_evidence;
        double evidence_variance; /* of the log evidence, until the current islands were formed */
        double sweeps;            /* 1 + the sweeps done in the current move, or 0 between moves */
        double efficiency[MOVE_FUNNEL]; /* the latest rate of mixing per likelihood evaluation */
        double decorrelation;           /* 1 less the largest autocorrelation over the last move */
        double acceptance;
        double final_move_done;
    } state;
    struct {
        double merged_blocks;  /* earlier blocks that are tempered together with the current one */
        double from_reference; /* tempering starts from `reference`, and not from the prior */
        double islands_reformed;
        double log_difference_scale, log_step;
        double reruns; /* restarts after a run that failed its checks */
        /* Repeats of the final move, as particles went deeper into a funnel. */
        double funnel_repeats;
        double verdict;
        LogMean evidence, previous_evidence;
        double mode_restarts; /* restarts after the particles had missed a mode */
        double drift_repeats; /* repeats of the final move, while it shifted the particles' means */
    } extra;
    double *particle, *resampled; /* [count][length] now, and as they were before the move */
    double *log_weight;           /* [count] */
    double *island;               /* [count] each particle's island, from 1, ascending */
    StudentMixture reference;
    Proposals proposals;
    LogPosterior posterior;
    bool filters_up_to_date; /* the posterior's filters belong to the current particles */
    /* Scratch. */
    PointGroup *points;
    Trajectory *trajectories;
    Lanes *results;           /* [groups][LOG_PARTS] */
    double *previous;         /* [count][length] the particles before a sweep */
    double *weight, *scratch; /* [count] */
    int *ancestor;            /* [count + 1] */
} Smc2;

/* The number of times in blocks 1 to `block`. Each block adds about a quarter to that number. */
static inline int block_end(const Smc2 *sampler, int block) {
    double end = sampler->one_block && block > 0 ? INFINITY : 0;
    for (int i = 0; i < block; i++)
        end = ceil(1.25 * end + 1);
    return (int)fmin(end, sampler->fit->inference->series->length);
}

static inline double *particle_of(const Smc2 *sampler, int index) {
    return NK_ROW(sampler->particle, index, sampler->length);
}

/* The part of a particle after its parameters: its log likelihoods and its keys. */
static inline double *likelihood_of(const Smc2 *sampler, int index) {
    return particle_of(sampler, index) + sampler->unknowns;
}

static inline bool at_posterior(const Smc2 *sampler) {
    return sampler->state.block == sampler->blocks && sampler->state.exponent == 1;
}

static inline Clusters islands_of(const Smc2 *sampler) {
    return (Clusters){sampler->island, sampler->count};
}

/* The reference distribution is mixed with this much of the prior, so that no region is left
 * out. */
#define PRIOR_FRACTION 0.05

enum { FIRST_INNER_PARTICLES = 64, MAX_FUNNEL_REPEATS = 8 };

/* The capacity of the reference distribution. */
static inline int max_known_modes(int unknowns) {
    return 8 * student_mixture_max_fitted(unknowns);
}

/* Doubles with each rerun. Tempering takes about this many times its usual number of steps. */
static inline double effort_of(const Smc2 *sampler) {
    return exp2(sampler->extra.reruns);
}

/* smc2_resample.c */

/* Resamples `draws` particles into `resampled`, and sets `ancestor`. */
void smc2_draw_ancestors(const Smc2 *sampler, int draws);

/* Replaces the particles by a resampling of them, which begins a move. */
void smc2_resample(Smc2 *sampler);

void smc2_form_islands(const Smc2 *sampler);

/* After a move: forms new islands if few of the old ones survive. */
void smc2_reform_islands(Smc2 *sampler);

/* The variance that the log evidence has gained since the islands were formed. */
double smc2_variance_between_islands(const Smc2 *sampler);

/* smc2_filters.c */

/* Sets the particles' log likelihoods for the posterior's current Tempering. */
Status smc2_evaluate_block(Smc2 *sampler);

/* After an accepted proposal: records the random keys that the particle's filter used. */
void smc2_record_keys(const Smc2 *sampler, int index);

/* For tempering from the reference distribution q: makes the untempered part log(q / prior), and
 * the tempered part the log likelihood less that. */
void smc2_apply_reference(const Smc2 *sampler, PointGroup *points);

/* smc2_move.c */

void smc2_reset_moves(Smc2 *sampler);
void smc2_fit_mixture(const Smc2 *sampler, NkRange range, StudentMixture mixture);
void smc2_fit_proposals(Smc2 *sampler);

/* One Metropolis step for every particle. Sets state.sweeps to 0 when the move has ended. */
Status smc2_sweep(Smc2 *sampler);

/* Entry i of a particle, a parameter or a log likelihood, mapped into (-1, 1) so that its moments
 * are robust to outliers. */
NESTOR_INLINE double bounded_statistic(const Proposals *proposals, const double *particle, int i) {
    double deviation = particle[i] - proposals->median[i];
    return deviation / (fabs(deviation) + proposals->iqr[i]);
}

/* smc2_start.c */

/* Draws the particles from the prior. */
void smc2_start(Smc2 *sampler);

/* Draws new particles, from the reference distribution or else from the prior, to temper all of the
 * rows so far at once. */
Status smc2_restart_tempering(Smc2 *sampler, bool from_reference);

typedef struct {
    double variance; /* of a typical particle's log likelihood */
    /* The fraction of particles whose log likelihood far exceeds a new filter's. docs/fitting.md
     * calls their filters lucky. */
    double stuck_fraction;
} FilterNoise;

Status smc2_measure_noise(Smc2 *sampler, int draws, FilterNoise *noise);

/* Multiplies the filters' particles by `factor` and restarts the tempering, if they may still grow.
 * Sets *enlarged to whether they did. */
Status smc2_enlarge_filters(Smc2 *sampler, double factor, const char *reason, bool *enlarged);

/* smc2_temper.c */

/* A sampler of fit->plan.particles, with no reference distribution. */
Smc2 *smc2_create(Memory *memory, Fit *fit, bool one_block);

/* Comes before each step. The first time, it draws the particles. */
void smc2_prepare(Smc2 *sampler);

/* Makes one sweep of a move, or else raises the exponent once. */
Status smc2_advance(Smc2 *sampler);

/* smc2_pilot.c */

/* Fits the empty `modes` to the particles of a small run of its own, unless its filters all fail.
 */
Status smc2_pilot(Inference *inference, int state_particles, StudentMixture modes);

/* smc2_checks.c */

/* After the final move: sets the verdict, or enlarges the filters, or starts a rerun. */
Status smc2_diagnose(Smc2 *sampler);

/* Sets the fit's evidence, ESSs and warning. */
void smc2_report(Smc2 *sampler);

#endif
