/* The network's forward and backward passes, its matrix products, and Adam. */
#include "cpu/cpu.h"
#include "policy/adam.h"
#include "policy/network.h"
#include "support.h"

#include <string.h>

/* With 24 rows the backward pass takes 3 steps at a time, so 7 steps need uneven spans. */
enum { ROWS = 24, STEPS = 7, INPUTS = 5, OUTPUTS = 2 };

typedef struct {
    Network network;
    float input[STEPS][ROWS][INPUTS];
    float output_gradient[STEPS][ROWS][OUTPUTS]; /* loss = sum of this x output */
    int ancestor[STEPS][ROWS];
} Case;

static double unit_input(const double *weights, const double *values, int count, int sums,
                         int unit) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += values[i] * weights[i * sums + unit];
    return total;
}

enum { MAX_WIDTH = 16 };

/* A reference layer, in double precision and with libm. A GRU updates `state` in place. */
static void reference_layer(const Layer *layer, const double *weights, double *values,
                            double *state) {
    double from_input[3 * MAX_WIDTH] = {0};
    double from_state[3 * MAX_WIDTH] = {0};
    int width = layer->width;
    for (int i = 0; i < layer->sums; i++) {
        from_input[i] =
            weights[layer->bias + i] +
            unit_input(weights + layer->input_weights, values, layer->inputs, layer->sums, i);
        if (layer->kind == LAYER_GRU)
            from_state[i] =
                unit_input(weights + layer->state_weights, state, width, layer->sums, i);
    }
    for (int i = 0; i < width; i++) {
        values[i] = layer->kind == LAYER_RELU ? fmax(from_input[i], 0) : from_input[i];
        if (layer->kind == LAYER_GRU) {
            double reset = 1 / (1 + exp(-from_input[i] - from_state[i]));
            double update = 1 / (1 + exp(-from_input[width + i] - from_state[width + i]));
            double candidate = tanh(from_input[2 * width + i] + reset * from_state[2 * width + i]);
            values[i] = state[i] = (1 - update) * candidate + update * state[i];
        }
    }
}

static double reference_loss(const Case *test, const double *weights) {
    static double state[ROWS][NETWORK_MAX_LAYERS][MAX_WIDTH];
    memset(state, 0, sizeof state);
    double loss = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int row = 0; row < ROWS; row++)
            memmove(state[row], state[test->ancestor[step][row]], sizeof state[row]);
        for (int row = 0; row < ROWS; row++) {
            double values[MAX_WIDTH] = {0};
            for (int i = 0; i < INPUTS; i++)
                values[i] = test->input[step][row][i];
            for (int i = 0; i < test->network.layer_count; i++)
                reference_layer(&test->network.layer[i], weights, values, state[row][i]);
            for (int i = 0; i < OUTPUTS; i++)
                loss += test->output_gradient[step][row][i] * values[i];
        }
    }
    return loss;
}

static void fill_case(Case *test, NestorStream *stream) {
    for (int step = 0; step < STEPS; step++) {
        for (int row = 0; row < ROWS; row++) {
            for (int i = 0; i < INPUTS; i++)
                test->input[step][row][i] = (float)nestor_random_normal(stream);
            for (int i = 0; i < OUTPUTS; i++)
                test->output_gradient[step][row][i] = (float)nestor_random_normal(stream);
            /* Rows of one parity survive, and the others copy them. */
            int survivor = 2 * (int)(nestor_random_uniform(stream) * ROWS / 2) + step % 2;
            test->ancestor[step][row] = row % 2 == step % 2 ? row : survivor;
        }
    }
}

static double run_network(Memory *memory, Case *test, const float *weights, float *gradient) {
    NetworkPass pass = network_pass_create(memory, &test->network, weights, ROWS, STEPS);
    double loss = 0;
    network_start(&pass, ROWS);
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < test->network.layer_count; i++)
            if (test->network.layer[i].kind == LAYER_GRU)
                launch_copy_ancestors(
                    memory->backend,
                    &(NkCopyAncestorsArgs){ROWS, test->ancestor[step], pass.layer[i].state,
                                           test->network.layer[i].width * sizeof(float)});
        memcpy(network_input(&pass, step), test->input[step], sizeof test->input[step]);
        const float *output = network_forward(&pass, step);
        for (int i = 0; i < ROWS * OUTPUTS; i++)
            loss += (double)test->output_gradient[step][i / OUTPUTS][i % OUTPUTS] * output[i];
    }
    network_backward(&pass, (float *)test->output_gradient,
                     (Genealogy){0, STEPS, (const int *)test->ancestor, ROWS}, gradient);
    return loss;
}

