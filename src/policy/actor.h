/* Runs a policy, or a random baseline, over a batch of trajectories. */
#ifndef POLICY_ACTOR_H
#define POLICY_ACTOR_H

#include "policy/attention.h"

/* A rank's device copy of a policy, which its workers share. */
typedef struct {
    const Policy *policy; /* NULL for a random baseline */
    const Backend *backend;
    NkActionSpace space;
    float *weights;
    double *centre, *scale;
    const double *design; /* [horizon][actions] for NK_ACT_GIVEN */
} DevicePolicy;

DevicePolicy *device_policy_create(Memory *memory, const Policy *policy, NkActionSpace space);

/* Call whenever the policy has changed. */
void device_policy_upload(const DevicePolicy *device);

/* One worker's device arrays. `stored_steps` is the horizon when learning, and otherwise 1. */
typedef struct {
    const DevicePolicy *device;
    NetworkPass pass;
    Attention attention; /* for POLICY_ATTENTION only */
    NkBatch batch;
    NkActionMode mode;
    int stored_steps;
    float *level;         /* [rows][levels] the last action level; resampling must copy it */
    float *zero_feedback; /* [rows][levels] zeros */
    float *mean_score;    /* [stored_steps][rows][levels] see NkActArgs */
    float *log_sd_score;  /* [stored_steps][rows][levels] */
    float *mean_penalty;  /* [stored_steps][rows][levels] */
    float *step_total;    /* [stored_steps][levels] each step's part of the noise's gradient */
    double *moments;      /* [inputs][3] of the batch so far */
    float *gradient;      /* [weights] when learning */
    /* Optional arrays for replaying paths, each [stored_steps][rows][levels]. See NkActArgs. */
    float *reference_level, *log_density;
} Actor;

Actor actor_create(Memory *memory, const DevicePolicy *device, int max_rows, bool learning);

void actor_start(Actor *actor, NkBatch batch, NkActionMode mode);

/* Sets each path's action `step` from its history up to `step`. */
void actor_act(const Actor *actor, const NkPaths *paths, int step);

/* Sets actor->gradient to the sum over steps and rows of credit x the score of the action drawn,
 * plus the penalty on means that lie far past a bound. `credit` and `ancestor` are [horizon][rows].
 * The steps may come in several calls, as for network_backward. */
void actor_backward(const Actor *actor, const float *credit, const int *ancestor, int first,
                    int end);

#endif
