/* Each query is first tried on one call of each block, in which the time, the inputs, the actions
 * and the data are symbols too. That decides most models. Any violation that it cannot rule out is
 * sought again at every call along the time series, with the actual numbers of that call. */
#include "smc/filter/proof.h"

#include "base/watch.h"
#include "comm/comm.h"
#include "model/symbolic.h"

#include <string.h>

/* Violations of the properties to be proved. A query is a bit set of these. */
enum {
    NOT_LINEAR,
    OUTCOMES_NOT_NORMAL,
    HIDES_NOISE,
    NO_DENSITY,
    FIXED_BY_UNKNOWN,
    FOLLOWS_NOISE,
    OBJECTIONS
};
enum {
    ABOUT_LINEARITY = 1 << NOT_LINEAR | 1 << OUTCOMES_NOT_NORMAL,
    ABOUT_MOVES = 1 << HIDES_NOISE | 1 << NO_DENSITY | 1 << FIXED_BY_UNKNOWN | 1 << FOLLOWS_NOISE
};

/* The families of symbol_variable. */
enum { PARAMETER, STATE, ACTION, INPUT, CLOCK, DATUM };

enum { ANY_ROW = -1 };

/* The work allowed for each column in each call, which is well below a particle filter's. */
static const double OPERATIONS_PER_VALUE = 500;
static const double MIN_OPERATIONS = 2e7;

/* Hashes of which fields have a density, and of the values of those that have no noise. */
typedef struct {
    uint64_t densities, values;
} Shape;

struct Prover {
    const Problem *problem;
    Symbolic *symbolic;
    int fields;
    const double *kept; /* [fields] 0 for a counter */
    bool *mask;         /* [fields] storage for `linear` */
    const bool *linear; /* [fields] those in which the model must be linear, or NULL */
    bool marginal; /* only some fields must be linear, and the others may have any distribution */
    bool adapting; /* the state may be nonlinear in its noise, if the observation is not */
    NkFault objection[OBJECTIONS];
    /* Some path applies a function to the variables, or compares them. */
    bool curved;
    bool varying[NK_BLOCK_COUNT]; /* the block's Jacobians may change between calls */
    NkSymbol *state;              /* [fields] before the call */

    /* The call that is being explored. */
    NkBlock block;
    int row;
    const double *seen; /* that the call is conditioned on, or NULL */
    bool simulating;    /* OBSERVE simulates a new observation */
    int paths;
    uint64_t first_name;
    bool compares, differs; /* some path compares the variables; two paths have different results */
    NkSymbol *next;         /* [fields] what all the paths so far have in common */
    int *density_line;      /* [fields] the line of a `sample` with a density, on some path */
    bool *ever_exact;       /* [fields] has no noise on some path */
    Shape shape[SYMBOLIC_MAX_PATHS];
    int shapes;
};

static void object(Prover *prover, int objection, NkFault fault) {
    if (prover->objection[objection].kind != NK_NO_FAULT)
        return;
    fault.block = prover->block;
    fault.step = prover->row == ANY_ROW ? 0 : prover->row;
    fault.time = prover->symbolic->blocks.inputs.clock[0].value;
    prover->objection[objection] = fault;
}

static unsigned objections_made(const Prover *prover) {
    unsigned made = 0;
    for (int i = 0; i < OBJECTIONS; i++)
        made |= (unsigned)(prover->objection[i].kind != NK_NO_FAULT) << i;
    return made;
}

static void object_to_flaw(Prover *prover, int objection, NestorFlaw flaw, int line) {
    if (line)
        object(prover, objection, (NkFault){NK_FAULT_FLAW, flaw, .line = line, .field = -1});
}

static void require_density(Prover *prover, int objection, const SymbolicPath *path, int count) {
    for (NestorFlaw flaw = NESTOR_USES_DRAW; flaw < NESTOR_FLAW_COUNT; flaw++)
        object_to_flaw(prover, objection, flaw, path->flaw_line[flaw]);
    for (int i = 0; i < count; i++)
        if (path->site[i].line && !symbol_same(path->site[i].value, path->field[i]))
            object(prover, objection,
                   (NkFault){NK_FAULT_WRITTEN_AFTER, .line = path->site[i].line, .field = i});
}

