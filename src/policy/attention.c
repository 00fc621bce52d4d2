#include "policy/attention.h"

Attention attention_create(Memory *memory, const Policy *policy, NetworkPass *main_pass,
                           int max_rows, bool learning) {
    AttentionShape shape = policy->spec.attention;
    size_t particles = (size_t)max_rows * (size_t)shape.particles;
    size_t steps = (size_t)main_pass->stored_steps;
    if (learning)
        main_pass->input_gradient =
            DEVICE_ARRAY(memory, float, steps *(size_t)max_rows, policy->network.layer[0].inputs);
    const float *weights =
        memory->counting ? NULL : main_pass->weights + policy->network.weight_count;
    return (Attention){.policy = policy,
                       .embedding = network_pass_create(memory, &policy->embedding, weights,
                                                        (int)particles, learning),
                       .fields = DEVICE_ARRAY(memory, float, steps *particles, shape.fields),
                       .weight = DEVICE_ARRAY(memory, float, steps, particles),
                       .head_weight = DEVICE_ARRAY(memory, float, particles, shape.heads),
                       .embedded_gradient = DEVICE_ARRAY(memory, float, learning ? particles : 0,
                                                         shape.width + shape.heads)};
}

/* The embedding's pass over the particles of one step. */
static NetworkPass embedding_at(const Attention *attention, const NetworkPass *main_pass,
                                int step) {
    AttentionShape shape = attention->policy->spec.attention;
    NetworkPass pass = attention->embedding;
    pass.rows = main_pass->rows * shape.particles;
    pass.input = NK_ROW(attention->fields,
                        (size_t)(step % main_pass->stored_steps) * (size_t)pass.rows, shape.fields);
    return pass;
}

static NkPoolArgs embed(const Attention *attention, const NetworkPass *main_pass, int step) {
    const Policy *policy = attention->policy;
    AttentionShape shape = policy->spec.attention;
    NetworkPass pass = embedding_at(attention, main_pass, step);
    return (NkPoolArgs){.rows = main_pass->rows,
                        .particles = shape.particles,
                        .width = shape.width,
                        .heads = shape.heads,
                        .stride = policy->network.layer[0].inputs,
                        .weight =
                            NK_ROW(attention->weight, step % main_pass->stored_steps, pass.rows),
                        .embedded = network_forward(&pass, 0),
                        .attention = attention->head_weight,
                        .pooled = network_input(main_pass, step) + policy->history_inputs};
}

void attention_forward(const Attention *attention, const NetworkPass *main_pass,
                       NkInputArgs history) {
    int fields = attention->policy->spec.attention.fields;
    NetworkPass pass = embedding_at(attention, main_pass, history.step);
    launch_read_inputs(main_pass->backend,
                       &(NkInputArgs){.rows = pass.rows,
                                      .count = fields,
                                      .stride = fields,
                                      .compressed = true,
                                      .sets = attention->sets,
                                      .centre = history.centre + history.count,
                                      .scale = history.scale + history.count,
                                      .input = pass.input,
                                      .moments = NK_ROW(history.moments, history.count, 3)});
    NkPoolArgs args = embed(attention, main_pass, history.step);
    args.sets = attention->sets;
    launch_pool(main_pass->backend, &args);
}

void attention_backward(const Attention *attention, const NetworkPass *main_pass, int first,
                        int end, float *gradient) {
    for (int step = end - 1; step >= first; step--) {
        NkPoolArgs args = embed(attention, main_pass, step);
        args.pooled_gradient = main_pass->input_gradient + (args.pooled - main_pass->input);
        args.embedded_gradient = attention->embedded_gradient;
        launch_pool(main_pass->backend, &args);
        NetworkPass pass = embedding_at(attention, main_pass, step);
        network_backward(&pass, attention->embedded_gradient, (Genealogy){.end = 1},
                         gradient + attention->policy->network.weight_count);
    }
}
