/* Each query is first tried on one call of each block, in which the time, the inputs, the actions
 * and the data are symbols too. That decides most models. Any violation that it cannot rule out is
 * sought again at every call along the time series, with the actual numbers of that call. */
#include "smc/filter/proof.h"

#include "base/context.h"
#include "comm/comm.h"
#include "model/symbolic.h"

#include <string.h>

/* Violations of the properties to be proved. A query is a bit set of these. */
enum {
    NOT_LINEAR,
    OBSERVATION_NOT_NORMAL,
    LATENT_NOISE,
    NO_DENSITY,
    FIXED_BY_UNKNOWN,
    FOLLOWS_NOISE,
    VIOLATIONS
};
enum {
    LINEARITY_QUERY = 1 << NOT_LINEAR | 1 << OBSERVATION_NOT_NORMAL,
    MOVES_QUERY = 1 << LATENT_NOISE | 1 << NO_DENSITY | 1 << FIXED_BY_UNKNOWN | 1 << FOLLOWS_NOISE
};

/* The families of symbol_variable. */
enum { PARAMETER, STATE, ACTION, INPUT, CLOCK, DATUM };

enum { ANY_TIME = -1 };

/* The work allowed for each column in each call, which is well below a particle filter's. */
static const double OPERATIONS_PER_VALUE = 500;
static const double MIN_OPERATIONS = 2e7;

/* Hashes of which fields have a density, and of the values of those that have no noise. */
typedef struct {
    uint64_t densities, values;
} PathSignature;

struct Prover {
    const Problem *problem;
    SymbolicExecutor *symbolic;
    int fields;
    const double *carry_over; /* [fields] 0 for a counter */
    bool *mask;               /* [fields] storage for `linear` */
    const bool *linear;       /* [fields] those in which the model must be linear, or NULL */
    /* Only some fields must be linear, and the others may have any distribution. */
    bool partly_linear;
    bool testing_adapted; /* the state may be nonlinear in its noise, if the observation is not */
    NkFault violation[VIOLATIONS];
    /* Some path applies a function to the variables, or compares them. */
    bool curved;
    bool varying[NK_BLOCK_COUNT]; /* the block's Jacobians may change between calls */
    NkSymbol *state;              /* [fields] before the call */

    /* The call that is being explored. */
    NkBlock block;
    int time_index;
    const double *data; /* that the call is conditioned on, or NULL */
    bool simulating;    /* OBSERVE simulates a new observation */
    int paths;
    uint64_t first_hash;
    bool compares, differs; /* some path compares the variables; two paths have different results */
    NkSymbol *next;         /* [fields] what all the paths so far have in common */
    int *density_line;      /* [fields] the line of a `sample` with a density, on some path */
    bool *ever_exact;       /* [fields] has no noise on some path */
    PathSignature signature[SYMBOLIC_MAX_PATHS];
    int signatures;
};

static void record_violation(Prover *prover, int violation, NkFault fault) {
    if (prover->violation[violation].kind != NK_NO_FAULT)
        return;
    fault.block = prover->block;
    fault.step = prover->time_index == ANY_TIME ? 0 : prover->time_index;
    fault.time = prover->symbolic->blocks.inputs.clock[0].value;
    prover->violation[violation] = fault;
}

static unsigned violations_found(const Prover *prover) {
    unsigned found = 0;
    for (int i = 0; i < VIOLATIONS; i++)
        found |= (unsigned)(prover->violation[i].kind != NK_NO_FAULT) << i;
    return found;
}

static void record_flaw(Prover *prover, int violation, NestorFlaw flaw, int line) {
    if (line)
        record_violation(prover, violation,
                         (NkFault){NK_FAULT_FLAW, flaw, .line = line, .field = -1});
}

static void require_density(Prover *prover, int violation, const SymbolicPath *path, int count) {
    for (NestorFlaw flaw = NESTOR_USES_DRAW; flaw < NESTOR_FLAW_COUNT; flaw++)
        record_flaw(prover, violation, flaw, path->flaw_line[flaw]);
    for (int i = 0; i < count; i++)
        if (path->site[i].line && !symbol_same(path->site[i].value, path->field[i]))
            record_violation(
                prover, violation,
                (NkFault){NK_FAULT_WRITTEN_AFTER, .line = path->site[i].line, .field = i});
}

