#include "model/symbolic.h"

#include "base/context.h"

#include <setjmp.h>
#include <string.h>

/* Limits on one exploration. The first path may take any number of operations. */
enum { MAX_DECISIONS = 256, MAX_OPERATIONS = 1 << 20 };

/* A tag holds the form, the sources, and a hash of the expression. */
enum { FORM_BITS = 3, SOURCE_BITS = 6 };

typedef struct {
    NkRelation relation;
    NkSymbol first, second;
    bool result;
    int path; /* the path on which it was first made */
} Decision;

typedef struct Explorer {
    SymbolicExecutor *executor;
    int fields; /* the number of fields that the block sets */
    SymbolicSite *site;
    SymbolicPath path;
    Decision decision[MAX_DECISIONS];
    int decisions, replayed; /* decisions made so far, and those to replay from the previous path */
    int draws;
    Exploration result;
    jmp_buf abandon_path;
} Explorer;

/* A global, since the model's arithmetic calls back with no context argument. */
static _Thread_local Explorer *current;

static uint64_t hash_combine(uint64_t hash, uint64_t word) {
    uint64_t sequence = hash * NESTOR_SPLITMIX_STEP ^ word;
    return nestor_splitmix(&sequence);
}

uint64_t symbol_hash(uint64_t hash, NkSymbol symbol) {
    return hash_combine(hash_combine(hash, nestor_bits(symbol.value)), symbol.tag);
}

static NkSymbol make_symbol(SymbolForm form, unsigned sources, uint64_t hash) {
    return (NkSymbol){1, (hash << SOURCE_BITS | sources) << FORM_BITS | form};
}

NkSymbol symbol_number(double value) {
    return (NkSymbol){value, 0};
}

NkSymbol symbol_variable(SymbolForm form, unsigned sources, int family, int index) {
    return make_symbol(form, sources,
                       hash_combine(hash_combine(1, (uint64_t)family), (uint64_t)index));
}

SymbolForm symbol_form(NkSymbol symbol) {
    return (SymbolForm)(symbol.tag & ((1 << FORM_BITS) - 1));
}

unsigned symbol_sources(NkSymbol symbol) {
    return symbol.tag >> FORM_BITS & ((1 << SOURCE_BITS) - 1);
}

bool symbol_same(NkSymbol first, NkSymbol second) {
    return first.tag == second.tag &&
           (first.value == second.value || (isnan(first.value) && isnan(second.value)));
}

static bool is_number(NkSymbol symbol, double value) {
    return !symbol.tag && symbol.value == value;
}

static SymbolForm max_form(SymbolForm first, SymbolForm second) {
    return first > second ? first : second;
}

static SymbolForm form_of_result(int operation, SymbolForm first, SymbolForm second) {
    SymbolForm highest = max_form(first, second);
    bool both_vary = first > FORM_CONSTANT && second > FORM_CONSTANT;
    bool any_affine = first == FORM_AFFINE || second == FORM_AFFINE;
    if (highest <= FORM_CONSTANT)
        return FORM_CONSTANT;
    switch (operation) {
    case NK_ADD:
        return highest == FORM_AFFINE ? highest : FORM_NONLINEAR;
    case NK_MULTIPLY:
        return both_vary && any_affine ? FORM_NONLINEAR : highest;
    case NK_DIVIDE:
        return second == FORM_AFFINE || (both_vary && any_affine) ? FORM_NONLINEAR : highest;
    case NK_OF_pow:
        return both_vary || (first == FORM_AFFINE || second > FORM_AFFINE) ? FORM_NONLINEAR
               : first == FORM_NONLINEAR                                   ? FORM_NONLINEAR
                                                                           : FORM_EXPONENTIAL;
    case NK_OF_exp:
        return first == FORM_AFFINE ? FORM_EXPONENTIAL : FORM_NONLINEAR;
    case NK_OF_log:
        return first == FORM_EXPONENTIAL ? FORM_AFFINE : FORM_NONLINEAR;
    default:
        return FORM_NONLINEAR;
    }
}

static bool is_partial(int operation, NkSymbol first, NkSymbol second) {
    switch (operation) {
    case NK_DIVIDE:
        return symbol_form(second) != FORM_EXPONENTIAL && (second.tag || second.value == 0);
    case NK_OF_pow:
        return second.tag || second.value != round(second.value) || second.value < 0;
    case NK_OF_log:
        return symbol_form(first) != FORM_EXPONENTIAL;
    case NK_OF_asin:
    case NK_OF_acos:
    case NK_OF_acosh:
    case NK_OF_atanh:
    case NK_OF_log2:
    case NK_OF_log10:
    case NK_OF_log1p:
    case NK_OF_lgamma:
    case NK_OF_tgamma:
    case NK_OF_fmod:
    case NK_OF_remainder:
        return true;
    default:
        return false;
    }
}

