/* The one trainer: stochastic gradient ascent on log E exp(tempering x total reward), one sweep and
 * one Adam step an iteration. docs/training.md gives the recipe and its reasons. */
#ifndef SMC_DECIDE_TRAINER_H
#define SMC_DECIDE_TRAINER_H

#include "policy/adam.h"
#include "smc/decide/sweep.h"

/* Every so many iterations a sweep does not resample, so that its rewards are a fair sample. */
enum { TRAINER_MEASURE_EVERY = 10 };

/* The columns of the learning curve, which has an entry for each such sweep. */
enum { CURVE_REWARD, CURVE_TEMPERING, CURVE_NOISE, CURVE_COLUMNS };

/* With the policy, Adam's arrays and the curve, all that a checkpoint must hold. */
typedef struct {
    int iteration; /* how many are done */
    int stage_reward;
    double reward_sd, gradient_norm; /* running averages */
    double log_noise_ceiling;
    double information, realised; /* running averages, to compare the stage reward with */
} TrainerState;

typedef struct {
    const TrainSettings *settings;
    Policy *policy;
    Sweeper *sweeper;
    Adam adam;
    TrainerState state;
    double *curve[CURVE_COLUMNS]; /* each [trainer_curve_length(iterations)] */
} Trainer;

Trainer *trainer_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        PolicyForm form, Objective objective);

/* Collective. Does one iteration; the first also gives the policy its starting weights. */
Status trainer_step(Trainer *trainer);

int trainer_curve_length(int iterations);

/* The mean total reward when it was last measured. At least one iteration must be done. */
double trainer_latest_reward(const Trainer *trainer);

#endif
