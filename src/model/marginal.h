/* One parameter's draws as scores, and the spline that maps a score back to the parameter. */
#ifndef MODEL_MARGINAL_H
#define MODEL_MARGINAL_H

#include "kernel/model/joint_prior.h"

typedef struct {
    NestorDistribution support;
    int count, training; /* the first `training` draws are not held out */
    const double *value; /* [count] */
    double efficiency;   /* the share of the draws that are distinct */
} MarginalDraws;

/* Straight scores keep linear constraints linear and separate modes apart. Normal scores take the
 * marginal's shape out, so that a mixture need only describe the dependence. */
typedef enum { SCORES_STRAIGHT, SCORES_NORMAL } ScoreKind;

/* Sets the spline and score[count]. Returns the log Jacobian, summed over the held-out draws: with
 * it, densities of scores of the two kinds can be compared. A count is first spread over its cell
 * at random, and the comparison is then of lower bounds (Theis, van den Oord and Bethge, 2016). */
double marginal_fit(MarginalDraws draws, ScoreKind kind, NestorStream *stream, NkSpline *spline,
                    double *score);

#endif