static void object_to_curve(Prover *prover, int line, int lognormal_field) {
    object(prover, prover->simulating ? OUTCOMES_NOT_NORMAL : NOT_LINEAR,
           (NkFault){prover->marginal ? NK_FAULT_NOT_MARGINAL : NK_FAULT_NOT_LINEAR, .line = line,
                     .field = lognormal_field});
}

/* A field that depends on the variables must be normal, with an affine mean and a constant sd. */
static void judge_field(Prover *prover, const SymbolicPath *path, int field) {
    const SymbolicSite *site = &path->site[field];
    bool seeing = prover->block == NK_OBSERVE;
    /* A Jacobian that depends on a datum cannot be reused: if the datum were missing, it would be
     * all NaN. */
    unsigned mean =
        symbol_sources(site->line ? site->distribution.argument[0] : path->field[field]);
    prover->varying[prover->block] |=
        (mean & FROM_DATUM) ||
        (!seeing && (symbol_sources(site->distribution.argument[1]) & FROM_TIME));
    if (site->line) {
        bool normal = nestor_is_normal((NestorDistribution){.family = site->distribution.family});
        if (!normal && !prover->marginal)
            object_to_flaw(prover, prover->simulating ? OUTCOMES_NOT_NORMAL : NOT_LINEAR,
                           NESTOR_NOT_NORMAL, site->line);
        for (int i = 0; i < 3; i++)
            if (symbol_form(site->distribution.argument[i]) >
                (normal && i == 0 ? FORM_AFFINE : FORM_CONSTANT))
                object_to_curve(prover, 0, -1);
    }
    if ((seeing ? !site->line : !prover->adapting) && symbol_form(path->field[field]) > FORM_AFFINE)
        object_to_curve(prover, 0,
                        site->line && site->distribution.family == NESTOR_LOGNORMAL ? field : -1);
    /* The audit has already found any datum that is left unsampled regardless of the parameters. */
    bool left = seeing && !site->line && !isnan(path->field[field].value) &&
                symbol_same(path->field[field], prover->symbolic->given[field]);
    if (left && !prover->marginal && (path->decided_by & FROM_UNKNOWN))
        object(prover, NOT_LINEAR, (NkFault){NK_FAULT_UNSAMPLED, .field = field});
}

static void judge_linearity(Prover *prover, const SymbolicPath *path, int count) {
    int objection = prover->simulating ? OUTCOMES_NOT_NORMAL : NOT_LINEAR;
    if (!prover->marginal) {
        require_density(prover, objection, path, count);
        object_to_flaw(prover, objection, NESTOR_USES_FACTOR, path->flaw_line[NESTOR_USES_FACTOR]);
    }
    for (int i = 0; i < count; i++)
        judge_field(prover, path, i);
    /* A comparison does no harm if it changes nothing, as in an `assert`. */
    prover->compares |= path->compared > FORM_CONSTANT;
    prover->differs |= path->name != prover->first_name;
    if (path->factors > FORM_CONSTANT || (prover->compares && prover->differs))
        object_to_curve(prover, 0, -1);
    prover->varying[prover->block] |=
        ((path->decided_by | path->coefficients) & (FROM_TIME | FROM_DATUM)) != 0;
    prover->curved |= !prover->simulating && (path->curved || prover->compares);
}

/* A probability must not be compared with a density, as it would be if a field had noise for one
 * parent, or one parameter value, and not for another. */
