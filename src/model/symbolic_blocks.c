#include "model/symbolic_blocks.h"

#include "base/watch.h"
#include "model/compiler.h"
#include "model/library.h"
#include "model/symbols.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <string.h>

Recipe symbolic_blocks_recipe(Arena *arena, const Model *model) {
    static const char *const flags[] = {
        "-O1", "-fno-sanitize=all",
        /* A bad index must trap before it does any damage. */
        "-fsanitize=bounds-strict,object-size", "-fsanitize-undefined-trap-on-error",
        "-fstack-clash-protection",
        "-Wl,--wrap=__trunctfdf2,--wrap=exit,--wrap=_exit,--wrap=_Exit,--wrap=quick_exit",
        "-Wl,--wrap=abort,--wrap=raise,--wrap=__assert_fail", NULL};
    return compiler_recipe(arena, &model->source, "src/model/symbolic_unit.c", "", flags);
}

/* The inputs share one array, with the fields first. The call's working copies have the same
 * layout. */
static void lay_out(Arena *arena, SymbolicBlocks *blocks) {
    const Model *model = blocks->model;
    SymbolicInputs *inputs = &blocks->inputs;
    NkSymbolicCall *call = &blocks->call;
    int widest = (int)fmax(model->state.elements.count, model->observation.elements.count);
    const struct {
        NkSymbol **given, **working;
        int count;
    } parts[] = {{&inputs->fields, &call->fields, widest},
                 {&inputs->state, &call->state, model->state.elements.count},
                 {&inputs->action, &call->action, model->action.elements.count},
                 {&inputs->parameters, &call->parameters, model->params.elements.count},
                 {&inputs->input, &call->input, model->input.elements.count},
                 {&inputs->clock, &call->clock, 2}};
    enum { PARTS = sizeof parts / sizeof *parts };
    for (int i = 0; i < PARTS; i++)
        call->count += parts[i].count;
    NkSymbol *given = ARENA_NEW(arena, NkSymbol, call->count);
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
    lay_out(arena, blocks);
    for (NkBlock block = 0; block < NK_BLOCK_COUNT; block++)
        *(void **)&blocks->entry[block] =
            dlsym(library.handle, arena_print(arena, "nk_symbolic_%s", model_block_name(block)));
    bool (*works)(void) = NULL;
    *(void **)&works = dlsym(library.handle, "nk_symbols_work");
    return works();
}

void symbolic_blocks_set_row(const SymbolicBlocks *blocks, const Problem *problem, int row,
                             int substep) {
    const TimeSeries *record = problem->record;
    int inputs = problem->model->input.elements.count;
    NkTimePoint own = record->row[row];
    double time = substep == own.substeps ? own.time : record->row[row - 1].time + substep * own.dt;
    double input[MODEL_MAX_ELEMENTS];
    NkCovariates table = problem->covariates;
    if (inputs > 0)
        nk_interpolate(&(NkCovariates){own.knots, table.hold, table.time + own.first_knot,
                                       NK_ROW(table.value, own.first_knot, inputs)},
                       time, input, inputs);
    blocks->inputs.clock[0] = (NkSymbol){time, 0};
    blocks->inputs.clock[1] = (NkSymbol){own.dt, 0};
    for (int i = 0; i < inputs; i++)
        blocks->inputs.input[i] = (NkSymbol){input[i], 0};
    for (int i = 0; i < record->action_size; i++)
        blocks->inputs.action[i] =
            (NkSymbol){NK_CELL(record->action, row, record->action_size, i), 0};
}

void symbolic_blocks_run(SymbolicBlocks *blocks, NkBlock block) {
    NkSymbolicCall *call = &blocks->call;
    const Model *model = blocks->model;
    call->field_count = (block == NK_OBSERVE ? model->observation : model->state).elements.count;
    memcpy(call->values, blocks->inputs.fields, (size_t)call->count * sizeof(NkSymbol));
    NkWatch *watch = watch_this_thread();
    watch->calls++;
    watch->block = model_block_name(block);
    if (blocks->entry[block])
        blocks->entry[block](call);
    watch->block = NULL;
}
