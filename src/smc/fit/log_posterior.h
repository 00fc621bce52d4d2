/* The tempered log posterior of the unconstrained parameters, and its gradient, for groups of
 * NK_VECTOR points.
 *
 * With a tape, each thread evaluates groups of its own, by reverse-mode differentiation. Without
 * one, all ranks evaluate all groups together on the inference's engine, and a gradient is by
 * forward differences, each in a lane of its own. */
#ifndef SMC_FIT_LOG_POSTERIOR_H
#define SMC_FIT_LOG_POSTERIOR_H

#include "autodiff/tape.h"
#include "smc/filter/likelihood.h"

typedef struct {
    Lanes log_prior;
    LogLikelihoods log_likelihood;
    Lanes active;    /* a lane with 0 here may be given no gradient, and no likelihood with it */
    Lanes *position; /* [unknowns] */
    Lanes *gradient; /* [unknowns] */
} Points;

typedef struct {
    Inference *inference;
    Tempering tempering;
    int particles;           /* in each filter, if the engine is noisy */
    double *difference_step; /* [unknowns] small beside the posterior's width */
    int workspaces;          /* the most groups that are worked on at once */
    AdSlot *slots;           /* [workspaces][slots] for a tape */
    Lanes *jacobian;         /* [workspaces][unknowns] of each value by its position */
    Arena *filters;
    Likelihood likelihood; /* the last that was used */
} LogPosterior;

/* It starts as the whole posterior. Without a tape it works on `groups` at once. */
LogPosterior log_posterior_create(Memory *memory, Inference *inference, int groups);

/* [workspaces] */
Points *log_posterior_points(Memory *memory, const LogPosterior *posterior);

/* Work on some groups, with as many workspaces from `workspace`. */
typedef Status (*GroupWork)(void *context, int workspace, NkRange groups);

/* Has the work done for every group, and then gives every rank results[groups][bytes]. */
Status log_posterior_share_out(LogPosterior *posterior, int groups, GroupWork work, void *context,
                               void *results, size_t bytes);

/* Whether a loop inside that work goes on. Ranks that work together must agree on it. */
bool log_posterior_goes_on(const LogPosterior *posterior, bool wanted);

/* For that work. Evaluates points[workspace] and the next ones, at their positions. */
Status log_posterior_evaluate(LogPosterior *posterior, Points *points, int workspace, int count,
                              bool gradient);

/* Sets the log prior alone, of points[workspace]. Not collective. */
void log_posterior_evaluate_prior(const LogPosterior *posterior, Points *points, int workspace);

/* The filters that an evaluation of so many groups uses, where there is no tape. */
const Likelihood *log_posterior_filters(LogPosterior *posterior, int groups);

/* The log density, up to a constant. It is -inf or finite. */
Lanes log_posterior_density(const LogPosterior *posterior, const Points *points);

/* Where the results for many positions go. Each is a row, and the rows are `stride` apart. */
typedef struct {
    const double *position;
    size_t stride;
    int count;
} Positions;

/* Fits the steps of the differences to the spread of some draws. Not collective. */
void log_posterior_scale_differences(LogPosterior *posterior, Positions draws);

enum { LOG_PRIOR, LOG_SETTLED, LOG_LATEST, LOG_PARTS };

/* Sets result[groups][LOG_PARTS], and with `gradient` [groups][LOG_PARTS + unknowns]. */
Status log_posterior_each(LogPosterior *posterior, Points *points, Positions positions,
                          bool gradient, Lanes *result);

#endif
