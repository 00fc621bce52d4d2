/* Trains a policy by stochastic gradient ascent on log E exp(tempering x total reward), with one
 * SMC sweep and one Adam step in each iteration. With conditional sweeps, this is Markovian score
 * climbing (Naesseth, Lindsten and Blei, 2020). docs/training.md gives the schedules and their
 * reasons. */
#ifndef SMC_DECIDE_TRAINER_H
#define SMC_DECIDE_TRAINER_H

#include "policy/adam.h"
#include "smc/decide/sweep.h"
#include "smc/resumable.h"

/* At this interval a sweep runs without resampling, so that it measures the reward without bias. */
enum { TRAINER_MEASURE_EVERY = 10 };

/* The columns of the learning curve, which has an entry for each measurement of the reward. */
enum { CURVE_REWARD, CURVE_TEMPERING, CURVE_NOISE, CURVE_COLUMNS };

/* A checkpoint holds this state, the policy, Adam's arrays and the curve. */
typedef struct {
    int iteration; /* the number completed */
    int stage_reward;
    double reward_sd, gradient_norm; /* running averages */
    double log_noise_ceiling;
    /* Running averages of the stage reward and of the realised information. */
    double information, realised;
} TrainerState;

typedef struct {
    const TrainSettings *settings;
    Policy *policy;
    Sweeper *sweeper;
    Adam adam;
    TrainerState state;
    double *curve[CURVE_COLUMNS]; /* each [trainer_curve_length(iterations)] */
    Resumable resumable;          /* it has no fields, since its checkpoint is a policy file */
} Trainer;

Trainer *trainer_create(Memory *memory, const Problem *problem, const TrainSettings *settings,
                        PolicySpec spec, Objective objective);

int trainer_curve_length(int iterations);

/* A Trainer's mean total reward when it was last measured, after at least one iteration. */
double trainer_latest_reward(const void *self);

#endif
