/* A policy: a rule from what has been seen to the next action. It lives on the host.
 * Its mean level at a step is a fixed plan's, plus a network's feedback. */
#ifndef POLICY_POLICY_H
#define POLICY_POLICY_H

#include "policy/network.h"

typedef enum {
    POLICY_RECURRENT,
    POLICY_STATIC, /* the plan alone */
    POLICY_FEEDFORWARD,
    POLICY_LINEAR,
    POLICY_ATTENTION /* also reads a belief cloud, which a filter of its own keeps */
} PolicyKind;

enum { MAX_READ_PARTICLES = 4096 };

typedef struct {
    int particles, fields; /* of the cloud */
    int width, heads;      /* heads divides width */
} AttentionShape;

/* What a policy is, before it has weights. */
typedef struct {
    PolicyKind kind;
    NetworkShape shape; /* the parts that its kind lacks are ignored */
    int seen_size, action_size, horizon;
    const NkActionRange *range; /* [action_size] */
    bool timed;                 /* an action chooses the time to the next step */
    int interval_action;        /* that action */
    bool blind_start;           /* nothing is seen before the first action */
    AttentionShape attention;
} PolicyForm;

typedef struct {
    PolicyForm form;
    Network network;
    Network embedding;  /* with attention: from a particle's fields to its values and logits */
    int history_inputs; /* 0 for a static policy */
    int input_count;    /* those, and then a particle's fields */
    size_t weight_count;
    /* The network's; the embedding's; the plan, [horizon][action_size]; and the log noises. */
    float *weights;
    double *centre; /* [input_count] see nk_read_inputs */
    double *scale;  /* [input_count] */
} Policy;

/* The arrays are zero. */
Policy *policy_create(Memory *memory, PolicyForm form);

void policy_initialise(Policy *policy, uint32_t seed);

size_t policy_plan_offset(const Policy *policy);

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