static void compare_with_sibling(Prover *prover, const SymbolicPath *path, Shape shape) {
    for (; prover->shapes < path->number; prover->shapes++)
        prover->shape[prover->shapes] = (Shape){0};
    prover->shape[prover->shapes++] = shape;
    Shape sibling = prover->shape[path->sibling];
    if (!sibling.densities || !(path->parted_by & (FROM_UNKNOWN | FROM_STATE)))
        return;
    for (int i = 0; i < prover->fields; i++) {
        if (sibling.densities != shape.densities && prover->density_line[i] &&
            prover->ever_exact[i])
            object(
                prover, path->parted_by & FROM_STATE ? NO_DENSITY : FIXED_BY_UNKNOWN,
                (NkFault){NK_FAULT_SAMPLED_SOMETIMES, .line = prover->density_line[i], .field = i});
        if (sibling.values != shape.values && (path->parted_by & FROM_UNKNOWN) &&
            prover->ever_exact[i] && !symbol_same(prover->next[i], path->field[i]))
            object(prover, FIXED_BY_UNKNOWN, (NkFault){NK_FAULT_FIXED_BY_PARAMETER, .field = i});
    }
}

static void judge_move(Prover *prover, const SymbolicPath *path) {
    Shape shape = {1, 1};
    require_density(prover, NO_DENSITY, path, prover->fields);
    bool hides = false;
    for (NestorFlaw flaw = NESTOR_USES_DRAW; flaw < NESTOR_FLAW_COUNT; flaw++)
        hides |= path->flaw_line[flaw] != 0;
    for (int i = 0; i < prover->fields; i++) {
        const SymbolicSite *site = &path->site[i];
        bool dense = site->random && site->distribution.family < NESTOR_BERNOULLI;
        unsigned sources = site->random ? 0 : symbol_sources(path->field[i]);
        hides |= site->random && isnan(prover->symbolic->given[i].value);
        if (sources & FROM_UNKNOWN)
            object(prover, FIXED_BY_UNKNOWN,
                   (NkFault){NK_FAULT_FIXED_BY_PARAMETER, .line = site->line, .field = i});
        if (sources & FROM_NOISE)
            object(prover, FOLLOWS_NOISE, (NkFault){NK_FAULT_TIED, .line = site->line, .field = i});
        shape.densities = symbol_hash(shape.densities, symbol_number(dense));
        shape.values =
            symbol_hash(shape.values, site->random ? symbol_number(NAN) : path->field[i]);
        prover->density_line[i] = dense ? site->line : prover->density_line[i];
        prover->ever_exact[i] |= !site->random && !path->unlikely;
    }
    if (hides)
        object(prover, HIDES_NOISE, (NkFault){NK_FAULT_FLAW, .field = -1});
    if (!path->unlikely)
        compare_with_sibling(prover, path, shape);
}

static NkSymbol state_variable(const Prover *prover, int field, Form form) {
    bool varies = form > FORM_CONSTANT && prover->linear && prover->linear[field];
    return symbol_variable(varies ? form : FORM_CONSTANT, FROM_STATE, STATE, field);
}

static bool visit(void *context, const SymbolicPath *path) {
    Prover *prover = context;
    bool seeing = prover->block == NK_OBSERVE;
    prover->first_name = prover->paths == 0 ? path->name : prover->first_name;
    if (prover->linear)
        judge_linearity(prover, path, seeing ? prover->problem->record->seen_size : prover->fields);
    else
        judge_move(prover, path);
    for (int i = 0; !seeing && i < prover->fields; i++) {
        Form own = symbol_form(path->field[i]);
        Form earlier = symbol_form(prover->next[i]);
        Form form = own > earlier ? own : earlier;
        bool mixed = own != earlier && form > FORM_AFFINE;
        if (prover->paths == 0)
            prover->next[i] = path->field[i];
        else if (!symbol_same(prover->next[i], path->field[i]))
            prover->next[i] = state_variable(prover, i, mixed ? FORM_NONLINEAR : form);
    }
    prover->paths++;
    return prover->objection[NOT_LINEAR].kind == NK_NO_FAULT;
}

