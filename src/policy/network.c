#include "policy/network.h"

static void add_layer(Network *network, LayerKind kind, int *inputs, int width) {
    Layer layer = {kind, *inputs, width, kind == LAYER_GRU ? 3 * width : width, 0, 0, 0};
    layer.input_weights = network->weight_count;
    layer.state_weights = layer.input_weights + (size_t)layer.inputs * (size_t)layer.sums;
    layer.bias = layer.state_weights + (kind == LAYER_GRU ? (size_t)width * (size_t)layer.sums : 0);
    network->weight_count = layer.bias + (size_t)layer.sums;
    network->layer[network->layer_count++] = layer;
    *inputs = width;
}

Network network_layout(const NetworkShape *shape, int inputs, int outputs) {
    Network network = {0};
    for (int i = 0; i < shape->encoder.count; i++)
        add_layer(&network, LAYER_RELU, &inputs, shape->encoder.width[i]);
    for (int i = 0; i < shape->recurrent.count; i++)
        add_layer(&network, LAYER_GRU, &inputs, shape->recurrent.width[i]);
    for (int i = 0; i < shape->head.count; i++)
        add_layer(&network, LAYER_RELU, &inputs, shape->head.width[i]);
    add_layer(&network, LAYER_LINEAR, &inputs, outputs);
    return network;
}

static void fill_uniform(NestorStream *stream, float *weights, size_t count, double sd) {
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)(sqrt(12) * sd * (nestor_random_uniform(stream) - 0.5));
}

void network_initialise(const Network *network, NestorStream stream, float *weights) {
    static const double gain[] = {[LAYER_RELU] = M_SQRT2, [LAYER_GRU] = 1, [LAYER_LINEAR] = 0.1};
    for (int i = 0; i < network->layer_count; i++) {
        const Layer *layer = &network->layer[i];
        fill_uniform(&stream, weights + layer->input_weights,
                     layer->state_weights - layer->input_weights,
                     gain[layer->kind] / sqrt(layer->inputs));
        fill_uniform(&stream, weights + layer->state_weights, layer->bias - layer->state_weights,
                     0.5 / sqrt(layer->width));
    }
}

NetworkPass network_pass_create(Memory *memory, const Network *network, const float *weights,
                                int max_rows, int backward_steps) {
    NetworkPass pass = {.network = network, .backend = memory->backend, .weights = weights};
    pass.stored_steps = backward_steps > 0 ? backward_steps : 1;
    int span = (pass.backend->rows_per_product + max_rows - 1) / max_rows;
    pass.span = span < backward_steps ? span : backward_steps;
    size_t stored_rows = (size_t)pass.stored_steps * (size_t)max_rows;
    size_t span_rows = (size_t)pass.span * (size_t)max_rows;
    pass.input = DEVICE_ARRAY(memory, float, stored_rows, network->layer[0].inputs);
    for (int i = 0; i < network->layer_count; i++) {
        const Layer *layer = &network->layer[i];
        LayerPass *arrays = &pass.layer[i];
        arrays->output = DEVICE_ARRAY(memory, float, stored_rows, layer->width);
        arrays->gradient = DEVICE_ARRAY(memory, float, span_rows, layer->width);
        arrays->step_total = DEVICE_ARRAY(memory, float, pass.span, layer->sums);
        arrays->input_transposed =
            DEVICE_ARRAY(memory, float, backward_steps > 0 ? layer->sums : 0, layer->inputs);
        if (layer->kind != LAYER_GRU)
            continue;
        arrays->state = DEVICE_ARRAY(memory, float, max_rows, layer->width);
        arrays->from_state = DEVICE_ARRAY(memory, float, max_rows, layer->sums);
        arrays->gates = DEVICE_ARRAY(memory, float, stored_rows, layer->sums);
        arrays->candidate_from_state = DEVICE_ARRAY(memory, float, stored_rows, layer->width);
        arrays->previous = DEVICE_ARRAY(memory, float, stored_rows, layer->width);
        arrays->state_transposed =
            DEVICE_ARRAY(memory, float, backward_steps > 0 ? layer->sums : 0, layer->width);
        arrays->state_gradient = DEVICE_ARRAY(memory, float, max_rows, layer->width);
        arrays->input_sum_gradient = DEVICE_ARRAY(memory, float, span_rows, layer->sums);
        arrays->state_sum_gradient = DEVICE_ARRAY(memory, float, span_rows, layer->sums);
    }
    return pass;
}

