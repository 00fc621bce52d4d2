/* The default network's forward and backward pass over one island, against a large sgemm on the
 * same core. Only the matrix products' operations are counted, but all of the pass is timed. */
#include "base/progress.h"
#include "base/sorting.h"
#include "config/settings.h"
#include "config/yaml.h"
#include "cpu/cpu.h"

#include <stdio.h>

enum { ROWS = 32, STEPS = 50, INPUTS = 6, LARGE = 2048, ROUNDS = 9, PASSES = 150 };

static float *random_array(Arena *arena, size_t count) {
    NestorStream stream = {.key0 = (uint32_t)count};
    float *values = ARENA_NEW(arena, float, count);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * nestor_random_uniform(&stream) - 1);
    return values;
}

/* Forward, the weights' gradient, and the inputs' gradient, which the first layer does not need. */
static double operations_per_pass(const Network *network) {
    double products = 0;
    for (int i = 0; i < network->layer_count; i++) {
        const Layer *layer = &network->layer[i];
        products += (i > 0 ? 3.0 : 2.0) * layer->inputs * layer->sums;
        products += layer->kind == LAYER_GRU ? 3.0 * layer->width * layer->sums : 0;
    }
    return 2 * products * ROWS * STEPS;
}

static double median(double *values) {
    sort_doubles(values, ROUNDS);
    return values[ROUNDS / 2];
}

int main(void) {
    static Context context;
    nestor_private_thread_state()->context = &context;
    Arena arena = {0};
    Tree *run = NULL;
    Settings defaults;
    if (yaml_parse(&arena, bytes_of("time: {horizon: 50}"), NOWHERE, &run) != STATUS_OK ||
        settings_read(&arena, run, &defaults) != STATUS_OK)
        return 1;
    const Backend *backend = cpu_backend_create(&arena, 1);
    Network network = network_layout(&defaults.train.shape, INPUTS, 1);
    float *weights = ARENA_NEW(&arena, float, network.weight_count);
    float *gradient = ARENA_NEW(&arena, float, network.weight_count);
    network_initialise(&network, (NestorStream){.key0 = 1}, weights);
    NetworkPass pass = network_pass_create(&(Memory){.arena = &arena, .backend = backend}, &network,
                                           weights, ROWS, STEPS);
    pass.input = random_array(&arena, (size_t)STEPS * ROWS * INPUTS);
    float *slope = random_array(&arena, (size_t)STEPS * ROWS);
    int *ancestor = ARENA_NEW(&arena, int, STEPS *ROWS);
    for (int i = 0; i < STEPS * ROWS; i++)
        ancestor[i] = i % ROWS;
    size_t area = (size_t)LARGE * LARGE;
    Product large = {LARGE,
                     LARGE,
                     LARGE,
                     {random_array(&arena, area), false},
                     {random_array(&arena, area + 1), false},
                     ARENA_NEW(&arena, float, area),
                     true};

    double network_rate[ROUNDS];
    double large_rate[ROUNDS];
    double ratio[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        double started = clock_seconds();
        backend->multiply(backend, &large);
        double middle = clock_seconds();
        for (int i = 0; i < PASSES; i++) {
            network_start(&pass, ROWS);
            for (int step = 0; step < STEPS; step++)
                network_forward(&pass, step);
            network_backward(&pass, slope, (Genealogy){0, STEPS, ancestor, ROWS}, gradient);
        }
        network_rate[round] =
            1e-9 * PASSES * operations_per_pass(&network) / (clock_seconds() - middle);
        large_rate[round] = 2e-9 * LARGE * LARGE * LARGE / (middle - started);
        ratio[round] = network_rate[round] / large_rate[round];
    }
    printf("Medians of %d rounds on one core, with %s:\n", ROUNDS, cpu_blas_name());
    printf("  sgemm of order %d      %6.1f GFLOP/s\n", LARGE, median(large_rate));
    printf("  network of %zu weights  %6.1f GFLOP/s\n", network.weight_count, median(network_rate));
    printf("  ratio                    %6.2f (bar 0.70)\n", median(ratio));
    arena_release(&arena);
    return 0;
}