static void set_scene(const Prover *prover, int substep) {
    const Problem *problem = prover->problem;
    const SymbolicInputs *inputs = &prover->symbolic->blocks.inputs;
    if (prover->row != ANY_ROW) {
        symbolic_blocks_set_row(&prover->symbolic->blocks, problem, prover->row, substep);
        return;
    }
    for (int i = 0; i < 2; i++)
        inputs->clock[i] = symbol_variable(FORM_CONSTANT, i == 0 ? FROM_TIME : 0, CLOCK, i);
    for (int i = 0; i < problem->model->input.elements.count; i++)
        inputs->input[i] = symbol_variable(FORM_CONSTANT, FROM_TIME, INPUT, i);
    for (int i = 0; i < problem->record->action_size; i++)
        inputs->action[i] = symbol_variable(FORM_CONSTANT, FROM_TIME, ACTION, i);
}

/* Explores one call, and returns whether it covered all of the paths. */
static bool explore(Prover *prover, NkBlock block, int substep) {
    Symbolic *symbolic = prover->symbolic;
    bool seeing = block == NK_OBSERVE;
    size_t fields = (size_t)prover->fields;
    prover->block = block;
    prover->paths = prover->shapes = 0;
    prover->compares = prover->differs = false;
    memset(prover->density_line, 0, fields * sizeof(int));
    memset(prover->ever_exact, 0, fields * sizeof(bool));
    memcpy(symbolic->blocks.inputs.state, prover->state, fields * sizeof(NkSymbol));
    set_scene(prover, substep);
    for (int i = 0; i < (seeing ? prover->problem->record->seen_size : prover->fields); i++) {
        symbolic->given[i] = symbol_number(prover->seen ? prover->seen[i] : NAN);
        if (seeing && prover->row == ANY_ROW && !prover->simulating)
            symbolic->given[i] = symbol_variable(FORM_CONSTANT, FROM_DATUM, DATUM, i);
        symbolic->blocks.inputs.fields[i] = seeing                ? symbolic->given[i]
                                            : block == NK_INITIAL ? symbol_number(0)
                                                                  : prover->state[i];
        symbolic->linear[i] = prover->linear && (seeing || prover->linear[i]);
    }
    Exploration result = symbolic_explore(symbolic, block, visit, prover);
    if (result == EXPLORED_NOT_SMOOTH)
        object_to_curve(prover, 0, -1);
    return result == EXPLORED_ALL && prover->paths > 0;
}

static bool explore_observation(Prover *prover, bool has_data, int substep) {
    const TimeSeries *record = prover->problem->record;
    if (!prover->linear || !prover->problem->model->block_line[NK_OBSERVE])
        return true;
    prover->seen = NULL;
    prover->simulating = !prover->marginal && !prover->problem->model->factor_line &&
                         prover->objection[OUTCOMES_NOT_NORMAL].kind == NK_NO_FAULT;
    if (prover->simulating && !explore(prover, NK_OBSERVE, substep))
        object_to_curve(prover, 0, -1);
    prover->simulating = false;
    if (prover->row != ANY_ROW)
        prover->seen = NK_ROW(record->seen, prover->row, record->seen_size);
    return !has_data || explore(prover, NK_OBSERVE, substep);
}

static bool explore_any_row(Prover *prover) {
    prover->row = ANY_ROW;
    prover->seen = NULL;
    for (int i = 0; i < prover->fields; i++)
        prover->state[i] = state_variable(prover, i, FORM_AFFINE);
    bool complete = explore(prover, NK_INITIAL, 0);
    complete &= explore(prover, NK_TRANSITION, 0);
    return explore_observation(prover, true, 0) && complete;
}

/* Explores one sub-step, and advances prover->state. A field that is observed, or that no noise has
 * reached, stays out of the variables. */
