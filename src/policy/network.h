/* A recurrent network: ReLU layers, GRU layers (Cho et al., 2014), more ReLU layers, and a linear
 * output. Its weights are one array of floats, which the caller owns. */
#ifndef POLICY_NETWORK_H
#define POLICY_NETWORK_H

#include "base/memory.h"

/* NETWORK_MAX_DEPTH limits each of the three parts of a NetworkShape. */
enum { NETWORK_MAX_DEPTH = 4, NETWORK_MAX_WIDTH = 1024, NETWORK_MAX_LAYERS = 13 };

typedef struct {
    int count;
    int width[NETWORK_MAX_DEPTH];
} Widths;

typedef struct {
    Widths encoder, recurrent, head;
} NetworkShape;

typedef enum { LAYER_RELU, LAYER_GRU, LAYER_LINEAR } LayerKind;

/* `sums` is the number of pre-activations: 3 x width for a GRU, and otherwise width. The last three
 * fields are offsets into the weights. */
typedef struct {
    LayerKind kind;
    int inputs, width, sums;
    size_t input_weights; /* [inputs][sums] */
    size_t state_weights; /* [width][sums] GRU only */
    size_t bias;          /* [sums] */
} Layer;

typedef struct {
    int layer_count;
    Layer layer[NETWORK_MAX_LAYERS];
    size_t weight_count;
} Network;

Network network_layout(const NetworkShape *shape, int inputs, int outputs);

/* Draws initial weights that give outputs near 0. The biases must be 0 already. */
void network_initialise(const Network *network, NestorStream stream, float *weights);

/* A layer's arrays on the device. `stored_steps` is the horizon if there will be a backward pass,
 * and otherwise 1. The backward pass takes `span` steps at a time. */
typedef struct {
    float *output;           /* [stored_steps][rows][width] */
    float *gradient;         /* [span][rows][width] of the output */
    float *step_total;       /* [span][sums] each step's part of the bias's gradient */
    float *input_transposed; /* [sums][inputs] the input weights, transposed */
    /* GRU only; see NkGruArgs. */
    float *state;                /* [rows][width] resampling must copy it */
    float *from_state;           /* [rows][sums] */
    float *gates;                /* [stored_steps][rows][sums] */
    float *candidate_from_state; /* [stored_steps][rows][width] */
    float *previous;             /* [stored_steps][rows][width] */
    float *state_transposed;     /* [sums][width] the state weights, transposed */
    float *state_gradient;       /* [rows][width] */
    float *input_sum_gradient;   /* [span][rows][sums] */
    float *state_sum_gradient;   /* [span][rows][sums] */
} LayerPass;

/* One worker's forward and backward pass of the network over a batch. */
typedef struct {
    const Network *network;
    const Backend *backend;
    const float *weights; /* on the device */
    int rows, stored_steps, span;
    float *input;          /* [stored_steps][rows][inputs] */
    float *input_gradient; /* optional, and shaped like `input`; the backward pass fills it */
    LayerPass layer[NETWORK_MAX_LAYERS];
} NetworkPass;

/* `backward_steps` is the horizon, or 0 if no gradient is needed. */
NetworkPass network_pass_create(Memory *memory, const Network *network, const float *weights,
                                int max_rows, int backward_steps);

/* Clears the recurrent states. */
void network_start(NetworkPass *pass, int rows);

/* Where the caller puts a step's inputs, [rows][inputs]. */
float *network_input(const NetworkPass *pass, int step);

/* Returns the outputs, [rows][outputs]. */
const float *network_forward(const NetworkPass *pass, int step);

/* The genealogy of steps [first, end) of a sweep. */
typedef struct {
    int first, end;
    const int *ancestor; /* [steps][rows] from the resampling before each step */
    int island_size;
} Genealogy;

/* Back-propagates through time along the tree of recurrent states, and adds to `gradient`, which is
 * laid out as the weights are. output_gradient is [steps][rows][outputs]. Calls go from the last
 * step to the first, and each leaves in state_gradient the gradient of the states that entered step
 * `first`. For a network with no recurrent layer, `gradient` may be NULL. */
void network_backward(const NetworkPass *pass, float *output_gradient, Genealogy genealogy,
                      float *gradient);

#endif
