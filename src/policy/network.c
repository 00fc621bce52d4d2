#include "policy/network.h"

static void add_layer(Network *network, LayerKind kind, int *inputs, int width) {
    Layer layer = {kind, *inputs, width, kind == LAYER_GRU ? 3 * width : width, 0, 0, 0};
    layer.from_input = network->weight_count;
    layer.from_state = layer.from_input + (size_t)layer.inputs * (size_t)layer.sums;
    layer.bias = layer.from_state + (kind == LAYER_GRU ? (size_t)width * (size_t)layer.sums : 0);
    network->weight_count = layer.bias + (size_t)layer.sums;
    network->layer[network->layer_count++] = layer;
    *inputs = width;
}

Network network_layout(const NetworkShape *shape, int inputs, int outputs) {
    Network network = {0};
    for (int i = 0; i < shape->encoder.count; i++)
        add_layer(&network, LAYER_RECTIFIED, &inputs, shape->encoder.width[i]);
    for (int i = 0; i < shape->recurrent.count; i++)
        add_layer(&network, LAYER_GRU, &inputs, shape->recurrent.width[i]);
    for (int i = 0; i < shape->head.count; i++)
        add_layer(&network, LAYER_RECTIFIED, &inputs, shape->head.width[i]);
    add_layer(&network, LAYER_LINEAR, &inputs, outputs);
    return network;
}

static void fill_evenly(NestorStream *stream, float *weights, size_t count, double sd) {
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)(sqrt(12) * sd * (nestor_random_unit(stream) - 0.5));
}

void network_initialise(const Network *network, NestorStream stream, float *weights) {
    static const double gain[] = {
        [LAYER_RECTIFIED] = M_SQRT2, [LAYER_GRU] = 1, [LAYER_LINEAR] = 0.1};
    for (int i = 0; i < network->layer_count; i++) {
        const Layer *layer = &network->layer[i];
        fill_evenly(&stream, weights + layer->from_input, layer->from_state - layer->from_input,
                    gain[layer->kind] / sqrt(layer->inputs));
        fill_evenly(&stream, weights + layer->from_state, layer->bias - layer->from_state,
                    0.5 / sqrt(layer->width));
    }
}

NetworkPass network_pass_create(Memory *memory, const Network *network, const float *weights,
                                int most_rows, int backward_steps) {
    NetworkPass pass = {.network = network, .backend = memory->backend, .weights = weights};
    pass.kept = backward_steps > 0 ? backward_steps : 1;
    int span = (pass.backend->rows_per_product + most_rows - 1) / most_rows;
    pass.span = span < backward_steps ? span : backward_steps;
    size_t kept_rows = (size_t)pass.kept * (size_t)most_rows;
    size_t span_rows = (size_t)pass.span * (size_t)most_rows;
    pass.input = DEVICE_ARRAY(memory, float, kept_rows, network->layer[0].inputs);
    for (int i = 0; i < network->layer_count; i++) {
        const Layer *layer = &network->layer[i];
        LayerPass *own = &pass.layer[i];
        own->output = DEVICE_ARRAY(memory, float, kept_rows, layer->width);
        own->gradient = DEVICE_ARRAY(memory, float, span_rows, layer->width);
        own->step_total = DEVICE_ARRAY(memory, float, pass.span, layer->sums);
        own->to_input =
            DEVICE_ARRAY(memory, float, backward_steps > 0 ? layer->sums : 0, layer->inputs);
        if (layer->kind != LAYER_GRU)
            continue;
        own->state = DEVICE_ARRAY(memory, float, most_rows, layer->width);
        own->from_state = DEVICE_ARRAY(memory, float, most_rows, layer->sums);
        own->gates = DEVICE_ARRAY(memory, float, kept_rows, layer->sums);
        own->recalled = DEVICE_ARRAY(memory, float, kept_rows, layer->width);
        own->previous = DEVICE_ARRAY(memory, float, kept_rows, layer->width);
        own->to_state =
            DEVICE_ARRAY(memory, float, backward_steps > 0 ? layer->sums : 0, layer->width);
        own->state_gradient = DEVICE_ARRAY(memory, float, most_rows, layer->width);
        own->input_sum_gradient = DEVICE_ARRAY(memory, float, span_rows, layer->sums);
        own->state_sum_gradient = DEVICE_ARRAY(memory, float, span_rows, layer->sums);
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
    return layer_input(pass, 0, step % pass->kept);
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

static NkGruArgs gru_step(const NetworkPass *pass, int index, int step) {
    const Layer *layer = &pass->network->layer[index];
    const LayerPass *own = &pass->layer[index];
    return (NkGruArgs){.rows = pass->rows,
                       .width = layer->width,
                       .gates = at_step(pass, own->gates, step, layer->sums),
                       .recalled = at_step(pass, own->recalled, step, layer->width),
                       .previous = at_step(pass, own->previous, step, layer->width),
                       .from_state = own->from_state,
                       .bias = pass->weights + layer->bias,
                       .state = own->state,
                       .output = at_step(pass, own->output, step, layer->width),
                       .state_gradient = own->state_gradient};
}

static float *layer_forward(const NetworkPass *pass, int index, int step) {
    const Layer *layer = &pass->network->layer[index];
    float *output = at_step(pass, pass->layer[index].output, step, layer->width);
    Product from_input = {pass->rows,
                          layer->sums,
                          layer->inputs,
                          plain(layer_input(pass, index, step)),
                          plain(pass->weights + layer->from_input),
                          output,
                          false};
    if (layer->kind != LAYER_GRU) {
        multiply(pass, from_input);
        launch_dense_forward(pass->backend, &(NkDenseArgs){.rows = pass->rows,
                                                           .width = layer->width,
                                                           .rectified = layer->kind != LAYER_LINEAR,
                                                           .values = output,
                                                           .bias = pass->weights + layer->bias});
        return output;
    }
    NkGruArgs gru = gru_step(pass, index, step);
    from_input.result = gru.gates;
    multiply(pass, from_input);
    multiply(pass, (Product){pass->rows, layer->sums, layer->width, plain(gru.state),
                             plain(pass->weights + layer->from_state),
                             pass->layer[index].from_state, false});
    launch_gru_forward(pass->backend, &gru);
    return output;
}

const float *network_forward(const NetworkPass *pass, int step) {
    const float *output = NULL;
    for (int i = 0; i < pass->network->layer_count; i++)
        output = layer_forward(pass, i, step % pass->kept);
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
    const LayerPass *own = &pass->layer[index];
    for (int i = span->count - 1; i >= 0; i--) {
        int later = span->first + i + 1;
        if (later < pass->kept)
            launch_fold(pass->backend, &(NkFoldArgs){pass->rows, span->island_size, layer->width,
                                                     NK_ROW(span->ancestor, later, pass->rows),
                                                     own->state_gradient});
        NkGruArgs gru = gru_step(pass, index, span->first + i);
        gru.output_gradient = at_step(pass, output_gradient, i, layer->width);
        gru.input_sum_gradient = at_step(pass, own->input_sum_gradient, i, layer->sums);
        gru.state_sum_gradient = at_step(pass, own->state_sum_gradient, i, layer->sums);
        launch_gru_backward(pass->backend, &gru);
        multiply(pass,
                 (Product){pass->rows, layer->width, layer->sums, plain(gru.state_sum_gradient),
                           plain(own->to_state), own->state_gradient, true});
    }
    multiply(pass,
             (Product){layer->width, layer->sums, span->count * pass->rows,
                       transposed(at_step(pass, own->previous, span->first, layer->width)),
                       plain(own->state_sum_gradient), span->gradient + layer->from_state, true});
    return own->input_sum_gradient;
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
                             span->gradient + layer->from_input, true});
}

