#include "policy/transport_map.h"

/* An iteration is one step of the critic, on CRITIC_BATCHES minibatches, and MAP_STEPS steps of the
 * map. */
enum { BATCH = 64, CRITIC_BATCHES = 2, MAP_STEPS = 10 };
static const double MAP_RATE = 4e-3;
static const double CRITIC_RATE = 1e-3;

static void player_create(Memory *memory, Player *player, int inputs, int outputs) {
    int width = NK_VECTOR * (int)fmin(fmax(ceil(inputs / 4.0), 2), 8);
    NetworkShape shape = {.head = {2, {width, width}}};
    player->network = network_layout(&shape, inputs, outputs);
    size_t count = player->network.weight_count;
    player->adam = (NkAdamArgs){(int)count,
                                0,
                                DEVICE_ARRAY(memory, float, 1, count),
                                DEVICE_ARRAY(memory, float, 1, count),
                                DEVICE_ARRAY(memory, float, 1, count),
                                DEVICE_ARRAY(memory, float, 1, count)};
    player->pass = network_pass_create(memory, &player->network, player->adam.weights, BATCH, 1);
    player->pass.rows = BATCH;
}

TransportMap *transport_map_create(Memory *memory, int seen, int fields, int most_points) {
    TransportMap *map = ARENA_NEW(memory->arena, TransportMap, 1);
    map->backend = memory->backend;
    player_create(memory, &map->map, seen + fields, fields);
    player_create(memory, &map->critic, seen + fields, 1);
    map->push = (NkPushArgs){BATCH,
                             seen,
                             fields,
                             map->map.pass.input,
                             map->critic.pass.input,
                             .point = DEVICE_ARRAY(memory, float, most_points, seen + fields),
                             .critic_gradient = DEVICE_ARRAY(memory, float, BATCH, seen + fields),
                             .shift_gradient = DEVICE_ARRAY(memory, float, BATCH, fields)};
    float signs[2 * BATCH];
    for (int i = 0; i < 2 * BATCH; i++)
        signs[i] = i < BATCH ? 1 : -1;
    map->signs = memory_upload(memory, signs, sizeof signs / sizeof *signs, sizeof *signs);
    map->staging =
        HOST_ARRAY(memory, float, 1, transport_map_size(map) + (size_t)BATCH * (size_t)fields);
    return map;
}

size_t transport_map_size(const TransportMap *map) {
    return map->map.network.weight_count + map->critic.network.weight_count;
}

static void widen(const TransportMap *map, double *weights) {
    for (size_t i = 0; i < transport_map_size(map); i++)
        weights[i] = map->staging[i];
}

void transport_map_start(const TransportMap *map, NestorStream stream, double *weights) {
    for (size_t i = 0; i < transport_map_size(map); i++)
        map->staging[i] = 0;
    network_initialise(&map->map.network, stream, map->staging);
    network_initialise(&map->critic.network, nk_lane_stream(&stream, 0),
                       map->staging + map->map.network.weight_count);
    widen(map, weights);
}

static void load(const Backend *backend, Player *player, const float *weights) {
    size_t bytes = player->network.weight_count * sizeof *weights;
    backend->upload(backend, player->adam.weights, weights, bytes);
    backend->zero(backend, player->adam.mean, bytes);
    backend->zero(backend, player->adam.square, bytes);
    player->steps = 0;
}

static void ascend(const Backend *backend, Player *player, double rate) {
    player->adam.rate = nk_adam_rate(rate, ++player->steps);
    launch_transport_adam(backend, &player->adam);
}

static void backward(const Player *player, float *output_gradient, float *gradient) {
    network_backward(&player->pass, output_gradient, (Lineage){.end = 1}, gradient);
}

static void deal(TransportMap *map, uint64_t *sequence) {
    map->push.seed = nestor_splitmix(sequence);
    launch_transport_deal(map->backend, &map->push);
}

static void judge_mapped(TransportMap *map) {
    map->push.shift = network_forward(&map->map.pass, 0);
    launch_transport_push(map->backend, &map->push);
    network_forward(&map->critic.pass, 0);
}

static void improve_map(TransportMap *map, uint64_t *sequence, double rate) {
    deal(map, sequence);
    judge_mapped(map);
    map->critic.pass.input_gradient = (float *)map->push.critic_gradient;
    backward(&map->critic, map->signs, NULL);
    launch_transport_pull(map->backend, &map->push);
    backward(&map->map, map->push.shift_gradient, map->map.adam.gradient);
    ascend(map->backend, &map->map, rate);
}

static void improve_critic(TransportMap *map, uint64_t *sequence, double rate) {
    map->critic.pass.input_gradient = NULL;
    for (int i = 0; i < CRITIC_BATCHES; i++) {
        deal(map, sequence);
        network_forward(&map->critic.pass, 0);
        backward(&map->critic, map->signs, map->critic.adam.gradient);
        judge_mapped(map);
        backward(&map->critic, map->signs + BATCH, map->critic.adam.gradient);
    }
    ascend(map->backend, &map->critic, rate);
}

void transport_map_train(TransportMap *map, Lesson lesson, double *weights) {
    const Backend *backend = map->backend;
    float *critic_weights = map->staging + map->map.network.weight_count;
    for (size_t i = 0; i < transport_map_size(map); i++)
        map->staging[i] = (float)weights[i];
    load(backend, &map->map, map->staging);
    load(backend, &map->critic, critic_weights);
    map->push.points = lesson.count;
    backend->upload(backend, (float *)map->push.point, lesson.point,
                    (size_t)lesson.count * (size_t)(map->push.seen + map->push.fields) *
                        sizeof(float));
    for (int i = 0; i < lesson.iterations; i++) {
        /* At a constant learning rate, the map and the critic would cycle and never converge. */
        double cooling = fmin(2 * (1 - (double)i / lesson.iterations), 1);
        improve_critic(map, &lesson.seed, cooling * CRITIC_RATE);
        for (int step = 0; step < MAP_STEPS; step++)
            improve_map(map, &lesson.seed, cooling * MAP_RATE);
    }
    backend->download(backend, map->staging, map->map.adam.weights,
                      map->map.network.weight_count * sizeof(float));
    backend->download(backend, critic_weights, map->critic.adam.weights,
                      map->critic.network.weight_count * sizeof(float));
    widen(map, weights);
}

void transport_map_apply(TransportMap *map, float *point, int count) {
    const Backend *backend = map->backend;
    int fields = map->push.fields;
    int width = map->push.seen + fields;
    for (int piece = 0; piece * BATCH < count; piece++) {
        NkRange run = nk_piece(piece, BATCH, count);
        float *own = NK_ROW(point, run.first, width);
        backend->upload(backend, map->push.map_input, own,
                        (size_t)run.count * (size_t)width * sizeof *own);
        backend->download(backend, map->staging, network_forward(&map->map.pass, 0),
                          (size_t)run.count * (size_t)fields * sizeof *own);
        for (int i = 0; i < run.count * fields; i++)
            own[i / fields * width + map->push.seen + i % fields] += map->staging[i];
    }
}