static void record_nonlinearity(Prover *prover, int line, int lognormal_field) {
    record_violation(
        prover, prover->simulating ? OBSERVATION_NOT_NORMAL : NOT_LINEAR,
        (NkFault){prover->partly_linear ? NK_FAULT_NOT_CONDITIONALLY_LINEAR : NK_FAULT_NOT_LINEAR,
                  .line = line, .field = lognormal_field});
}

/* A field that depends on the variables must be normal, with an affine mean and a constant sd. */
static void check_field(Prover *prover, const SymbolicPath *path, int field) {
    const SymbolicSite *site = &path->site[field];
    bool observing = prover->block == NK_OBSERVE;
    /* A Jacobian that depends on a datum cannot be reused: if the datum were missing, it would be
     * all NaN. */
    unsigned mean_sources =
        symbol_sources(site->line ? site->distribution.argument[0] : path->field[field]);
    prover->varying[prover->block] |=
        (mean_sources & FROM_DATA) ||
        (!observing && (symbol_sources(site->distribution.argument[1]) & FROM_TIME));
    if (site->line) {
        bool normal = nestor_is_normal((NestorDistribution){.family = site->distribution.family});
        if (!normal && !prover->partly_linear)
            record_flaw(prover, prover->simulating ? OBSERVATION_NOT_NORMAL : NOT_LINEAR,
                        NESTOR_NOT_NORMAL, site->line);
        for (int i = 0; i < NK_SYMBOLIC_ARGUMENTS; i++)
            if (symbol_form(site->distribution.argument[i]) >
                (normal && i == 0 ? FORM_AFFINE : FORM_CONSTANT))
                record_nonlinearity(prover, 0, -1);
    }
    if ((observing ? !site->line : !prover->testing_adapted) &&
        symbol_form(path->field[field]) > FORM_AFFINE)
        record_nonlinearity(
            prover, 0, site->line && site->distribution.family == NESTOR_LOGNORMAL ? field : -1);
    /* The audit has already found any datum that is left unsampled regardless of the parameters. */
    bool untouched = observing && !site->line && !isnan(path->field[field].value) &&
                     symbol_same(path->field[field], prover->symbolic->given[field]);
    if (untouched && !prover->partly_linear && (path->branch_sources & FROM_UNKNOWN))
        record_violation(prover, NOT_LINEAR, (NkFault){NK_FAULT_UNSAMPLED, .field = field});
}

static void check_linearity(Prover *prover, const SymbolicPath *path, int count) {
    int violation = prover->simulating ? OBSERVATION_NOT_NORMAL : NOT_LINEAR;
    if (!prover->partly_linear) {
        require_density(prover, violation, path, count);
        record_flaw(prover, violation, NESTOR_USES_FACTOR, path->flaw_line[NESTOR_USES_FACTOR]);
    }
    for (int i = 0; i < count; i++)
        check_field(prover, path, i);
    /* A comparison does no harm if it changes nothing, as in an `assert`. */
    prover->compares |= path->branch_form > FORM_CONSTANT;
    prover->differs |= path->result_hash != prover->first_hash;
    if (path->factor_form > FORM_CONSTANT || (prover->compares && prover->differs))
        record_nonlinearity(prover, 0, -1);
    prover->varying[prover->block] |=
        ((path->branch_sources | path->coefficient_sources) & (FROM_TIME | FROM_DATA)) != 0;
    prover->curved |= !prover->simulating && (path->has_nonlinear_term || prover->compares);
}

/* A probability must not be compared with a density, as it would be if a field had noise for one
 * parent, or one parameter value, and not for another. */
static void compare_with_sibling(Prover *prover, const SymbolicPath *path,
                                 PathSignature signature) {
    for (; prover->signatures < path->number; prover->signatures++)
        prover->signature[prover->signatures] = (PathSignature){0};
    prover->signature[prover->signatures++] = signature;
    PathSignature sibling = prover->signature[path->sibling];
    if (!sibling.densities || !(path->fork_sources & (FROM_UNKNOWN | FROM_STATE)))
        return;
    for (int i = 0; i < prover->fields; i++) {
        if (sibling.densities != signature.densities && prover->density_line[i] &&
            prover->ever_exact[i])
            record_violation(
                prover, path->fork_sources & FROM_STATE ? NO_DENSITY : FIXED_BY_UNKNOWN,
                (NkFault){NK_FAULT_SAMPLED_SOMETIMES, .line = prover->density_line[i], .field = i});
        if (sibling.values != signature.values && (path->fork_sources & FROM_UNKNOWN) &&
            prover->ever_exact[i] && !symbol_same(prover->next[i], path->field[i]))
            record_violation(prover, FIXED_BY_UNKNOWN,
                             (NkFault){NK_FAULT_FIXED_BY_PARAMETER, .field = i});
    }
}

