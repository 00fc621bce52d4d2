/* A policy: a rule from what has been seen to the next action. It lives on the host.
 * Its mean level at a step is a fixed plan's, plus a network's feedback. */
#ifndef POLICY_POLICY_H
#define POLICY_POLICY_H

#include "policy/network.h"

typedef enum {
    POLICY_RECURRENT,
    POLICY_STATIC /* the plan alone */
} PolicyKind;

/* What a policy is, before it has weights. */
typedef struct {
    PolicyKind kind;
    NetworkShape shape; /* unused by a static policy */
    int seen_size, action_size, horizon;
    const NkActionRange *range; /* [action_size] */
} PolicyForm;

typedef struct {
    PolicyForm form;
    Network network;
    int input_count; /* 0 for a static policy */
    size_t weight_count;
    float *weights; /* the network's; then the plan, [horizon][action_size]; then the log noises */
    double *centre; /* [input_count] inputs are read as asinh((raw - centre) / scale) */
    double *scale;  /* [input_count] */
} Policy;

/* The arrays are zero. */
Policy *policy_create(Memory *memory, PolicyForm form);

void policy_initialise(Policy *policy, uint32_t seed);

/* Where the [action_size] logs of the training noise's sd start, among the weights. */
size_t policy_noise_offset(const Policy *policy);

typedef struct {
    double low, high;
} Interval;

/* The least and the greatest of those logs. */
Interval policy_log_noise(const Policy *policy);

void policy_bound_noise(Policy *policy, double log_low, double log_high);

/* Moves the inputs' standardisation a share `rate` of the way to that of a sweep, given its
 * moments[input_count][3] (see NkInputArgs). The new centre and scale are the raw values at the
 * mean, and half the distance between those one sd either side. */
void policy_track_inputs(Policy *policy, const double *moments, double rate);

#endif