/* Simplifies identities first, since a known parameter of 0 or 1 often switches a term off. */
static NkSymbol apply(int operation, NkSymbol first, NkSymbol second) {
    current->executor->operations++;
    bool commutes = operation == NK_ADD || operation == NK_MULTIPLY;
    if (commutes && is_number(first, operation == NK_MULTIPLY))
        return second;
    if (operation <= NK_OF_pow && is_number(second, operation != NK_ADD))
        return first;
    if ((operation == NK_MULTIPLY && is_number(second, 0)) ||
        ((operation == NK_MULTIPLY || operation == NK_DIVIDE) && is_number(first, 0)))
        return symbol_number(0);
    if (operation == NK_OF_pow && is_number(second, 0))
        return symbol_number(1);
    SymbolForm form = form_of_result(operation, symbol_form(first), symbol_form(second));
    if (operation != NK_ADD && form > FORM_CONSTANT)
        current->path.coefficient_sources |=
            symbol_sources(symbol_form(first) > FORM_CONSTANT ? second : first);
    current->path.has_nonlinear_term |= form > FORM_AFFINE;
    unsigned partial = is_partial(operation, first, second) ? FROM_PARTIAL_FUNCTION : 0;
    return make_symbol(form, symbol_sources(first) | symbol_sources(second) | partial,
                       symbol_hash(symbol_hash((uint64_t)operation, first), second));
}

_Noreturn static void abandon(Exploration result) {
    current->result = result > current->result ? result : current->result;
    longjmp(current->abandon_path, 1);
}

/* The model has converted a symbol to a type that cannot hold it. */
static double escape(NkSymbol symbol) {
    if (current->executor->guesses_conversions)
        return current->executor->guess;
    abandon(symbol_form(symbol) > FORM_CONSTANT ? EXPLORED_NOT_SMOOTH : EXPLORED_SOME);
}

/* A guess that leaves an array was no real path's integer. */
_Noreturn static void out_of_range(void) {
    abandon(current->executor->guesses_conversions ? EXPLORED_ALL : EXPLORED_SOME);
}

/* The model has called exit or abort, so this path has no results. */
_Noreturn static void stop(void) {
    current->executor->has_exit_guard |= current->path.branch_form > FORM_CONSTANT;
    abandon(EXPLORED_ALL);
}

/* The values that a symbol may still have, as far as comparisons with numbers show. */
typedef struct {
    double low, high;
    int excluded;
} Range;

static void narrow_range(Range *range, NkSymbol symbol, Decision decision) {
    bool is_first = symbol_same(decision.first, symbol);
    NkSymbol other = is_first ? decision.second : decision.first;
    if (other.tag || !(is_first || symbol_same(decision.second, symbol)))
        return;
    bool equal = decision.relation == NK_EQUAL && decision.result;
    bool less = decision.relation == NK_LESS;
    double limit = less && decision.result ? nextafter(other.value, is_first ? -INFINITY : INFINITY)
                                           : other.value;
    if (equal || (less && decision.result == is_first))
        range->high = fmin(range->high, limit);
    if (equal || (less && decision.result != is_first))
        range->low = fmax(range->low, limit);
    range->excluded += decision.relation == NK_EQUAL && !decision.result;
}

static Range range_after(Decision decision) {
    NkSymbol symbol = decision.first.tag ? decision.first : decision.second;
    Range range = {-DBL_MAX, DBL_MAX, 0};
    for (int i = 0; i < current->decisions; i++)
        narrow_range(&range, symbol, current->decision[i]);
    narrow_range(&range, symbol, decision);
    return range;
}

/* The result of a comparison on this path. One that earlier decisions do not imply is a new
 * branch. */