static void check_move(Prover *prover, const SymbolicPath *path) {
    PathSignature signature = {1, 1};
    require_density(prover, NO_DENSITY, path, prover->fields);
    bool latent_noise = false;
    for (NestorFlaw flaw = NESTOR_USES_DRAW; flaw < NESTOR_FLAW_COUNT; flaw++)
        latent_noise |= path->flaw_line[flaw] != 0;
    for (int i = 0; i < prover->fields; i++) {
        const SymbolicSite *site = &path->site[i];
        NestorDistribution distribution = {.family = site->distribution.base};
        bool has_density = site->random && !nestor_traits(distribution).support.discrete;
        unsigned sources = site->random ? 0 : symbol_sources(path->field[i]);
        latent_noise |= site->random && isnan(prover->symbolic->given[i].value);
        if (sources & FROM_UNKNOWN)
            record_violation(
                prover, FIXED_BY_UNKNOWN,
                (NkFault){NK_FAULT_FIXED_BY_PARAMETER, .line = site->line, .field = i});
        if (sources & FROM_NOISE)
            record_violation(prover, FOLLOWS_NOISE,
                             (NkFault){NK_FAULT_SHARED_NOISE, .line = site->line, .field = i});
        signature.densities = symbol_hash(signature.densities, symbol_number(has_density));
        signature.values =
            symbol_hash(signature.values, site->random ? symbol_number(NAN) : path->field[i]);
        prover->density_line[i] = has_density ? site->line : prover->density_line[i];
        prover->ever_exact[i] |= !site->random && !path->is_default_case;
    }
    if (latent_noise)
        record_violation(prover, LATENT_NOISE, (NkFault){NK_FAULT_FLAW, .field = -1});
    if (!path->is_default_case)
        compare_with_sibling(prover, path, signature);
}

static NkSymbol state_variable(const Prover *prover, int field, SymbolForm form) {
    bool varies = form > FORM_CONSTANT && prover->linear && prover->linear[field];
    return symbol_variable(varies ? form : FORM_CONSTANT, FROM_STATE, STATE, field);
}

static bool visit(void *context, const SymbolicPath *path) {
    Prover *prover = context;
    bool observing = prover->block == NK_OBSERVE;
    prover->first_hash = prover->paths == 0 ? path->result_hash : prover->first_hash;
    if (prover->linear)
        check_linearity(prover, path,
                        observing ? prover->problem->series->observation_size : prover->fields);
    else
        check_move(prover, path);
    for (int i = 0; !observing && i < prover->fields; i++) {
        SymbolForm current = symbol_form(path->field[i]);
        SymbolForm earlier = symbol_form(prover->next[i]);
        SymbolForm form = current > earlier ? current : earlier;
        bool mixed = current != earlier && form > FORM_AFFINE;
        if (prover->paths == 0)
            prover->next[i] = path->field[i];
        else if (!symbol_same(prover->next[i], path->field[i]))
            prover->next[i] = state_variable(prover, i, mixed ? FORM_NONLINEAR : form);
    }
    prover->paths++;
    return prover->violation[NOT_LINEAR].kind == NK_NO_FAULT;
}

static void set_inputs(const Prover *prover, int substep) {
    const Problem *problem = prover->problem;
    const SymbolicInputs *inputs = &prover->symbolic->blocks.inputs;
    if (prover->time_index != ANY_TIME) {
        symbolic_blocks_set_time(&prover->symbolic->blocks, problem, prover->time_index, substep);
        return;
    }
    for (int i = 0; i < 2; i++)
        inputs->clock[i] = symbol_variable(FORM_CONSTANT, i == 0 ? FROM_TIME : 0, CLOCK, i);
    for (int i = 0; i < problem->model->input.elements.count; i++)
        inputs->input[i] = symbol_variable(FORM_CONSTANT, FROM_TIME, INPUT, i);
    for (int i = 0; i < problem->series->action_size; i++)
        inputs->action[i] = symbol_variable(FORM_CONSTANT, FROM_TIME, ACTION, i);
}

