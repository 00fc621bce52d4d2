/* Records the log likelihood as a graph. A branch on the data is simply taken. At a branch on an
 * unknown the block is run once for each side, and the results are joined by `select`, so the graph
 * is valid for all values of the unknowns. */
#include "autodiff/recording.h"

#include "base/context.h"
#include "comm/comm.h"
#include "model/symbolic_blocks.h"

#include <setjmp.h>

/* Limits on one call of a block. */
enum { MAX_DECISIONS = 16, MAX_PATHS = 256 };

/* A graph of MAX_NODES takes a few seconds and about 500 MB to compile. MAX_SLOTS take 64 MB on
 * each thread. */
enum { MAX_NODES = (1 << 23) - 64, MAX_OPERATIONS = 1 << 26, MAX_SLOTS = 1 << 18 };

typedef struct {
    const Problem *problem;
    SymbolicBlocks blocks;
    Graph *graph;
    double operations;
    /* The current call of a block. */
    NkBlock block;
    int fields;
    const double *data; /* [fields] the values that its `sample`s score, or NULL */
    int paths, decisions;
    int condition[MAX_DECISIONS];
    bool taken[MAX_DECISIONS];
    /* [MAX_DECISIONS + 1][2 * fields + 1] for each depth of branching: the fields, the log density
     * of each, and the sum of the factors. They are kept apart so that a branch which concerns one
     * does not duplicate the others. */
    Expression *results;
    /* The current path through the block. */
    Expression *log_density; /* in `results` */
    bool *sampled;           /* [fields] */
    uint64_t factors;        /* as in NestorContext */
    const char *failure;
    jmp_buf escape;
} Recorder;

/* A global, since the model's arithmetic calls back with no context argument. */
static _Thread_local Recorder *recorder;

_Noreturn static void fail(const char *failure) {
    recorder->failure = failure;
    context_watch()->block = NULL;
    longjmp(recorder->escape, 1);
}

static NkSymbol symbol_of(Expression expression) {
    return expression.node == NO_NODE ? (NkSymbol){expression.number, 0}
                                      : (NkSymbol){1, (uint64_t)expression.node + 1};
}

static Expression expression_of(NkSymbol symbol) {
    if (++recorder->operations > MAX_OPERATIONS || recorder->graph->nodes > MAX_NODES)
        fail("does too much arithmetic on these data");
    Expression number = graph_number(symbol.value);
    return symbol.tag ? graph_binary(recorder->graph, AD_multiply,
                                     (Expression){(int)symbol.tag - 1, 0}, number)
                      : number;
}

static void add_to(Expression *sum, Expression term) {
    *sum = graph_binary(recorder->graph, AD_add, *sum, term);
}

