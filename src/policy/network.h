/* A recurrent network: rectified dense layers, gated recurrent layers, rectified dense layers, and
 * a linear output. Its weights are one array of floats, which the caller owns. */
#ifndef POLICY_NETWORK_H
#define POLICY_NETWORK_H

#include "base/memory.h"

enum { NETWORK_MAX_IN_PART = 4, NETWORK_WIDEST = 1024, NETWORK_MAX_LAYERS = 13 };

typedef struct {
    int count;
    int width[NETWORK_MAX_IN_PART];
} Widths;

typedef struct {
    Widths encoder, recurrent, head;
} NetworkShape;

typedef enum { LAYER_RECTIFIED, LAYER_GRU, LAYER_LINEAR } LayerKind;

/* Offsets are into the weights. A GRU has 3 sums for each unit, and other layers have one. */
typedef struct {
    LayerKind kind;
    int inputs, width, sums;
    size_t from_input; /* [inputs][sums] */
    size_t from_state; /* [width][sums] GRU only */
    size_t bias;       /* [sums] */
} Layer;

typedef struct {
    int layer_count;
    Layer layer[NETWORK_MAX_LAYERS];
    size_t weight_count;
} Network;

Network network_layout(const NetworkShape *shape, int inputs, int outputs);

/* Random starting weights, with outputs near 0. The biases must be 0 already. */
void network_initialise(const Network *network, NestorStream stream, float *weights);

/* A layer's arrays on the device. `kept` is the horizon if there will be a backward pass, else 1.
 * The backward pass takes `span` steps at a time. */
typedef struct {
    float *output;     /* [kept][rows][width] */
    float *gradient;   /* [span][rows][width] of the output */
    float *step_total; /* [span][sums] each step's share of the bias's gradient */
    float *to_input;   /* [sums][inputs] the input weights, transposed once for all steps */
    /* GRU only; see NkGruArgs. */
    float *state;              /* [rows][width] must follow its trajectory through resampling */
    float *from_state;         /* [rows][sums] */
    float *gates;              /* [kept][rows][sums] */
    float *recalled;           /* [kept][rows][width] */
    float *previous;           /* [kept][rows][width] */
    float *to_state;           /* [sums][width] the state weights, transposed once for all steps */
    float *state_gradient;     /* [rows][width] */
    float *input_sum_gradient; /* [span][rows][sums] */
    float *state_sum_gradient; /* [span][rows][sums] */
} LayerPass;

/* One worker's run of the network over a batch. */
typedef struct {
    const Network *network;
    const Backend *backend;
    const float *weights; /* on the device */
    int rows, kept, span;
    float *input;          /* [kept][rows][inputs] */
    float *input_gradient; /* the same, if the caller sets it: the backward pass fills it in */
    LayerPass layer[NETWORK_MAX_LAYERS];
} NetworkPass;

/* `backward_steps` is the horizon, or 0 if no gradient will be asked for. */
NetworkPass network_pass_create(Memory *memory, const Network *network, const float *weights,
                                int most_rows, int backward_steps);

/* Clears the recurrent states. */
void network_start(NetworkPass *pass, int rows);

/* Where the caller puts a step's inputs, [rows][inputs]. */
float *network_input(const NetworkPass *pass, int step);

/* Returns the outputs, [rows][outputs]. */
const float *network_forward(const NetworkPass *pass, int step);

/* Steps [first, end) of a sweep. */
typedef struct {
    int first, end;
    const int *ancestor; /* [steps][rows] the resampling before each step */
    int island_size;
} Lineage;

/* Back-propagates once through the tree of recurrent states, and adds to `gradient`, which is laid
 * out as the weights are. output_gradient is [steps][rows][outputs]. Calls go from the last step to
 * the first, and each leaves in state_gradient what the particles at its first step pass back. For
 * a network with no recurrent layer, `gradient` may be NULL. */
void network_backward(const NetworkPass *pass, float *output_gradient, Lineage lineage,
                      float *gradient);

#endif