void network_start(NetworkPass *pass, int rows) {
    pass->rows = rows;
    for (int i = 0; i < pass->network->layer_count; i++) {
        const Layer *layer = &pass->network->layer[i];
        size_t bytes = (size_t)rows * (size_t)layer->width * sizeof(float);
        if (layer->kind == LAYER_GRU) {
            pass->backend->zero(pass->backend, pass->layer[i].state, bytes);
            pass->backend->zero(pass->backend, pass->layer[i].state_gradient, bytes);
        }
    }
}

/* Step `step` of an array [steps][rows][width]. */
static float *at_step(const NetworkPass *pass, float *array, int step, int width) {
    return NK_ROW(array, (size_t)step * (size_t)pass->rows, width);
}

static float *layer_input(const NetworkPass *pass, int index, int step) {
    return at_step(pass, index > 0 ? pass->layer[index - 1].output : pass->input, step,
                   pass->network->layer[index].inputs);
}

float *network_input(const NetworkPass *pass, int step) {
    return layer_input(pass, 0, step % pass->stored_steps);
}

static Operand plain(const float *values) {
    return (Operand){values, false};
}

static Operand transposed(const float *values) {
    return (Operand){values, true};
}

static void multiply(const NetworkPass *pass, Product product) {
    pass->backend->multiply(pass->backend, &product);
}

static NkGruArgs gru_args(const NetworkPass *pass, int index, int step) {
    const Layer *layer = &pass->network->layer[index];
    const LayerPass *arrays = &pass->layer[index];
    return (NkGruArgs){.rows = pass->rows,
                       .width = layer->width,
                       .gates = at_step(pass, arrays->gates, step, layer->sums),
                       .candidate_from_state =
                           at_step(pass, arrays->candidate_from_state, step, layer->width),
                       .previous = at_step(pass, arrays->previous, step, layer->width),
                       .from_state = arrays->from_state,
                       .bias = pass->weights + layer->bias,
                       .state = arrays->state,
                       .output = at_step(pass, arrays->output, step, layer->width),
                       .state_gradient = arrays->state_gradient};
}

static float *layer_forward(const NetworkPass *pass, int index, int step) {
    const Layer *layer = &pass->network->layer[index];
    float *output = at_step(pass, pass->layer[index].output, step, layer->width);
    Product input_product = {pass->rows,
                             layer->sums,
                             layer->inputs,
                             plain(layer_input(pass, index, step)),
                             plain(pass->weights + layer->input_weights),
                             output,
                             false};
    if (layer->kind != LAYER_GRU) {
        multiply(pass, input_product);
        launch_dense_forward(pass->backend, &(NkDenseArgs){.rows = pass->rows,
                                                           .width = layer->width,
                                                           .rectified = layer->kind != LAYER_LINEAR,
                                                           .values = output,
                                                           .bias = pass->weights + layer->bias});
        return output;
    }
    NkGruArgs gru = gru_args(pass, index, step);
    input_product.result = gru.gates;
    multiply(pass, input_product);
    multiply(pass, (Product){pass->rows, layer->sums, layer->width, plain(gru.state),
                             plain(pass->weights + layer->state_weights),
                             pass->layer[index].from_state, false});
    launch_gru_forward(pass->backend, &gru);
    return output;
}

const float *network_forward(const NetworkPass *pass, int step) {
    const float *output = NULL;
    for (int i = 0; i < pass->network->layer_count; i++)
        output = layer_forward(pass, i, step % pass->stored_steps);
    return output;
}

/* The steps [first, first + count) that the backward pass is working on. */
typedef struct {
    int first, count;
    int island_size;
    const int *ancestor;
    float *gradient;
} Span;

/* Returns the gradient of the input's pre-activations. The state's gradient needs a matrix product
 * at each step, and the weights' gradient only one for the whole span. */
