/* Reads a belief cloud into a network's inputs. A small network embeds each particle, and
 * kernel/network/pooling.h pools them, so the cost is linear in the particles. */
#ifndef POLICY_ATTENTION_H
#define POLICY_ATTENTION_H

#include "policy/policy.h"

/* One worker's arrays, on the device. Only each step's fields and weights are kept; the backward
 * pass embeds them again. */
typedef struct {
    const Policy *policy;
    NkMembers members; /* the caller sets this */
    NetworkPass embedding;
    float *fields;            /* [kept][rows][particles][fields] */
    float *weight;            /* [kept][rows][particles] */
    float *share;             /* as in NkPoolArgs */
    float *embedded_gradient; /* the same */
} Attention;

/* `reader` is the pass of the policy's main network. */
Attention attention_create(Memory *memory, const Policy *policy, NetworkPass *reader, int most_rows,
                           bool learning);

/* Fills in the reader's inputs after those that `history` has set. */
void attention_forward(const Attention *attention, const NetworkPass *reader, NkInputArgs history);

/* After the reader's backward pass over steps [first, end), adds to the policy's gradient. */
void attention_backward(const Attention *attention, const NetworkPass *reader, int first, int end,
                        float *gradient);

#endif