/* Explores one call, and returns whether it covered all of the paths. */
static bool explore(Prover *prover, NkBlock block, int substep) {
    SymbolicExecutor *symbolic = prover->symbolic;
    bool observing = block == NK_OBSERVE;
    size_t fields = (size_t)prover->fields;
    prover->block = block;
    prover->paths = prover->signatures = 0;
    prover->compares = prover->differs = false;
    memset(prover->density_line, 0, fields * sizeof(int));
    memset(prover->ever_exact, 0, fields * sizeof(bool));
    memcpy(symbolic->blocks.inputs.state, prover->state, fields * sizeof(NkSymbol));
    set_inputs(prover, substep);
    for (int i = 0; i < (observing ? prover->problem->series->observation_size : prover->fields);
         i++) {
        symbolic->given[i] = symbol_number(prover->data ? prover->data[i] : NAN);
        if (observing && prover->time_index == ANY_TIME && !prover->simulating)
            symbolic->given[i] = symbol_variable(FORM_CONSTANT, FROM_DATA, DATUM, i);
        symbolic->blocks.inputs.fields[i] = observing             ? symbolic->given[i]
                                            : block == NK_INITIAL ? symbol_number(0)
                                                                  : prover->state[i];
        symbolic->linear[i] = prover->linear && (observing || prover->linear[i]);
    }
    Exploration result = symbolic_explore(symbolic, block, visit, prover);
    if (result == EXPLORED_NOT_SMOOTH)
        record_nonlinearity(prover, 0, -1);
    return result == EXPLORED_ALL && prover->paths > 0;
}

static bool explore_observation(Prover *prover, bool has_data, int substep) {
    const TimeSeries *series = prover->problem->series;
    if (!prover->linear || !prover->problem->model->block_line[NK_OBSERVE])
        return true;
    prover->data = NULL;
    prover->simulating = !prover->partly_linear && !prover->problem->model->factor_line &&
                         prover->violation[OBSERVATION_NOT_NORMAL].kind == NK_NO_FAULT;
    if (prover->simulating && !explore(prover, NK_OBSERVE, substep))
        record_nonlinearity(prover, 0, -1);
    prover->simulating = false;
    if (prover->time_index != ANY_TIME)
        prover->data = NK_ROW(series->observation, prover->time_index, series->observation_size);
    return !has_data || explore(prover, NK_OBSERVE, substep);
}

/* The transitions that start with an impulse, and at a tied time the impulse alone. */
static bool explore_impulses(Prover *prover) {
    SymbolicBlocks *blocks = &prover->symbolic->blocks;
    bool complete = true;
    blocks->impulse = true;
    for (int tied = 0; tied <= (prover->problem->series->tied_times > 0); tied++) {
        blocks->tied = tied;
        complete &= explore(prover, NK_TRANSITION, 0);
    }
    return complete;
}

static bool explore_any_time(Prover *prover) {
    prover->time_index = ANY_TIME;
    prover->data = NULL;
    for (int i = 0; i < prover->fields; i++)
        prover->state[i] = state_variable(prover, i, FORM_AFFINE);
    bool complete = explore(prover, NK_INITIAL, 0);
    prover->symbolic->blocks.impulse = prover->symbolic->blocks.tied = false;
    complete &= explore(prover, NK_TRANSITION, 0);
    complete &= !prover->problem->model->block_line[NK_IMPULSE] || explore_impulses(prover);
    return explore_observation(prover, true, 0) && complete;
}

/* Explores one sub-step, and advances prover->state. A field that is observed, or that no noise has
 * reached, stays out of the variables. */
