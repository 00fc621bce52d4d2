/* The marginal transform of a joint prior. It turns one parameter's draws into scores, and fits the
 * monotone spline that maps a score back to the parameter. */
#ifndef MODEL_MARGINAL_TRANSFORM_H
#define MODEL_MARGINAL_TRANSFORM_H

#include "kernel/model/joint_prior.h"

typedef struct {
    NestorDistribution support;
    int count, training; /* the first `training` draws are fitted, and the rest held out */
    const double *value; /* [count] */
    double distinct_fraction;
} MarginalDraws;

/* Linear scores keep linear constraints linear, and keep separate modes apart. Normal scores remove
 * the marginal's shape, so that a mixture need only describe the dependence. */
typedef enum { SCORES_LINEAR, SCORES_NORMAL } ScoreKind;

/* Sets the spline and score[count]. Returns the log Jacobian, summed over the held-out draws, so
 * that densities fitted to the two kinds of score can be compared. A count is first dequantised, by
 * spreading it at random over its cell, and the comparison is then of lower bounds (Theis, van den
 * Oord and Bethge, 2016). */
double marginal_fit(MarginalDraws draws, ScoreKind kind, NestorStream *stream, NkSpline *spline,
                    double *score);

#endif