static NkSymbol apply(int operation, NkSymbol first, NkSymbol second) {
    Graph *graph = recorder->graph;
    Expression a = expression_of(first);
    Expression b = expression_of(second);
    switch (operation) {
    case NK_ADD:
        return symbol_of(graph_binary(graph, AD_add, a, b));
    case NK_MULTIPLY:
        return symbol_of(graph_binary(graph, AD_multiply, a, b));
    case NK_DIVIDE:
        return symbol_of(graph_binary(graph, AD_multiply, a, graph_unary(graph, AD_reciprocal, b)));
#define APPLY_UNARY(name, ...)                                                                     \
    case NK_OF_##name:                                                                             \
        return symbol_of(graph_unary(graph, AD_##name, a));
#define APPLY_BINARY(name, ...)                                                                    \
    case NK_OF_##name:                                                                             \
        return symbol_of(graph_binary(graph, AD_##name, a, b));
        AD_UNARY_FUNCTIONS(APPLY_UNARY)
        AD_BINARY_FUNCTIONS(APPLY_BINARY)
    default:
        fail("calls a function with no known derivative");
    }
}

static bool compare(NkRelation relation, NkSymbol first, NkSymbol second) {
    static const AdOperation operation[] = {[NK_LESS] = AD_less,
                                            [NK_AT_MOST] = AD_at_most,
                                            [NK_EQUAL] = AD_equal,
                                            [NK_UNORDERED] = AD_unordered};
    Expression a = expression_of(first);
    int condition =
        graph_binary(recorder->graph, operation[relation], a, expression_of(second)).node;
    for (int i = 0; i < recorder->decisions; i++)
        if (recorder->condition[i] == condition)
            return recorder->taken[i];
    if (recorder->decisions == MAX_DECISIONS || recorder->paths >= MAX_PATHS)
        fail("branches on its unknowns too often in one call of a block");
    recorder->condition[recorder->decisions] = condition;
    return recorder->taken[recorder->decisions++] = true;
}

static NkSymbol draw_value(int line) {
    (void)line;
    fail("may draw a value that is not in the data");
}

static double datum_of(size_t field) {
    return field < (size_t)recorder->fields && recorder->data ? recorder->data[field] : NAN;
}

static NkSymbol sample_value(size_t field, const NkSymbolicDistribution *distribution, int line) {
    bool is_field = field < (size_t)recorder->fields;
    double datum = datum_of(field);
    Expression argument[AD_MAX_OPERANDS];
    for (int i = 0; i < AD_MAX_OPERANDS; i++)
        argument[i] = expression_of(distribution->argument[i]);
    if (is_field)
        recorder->sampled[field] = true;
    if (!isnan(datum) && distribution->family != distribution->base)
        fail("has a censored or truncated distribution");
    if (!isnan(datum))
        add_to(&recorder->log_density[field],
               graph_log_density(recorder->graph, distribution->family, argument, datum));
    if (!isnan(datum) || (is_field && recorder->block == NK_OBSERVE))
        return symbol_of(graph_number(datum));
    bool degenerate = argument[1].node == NO_NODE && argument[1].number == 0;
    if (degenerate && distribution->family == NESTOR_LOGNORMAL)
        return symbol_of(graph_unary(recorder->graph, AD_exp, argument[0]));
    return degenerate && distribution->family == NESTOR_NORMAL ? distribution->argument[0]
                                                               : draw_value(line);
}

static void add_factor(NkSymbol log_density, int line, int number) {
    (void)line;
    add_to(&recorder->log_density[recorder->fields], expression_of(log_density));
    recorder->factors |= (uint64_t)1 << number % 64;
}

static double escape(NkSymbol symbol) {
    (void)symbol;
    fail("turns an unknown into an integer or a float, or passes it to the C library");
}

_Noreturn static void out_of_range(void) {
    fail("may index an array out of range");
}

_Noreturn static void stop(void) {
    fail("may end the program");
}

/* The log density of a datum that OBSERVE assigned or left alone, by the same rule as the filters'
 * kernels (see NkFieldRule). `symbol` is the field as the block left it. */
static double log_density_if_unsampled(NkSymbol symbol, double datum, NkFieldRule rule) {
    if (symbol.tag)
        fail("assigns an observation that depends on an unknown");
    if (rule.starts_unset > 0 ? isnan(symbol.value) : symbol.value == datum)
        return recorder->factors & rule.factors ? 0 : rule.if_unsampled;
    return fabs(symbol.value - datum) > 1e-9 * fabs(datum) ? -INFINITY : 0;
}

/* Follows the decisions that have been made, and takes each new condition to be true. */
static void run_path(Expression *result) {
    const NkFieldRule *rule = recorder->problem->series->rule;
    bool observes = recorder->block == NK_OBSERVE;
    recorder->log_density = result + recorder->fields;
    recorder->factors = 0;
    recorder->paths++;
    recorder->operations += recorder->blocks.call.count / 8.0;
    for (int i = 0; i <= recorder->fields; i++)
        recorder->log_density[i] = graph_number(0);
    for (int i = 0; i < recorder->fields; i++)
        recorder->sampled[i] = false;
    symbolic_blocks_run(&recorder->blocks, recorder->block);
    for (int i = 0; i < recorder->fields; i++) {
        NkSymbol symbol = recorder->blocks.call.fields[i];
        result[i] = observes ? graph_number(0) : expression_of(symbol);
        if (observes && !recorder->sampled[i] && !isnan(recorder->data[i]))
            add_to(&recorder->log_density[i],
                   graph_number(log_density_if_unsampled(symbol, recorder->data[i], rule[i])));
    }
}

/* Runs every path that starts with the decisions made so far. */
// NOLINTNEXTLINE(misc-no-recursion): it is at most MAX_DECISIONS deep
static void run_all_paths(Expression *result) {
    int fixed = recorder->decisions;
    int length = 2 * recorder->fields + 1;
    run_path(result);
    for (int last = recorder->decisions - 1; last >= fixed; last--) {
        Expression condition = {recorder->condition[last], 0};
        recorder->decisions = last + 1;
        recorder->taken[last] = false;
        run_all_paths(result + length);
        for (int i = 0; i < length; i++)
            result[i] = graph_select(recorder->graph, condition, result[i], result[length + i]);
    }
}

/* Adds the block's log density to *sum. INITIAL and TRANSITION also replace the state. */
static void record_block(NkBlock block, const double *data, Expression *sum) {
    const Model *model = recorder->problem->model;
    const NkFieldRule *rule = recorder->problem->series->rule;
    const SymbolicInputs *inputs = &recorder->blocks.inputs;
    bool observes = block == NK_OBSERVE;
    recorder->block = block;
    recorder->fields = (observes ? model->observation : model->state).elements.count;
    recorder->data = data;
    recorder->paths = recorder->decisions = 0;
    for (int i = 0; i < recorder->fields; i++)
        inputs->fields[i] =
            observes ? (NkSymbol){rule[i].starts_unset > 0 ? NAN : data[i], 0} : inputs->state[i];
    run_all_paths(recorder->results);
    for (int i = 0; !observes && i < recorder->fields; i++)
        inputs->state[i] =
            symbol_of(data && !isnan(data[i]) ? graph_number(data[i]) : recorder->results[i]);
    for (int i = 0; i <= recorder->fields; i++)
        add_to(sum, recorder->results[recorder->fields + i]);
}

static void record_time(int time_index, const double *non_counter) {
    const Problem *problem = recorder->problem;
    const TimeSeries *series = problem->series;
    NkSymbol *state = recorder->blocks.inputs.state;
    int fields = problem->model->state.elements.count;
    bool observes = problem->model->block_line[NK_OBSERVE];
    NkTimePoint point = series->point[time_index];
    const double *data =
        point.unobserved ? NULL : NK_ROW(series->observation, time_index, series->observation_size);
    int calls = fields == 0           ? 0
                : point.substeps == 0 ? 1
                : point.dt == 0       ? point.impulse
                                      : point.substeps;
    for (int i = 0; calls > 0 && i < fields; i++)
        if (point.substeps == 0 || (point.resets_counters && non_counter[i] == 0))
            state[i] = (NkSymbol){0, 0};
    Expression log_likelihood = graph_number(0);
    for (int substep = 0; substep < calls; substep++) {
        symbolic_blocks_set_time(&recorder->blocks, problem, time_index, substep);
        record_block(point.substeps == 0 ? NK_INITIAL : NK_TRANSITION,
                     !observes && substep + 1 == calls ? data : NULL, &log_likelihood);
    }
    /* A state that is not finite makes the parameters impossible, whether it is observed or not. */
    Expression total = graph_number(0);
    for (int i = 0; i < fields; i++)
        add_to(&total, expression_of(state[i]));
    add_to(&log_likelihood, graph_unary(recorder->graph, AD_zero_if_finite, total));
    if (observes && data) {
        symbolic_blocks_set_time(&recorder->blocks, problem, time_index, point.substeps);
        record_block(NK_OBSERVE, data, &log_likelihood);
    }
    graph_end_time(recorder->graph, log_likelihood);
}

/* The tape's inputs are the values of independent priors, so it records this map too. */
static void record_array_prior(NkArrayPrior prior, NkSymbol *parameters) {
    Graph *graph = recorder->graph;
    const double *table = recorder->problem->array_priors.table + prior.offset;
    if (prior.family == NK_CATEGORICAL_PRIOR)
        fail("has a categorical prior");
    Expression total = graph_number(0);
    for (int i = 0; prior.family == NK_DIRICHLET_PRIOR && i < prior.count; i++)
        add_to(&total, (Expression){prior.first + i, 0});
    for (int i = 0; i < prior.count; i++) {
        Expression value = prior.family == NK_DIRICHLET_PRIOR
                               ? graph_binary(graph, AD_multiply, (Expression){prior.first + i, 0},
                                              graph_unary(graph, AD_reciprocal, total))
                               : graph_number(table[i]);
        for (int j = 0; prior.family == NK_MULTI_NORMAL_PRIOR && j <= i; j++)
            add_to(&value, graph_binary(graph, AD_multiply, (Expression){prior.first + j, 0},
                                        graph_number(NK_CELL(table, i + 1, prior.count, j))));
        parameters[recorder->problem->unknown_index[prior.first + i]] = symbol_of(value);
    }
}

static void record_graph(void *scratch) {
    const Problem *problem = recorder->problem;
    const Model *model = problem->model;
    const double *non_counter = problem_non_counter_mask(scratch, model);
    int max_fields = recorder->blocks.max_fields;
    recorder->graph = graph_create(scratch, problem->unknowns, problem->series->length);
    recorder->results = ARENA_NEW(scratch, Expression, (MAX_DECISIONS + 1) * (2 * max_fields + 1));
    recorder->sampled = ARENA_NEW(scratch, bool, max_fields);
    NkSymbol *parameters = recorder->blocks.inputs.parameters;
    for (int i = 0; i < model->params.elements.count; i++)
        parameters[i] = symbol_of(graph_number(problem->parameters[i]));
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_index[i]] = symbol_of((Expression){i, 0});
    if (setjmp(recorder->escape))
        return;
    for (int i = 0; i < problem->array_priors.count; i++)
        record_array_prior(problem->array_priors.prior[i], parameters);
    for (int time_index = 0; time_index < problem->series->length; time_index++)
        record_time(time_index, non_counter);
}

const char *recording_make_tape(Arena *arena, const Problem *problem, AdTape *tape) {
    static const NkSymbolicHost host = {apply,      compare, sample_value, datum_of,    draw_value,
                                        add_factor, escape,  stop,         out_of_range};
    if (problem->model->block_line[NK_RATE])
        return "has a RATE, whose steps depend on the unknowns";
    SCOPED_ARENA(scratch);
    recorder = ARENA_NEW(&scratch, Recorder, 1);
    recorder->problem = problem;
    if (!symbolic_blocks_load(&scratch, problem->model, &host, &recorder->blocks))
        recorder->failure = "does not compile with symbols in place of doubles";
    else if (comm_any(!context_try(record_graph, &scratch)))
        recorder->failure = "crashes on some way through its branches";
    const char *failure = recorder->failure;
    if (!failure)
        *tape = ad_tape_compile(arena, recorder->graph);
    recorder = NULL;
    if (!failure && tape->slots > MAX_SLOTS)
        return "carries too many values from row to row on these data";
    return failure;
}
