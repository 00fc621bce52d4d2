/* What the parts of the SMC sampler over parameters share. smc2.c reweights and resamples,
 * smc2_move.c moves, smc2_filters.c sizes and runs the filters, and smc2_checks.c judges the run.
 */
#ifndef SMC_FIT_SMC2_H
#define SMC_FIT_SMC2_H

#include "numerics/student_mixture.h"
#include "smc/fit/fit.h"
#include "smc/fit/funnel.h"
#include "smc/fit/hamiltonian.h"

/* Those before DILATION compete by their efficiency. */
typedef enum { INDEPENDENT, DIFFERENTIAL, HAMILTONIAN, DILATION } MoveKind;

/* A particle is its position, these two parts of its log likelihood (see Tempering), and then the
 * key of its filter's random numbers in each block of rows. */
enum { SETTLED, LATEST, KEYS };

typedef enum {
    SMC_RUNNING,
    SMC_CONVERGED,
    SMC_NOISY_FILTERS,
    SMC_UNMIXED,
    SMC_DEEP_FUNNEL,
    SMC_FEW_EFFECTIVE,
    SMC_UNCERTAIN_EVIDENCE
} SmcVerdict;

/* What the moves from one resampling have in common. It follows from the origins alone. */
typedef struct {
    bool current, has_metrics, has_funnels;
    /* Each half of the particles moves by what was fitted to the other half. A proposal that is
     * fitted to the particles that it moves would bias the evidence. */
    StudentMixture mixture[2];
    double *metric[2];
    Funnels funnels[2];     /* of the posterior itself */
    double *centre, *width; /* [unknowns + KEYS] the median and the interquartile range */
    double *variance;       /* [2][unknowns + KEYS] of the statistics in smc2_move.c */
} Proposals;

typedef struct {
    Fit *fit;
    int count, unknowns, blocks;
    size_t length; /* of a particle */
    /* Checkpoints hold these two structs as arrays, so a new field needs a third. */
    struct {
        double inner;    /* particles in each filter; 0 before the first step */
        double block;    /* of rows, from 1, that is being taken in */
        double exponent; /* of that block's likelihood */
        double log_evidence;
        double variance; /* of the log evidence, up to when the present islands were formed */
        double sweeps;   /* 1 + those done of a move that is under way, or 0 */
        double efficiency[DILATION]; /* the rate of mixing for each likelihood, as last seen */
        double mobility;             /* of the last move: 1 less the largest autocorrelation */
        double acceptance;
        double moved_last; /* the last move of the run is done */
    } state;
    struct {
        double earlier_blocks; /* that are being taken in together with the present one */
        double anchored;       /* tempering starts from the anchor, and not from the prior */
        double regrouped;      /* the islands have been formed anew */
        double log_difference_scale, log_step;
        double runs;     /* earlier ones, which failed their checks */
        double descents; /* further last moves, since the particles went deeper into a funnel */
        double verdict;
        LogMean evidence, earlier_evidence;
    } more;
    double *particle, *origin; /* [count][length] now, and as resampled */
    double *log_weight;        /* [count] */
    double *island;            /* [count] from 1, rising */
    StudentMixture anchor;
    Proposals proposals;
    LogPosterior posterior;
    bool filters_current; /* the posterior's filters are those of the particles */
    /* Working space. */
    Points *points;
    Trajectory *trajectories;
    Lanes *results;           /* [groups][LOG_PARTS] */
    double *before;           /* [count][length] */
    double *weight, *scratch; /* [count] */
    int *offspring;           /* [count] */
} Sampler;

/* Blocks grow by a quarter. */
static inline int block_end(const Fit *fit, int block) {
    double end = fit->plan.method == FIT_TEMPERED && block > 0 ? INFINITY : 0;
    for (int i = 0; i < block; i++)
        end = ceil(1.25 * end + 1);
    return (int)fmin(end, fit->inference->record->rows);
}

static inline double *particle_of(const Sampler *sampler, int index) {
    return NK_ROW(sampler->particle, index, sampler->length);
}

/* The part of a particle after its position. */
static inline double *tail_of(const Sampler *sampler, int index) {
    return particle_of(sampler, index) + sampler->unknowns;
}

static inline bool at_posterior(const Sampler *sampler) {
    return sampler->state.block == sampler->blocks && sampler->state.exponent == 1;
}

enum { MAX_DESCENTS = 8 };

/* Tempering takes this many times the usual number of steps. */
static inline double effort_of(const Sampler *sampler) {
    return exp2(sampler->more.runs);
}

/* smc2.c */

/* Draws the particles from the prior. */
void smc2_start(Sampler *sampler);

/* Draws so many of the particles into the origins, by their weights. */
void smc2_draw_origins(const Sampler *sampler, int draws);

/* smc2_move.c */

void smc2_reset_moves(Sampler *sampler);
void smc2_fit_mixture(const Sampler *sampler, NkRange origins, StudentMixture mixture);
void smc2_fit_proposals(Sampler *sampler);

/* One Metropolis step for every particle. It sets state.sweeps to 0 once they have mixed. */
Status smc2_sweep(Sampler *sampler);

/* A particle's coordinate or part of its log likelihood, mapped into (-1, 1). Moments of it are not
 * ruled by a few outliers. */
NESTOR_INLINE double bounded_statistic(const Proposals *proposals, const double *particle, int i) {
    double gap = particle[i] - proposals->centre[i];
    return gap / (fabs(gap) + proposals->width[i]);
}

/* smc2_filters.c */

/* Gives the particles the log likelihoods that the posterior's tempering now asks for. */
Status smc2_score_block(Sampler *sampler);

/* For a move that has been accepted: records which random numbers the particle's filter used. */
void smc2_note_keys(const Sampler *sampler, int index);

/* Turns the points' log likelihoods into the two parts that tempering from the anchor needs. */
void smc2_apply_anchor(const Sampler *sampler, Points *points);

typedef struct {
    double variance; /* of a typical particle's log likelihood */
    double lucky;    /* the share of particles whose filter gave far more than fresh ones do */
} FilterNoise;

Status smc2_measure_noise(Sampler *sampler, int draws, FilterNoise *noise);

/* Goes on with filters of `factor` times the size, if they may grow. Sets *enlarged to whether. */
Status smc2_enlarge_filters(Sampler *sampler, double factor, const char *reason, bool *enlarged);

/* smc2_checks.c */

void smc2_form_islands(const Sampler *sampler);

/* After a move: forms new islands if few of the old ones are left. */
void smc2_renew_islands(Sampler *sampler);

/* After the last move: sets the verdict, or has the sampler go on. */
Status smc2_judge(Sampler *sampler);

/* Sets the fit's evidence, effective sample sizes and doubt. */
void smc2_report(Sampler *sampler);

#endif
