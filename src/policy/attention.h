/* Turns a belief (an inner particle set) into inputs of a network. A small network embeds each
 * particle, and kernel/network/pooling.h pools the embeddings by attention, so the cost is linear
 * in the particles. */
#ifndef POLICY_ATTENTION_H
#define POLICY_ATTENTION_H

#include "policy/policy.h"

/* One worker's arrays, on the device. Only each step's fields and weights are stored; the backward
 * pass recomputes the embeddings. */
typedef struct {
    const Policy *policy;
    NkInnerSetsView sets; /* the beliefs; the caller sets this */
    NetworkPass embedding;
    float *fields;            /* [stored_steps][rows][particles][fields] */
    float *weight;            /* [stored_steps][rows][particles] */
    float *head_weight;       /* NkPoolArgs.attention */
    float *embedded_gradient; /* as in NkPoolArgs */
} Attention;

/* `main_pass` is the pass of the policy's main network. */
Attention attention_create(Memory *memory, const Policy *policy, NetworkPass *main_pass,
                           int max_rows, bool learning);

/* Fills in the main network's inputs that come after those that `history` has set. */
void attention_forward(const Attention *attention, const NetworkPass *main_pass,
                       NkInputArgs history);

/* Adds the embedding's part to the policy's gradient. Call it after the main network's backward
 * pass over steps [first, end). */
void attention_backward(const Attention *attention, const NetworkPass *main_pass, int first,
                        int end, float *gradient);

#endif
