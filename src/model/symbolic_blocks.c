#include "model/symbolic_blocks.h"

#include "base/context.h"
#include "model/compiler.h"
#include "model/elf_symbols.h"
#include "model/library.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

Recipe symbolic_blocks_recipe(Arena *arena, const Model *model) {
    static const char *const flags[] = {
        "-O1", "-fno-sanitize=all",
        /* A bad index must be caught before it does any damage. The unit has its own handlers. */
        "-fsanitize=bounds-strict,object-size", "-fno-sanitize-recover=all", "-nodefaultlibs",
        "-fstack-clash-protection",
        "-Wl,--wrap=__trunctfdf2,--wrap=exit,--wrap=_exit,--wrap=_Exit,--wrap=quick_exit",
        "-Wl,--wrap=abort,--wrap=raise,--wrap=__assert_fail", NULL};
#define CONSTRUCTOR(ID, name, ...)                                                                 \
    "#define nk_distribution_" #name "(...) NK_DISTRIBUTION(" #ID ", __VA_ARGS__)\n"
    return compiler_recipe(arena, &model->source, "src/model/symbolic_unit.c",
                           NESTOR_FAMILIES(CONSTRUCTOR), flags);
}

/* The inputs share one array, with the fields first. The call's working copies have the same
 * layout. */
static void allocate_arguments(Arena *arena, SymbolicBlocks *blocks) {
    const Model *model = blocks->model;
    SymbolicInputs *inputs = &blocks->inputs;
    NkSymbolicCall *call = &blocks->call;
    blocks->max_fields = (int)fmax(model->state.elements.count, model->observation.elements.count);
    const struct {
        NkSymbol **given, **working;
        int count;
    } parts[] = {{&inputs->fields, &call->fields, blocks->max_fields},
                 {&inputs->state, &call->state, model->state.elements.count},
                 {&inputs->action, &call->action, model->action.elements.count},
                 {&inputs->parameters, &call->parameters, model->params.elements.count},
                 {&inputs->input, &call->input, model->input.elements.count},
                 {&inputs->clock, &call->clock, 2}};
    enum { PARTS = sizeof parts / sizeof *parts };
    for (int i = 0; i < PARTS; i++)
        call->count += parts[i].count;
    NkSymbol *given = ARENA_NEW(arena, NkSymbol, call->count);
    blocks->moved = ARENA_NEW(arena, NkSymbol, model->state.elements.count);
    call->values = ARENA_NEW(arena, NkSymbol, call->count);
    for (int i = 0, offset = 0; i < PARTS; offset += parts[i++].count) {
        *parts[i].given = given + offset;
        *parts[i].working = call->values + offset;
    }
}

/* Whether the model calls a libm function that ISO C does not declare. The model must then have
 * declared it itself, with `double` redefined, so the call would be wrong. */
static bool calls_undeclared(Names imported) {
    static const char pattern[] = "@([jy][01n]|exp10|sincos|gamma|lgamma_r|drem|finite|scalb)";
    for (int i = 0; i < imported.count; i++)
        if (fnmatch(pattern, imported.name[i], FNM_EXTMATCH) == 0)
            return true;
    return false;
}

bool symbolic_blocks_load(Arena *arena, const Model *model, const NkSymbolicHost *host,
                          SymbolicBlocks *blocks) {
    Recipe recipe = symbolic_blocks_recipe(arena, model);
    Library library;
    if (library_load(arena, &recipe, &library) != STATUS_OK ||
        calls_undeclared(symbols_imported(arena, library.build.library)))
        return false;
    *blocks = (SymbolicBlocks){.model = model, .call.host = host};
    allocate_arguments(arena, blocks);
    for (NkBlock block = 0; block < NK_BLOCK_COUNT; block++)
        *(void **)&blocks->entry[block] =
            dlsym(library.handle, arena_printf(arena, "nk_symbolic_%s", model_block_name(block)));
    bool (*supported)(void) = NULL;
    *(void **)&supported = dlsym(library.handle, "nk_symbols_supported");
    return supported();
}

void symbolic_blocks_set_time(SymbolicBlocks *blocks, const Problem *problem, int time_index,
                              int substep) {
    const TimeSeries *series = problem->series;
    int inputs = problem->model->input.elements.count;
    NkTimePoint point = series->point[time_index];
    double time = substep == point.substeps
                      ? point.time
                      : series->point[time_index - 1].time + substep * point.dt;
    blocks->impulse = point.impulse && substep == 0;
    blocks->tied = point.dt == 0;
    int knots = series->point[time_index - (blocks->impulse && blocks->tied)].knots;
    double input[MODEL_MAX_ELEMENTS];
    NkCovariates table = problem->covariates;
    if (inputs > 0)
        nk_interpolate(&(NkCovariates){knots, table.hold, table.time + point.first_knot,
                                       NK_ROW(table.value, point.first_knot, inputs)},
                       time, input, inputs);
    blocks->inputs.clock[0] = (NkSymbol){time, 0};
    blocks->inputs.clock[1] = (NkSymbol){point.dt, 0};
    for (int i = 0; i < inputs; i++)
        blocks->inputs.input[i] = (NkSymbol){input[i], 0};
    for (int i = 0; i < series->action_size; i++)
        blocks->inputs.action[i] =
            (NkSymbol){NK_CELL(series->action, time_index, series->action_size, i), 0};
}

void symbolic_blocks_prepare(SymbolicBlocks *blocks, NkBlock block, const NkSymbol *state) {
    NkSymbolicCall *call = &blocks->call;
    const Model *model = blocks->model;
    call->field_count = (block == NK_OBSERVE ? model->observation : model->state).elements.count;
    memcpy(call->values, blocks->inputs.fields, (size_t)call->count * sizeof(NkSymbol));
    for (int i = 0; state && i < call->field_count; i++)
        call->fields[i] = call->state[i] = state[i];
}

void symbolic_blocks_call(SymbolicBlocks *blocks, NkBlock block) {
    NkWatch *watch = context_watch();
    watch->calls++;
    watch->block = model_block_name(block);
    if (blocks->entry[block])
        blocks->entry[block](&blocks->call);
    watch->block = NULL;
}

void symbolic_blocks_run(SymbolicBlocks *blocks, NkBlock block) {
    symbolic_blocks_prepare(blocks, block, NULL);
    if (block == NK_TRANSITION) {
        if (blocks->impulse)
            symbolic_blocks_call(blocks, NK_IMPULSE);
        if (blocks->tied)
            return;
        memcpy(blocks->moved, blocks->call.fields,
               (size_t)blocks->call.field_count * sizeof(NkSymbol));
        if (blocks->entry[NK_RATE])
            blocks->integrate(blocks, blocks->moved);
        symbolic_blocks_prepare(blocks, block, blocks->moved);
    }
    symbolic_blocks_call(blocks, block);
}