static const float *gru_backward(const NetworkPass *pass, int index, const Span *span,
                                 float *output_gradient) {
    const Layer *layer = &pass->network->layer[index];
    const LayerPass *arrays = &pass->layer[index];
    for (int i = span->count - 1; i >= 0; i--) {
        int later = span->first + i + 1;
        if (later < pass->stored_steps)
            launch_resample_backward(pass->backend, &(NkResampleBackwardArgs){
                                                        pass->rows, span->island_size, layer->width,
                                                        NK_ROW(span->ancestor, later, pass->rows),
                                                        arrays->state_gradient});
        NkGruArgs gru = gru_args(pass, index, span->first + i);
        gru.output_gradient = at_step(pass, output_gradient, i, layer->width);
        gru.input_sum_gradient = at_step(pass, arrays->input_sum_gradient, i, layer->sums);
        gru.state_sum_gradient = at_step(pass, arrays->state_sum_gradient, i, layer->sums);
        launch_gru_backward(pass->backend, &gru);
        multiply(pass,
                 (Product){pass->rows, layer->width, layer->sums, plain(gru.state_sum_gradient),
                           plain(arrays->state_transposed), arrays->state_gradient, true});
    }
    multiply(pass, (Product){layer->width, layer->sums, span->count * pass->rows,
                             transposed(at_step(pass, arrays->previous, span->first, layer->width)),
                             plain(arrays->state_sum_gradient),
                             span->gradient + layer->state_weights, true});
    return arrays->input_sum_gradient;
}

static void add_weight_gradients(const NetworkPass *pass, int index, const Span *span,
                                 const float *sum_gradient) {
    const Layer *layer = &pass->network->layer[index];
    /* Summing within each step first gives a GPU enough tasks. */
    float *step_total = pass->layer[index].step_total;
    launch_sum_rows(pass->backend, &(NkSumRowsArgs){span->count, pass->rows, layer->sums, false,
                                                    sum_gradient, step_total});
    launch_sum_rows(pass->backend, &(NkSumRowsArgs){1, span->count, layer->sums, true, step_total,
                                                    span->gradient + layer->bias});
    multiply(pass, (Product){layer->inputs, layer->sums, span->count * pass->rows,
                             transposed(layer_input(pass, index, span->first)), plain(sum_gradient),
                             span->gradient + layer->input_weights, true});
}

static void layer_backward(const NetworkPass *pass, int index, const Span *span,
                           float *output_gradient) {
    const Layer *layer = &pass->network->layer[index];
    int rows = span->count * pass->rows;
    const float *sum_gradient = output_gradient;
    if (layer->kind == LAYER_GRU)
        sum_gradient = gru_backward(pass, index, span, output_gradient);
    else if (layer->kind == LAYER_RELU)
        launch_rectifier_backward(pass->backend,
                                  &(NkDenseArgs){.rows = rows,
                                                 .width = layer->width,
                                                 .values = at_step(pass, pass->layer[index].output,
                                                                   span->first, layer->width),
                                                 .gradient = output_gradient});
    if (span->gradient)
        add_weight_gradients(pass, index, span, sum_gradient);
    float *input_gradient = index > 0 ? pass->layer[index - 1].gradient : pass->input_gradient;
    if (index == 0 && input_gradient)
        input_gradient = at_step(pass, input_gradient, span->first, layer->inputs);
    if (input_gradient)
        multiply(pass,
                 (Product){rows, layer->inputs, layer->sums, plain(sum_gradient),
                           plain(pass->layer[index].input_transposed), input_gradient, false});
}

/* Done once for all steps, since a product is faster when its right operand is not transposed. */
static void transpose_weights(const NetworkPass *pass, int index) {
    const Layer *layer = &pass->network->layer[index];
    const LayerPass *arrays = &pass->layer[index];
    if (index > 0 || pass->input_gradient)
        launch_transpose(pass->backend, &(NkTransposeArgs){layer->inputs, layer->sums,
                                                           pass->weights + layer->input_weights,
                                                           arrays->input_transposed});
    if (layer->kind == LAYER_GRU)
        launch_transpose(pass->backend, &(NkTransposeArgs){layer->width, layer->sums,
                                                           pass->weights + layer->state_weights,
                                                           arrays->state_transposed});
}

void network_backward(const NetworkPass *pass, float *output_gradient, Genealogy genealogy,
                      float *gradient) {
    int top = pass->network->layer_count - 1;
    for (int i = 0; i <= top && genealogy.end == pass->stored_steps; i++)
        transpose_weights(pass, i);
    for (int end = genealogy.end; end > genealogy.first; end -= pass->span) {
        int first = end - pass->span > genealogy.first ? end - pass->span : genealogy.first;
        Span span = {first, end - first, genealogy.island_size, genealogy.ancestor, gradient};
        layer_backward(pass, top, &span,
                       at_step(pass, output_gradient, first, pass->network->layer[top].width));
        for (int index = top - 1; index >= 0; index--)
            layer_backward(pass, index, &span, pass->layer[index].gradient);
    }
}
