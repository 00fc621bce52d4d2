/* The tempered log posterior of the unconstrained parameters, and its gradient, for groups of
 * NK_VECTOR points.
 *
 * With a tape, each thread evaluates its own groups, by reverse-mode differentiation. Without one,
 * all ranks evaluate all groups together with the inference's filter, and a gradient is by forward
 * differences, with a filter for each shifted point. */
#ifndef SMC_FIT_LOG_POSTERIOR_H
#define SMC_FIT_LOG_POSTERIOR_H

#include "autodiff/tape.h"
#include "smc/filter/likelihood.h"

/* NK_VECTOR points, one in each lane. */
typedef struct {
    Lanes log_prior;
    LogLikelihoods log_likelihood;
    Lanes active;         /* a gradient evaluation may skip a lane that has 0 here */
    Lanes *unconstrained; /* [unknowns] */
    Lanes *gradient;      /* [unknowns] */
} PointGroup;

typedef struct {
    Inference *inference;
    Tempering tempering;
    int particles;           /* in each filter, if the likelihood is noisy */
    double *difference_step; /* [unknowns] small beside the posterior's width */
    int workspaces;          /* the most groups that are worked on at once */
    AdSlot *slots;           /* [workspaces][slots] for a tape */
    Lanes *jacobian;         /* [workspaces][unknowns] d value / d unconstrained */
    Arena *filter_arena;
    Likelihood likelihood; /* the filters last used, held in filter_arena */
} LogPosterior;

/* The posterior starts untempered, over all times. Without a tape it has `groups` workspaces, and
 * with one it has a workspace for each thread. */
LogPosterior log_posterior_create(Memory *memory, Inference *inference, int groups);

/* Returns [workspaces]. */
PointGroup *log_posterior_points(Memory *memory, const LogPosterior *posterior);

/* Works on a range of groups, using one workspace for each, starting at `workspace`. */
typedef Status (*GroupWork)(void *context, int workspace, NkRange groups);

/* Runs `work` on every group, and then gives every rank all of results[groups][bytes]. */
Status log_posterior_for_groups(LogPosterior *posterior, int groups, GroupWork work, void *context,
                                void *results, size_t bytes);

/* For a loop inside a GroupWork: whether `condition` holds on any of the ranks that share the
 * groups. Without a tape they must all leave the loop together. */
bool log_posterior_any(const LogPosterior *posterior, bool condition);

/* Called from a GroupWork. Evaluates `count` groups from points[workspace]. */
Status log_posterior_evaluate(LogPosterior *posterior, PointGroup *points, int workspace, int count,
                              bool gradient);

/* Evaluates only the log prior of points[workspace]. Not collective. */
void log_posterior_evaluate_prior(const LogPosterior *posterior, PointGroup *points, int workspace);

/* The filters that evaluate this many groups when there is no tape. */
const Likelihood *log_posterior_filters(LogPosterior *posterior, int groups);

/* The log density, up to a constant. It is -inf or finite. */
Lanes log_posterior_density(const LogPosterior *posterior, const PointGroup *points);

/* A view of `count` vectors of unconstrained parameters, which are `stride` apart. */
typedef struct {
    const double *unconstrained;
    size_t stride;
    int count;
} Draws;

/* Scales the difference steps to the sds of the draws. Not collective. */
void log_posterior_scale_differences(LogPosterior *posterior, Draws draws);

enum { LOG_PRIOR, LOG_UNTEMPERED, LOG_TEMPERED, LOG_PARTS };

/* Evaluates every draw, and sets result[groups][LOG_PARTS]. With `gradient`, each group's row is
 * followed by its gradient [unknowns]. */
Status log_posterior_each(LogPosterior *posterior, PointGroup *points, Draws draws, bool gradient,
                          Lanes *result);

/* For an untempered posterior: sets log_density[count], which is -inf where it would be NaN, and
 * gradient[count][unknowns] unless that is NULL. */
Status log_posterior_densities(LogPosterior *posterior, PointGroup *points, Draws draws,
                               double *log_density, double *gradient);

#endif