static bool explore_move(Prover *prover, int substep) {
    const Problem *problem = prover->problem;
    const TimeSeries *series = problem->series;
    NkTimePoint point = series->point[prover->time_index];
    bool meets_data = !problem->model->block_line[NK_OBSERVE] && substep + 1 >= point.substeps;
    const double *data =
        meets_data ? NK_ROW(series->observation, prover->time_index, series->observation_size)
                   : NULL;
    /* The Kalman filter first predicts an observed state, and then conditions on it. */
    prover->data = prover->linear ? NULL : data;
    bool unmoved = point.substeps > 0 && point.dt == 0 && !point.impulse;
    if (!unmoved && !explore(prover, point.substeps == 0 ? NK_INITIAL : NK_TRANSITION, substep))
        return false;
    for (int i = 0; i < prover->fields; i++) {
        NkSymbol next = unmoved ? prover->state[i] : prover->next[i];
        prover->state[i] = data && !isnan(data[i]) ? symbol_number(data[i])
                           : next.tag              ? state_variable(prover, i, symbol_form(next))
                                                   : next;
    }
    return true;
}

/* Stops early once all the `suspected` violations are confirmed. Returns whether those that it has
 * not found are ruled out. */
static bool explore_each_time(Prover *prover, unsigned suspected) {
    const TimeSeries *series = prover->problem->series;
    double limit = prover->symbolic->operations + MIN_OPERATIONS +
                   OPERATIONS_PER_VALUE * time_series_substeps(series) *
                       problem_output_columns(prover->problem);
    for (prover->time_index = 0; prover->time_index < series->length; prover->time_index++) {
        NkTimePoint point = series->point[prover->time_index];
        if (!(suspected & ~violations_found(prover)) || violations_found(prover) & 1 << NOT_LINEAR)
            return true;
        for (int i = 0; point.resets_counters && i < prover->fields; i++)
            prover->state[i] = prover->carry_over[i] > 0 ? prover->state[i] : symbol_number(0);
        for (int substep = 0; substep == 0 || substep < point.substeps; substep++)
            if (!explore_move(prover, substep) || prover->symbolic->operations > limit)
                return false;
        if (!explore_observation(prover, !point.unobserved, point.substeps))
            return false;
    }
    return true;
}

/* Leaves the violations that it found in prover->violation, and returns the set that is ruled
 * out. */
static unsigned run_query(Prover *prover, unsigned query) {
    memset(prover->violation, 0, sizeof prover->violation);
    prover->curved = false;
    unsigned suspected = explore_any_time(prover) ? violations_found(prover) : query;
    /* Exploration stops at NOT_LINEAR, so nothing else is ruled out then. */
    suspected = suspected & 1 << NOT_LINEAR ? query : suspected;
    if (!suspected)
        return query;
    memset(prover->violation, 0, sizeof prover->violation);
    if (suspected & 1 << NOT_LINEAR) {
        prover->curved = false;
        prover->varying[NK_TRANSITION] = prover->varying[NK_OBSERVE] = true;
    }
    return query & ~(explore_each_time(prover, suspected) ? violations_found(prover) : suspected);
}

/* Whether the observation is linear in the noise of this move, from any state. */
static bool is_adapted(Prover *prover, NkBlock move) {
    memset(prover->violation, 0, sizeof prover->violation);
    prover->symbolic->blocks.impulse = prover->symbolic->blocks.tied = false;
    prover->time_index = ANY_TIME;
    prover->data = NULL;
    for (int i = 0; i < prover->fields; i++)
        prover->state[i] = state_variable(prover, i, FORM_CONSTANT);
    if (!explore(prover, move, 0))
        return false;
    memcpy(prover->state, prover->next, (size_t)prover->fields * sizeof(NkSymbol));
    return explore(prover, NK_OBSERVE, 0) && violations_found(prover) == 0;
}

/* linear[unknowns], which may be NULL, marks the unknowns that are among the variables. */
static void set_parameters(const Prover *prover, const double *linear) {
    const Problem *problem = prover->problem;
    NkSymbol *parameters = prover->symbolic->blocks.inputs.parameters;
    for (int i = 0; i < problem->model->params.elements.count; i++)
        parameters[i] = symbol_number(problem->parameters[i]);
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_index[i]] = symbol_variable(
            linear && linear[i] > 0 ? FORM_AFFINE : FORM_CONSTANT, FROM_UNKNOWN, PARAMETER, i);
}

typedef struct {
    Prover *prover;
    Proof *proof;
} Attempt;

