#include "smc/decide/exchange.h"

#include "kernel/network/categorical_actions.h"
#include "smc/decide/sweep.h"

#include <string.h>

enum { DRAWS = 64, DRAWS_PER_ISLAND = 16 };

/* A start has converged once this many moves for each coordinate have gained under TOLERANCE. */
enum { PATIENCE = 16 };
static const double TOLERANCE = 2e-4;

/* The search ends once this many starts have reached the best design. */
enum { AGREEING_STARTS = 3 };

/* A design is [horizon][actions] levels, on the scale of nk_action_at. */
typedef struct {
    const ExchangeSettings *settings;
    Policy *policy; /* what the sweeper runs */
    Sweeper *sweeper;
    NkActionSpace space;
    int length;
    bool has_state; /* or a clock, so that an action affects later steps */
    double *design, *trial;
    double value; /* of the design */
    int scored;
    uint64_t sequence;
} Exchange;

static double uniform(Exchange *exchange) {
    return nestor_uniform64(nestor_splitmix(&exchange->sequence));
}

static int uniform_below(Exchange *exchange, int count) {
    return (int)(uniform(exchange) * count);
}

static void set_plan(Policy *policy, const double *design) {
    NkActionSpace space = policy->spec.actions.table;
    for (int step = 0; step < policy->spec.horizon; step++) {
        float *plan = NK_ROW(policy->weights + policy_plan_offset(policy), step, space.levels);
        for (int i = 0; i < space.size; i++) {
            NkActionRange range = space.range[i];
            double level = NK_CELL(design, step, space.size, i);
            if (nk_is_categorical(range))
                nk_mark_option(plan + range.first_level, range, nk_option_at(range, level));
            else
                plan[range.first_level] = (float)level;
        }
    }
}

/* A design under which the model fails is only a bad design. */
static double score(Exchange *exchange, const double *design) {
    SweepResult result;
    set_plan(exchange->policy, design);
    exchange->scored++;
    Status status = sweeper_run(exchange->sweeper, (SweepPlan){.mode = NK_ACT_MEAN}, 0, &result);
    return status == STATUS_OK && isfinite(result.reward) ? result.reward : -INFINITY;
}

static bool have_same_range(NkActionRange first, NkActionRange second) {
    return first.low == second.low && first.high == second.high && first.scale == second.scale &&
           first.kind == second.kind && first.options == second.options;
}

/* Optimal designs repeat a few points, and how often each is repeated can change only by a jump. So
 * the coordinate takes the value of another, or its step takes all the actions of another step. */
static void propose_copy(Exchange *exchange, int coordinate) {
    int actions = exchange->space.size;
    int source = uniform_below(exchange, exchange->length);
    int action = coordinate % actions;
    if (source / actions != coordinate / actions && uniform(exchange) < 0.5)
        nk_copy(exchange->trial + coordinate - action, exchange->design + source - source % actions,
                actions);
    else if (have_same_range(exchange->space.range[action],
                             exchange->space.range[source % actions]))
        exchange->trial[coordinate] = exchange->design[source];
}

static void propose(Exchange *exchange, int coordinate) {
    NkActionRange range = exchange->space.range[coordinate % exchange->space.size];
    double *level = &exchange->trial[coordinate];
    double kind = uniform(exchange);
    nk_copy(exchange->trial, exchange->design, exchange->length);
    if (kind < 0.25) {
        propose_copy(exchange, coordinate);
    } else if (kind < 0.5 || range.kind == NK_CHOICES) {
        *level = nk_random_level(range, nestor_splitmix(&exchange->sequence));
    } else {
        double size = fmax(0.3 * exp(-5 * uniform(exchange)), 2 / nk_action_values(range));
        *level = nk_clamp_level(range, *level + copysign(size, uniform(exchange) - 0.5));
        /* Where actions add up, as waits do, the next step may have to undo the change. */
        int next = coordinate + exchange->space.size;
        if (kind < 0.625 && next < exchange->length && exchange->has_state)
            exchange->trial[next] = nk_clamp_level(
                range, exchange->trial[next] + exchange->design[coordinate] - *level);
    }
}

static Status climb(Exchange *exchange) {
    const ExchangeSettings *settings = exchange->settings;
    size_t bytes = (size_t)exchange->length * sizeof(double);
    double milestone = exchange->value;
    int64_t patience = (int64_t)PATIENCE * exchange->length;
    for (int64_t move = 0, end = patience; move < end && exchange->scored < settings->budget;
         move++) {
        propose(exchange, (int)(move % exchange->length));
        if (memcmp(exchange->trial, exchange->design, bytes) == 0)
            continue;
        double value = score(exchange, exchange->trial);
        TRY(settings->progress(settings->context, exchange->scored, settings->budget));
        if (value <= exchange->value)
            continue;
        exchange->value = value;
        nk_copy(exchange->design, exchange->trial, exchange->length);
        if (value > milestone + TOLERANCE) {
            milestone = value;
            end = move + patience;
        }
    }
    return STATUS_OK;
}

static Exchange create(Arena *arena, const Backend *backend, const Problem *problem,
                       const ExchangeSettings *settings) {
    Memory memory = {.arena = arena, .backend = backend};
    TrainSettings *sweep = ARENA_NEW(arena, TrainSettings, 1);
    *sweep = (TrainSettings){.goal = settings->goal,
                             .filter = INNER_FILTER_LOCAL,
                             .trajectories = DRAWS,
                             .particles = NK_VECTOR,
                             .island_size = DRAWS_PER_ISLAND,
                             .interaction = INTERACTION_NONE,
                             .slew_penalty = settings->slew_penalty,
                             .seed = settings->seed};
    Exchange exchange = {.settings = settings,
                         .policy = policy_create(&memory, settings->start->spec),
                         .space = problem->actions.table,
                         .length = problem->horizon * problem->actions.table.size,
                         .has_state = problem->model->state.line || problem->variable_interval,
                         .sequence = settings->seed};
    exchange.sweeper = sweeper_create(&memory, problem, sweep, exchange.policy, nested_objective);
    exchange.trial = ARENA_NEW(arena, double, exchange.length);
    exchange.design = policy_design(arena, settings->start);
    for (int i = 0; i < exchange.length; i++)
        exchange.design[i] =
            nk_level_of(&exchange.space, i % exchange.space.size, exchange.design[i]);
    return exchange;
}

Status exchange_run(Arena *arena, const Backend *backend, const Problem *problem,
                    const ExchangeSettings *settings, const Policy **best) {
    SCOPED_ARENA(scratch);
    Exchange exchange = create(&scratch, backend, problem, settings);
    double highest = exchange.value = score(&exchange, exchange.design);
    Policy *found = policy_create(&(Memory){.arena = arena}, settings->start->spec);
    *best = NULL;
    for (int agreeing = 0;
         highest > -INFINITY && agreeing < AGREEING_STARTS && exchange.scored < settings->budget;) {
        TRY(climb(&exchange));
        double lead = exchange.value - highest;
        agreeing = lead > 10 * TOLERANCE ? 1 : agreeing + (lead > -10 * TOLERANCE);
        if (lead > 0) {
            highest = exchange.value;
            set_plan(found, exchange.design);
            *best = found;
        }
        for (int i = 0; i < exchange.length; i++)
            exchange.design[i] = nk_random_level(exchange.space.range[i % exchange.space.size],
                                                 nestor_splitmix(&exchange.sequence));
        exchange.value = score(&exchange, exchange.design);
    }
    return STATUS_OK;
}
