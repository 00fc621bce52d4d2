#include "policy/transport_map.h"

/* An iteration is one step of the critic, on CRITIC_BATCHES minibatches, and MAP_STEPS steps of the
 * map. */
enum { BATCH = 64, CRITIC_BATCHES = 2, MAP_STEPS = 10 };
static const double MAP_RATE = 4e-3;
static const double CRITIC_RATE = 1e-3;

static void net_create(Memory *memory, TransportNetwork *net, int inputs, int outputs) {
    int width = NK_VECTOR * (int)fmin(fmax(ceil(inputs / 4.0), 2), 8);
    NetworkShape shape = {.head = {2, {width, width}}};
    net->network = network_layout(&shape, inputs, outputs);
    size_t count = net->network.weight_count;
    net->adam = (NkAdamArgs){(int)count,
                             0,
                             DEVICE_ARRAY(memory, float, 1, count),
                             DEVICE_ARRAY(memory, float, 1, count),
                             DEVICE_ARRAY(memory, float, 1, count),
                             DEVICE_ARRAY(memory, float, 1, count)};
    net->pass = network_pass_create(memory, &net->network, net->adam.weights, BATCH, 1);
    net->pass.rows = BATCH;
}

TransportMap *transport_map_create(Memory *memory, int observation_size, int state_size,
                                   int max_points) {
    TransportMap *map = ARENA_NEW(memory->arena, TransportMap, 1);
    map->backend = memory->backend;
    net_create(memory, &map->map, observation_size + state_size, state_size);
    net_create(memory, &map->critic, observation_size + state_size, 1);
    map->args = (NkTransportArgs){
        BATCH,
        observation_size,
        state_size,
        map->map.pass.input,
        map->critic.pass.input,
        .point = DEVICE_ARRAY(memory, float, max_points, observation_size + state_size),
        .critic_gradient = DEVICE_ARRAY(memory, float, BATCH, observation_size + state_size),
        .shift_gradient = DEVICE_ARRAY(memory, float, BATCH, state_size)};
    float signs[2 * BATCH];
    for (int i = 0; i < 2 * BATCH; i++)
        signs[i] = i < BATCH ? 1 : -1;
    map->signs = memory_upload(memory, signs, sizeof signs / sizeof *signs, sizeof *signs);
    map->staging = HOST_ARRAY(memory, float, 1,
                              transport_map_weight_count(map) + (size_t)BATCH * (size_t)state_size);
    return map;
}

size_t transport_map_weight_count(const TransportMap *map) {
    return map->map.network.weight_count + map->critic.network.weight_count;
}

static void export_weights(const TransportMap *map, double *weights) {
    for (size_t i = 0; i < transport_map_weight_count(map); i++)
        weights[i] = map->staging[i];
}

void transport_map_initialise(const TransportMap *map, NestorStream stream, double *weights) {
    for (size_t i = 0; i < transport_map_weight_count(map); i++)
        map->staging[i] = 0;
    network_initialise(&map->map.network, stream, map->staging);
    network_initialise(&map->critic.network, nk_lane_stream(&stream, 0),
                       map->staging + map->map.network.weight_count);
    export_weights(map, weights);
}

static void import_weights(const Backend *backend, TransportNetwork *net, const float *weights) {
    size_t bytes = net->network.weight_count * sizeof *weights;
    backend->upload(backend, net->adam.weights, weights, bytes);
    backend->zero(backend, net->adam.mean, bytes);
    backend->zero(backend, net->adam.square, bytes);
    net->steps = 0;
}

static void ascend(const Backend *backend, TransportNetwork *net, double rate) {
    net->adam.rate = nk_adam_rate(rate, ++net->steps);
    launch_transport_adam(backend, &net->adam);
}

static void backward(const TransportNetwork *net, float *output_gradient, float *gradient) {
    network_backward(&net->pass, output_gradient, (Genealogy){.end = 1}, gradient);
}

static void sample_minibatch(TransportMap *map, uint64_t *sequence) {
    map->args.seed = nestor_splitmix(sequence);
    launch_transport_sample(map->backend, &map->args);
}

static void forward_map_and_critic(TransportMap *map) {
    map->args.shift = network_forward(&map->map.pass, 0);
    launch_transport_apply(map->backend, &map->args);
    network_forward(&map->critic.pass, 0);
}

static void update_map(TransportMap *map, uint64_t *sequence, double rate) {
    sample_minibatch(map, sequence);
    forward_map_and_critic(map);
    map->critic.pass.input_gradient = (float *)map->args.critic_gradient;
    backward(&map->critic, map->signs, NULL);
    launch_transport_gradient(map->backend, &map->args);
    backward(&map->map, map->args.shift_gradient, map->map.adam.gradient);
    ascend(map->backend, &map->map, rate);
}

static void update_critic(TransportMap *map, uint64_t *sequence, double rate) {
    map->critic.pass.input_gradient = NULL;
    for (int i = 0; i < CRITIC_BATCHES; i++) {
        sample_minibatch(map, sequence);
        network_forward(&map->critic.pass, 0);
        backward(&map->critic, map->signs, map->critic.adam.gradient);
        forward_map_and_critic(map);
        backward(&map->critic, map->signs + BATCH, map->critic.adam.gradient);
    }
    ascend(map->backend, &map->critic, rate);
}

void transport_map_train(TransportMap *map, TransportTraining training, double *weights) {
    const Backend *backend = map->backend;
    float *critic_weights = map->staging + map->map.network.weight_count;
    for (size_t i = 0; i < transport_map_weight_count(map); i++)
        map->staging[i] = (float)weights[i];
    import_weights(backend, &map->map, map->staging);
    import_weights(backend, &map->critic, critic_weights);
    map->args.points = training.count;
    backend->upload(backend, (float *)map->args.point, training.point,
                    (size_t)training.count *
                        (size_t)(map->args.observation_size + map->args.fields) * sizeof(float));
    for (int i = 0; i < training.iterations; i++) {
        /* At a constant learning rate, the map and the critic would cycle and never converge. */
        double decay = fmin(2 * (1 - (double)i / training.iterations), 1);
        update_critic(map, &training.seed, decay * CRITIC_RATE);
        for (int step = 0; step < MAP_STEPS; step++)
            update_map(map, &training.seed, decay * MAP_RATE);
    }
    backend->download(backend, map->staging, map->map.adam.weights,
                      map->map.network.weight_count * sizeof(float));
    backend->download(backend, critic_weights, map->critic.adam.weights,
                      map->critic.network.weight_count * sizeof(float));
    export_weights(map, weights);
}

void transport_map_apply(TransportMap *map, float *point, int count) {
    const Backend *backend = map->backend;
    int state_size = map->args.fields;
    int width = map->args.observation_size + state_size;
    for (int piece = 0; piece * BATCH < count; piece++) {
        NkRange range = nk_subrange(piece, BATCH, count);
        float *points = NK_ROW(point, range.first, width);
        backend->upload(backend, map->args.map_input, points,
                        (size_t)range.count * (size_t)width * sizeof *points);
        backend->download(backend, map->staging, network_forward(&map->map.pass, 0),
                          (size_t)range.count * (size_t)state_size * sizeof *points);
        for (int i = 0; i < range.count * state_size; i++)
            points[i / state_size * width + map->args.observation_size + i % state_size] +=
                map->staging[i];
    }
}