/* Each part of the proof is recorded once it is complete, so a crash loses only the rest. */
static void prove(void *context) {
    Prover *prover = ((Attempt *)context)->prover;
    Proof *proof = ((Attempt *)context)->proof;
    const Problem *problem = prover->problem;
    bool *linear = prover->mask;
    int fields = prover->fields;
    set_parameters(prover, NULL);
    proof->noiseless |= (run_query(prover, MOVES_QUERY) & 1 << LATENT_NOISE) != 0;
    proof->fault[NK_CANNOT_SCORE_MOVES] = prover->violation[NO_DENSITY];
    proof->fault[NK_CANNOT_VARY_PARAMETERS] = prover->violation[FIXED_BY_UNKNOWN];
    proof->fault[NK_CANNOT_DIVIDE_CONQUER] = prover->violation[FOLLOWS_NOISE];

    prover->linear = memset(linear, true, (size_t)fields);
    unsigned proved = run_query(prover, LINEARITY_QUERY);
    proof->linear = proved & 1 << NOT_LINEAR;
    bool affine = proof->linear && !prover->curved;
    proof->linearity = (NkLinearity){affine, affine && !prover->varying[NK_TRANSITION],
                                     affine && !prover->varying[NK_OBSERVE]};
    proof->normal_observations = proof->linear && proved & 1 << OBSERVATION_NOT_NORMAL;
    proof->may_abort = prover->symbolic->has_exit_guard;
    proof->nonlinear = prover->violation[NOT_LINEAR];

    prover->testing_adapted = true;
    proof->adapted =
        proof->linear || (model_has_hidden_state(problem->model) &&
                          is_adapted(prover, NK_INITIAL) && is_adapted(prover, NK_TRANSITION));
    prover->testing_adapted = false;

    if (problem->linear_size == 0)
        return;
    memset(linear, false, (size_t)fields);
    for (int i = 0; i < problem->linear_size; i++)
        linear[problem->linear_index[i]] = true;
    prover->partly_linear = true;
    run_query(prover, 1 << NOT_LINEAR);
    proof->fault[NK_CANNOT_RAO_BLACKWELLISE] = prover->violation[NOT_LINEAR];
}

/* Whether the data give every value of the state, after every call. */
static bool is_fully_observed(const Problem *problem) {
    const TimeSeries *series = problem->series;
    bool observed =
        !problem->model->block_line[NK_OBSERVE] && time_series_substeps(series) == series->length;
    for (size_t i = 0; observed && i < (size_t)series->length * (size_t)series->observation_size;
         i++)
        observed = !isnan(series->observation[i]);
    return observed;
}

Prover *prover_create(Arena *arena, const Problem *problem) {
    int fields = problem->model->state.elements.count;
    Prover *prover = ARENA_NEW(arena, Prover, 1);
    prover->problem = problem;
    prover->symbolic = symbolic_load(arena, problem->model);
    prover->fields = fields;
    prover->carry_over = problem_non_counter_mask(arena, problem->model);
    prover->mask = ARENA_NEW(arena, bool, fields);
    prover->state = ARENA_NEW(arena, NkSymbol, fields);
    prover->next = ARENA_NEW(arena, NkSymbol, fields);
    prover->density_line = ARENA_NEW(arena, int, fields);
    prover->ever_exact = ARENA_NEW(arena, bool, fields);
    return prover;
}

Proof proof_attempt(Arena *arena, const Problem *problem) {
    Proof proof = {.noiseless = !problem->model->has_state_noise || is_fully_observed(problem)};
    if (!problem->model->has_state_noise)
        return proof;
    Prover *prover = prover_create(arena, problem);
    if (prover->symbolic && comm_is_root())
        context_try(prove, &(Attempt){prover, &proof});
    comm_broadcast(&proof, sizeof proof);
    return proof;
}

static void explore_conjugacy(void *prover) {
    explore_any_time(prover);
}

/* An unknown that is refuted in error only falls back to Metropolis steps, so the times are not
 * explored one by one. */
bool prover_refutes_conjugacy(Prover *prover, const double *linear) {
    memset(prover->violation, 0, sizeof prover->violation);
    prover->linear = prover->mask;
    prover->partly_linear = true;
    if (prover->symbolic && comm_is_root()) {
        set_parameters(prover, linear);
        context_try(explore_conjugacy, prover);
    }
    return comm_any(prover->violation[NOT_LINEAR].kind != NK_NO_FAULT);
}