static void check_gradient(NetworkShape shape) {
    Arena arena = {0};
    Memory memory = {.arena = &arena, .backend = cpu_backend_create(&arena, 1)};
    NestorStream stream = {.key0 = 5};
    Case *test = ARENA_NEW(&arena, Case, 1);
    test->network = network_layout(&shape, INPUTS, OUTPUTS);
    fill_case(test, &stream);
    size_t count = test->network.weight_count;
    float *weights = ARENA_NEW(&arena, float, count);
    float *gradient = ARENA_NEW(&arena, float, count);
    double *double_weights = ARENA_NEW(&arena, double, count);
    for (size_t i = 0; i < count; i++)
        double_weights[i] = weights[i] = (float)(0.4 * nestor_random_normal(&stream));

    EXPECT_NEAR(run_network(&memory, test, weights, gradient), reference_loss(test, double_weights),
                1e-3);
    double base = reference_loss(test, double_weights);
    for (size_t i = 0; i < count; i++) {
        double_weights[i] += 1e-7;
        double difference = (reference_loss(test, double_weights) - base) / 1e-7;
        double_weights[i] = weights[i];
        EXPECT_NEAR(gradient[i], difference, 1e-3 + 1e-4 * fabs(difference));
    }
    arena_release(&arena);
}

Test(network, gradient_through_resampling_matches_finite_differences) {
    check_gradient((NetworkShape){{1, {6}}, {1, {9}}, {1, {4}}});
}

Test(network, stacked_recurrent_layers_match_finite_differences) {
    check_gradient((NetworkShape){{0}, {2, {5, 3}}, {0}});
}

Test(network, dense_layers_alone_match_finite_differences) {
    check_gradient((NetworkShape){{2, {7, 5}}, {0}, {1, {3}}});
}

Test(network, products_of_every_form_match_plain_loops) {
    Arena arena = {0};
    const Backend *backend = cpu_backend_create(&arena, 1);
    NestorStream stream = {.key0 = 16};
    static float values[4][100 * 100];
    for (int trial = 0; trial < 128; trial++) {
        Product product = {
            trial & 16 ? 32 : 7,    trial & 8 ? 48 : 5, 1 + trial * 7 % 97, {values[0], trial & 1},
            {values[1], trial & 2}, values[2],          trial & 4};
        for (int i = 0; i < 100 * 100; i++) {
            values[0][i] = (float)nestor_random_normal(&stream);
            values[1][i] = (float)nestor_random_normal(&stream);
            values[2][i] = values[3][i] = (float)(i % 3);
        }
        backend->multiply(backend, &product);
        for (int at = 0; at < product.rows * product.columns; at++) {
            int i = at / product.columns;
            int j = at % product.columns;
            double sum = product.accumulate ? values[3][at] : 0;
            for (int k = 0; k < product.inner; k++)
                sum += values[0][trial & 1 ? k * product.rows + i : i * product.inner + k] *
                       values[1][trial & 2 ? j * product.inner + k : k * product.columns + j];
            EXPECT_NEAR(values[2][at], sum, 1e-4);
        }
    }
    arena_release(&arena);
}

Test(adam, first_step_is_the_rate_and_a_quadratic_is_solved) {
    Arena arena = {0};
    Adam adam = adam_create(&(Memory){.arena = &arena}, 2);
    float weights[2] = {0, 0};
    for (int number = 1; number <= 500; number++) {
        double gradient[2] = {1000 * (1 - weights[0]), 0.001 * (-2 - weights[1])};
        adam_ascend(&adam, (AdamStep){number, 0.05 * (1 - (number - 1) / 500.0), 1, 0, 2}, gradient,
                    weights);
        if (number == 1) {
            EXPECT_NEAR(weights[0], 0.05, 1e-6);
            EXPECT_NEAR(weights[1], -0.05, 1e-6);
        }
    }
    EXPECT_NEAR(weights[0], 1, 1e-3);
    EXPECT_NEAR(weights[1], -2, 1e-3);
    arena_release(&arena);
}