static bool decide(NkRelation relation, NkSymbol first, NkSymbol second) {
    Explorer *explorer = current;
    unsigned sources = symbol_sources(first) | symbol_sources(second);
    explorer->executor->operations += 1 + explorer->decisions / 8.0;
    bool partial = sources & FROM_PARTIAL_FUNCTION;
    if (!(sources & FROM_DATA) && !partial &&
        (relation == NK_UNORDERED || symbol_same(first, second)))
        return relation == NK_EQUAL;
    for (const Decision *earlier = explorer->decision;
         earlier < explorer->decision + explorer->decisions; earlier++)
        if (earlier->relation == relation && symbol_same(earlier->first, first) &&
            symbol_same(earlier->second, second))
            return earlier->result;
    Range ranges[2] = {range_after((Decision){relation, first, second, false, 0}),
                       range_after((Decision){relation, first, second, true, 0})};
    for (int result = 0; !partial && result < 2; result++)
        if (ranges[result].low > ranges[result].high)
            return !result;
    if (explorer->decisions == MAX_DECISIONS)
        abandon(EXPLORED_SOME);
    Decision *decision = &explorer->decision[explorer->decisions];
    SymbolicPath *path = &explorer->path;
    if (explorer->decisions++ >= explorer->replayed)
        *decision = (Decision){relation, first, second, false, path->number};
    if (explorer->decisions == explorer->replayed) {
        path->sibling = decision->path;
        path->fork_sources = sources;
    }
    path->branch_form =
        max_form(path->branch_form, max_form(symbol_form(first), symbol_form(second)));
    path->branch_sources |= sources;
    path->is_default_case |= relation == NK_EQUAL && !decision->result && ranges[0].excluded > 1;
    return decision->result;
}

static bool compare(NkRelation relation, NkSymbol first, NkSymbol second) {
    return relation == NK_AT_MOST
               ? !decide(NK_UNORDERED, first, second) && !decide(NK_LESS, second, first)
               : decide(relation, first, second);
}

static void note_flaw(NestorFlaw flaw, int line) {
    if (!current->path.flaw_line[flaw])
        current->path.flaw_line[flaw] = line;
}

static NkSymbol draw_symbol(int line) {
    note_flaw(NESTOR_USES_DRAW, line);
    return symbol_variable(FORM_CONSTANT, FROM_NOISE, -1, current->draws++);
}

/* The distribution with each symbol replaced by a pseudo-random number, so that distinct symbols
 * get distinct values. */
static NestorDistribution generic_distribution(const NkSymbolicDistribution *distribution) {
    double argument[3];
    for (int i = 0; i < 3; i++)
        argument[i] = distribution->argument[i].tag
                          ? 1 + nestor_uniform64(symbol_hash(0, distribution->argument[i]))
                          : distribution->argument[i].value;
    return nestor_distribution(distribution->family, argument[0], argument[1], argument[2]);
}

/* The one value of a continuous distribution that has degenerated. */
static NkSymbol point_symbol(const NkSymbolicDistribution *distribution) {
    if (distribution->family == NESTOR_LOGNORMAL && distribution->argument[0].tag)
        return apply(NK_OF_exp, distribution->argument[0], symbol_number(0));
    NestorDistribution generic = generic_distribution(distribution);
    double point = nestor_traits(generic).point;
    int index = point == generic.a ? 0 : point == generic.b ? 1 : point == generic.c ? 2 : -1;
    return index < 0 ? symbol_number(point) : distribution->argument[index];
}

static NkSymbol sampled_value(size_t field, const NkSymbolicDistribution *distribution,
                              bool random) {
    const SymbolicExecutor *executor = current->executor;
    if (!isnan(executor->given[field].value))
        return executor->given[field];
    if (!random)
        return point_symbol(distribution);
    SymbolForm form = !executor->linear[field]                   ? FORM_CONSTANT
                      : distribution->family == NESTOR_NORMAL    ? FORM_AFFINE
                      : distribution->family == NESTOR_LOGNORMAL ? FORM_EXPONENTIAL
                                                                 : FORM_NONLINEAR;
    return symbol_variable(form, FROM_NOISE, -2, (int)field);
}

static NkSymbol sample_symbol(size_t field, const NkSymbolicDistribution *distribution, int line) {
    Explorer *explorer = current;
    if (field >= (size_t)explorer->fields) {
        note_flaw(NESTOR_NOT_A_FIELD, line);
        return symbol_variable(FORM_CONSTANT, FROM_NOISE, -1, explorer->draws++);
    }
    if (explorer->site[field].line)
        note_flaw(NESTOR_SAMPLED_TWICE, line);
    /* A point mass within limits is rare, and is left to the audit. */
    bool random = distribution->family != distribution->base ||
                  !nestor_distribution_is_point(generic_distribution(distribution));
    explorer->site[field] =
        (SymbolicSite){line, *distribution, sampled_value(field, distribution, random), random};
    return explorer->site[field].value;
}

static double datum(size_t field) {
    const NkSymbol *given = current->executor->given;
    return field < (size_t)current->fields && !given[field].tag ? given[field].value : NAN;
}

static void add_factor(NkSymbol log_density, int line, int number) {
    (void)number;
    note_flaw(NESTOR_USES_FACTOR, line);
    current->path.factor_form = max_form(current->path.factor_form, symbol_form(log_density));
    current->path.result_hash = symbol_hash(current->path.result_hash, log_density);
}

