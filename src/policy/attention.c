#include "policy/attention.h"

Attention attention_create(Memory *memory, const Policy *policy, NetworkPass *reader, int most_rows,
                           bool learning) {
    AttentionShape shape = policy->form.attention;
    size_t members = (size_t)most_rows * (size_t)shape.particles;
    size_t kept = (size_t)reader->kept;
    if (learning)
        reader->input_gradient =
            DEVICE_ARRAY(memory, float, kept *(size_t)most_rows, policy->network.layer[0].inputs);
    const float *weights = memory->counting ? NULL : reader->weights + policy->network.weight_count;
    return (Attention){.policy = policy,
                       .embedding = network_pass_create(memory, &policy->embedding, weights,
                                                        (int)members, learning),
                       .fields = DEVICE_ARRAY(memory, float, kept *members, shape.fields),
                       .weight = DEVICE_ARRAY(memory, float, kept, members),
                       .share = DEVICE_ARRAY(memory, float, members, shape.heads),
                       .embedded_gradient = DEVICE_ARRAY(memory, float, learning ? members : 0,
                                                         shape.width + shape.heads)};
}

/* The embedding's pass over the particles of one step. */
static NetworkPass embedding_at(const Attention *attention, const NetworkPass *reader, int step) {
    AttentionShape shape = attention->policy->form.attention;
    NetworkPass pass = attention->embedding;
    pass.rows = reader->rows * shape.particles;
    pass.input =
        NK_ROW(attention->fields, (size_t)(step % reader->kept) * (size_t)pass.rows, shape.fields);
    return pass;
}

static NkPoolArgs embed(const Attention *attention, const NetworkPass *reader, int step) {
    const Policy *policy = attention->policy;
    AttentionShape shape = policy->form.attention;
    NetworkPass pass = embedding_at(attention, reader, step);
    return (NkPoolArgs){.rows = reader->rows,
                        .particles = shape.particles,
                        .width = shape.width,
                        .heads = shape.heads,
                        .stride = policy->network.layer[0].inputs,
                        .weight = NK_ROW(attention->weight, step % reader->kept, pass.rows),
                        .embedded = network_forward(&pass, 0),
                        .share = attention->share,
                        .pooled = network_input(reader, step) + policy->history_inputs};
}

void attention_forward(const Attention *attention, const NetworkPass *reader, NkInputArgs history) {
    int fields = attention->policy->form.attention.fields;
    NetworkPass pass = embedding_at(attention, reader, history.step);
    launch_read_inputs(reader->backend,
                       &(NkInputArgs){.rows = pass.rows,
                                      .count = fields,
                                      .stride = fields,
                                      .compressed = true,
                                      .members = attention->members,
                                      .centre = history.centre + history.count,
                                      .scale = history.scale + history.count,
                                      .input = pass.input,
                                      .moments = NK_ROW(history.moments, history.count, 3)});
    NkPoolArgs args = embed(attention, reader, history.step);
    args.members = attention->members;
    launch_pool(reader->backend, &args);
}

void attention_backward(const Attention *attention, const NetworkPass *reader, int first, int end,
                        float *gradient) {
    for (int step = end - 1; step >= first; step--) {
        NkPoolArgs args = embed(attention, reader, step);
        args.pooled_gradient = reader->input_gradient + (args.pooled - reader->input);
        args.embedded_gradient = attention->embedded_gradient;
        launch_pool(reader->backend, &args);
        NetworkPass pass = embedding_at(attention, reader, step);
        network_backward(&pass, attention->embedded_gradient, (Lineage){.end = 1},
                         gradient + attention->policy->network.weight_count);
    }
}
