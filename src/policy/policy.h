/* A policy, on the host: a map from the history of observations to the next action.
 *
 * It gives each action by its levels (kernel/network/action_space.h). The mean level at a
 * step is an open-loop plan plus the feedback of a network. */
#ifndef POLICY_POLICY_H
#define POLICY_POLICY_H

#include "model/action_space.h"
#include "model/observed_support.h"
#include "policy/network.h"

typedef enum {
    POLICY_RECURRENT,
    POLICY_STATIC, /* the open-loop plan alone */
    POLICY_FEEDFORWARD,
    POLICY_LINEAR,
    POLICY_ATTENTION, /* also reads a belief, from an inner filter of its own */
    POLICY_LOOKAHEAD, /* has no weights that matter, and only describes the problem */
    POLICY_AUTO       /* as a setting: the best of a network, a fixed design and lookahead */
} PolicyKind;

static inline bool policy_kind_has_network(PolicyKind kind) {
    return kind != POLICY_STATIC && kind != POLICY_LOOKAHEAD;
}

enum { ATTENTION_MAX_PARTICLES = 4096 };

typedef struct {
    int particles, fields; /* of the belief's particle set */
    int width, heads;      /* heads divides width */
} AttentionShape;

enum {
    LOOKAHEAD_MAX_PARTICLES = 1 << 20,
    LOOKAHEAD_MAX_DEPTH = 10000,
    LOOKAHEAD_MAX_CANDIDATES = 10000000,
    LOOKAHEAD_MAX_SCENARIOS = 10000
};

/* The sizes of lookahead, which stands in for a trained policy. */
typedef struct {
    int particles;  /* of the belief */
    int depth;      /* the steps that a plan covers */
    int candidates; /* the plans that are tried for each action */
    int scenarios;  /* for control: the draws from the belief under which each plan runs */
} LookaheadSizes;

/* A policy's architecture, without its weights. */
typedef struct {
    PolicyKind kind;
    NetworkShape shape; /* the parts that its kind lacks are ignored */
    int observation_size, horizon;
    ActionSpace actions;
    bool variable_interval; /* an action chooses the time to the next step */
    int interval_action;    /* the index of the action that does so */
    bool unobserved_start;  /* nothing is observed before the first action */
    AttentionShape attention;
} PolicySpec;

typedef struct {
    PolicySpec spec;
    Network network;
    Network embedding;  /* with attention: from a particle's fields to its values and logits */
    int history_inputs; /* 0 for a static policy */
    int input_count;    /* history_inputs, and then a particle's fields */
    size_t weight_count;
    /* In order: the network's weights, the embedding's, the plan [horizon][levels], and the
     * log sd of the noise [levels]. */
    float *weights;
    double *centre;                 /* [input_count] see nk_read_inputs */
    double *scale;                  /* [input_count] */
    const ObservedSupport *support; /* [observation_size] what its model can give, or NULL */
} Policy;

/* The policy's arrays start as zeros. */
Policy *policy_create(Memory *memory, PolicySpec spec);

void policy_initialise(Policy *policy, uint32_t seed);

size_t policy_plan_offset(const Policy *policy);

/* The offset, among the weights, of the [levels] log sds of the training noise. */
size_t policy_noise_offset(const Policy *policy);

/* A static policy's actions, as [horizon][actions], to the digits that its weights have. */
double *policy_design(Arena *arena, const Policy *policy);

typedef struct {
    double low, high;
} Interval;

/* The minimum and maximum, over the actions, of the noise's log sd. */
Interval policy_log_noise_range(const Policy *policy);

void policy_clamp_log_noise(Policy *policy, double log_low, double log_high);

/* Moves the inputs' standardisation a fraction `rate` of the way to that of a sweep, given its
 * moments[input_count][3] (see NkInputArgs). The target centre is the raw value at the mean of the
 * transformed input. The target scale is half the distance between the raw values one sd either
 * side. */
void policy_update_scaling(Policy *policy, const double *moments, double rate);

#endif
