#include "model/observed_support.h"

#include "base/context.h"
#include "comm/comm.h"
#include "model/symbolic.h"

static const ObservedSupport ANYTHING = {-INFINITY, INFINITY, 0};

typedef struct {
    const Problem *problem;
    SymbolicExecutor *executor;
    int fields;
    ObservedSupport *support; /* [fields] the union over the paths so far */
    NkBlock block;
    bool complete;
} Search;

static NestorSupport support_with(const NkSymbolicDistribution *distribution, double for_symbols) {
    double argument[3];
    for (int i = 0; i < 3; i++)
        argument[i] = distribution->argument[i].tag ? for_symbols : distribution->argument[i].value;
    return nestor_traits(
               nestor_distribution(distribution->base, argument[0], argument[1], argument[2]))
        .support;
}

/* A bound that moves with a symbolic argument is dropped. An angle may be in any range. */
static ObservedSupport support_of(const NkSymbolicDistribution *distribution) {
    NestorSupport first = support_with(distribution, 1);
    NestorSupport second = support_with(distribution, 2);
    if (first.periodic)
        return ANYTHING;
    ObservedSupport support = {first.low == second.low ? first.low : -INFINITY,
                               first.high == second.high ? first.high : INFINITY, first.discrete};
    const NkSymbol *limit = &distribution->argument[NK_LOW_LIMIT];
    if (distribution->family == NESTOR_CENSORED)
        return (ObservedSupport){limit[0].tag ? -INFINITY : limit[0].value,
                                 limit[1].tag ? INFINITY : limit[1].value, 0};
    if (distribution->family == NESTOR_TRUNCATED) {
        support.low = limit[0].tag ? support.low : fmax(support.low, limit[0].value);
        support.high = limit[1].tag ? support.high : fmin(support.high, limit[1].value);
    }
    return support;
}

/* A field that is only assigned may be measured with some error, so it is not restricted. A
 * constant start only adds its own value. */
static bool add_path(void *context, const SymbolicPath *path) {
    const Search *search = context;
    for (int i = 0; i < search->fields; i++) {
        const SymbolicSite *site = &path->site[i];
        if (isnan(path->field[i].value))
            continue;
        NestorFamily family = site->distribution.family;
        bool is_sure = !search->executor->guesses_conversions || family == NESTOR_CATEGORY ||
                       family == NESTOR_BERNOULLI;
        ObservedSupport found =
            is_sure && site->line && site->random && symbol_same(site->value, path->field[i])
                ? support_of(&site->distribution)
                : ANYTHING;
        double start = path->field[i].value;
        if (search->block == NK_INITIAL && !site->line && !path->field[i].tag)
            found = (ObservedSupport){start, start, start == floor(start)};
        ObservedSupport *all = &search->support[i];
        *all = (ObservedSupport){fmin(all->low, found.low), fmax(all->high, found.high),
                                 all->whole * found.whole};
    }
    return true;
}

static void make_symbols(NkSymbol *symbols, int count, int family) {
    for (int i = 0; i < count; i++)
        symbols[i] = symbol_variable(FORM_CONSTANT, FROM_STATE, family, i);
}

static bool explore(Search *search, NkBlock block) {
    SymbolicExecutor *executor = search->executor;
    const SymbolicInputs *inputs = &executor->blocks.inputs;
    search->block = block;
    for (int i = 0; i < search->fields; i++) {
        executor->given[i] = symbol_number(NAN);
        inputs->fields[i] = block == NK_TRANSITION ? inputs->state[i]
                                                   : symbol_number(block == NK_OBSERVE ? NAN : 0);
    }
    return symbolic_explore(executor, block, add_path, search) == EXPLORED_ALL;
}

static void explore_all(void *context) {
    Search *search = context;
    const Problem *problem = search->problem;
    const Model *model = problem->model;
    const SymbolicInputs *inputs = &search->executor->blocks.inputs;
    make_symbols(inputs->state, model->state.elements.count, 0);
    make_symbols(inputs->action, model->action.elements.count, 1);
    make_symbols(inputs->input, model->input.elements.count, 2);
    make_symbols(inputs->clock, 2, 3);
    make_symbols(inputs->parameters, model->params.elements.count, 4);
    for (int i = 0; i < model->params.elements.count; i++)
        if (!isnan(problem->parameters[i]))
            inputs->parameters[i] = symbol_number(problem->parameters[i]);
    search->executor->blocks.impulse = model->block_line[NK_IMPULSE];
    search->complete = model->block_line[NK_OBSERVE]
                           ? explore(search, NK_OBSERVE)
                           : explore(search, NK_INITIAL) && explore(search, NK_TRANSITION);
}

/* A state that indexes a table of probabilities stops the exploration, so each small index is tried
 * in turn. That suffices only for a support that no real argument can move. */
static void explore_by_indices(void *context) {
    enum { MAX_INDEX = 63 };
    Search *search = context;
    SymbolicExecutor *executor = search->executor;
    executor->guesses_conversions = true;
    do {
        search->complete = false;
        explore_all(search);
    } while (search->complete && executor->guess++ < MAX_INDEX);
}

const ObservedSupport *observed_support_find(Arena *arena, const Problem *problem) {
    if (!model_has_bounded_support(problem->model))
        return NULL;
    int fields = model_observed(problem->model)->elements.count;
    Search search = {problem,    symbolic_load(arena, problem->model),
                     fields,     ARENA_NEW(arena, ObservedSupport, fields),
                     NK_INITIAL, false};
    for (int i = 0; i < fields; i++)
        search.support[i] = (ObservedSupport){INFINITY, -INFINITY, 1};
    if (search.executor && comm_is_root())
        context_try(explore_all, &search);
    if (search.executor && comm_is_root() && !search.complete)
        context_try(explore_by_indices, &search);
    for (int i = 0; i < fields; i++)
        search.support[i] =
            search.support[i].low <= search.support[i].high ? search.support[i] : ANYTHING;
    comm_broadcast(search.support, (size_t)fields * sizeof(ObservedSupport));
    return comm_any(search.complete) ? search.support : NULL;
}

Status observed_support_check(const ObservedSupport *support, Names fields,
                              const double *observation, Location location) {
    for (int i = 0; support && i < fields.count; i++) {
        double value = observation[i];
        if (value < support[i].low || value > support[i].high ||
            (support[i].whole > 0 && value > floor(value)))
            return BAD_INPUT(location,
                             "the model cannot give %s = %s, but only %s from %s to %s; write "
                             "the limit if it is censored, and a blank or NA if it is missing",
                             fields.name[i], text_of_number(value).text,
                             support[i].whole > 0 ? "whole numbers" : "values",
                             text_of_number(support[i].low).text,
                             text_of_number(support[i].high).text);
    }
    return STATUS_OK;
}
