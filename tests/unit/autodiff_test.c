/* A tape's value against direct evaluation, and its gradient against finite differences. */
#include "autodiff/tape.h"
#include "support.h"

/* Most cases use only the first few unknowns. */
enum { UNKNOWNS = 14, FEW = 3, TIMES = 11 };

typedef Expression (*Term)(Graph *graph, Expression *carried, int time_index, int choice);

static const Tempering TEMPERING = {2, TIMES - 1, 0.3};

/* With a NULL graph and constant operands, the graph functions just compute numbers. */
static double plain_value(Term term, int choice, const double *point) {
    Expression carried[UNKNOWNS];
    for (int i = 0; i < UNKNOWNS; i++)
        carried[i] = graph_number(point[i]);
    double sum = 0;
    for (int time_index = 0; time_index < TEMPERING.times; time_index++)
        sum += (time_index < TEMPERING.untempered_times ? 1 : TEMPERING.exponent) *
               term(NULL, carried, time_index, choice).number;
    return sum;
}

static void expect_gradient(Term term, int choice, const double *centre) {
    Arena arena = {0};
    Graph *graph = graph_create(&arena, UNKNOWNS, TIMES);
    Expression carried[UNKNOWNS];
    for (int i = 0; i < UNKNOWNS; i++)
        carried[i] = (Expression){i, 0};
    for (int time_index = 0; time_index < TIMES; time_index++)
        graph_end_time(graph, term(graph, carried, time_index, choice));
    AdTape tape = ad_tape_compile(&arena, graph);
    AdSlot *slot = ARENA_NEW(&arena, AdSlot, tape.slots);
    for (int i = 0; i < UNKNOWNS; i++)
        for (int lane = 0; lane < NK_VECTOR; lane++)
            slot[i].value.at[lane] = centre[i % FEW] + 1e-3 * (FEW * lane + i);
    LogLikelihoods parts = ad_tape_run(&tape, TEMPERING, true, slot);
    for (int lane = 0; lane < NK_VECTOR; lane++) {
        double point[UNKNOWNS];
        for (int i = 0; i < UNKNOWNS; i++)
            point[i] = slot[i].value.at[lane];
        double value = plain_value(term, choice, point);
        EXPECT_NEAR(parts.untempered.at[lane] + TEMPERING.exponent * parts.tempered.at[lane], value,
                    1e-11 * (1 + fabs(value)));
        for (int i = 0; i < UNKNOWNS; i++) {
            point[i] += 1e-6;
            double ahead = plain_value(term, choice, point);
            point[i] -= 2e-6;
            double derivative = (ahead - plain_value(term, choice, point)) / 2e-6;
            point[i] += 1e-6;
            cr_expect(fabs(slot[i].adjoint.at[lane] - derivative) <= 1e-5 * (1 + fabs(derivative)),
                      "case %d: derivative %d is %g, not %g", choice, i, slot[i].adjoint.at[lane],
                      derivative);
        }
    }
    arena_release(&arena);
}

static Expression operation_term(Graph *graph, Expression *x, int time_index, int choice) {
    AdOperation operation = (AdOperation)choice;
    Expression a =
        graph_binary(graph, AD_add, x[0], graph_number((choice == AD_acosh) + 0.01 * time_index));
    if (operation == AD_select)
        return graph_select(
            graph, graph_binary(graph, AD_less, x[2], graph_number(time_index + 0.5)), a, x[1]);
    return operation < AD_multiply ? graph_unary(graph, operation, a)
                                   : graph_binary(graph, operation, x[1], a);
}

Test(autodiff, every_operation_has_its_derivative) {
    for (int operation = AD_scale + 1; operation < AD_log_density; operation++) {
        expect_gradient(operation_term, operation, (double[]){0.3001, 1.2503, 4});
        expect_gradient(operation_term, operation, (double[]){0.7001, 0.2003, 4});
    }
}

static Expression density_term(Graph *graph, Expression *x, int time_index, int choice) {
    NestorFamily family = (NestorFamily)choice;
    bool counts_trials = family == NESTOR_BINOMIAL || family == NESTOR_BETA_BINOMIAL;
    Expression argument[] = {counts_trials ? graph_number(TIMES) : x[0], x[1], x[2]};
    NestorSupport support = nestor_traits(nestor_distribution(family, TIMES, 0, 0)).support;
    double datum = support.discrete ? fmod(time_index, support.high + 1) : 0.4 + 0.03 * time_index;
    return graph_log_density(graph, family, argument, datum);
}

Test(autodiff, every_distribution_has_its_derivatives) {
    for (int family = 0; family < NESTOR_FAMILY_COUNT; family++)
        expect_gradient(density_term, family, (double[]){0.3, 0.85, 1.5});
}

/* Random sums and products of the latest few values, some of which are carried to later times. */
static Expression random_term(Graph *graph, Expression *carried, int time_index, int seed) {
    enum { VALUES = 24 };
    uint64_t random_state = (uint64_t)seed << 32 | (uint64_t)(time_index / 2);
    Expression value[VALUES] = {carried[0], carried[1], carried[2], graph_number(0.1 * time_index)};
    for (uint64_t i = FEW + 1; i < VALUES; i++) {
        Expression a = value[i - 1 - nestor_splitmix(&random_state) % 3];
        Expression b = value[nestor_splitmix(&random_state) % i];
        uint64_t kind = nestor_splitmix(&random_state) % 6;
        value[i] = kind < 2    ? graph_binary(graph, AD_add, a, b)
                   : kind < 4  ? graph_binary(graph, AD_multiply, a, graph_number(-0.7))
                   : kind == 4 ? graph_binary(graph, AD_multiply, graph_unary(graph, AD_tanh, a), b)
                               : graph_unary(graph, AD_sin, a);
    }
    if (time_index % 3 == 0)
        carried[nestor_splitmix(&random_state) % FEW] = value[VALUES - 4];
    return value[VALUES - 1];
}

Test(autodiff, random_graphs_keep_their_values_and_gradients) {
    for (int seed = 0; seed < 300; seed++)
        expect_gradient(random_term, seed, (double[]){0.3, -0.5, 0.8});
}

/* Most times have a long linear predictor, and one predictor is carried to later times. */
static Expression regression_term(Graph *graph, Expression *x, int time_index, int choice) {
    Expression sum = graph_unary(graph, AD_sin, x[0]);
    for (int i = 0; i < (time_index % 4 == choice ? FEW : UNKNOWNS); i++)
        sum = graph_binary(
            graph, AD_add, sum,
            graph_binary(graph, AD_multiply, x[i], graph_number(cos(i * time_index + i))));
    if (time_index == 5)
        x[0] = graph_unary(graph, AD_atan, sum);
    return graph_binary(graph, AD_multiply, sum, sum);
}

Test(autodiff, long_sums_of_unknowns_keep_their_values_and_gradients) {
    for (int choice = 0; choice < 4; choice++)
        expect_gradient(regression_term, choice, (double[]){0.3, -0.5, 0.8});
}

static Expression guarded_sqrt(Graph *graph, Expression *x, int time_index, int choice) {
    (void)time_index, (void)choice;
    return graph_select(graph, graph_binary(graph, AD_less, x[0], graph_number(0)), x[1],
                        graph_unary(graph, AD_sqrt, x[0]));
}

Test(autodiff, a_branch_not_taken_may_hold_a_nan) {
    expect_gradient(guarded_sqrt, 0, (double[]){-0.0205, 1, 1});
}