/* The solution depends on its start in whatever way Euler's steps do, once a further step changes
 * no field's form or sources. */
static void integrate(SymbolicBlocks *blocks, NkSymbol *state) {
    const NkSymbolicCall *call = &blocks->call;
    NkSymbol step = symbol_variable(FORM_CONSTANT, 0, -3, 0);
    for (bool changed = true; changed;) {
        symbolic_blocks_prepare(blocks, NK_RATE, state);
        call->clock[0] = symbol_variable(FORM_CONSTANT, FROM_TIME, -3, 1);
        for (int i = 0; i < blocks->model->input.elements.count; i++)
            call->input[i] = symbol_variable(FORM_CONSTANT, FROM_TIME, -4, i);
        for (int i = 0; i < call->field_count; i++)
            call->fields[i] = symbol_number(0);
        symbolic_blocks_call(blocks, NK_RATE);
        changed = false;
        for (int i = 0; i < call->field_count; i++) {
            NkSymbol next = apply(NK_ADD, state[i], apply(NK_MULTIPLY, step, call->fields[i]));
            changed |= symbol_form(next) != symbol_form(state[i]) ||
                       symbol_sources(next) != symbol_sources(state[i]);
            state[i] = next;
        }
    }
}

/* Returns whether the block ran to its end. */
static bool run_path(Explorer *explorer, NkBlock block, int number) {
    const NkSymbolicCall *call = &explorer->executor->blocks.call;
    memset(explorer->site, 0, (size_t)explorer->fields * sizeof(SymbolicSite));
    explorer->path =
        (SymbolicPath){.field = call->fields, .site = explorer->site, .number = number};
    explorer->decisions = explorer->draws = 0;
    explorer->executor->operations += call->count;
    current = explorer;
    if (setjmp(explorer->abandon_path)) {
        context_watch()->block = NULL;
        return false;
    }
    symbolic_blocks_run(&explorer->executor->blocks, block);
    return true;
}

static void hash_path(Explorer *explorer) {
    uint64_t hash = explorer->path.result_hash;
    for (int i = 0; i < explorer->fields; i++) {
        hash = hash_combine(symbol_hash(hash, explorer->path.field[i]),
                            explorer->site[i].distribution.family);
        hash = hash_combine(hash, explorer->site[i].distribution.base);
        for (int j = 0; explorer->site[i].line && j < NK_SYMBOLIC_ARGUMENTS; j++)
            hash = symbol_hash(hash, explorer->site[i].distribution.argument[j]);
    }
    explorer->path.result_hash = hash;
}

/* A depth-first search: each new path reverses the last decision that has been tried only one
 * way. */
Exploration symbolic_explore(SymbolicExecutor *executor, NkBlock block,
                             bool (*visit)(void *context, const SymbolicPath *path),
                             void *context) {
    Explorer *explorer = executor->explorer;
    const Model *model = executor->blocks.model;
    double limit = executor->operations + MAX_OPERATIONS;
    explorer->fields = (block == NK_OBSERVE ? model->observation : model->state).elements.count;
    explorer->result = EXPLORED_ALL;
    explorer->replayed = 0;
    for (int paths = 0; paths < SYMBOLIC_MAX_PATHS && executor->operations < limit; paths++) {
        if (run_path(explorer, block, paths)) {
            hash_path(explorer);
            if (!visit(context, &explorer->path))
                return explorer->result;
        }
        explorer->replayed = explorer->decisions;
        while (explorer->replayed > 0 && explorer->decision[explorer->replayed - 1].result)
            explorer->replayed--;
        if (explorer->replayed == 0)
            return explorer->result;
        explorer->decision[explorer->replayed - 1].result = true;
    }
    return explorer->result > EXPLORED_SOME ? explorer->result : EXPLORED_SOME;
}

SymbolicExecutor *symbolic_load(Arena *arena, const Model *model) {
    static const NkSymbolicHost host = {
        apply, compare, sample_symbol, datum, draw_symbol, add_factor, escape, stop, out_of_range};
    SymbolicExecutor *executor = ARENA_NEW(arena, SymbolicExecutor, 1);
    if (!symbolic_blocks_load(arena, model, &host, &executor->blocks))
        return NULL;
    executor->blocks.integrate = integrate;
    int max_fields = executor->blocks.max_fields;
    executor->explorer = ARENA_NEW(arena, Explorer, 1);
    executor->explorer->executor = executor;
    executor->explorer->site = ARENA_NEW(arena, SymbolicSite, max_fields);
    executor->given = ARENA_NEW(arena, NkSymbol, max_fields);
    executor->linear = ARENA_NEW(arena, bool, max_fields);
    return executor;
}