static void layer_backward(const NetworkPass *pass, int index, const Span *span,
                           float *output_gradient) {
    const Layer *layer = &pass->network->layer[index];
    int rows = span->count * pass->rows;
    const float *sum_gradient = output_gradient;
    if (layer->kind == LAYER_GRU)
        sum_gradient = gru_backward(pass, index, span, output_gradient);
    else if (layer->kind == LAYER_RECTIFIED)
        launch_rectifier_backward(pass->backend,
                                  &(NkDenseArgs){.rows = rows,
                                                 .width = layer->width,
                                                 .values = at_step(pass, pass->layer[index].output,
                                                                   span->first, layer->width),
                                                 .gradient = output_gradient});
    if (span->gradient)
        add_weight_gradients(pass, index, span, sum_gradient);
    float *below = index > 0 ? pass->layer[index - 1].gradient : pass->input_gradient;
    if (index == 0 && below)
        below = at_step(pass, below, span->first, layer->inputs);
    if (below)
        multiply(pass, (Product){rows, layer->inputs, layer->sums, plain(sum_gradient),
                                 plain(pass->layer[index].to_input), below, false});
}

/* Done once for all steps, since a product is faster when its right operand is not transposed. */
static void transpose_weights(const NetworkPass *pass, int index) {
    const Layer *layer = &pass->network->layer[index];
    const LayerPass *own = &pass->layer[index];
    if (index > 0 || pass->input_gradient)
        launch_transpose(pass->backend,
                         &(NkTransposeArgs){layer->inputs, layer->sums,
                                            pass->weights + layer->from_input, own->to_input});
    if (layer->kind == LAYER_GRU)
        launch_transpose(pass->backend,
                         &(NkTransposeArgs){layer->width, layer->sums,
                                            pass->weights + layer->from_state, own->to_state});
}

void network_backward(const NetworkPass *pass, float *output_gradient, Lineage lineage,
                      float *gradient) {
    int top = pass->network->layer_count - 1;
    for (int i = 0; i <= top && lineage.end == pass->kept; i++)
        transpose_weights(pass, i);
    for (int end = lineage.end; end > lineage.first; end -= pass->span) {
        int first = end - pass->span > lineage.first ? end - pass->span : lineage.first;
        Span span = {first, end - first, lineage.island_size, lineage.ancestor, gradient};
        layer_backward(pass, top, &span,
                       at_step(pass, output_gradient, first, pass->network->layer[top].width));
        for (int index = top - 1; index >= 0; index--)
            layer_backward(pass, index, &span, pass->layer[index].gradient);
    }
}
