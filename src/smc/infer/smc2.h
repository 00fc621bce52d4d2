/* What the two halves of SMC^2 share: smc2.c weighs and resamples, and smc2_move.c moves. */
#ifndef SMC_INFER_SMC2_H
#define SMC_INFER_SMC2_H

#include "base/sorting.h"
#include "smc/infer/fit.h"

enum { NAMES_IN_A_ROUND = 1 << 24 };
typedef enum { INDEPENDENT, DIFFERENCE, PROPOSALS } Proposal;

/* A particle is its position, these, and then the name of its random numbers in each stretch. */
enum { SETTLED /* the log likelihood before this stretch */, FRESH /* that of this one */, NAMES };

typedef struct {
    Fit *fit;
    int count, unknowns, stretches;
    size_t length; /* of a particle */
    struct {
        double inner;
        double stretch; /* 0 before the first */
        double power;   /* of the stretch's likelihood */
        double log_evidence, variance;
        double sweeps;          /* 1 + those done of a move that is under way, or 0 */
        double jump[PROPOSALS]; /* the mean squared distance that each kind last made */
        double reach;           /* scales the differences */
        double moved, acceptance, finished;
    } tally;
    struct {
        double rows, rows_before; /* that the filters have run: in all, and before this stretch */
        double redrawn;           /* the share of filters that were, in this stretch */
    } effort;
    double *particle, *origin; /* [count][length] now, and as resampled */
    double *log_weight;        /* [count] */
    double *shape;             /* [unknowns + 1][unknowns] the origins' mean and Cholesky factor */
    double *trial;             /* [count][unknowns] working space, as are these [count] */
    double *weight, *scratch;
    int *offspring;
    Weighted *ranked;
    Arena *filters;
    Likelihood likelihood;
    bool current; /* the filters are those of the particles */
} Sampler;

static inline int stretch_end(const Fit *fit, int stretch) {
    double end = fit->plan.method == FIT_TEMPERED && stretch > 0 ? INFINITY : 0;
    for (int i = 0; i < stretch; i++)
        end = ceil(1.25 * end + 1);
    return (int)fmin(end, fit->inference->record->rows);
}

static inline double *particle_of(const Sampler *sampler, int index) {
    return NK_ROW(sampler->particle, index, sampler->length);
}

static inline double *notes_of(const Sampler *sampler, int index) {
    return particle_of(sampler, index) + sampler->unknowns;
}

static inline double name_of(NkCue cue) {
    return (double)cue.round * NAMES_IN_A_ROUND + cue.particle;
}

static inline double rise(double before, double after) {
    return after > -INFINITY ? after - before : -INFINITY;
}

static inline bool in_last_move(const Sampler *sampler) {
    return sampler->tally.stretch == sampler->stretches && sampler->tally.power == 1;
}

/* Of one particle. In the end, more would show as a spike. As a share this vanishes with the count,
 * and so does the bias of enforcing it. */
static inline int most_copies(const Sampler *sampler) {
    return (int)fmax(sqrt(sampler->count) / (in_last_move(sampler) ? 3 : 1), 6);
}

/* The most particles that are copies of one. Sets offspring[i] to whether particle i is among those
 * beyond most_copies. */
int smc2_largest_clump(const Sampler *sampler);

/* One Metropolis step for every particle. It sets tally.sweeps to 0 once they have gone far enough.
 */
Status smc2_sweep(Sampler *sampler);

#endif