static bool explore_move(Prover *prover, int substep) {
    const Problem *problem = prover->problem;
    const TimeSeries *record = problem->record;
    NkTimePoint row = record->row[prover->row];
    bool meets_data = !problem->model->block_line[NK_OBSERVE] && substep + 1 >= row.substeps;
    const double *seen = meets_data ? NK_ROW(record->seen, prover->row, record->seen_size) : NULL;
    /* The Kalman filter first predicts an observed state, and then conditions on it. */
    prover->seen = prover->linear ? NULL : seen;
    bool tied = row.substeps > 0 && row.dt == 0;
    if (!tied && !explore(prover, row.substeps == 0 ? NK_INITIAL : NK_TRANSITION, substep))
        return false;
    for (int i = 0; i < prover->fields; i++) {
        NkSymbol next = tied ? prover->state[i] : prover->next[i];
        prover->state[i] = seen && !isnan(seen[i]) ? symbol_number(seen[i])
                           : next.tag              ? state_variable(prover, i, symbol_form(next))
                                                   : next;
    }
    return true;
}

/* Stops early once all the `suspected` violations are confirmed. Returns whether those that it has
 * not found are ruled out. */
static bool explore_each_row(Prover *prover, unsigned doubts) {
    const TimeSeries *record = prover->problem->record;
    double limit =
        prover->symbolic->operations + MIN_OPERATIONS +
        OPERATIONS_PER_VALUE * time_series_moves(record) * problem_columns(prover->problem);
    for (prover->row = 0; prover->row < record->rows; prover->row++) {
        NkTimePoint row = record->row[prover->row];
        if (!(doubts & ~objections_made(prover)) || objections_made(prover) & 1 << NOT_LINEAR)
            return true;
        for (int i = 0; row.restarts && i < prover->fields; i++)
            prover->state[i] = prover->kept[i] > 0 ? prover->state[i] : symbol_number(0);
        for (int substep = 0; substep == 0 || substep < row.substeps; substep++)
            if (!explore_move(prover, substep) || prover->symbolic->operations > limit)
                return false;
        if (!explore_observation(prover, !row.blank, row.substeps))
            return false;
    }
    return true;
}

/* Leaves the violations that it found in prover->violation, and returns the set that is ruled
 * out. */
static unsigned ask(Prover *prover, unsigned question) {
    memset(prover->objection, 0, sizeof prover->objection);
    prover->curved = false;
    unsigned doubts = explore_any_row(prover) ? objections_made(prover) : question;
    /* Exploration stops at NOT_LINEAR, so nothing else is ruled out then. */
    doubts = doubts & 1 << NOT_LINEAR ? question : doubts;
    if (!doubts)
        return question;
    memset(prover->objection, 0, sizeof prover->objection);
    if (doubts & 1 << NOT_LINEAR) {
        prover->curved = false;
        prover->varying[NK_TRANSITION] = prover->varying[NK_OBSERVE] = true;
    }
    return question & ~(explore_each_row(prover, doubts) ? objections_made(prover) : doubts);
}

/* Whether the observation is linear in the noise of this move, from any state. */
static bool is_adapted(Prover *prover, NkBlock move) {
    memset(prover->objection, 0, sizeof prover->objection);
    prover->row = ANY_ROW;
    prover->seen = NULL;
    for (int i = 0; i < prover->fields; i++)
        prover->state[i] = state_variable(prover, i, FORM_CONSTANT);
    if (!explore(prover, move, 0))
        return false;
    memcpy(prover->state, prover->next, (size_t)prover->fields * sizeof(NkSymbol));
    return explore(prover, NK_OBSERVE, 0) && objections_made(prover) == 0;
}

/* linear[unknowns], which may be NULL, marks the unknowns that are among the variables. */
static void set_parameters(const Prover *prover, const double *linear) {
    const Problem *problem = prover->problem;
    NkSymbol *parameters = prover->symbolic->blocks.inputs.parameters;
    for (int i = 0; i < problem->model->params.elements.count; i++)
        parameters[i] = symbol_number(problem->parameters[i]);
    for (int i = 0; i < problem->unknowns; i++)
        parameters[problem->unknown_place[i]] = symbol_variable(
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
    proof->noiseless |= (ask(prover, ABOUT_MOVES) & 1 << HIDES_NOISE) != 0;
    proof->fault[NK_CANNOT_SCORE_MOVES] = prover->objection[NO_DENSITY];
    proof->fault[NK_CANNOT_MOVE_PARAMETERS] = prover->objection[FIXED_BY_UNKNOWN];
    proof->fault[NK_CANNOT_DIVIDE] = prover->objection[FOLLOWS_NOISE];

    prover->linear = memset(linear, true, (size_t)fields);
    unsigned proved = ask(prover, ABOUT_LINEARITY);
    proof->linear = proved & 1 << NOT_LINEAR;
    bool affine = proof->linear && !prover->curved;
    proof->linearity = (NkLinearity){affine, affine && !prover->varying[NK_TRANSITION],
                                     affine && !prover->varying[NK_OBSERVE]};
    proof->normal_outcomes = proof->linear && proved & 1 << OUTCOMES_NOT_NORMAL;
    proof->guarded = prover->symbolic->guards;
    proof->nonlinear = prover->objection[NOT_LINEAR];

    prover->adapting = true;
    proof->adapted =
        proof->linear || (model_hides_state(problem->model) && is_adapted(prover, NK_INITIAL) &&
                          is_adapted(prover, NK_TRANSITION));
    prover->adapting = false;

    if (problem->marginals == 0)
        return;
    memset(linear, false, (size_t)fields);
    for (int i = 0; i < problem->marginals; i++)
        linear[problem->marginal_place[i]] = true;
    prover->marginal = true;
    ask(prover, 1 << NOT_LINEAR);
    proof->fault[NK_CANNOT_MARGINALISE] = prover->objection[NOT_LINEAR];
}

/* Whether the data give every value of the state, after every call. */
static bool is_fully_seen(const Problem *problem) {
    const TimeSeries *record = problem->record;
    bool seen =
        !problem->model->block_line[NK_OBSERVE] && time_series_moves(record) == record->rows;
    for (size_t i = 0; seen && i < (size_t)record->rows * (size_t)record->seen_size; i++)
        seen = !isnan(record->seen[i]);
    return seen;
}

Prover *prover_create(Arena *arena, const Problem *problem) {
    int fields = problem->model->state.elements.count;
    Prover *prover = ARENA_NEW(arena, Prover, 1);
    prover->problem = problem;
    prover->symbolic = symbolic_load(arena, problem->model);
    prover->fields = fields;
    prover->kept = problem_kept_fields(arena, problem->model);
    prover->mask = ARENA_NEW(arena, bool, fields);
    prover->state = ARENA_NEW(arena, NkSymbol, fields);
    prover->next = ARENA_NEW(arena, NkSymbol, fields);
    prover->density_line = ARENA_NEW(arena, int, fields);
    prover->ever_exact = ARENA_NEW(arena, bool, fields);
    return prover;
}

Proof proof_attempt(Arena *arena, const Problem *problem) {
    Proof proof = {.noiseless = !problem->model->moves_at_random || is_fully_seen(problem)};
    if (!problem->model->moves_at_random)
        return proof;
    Prover *prover = prover_create(arena, problem);
    if (prover->symbolic && comm_is_root())
        watch_attempt(prove, &(Attempt){prover, &proof});
    comm_broadcast(&proof, sizeof proof);
    return proof;
}

static void explore_conjugacy(void *prover) {
    explore_any_row(prover);
}

/* An unknown that is refuted in error only falls back to Metropolis steps, so the times are not
 * explored one by one. */
bool prover_refutes_conjugacy(Prover *prover, const double *linear) {
    memset(prover->objection, 0, sizeof prover->objection);
    prover->linear = prover->mask;
    prover->marginal = true;
    if (prover->symbolic && comm_is_root()) {
        set_parameters(prover, linear);
        watch_attempt(explore_conjugacy, prover);
    }
    return comm_any(prover->objection[NOT_LINEAR].kind != NK_NO_FAULT);
}
