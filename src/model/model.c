#include "model/model.h"

#include "base/context.h"
#include "comm/comm.h"
#include "model/compiler.h"
#include "model/elf_symbols.h"
#include "model/headers.h"
#include "model/library.h"
#include "model/mistakes.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

const char *const pde_block_names[PDE_BLOCKS] = {"INITIAL", "BOUNDARY", "FLUX", "RATE"};

const FieldGroup *model_observed(const Model *model) {
    return model->block_line[NK_OBSERVE] ? &model->observation : &model->state;
}

NkRange field_group_find(const FieldGroup *group, const char *name) {
    int field = names_find(group->fields, name);
    int element = names_find(group->elements, name);
    return field >= 0
               ? (NkRange){group->offset[field], group->offset[field + 1] - group->offset[field]}
               : (NkRange){element, element >= 0};
}

bool model_is_gp_weight(const Model *model, int element) {
    int field = 0;
    while (model->params.offset[field + 1] <= element)
        field++;
    return model->function[field];
}

void model_derive(const Model *model, const double *parameters, double *derived) {
    NkWatch *watch = context_watch();
    nk_fill(derived, NAN, model->derived.elements.count);
    watch->calls++;
    watch->line = model->derive_line;
    watch->block = "DERIVE";
    model->derive(derived, parameters);
    watch->block = NULL;
}

bool model_has_bounded_support(const Model *model) {
#define IS_BOUNDED(ID, ...)                                                                        \
    || (NESTOR_IS_AMONG(model->families.used, NESTOR_##ID) &&                                      \
        nestor_traits(nestor_distribution(NESTOR_##ID, 1, 1, 1)).support.has_low)
    return model->families.limited != 0 NESTOR_SCORED_FAMILIES(IS_BOUNDED);
}

bool model_has_only_rate(const Model *model) {
    return model->block_line[NK_RATE] && !model->block_line[NK_TRANSITION];
}

bool model_has_hidden_state(const Model *model) {
    return model->state.line && model->block_line[NK_OBSERVE];
}

Location model_location(const Model *model, int line) {
    return (Location){model->source.path, line};
}

const char *model_block_name(NkBlock block) {
    static const char *const name[] = {"INITIAL", "TRANSITION", "OBSERVE", "REWARD",
                                       "IMPULSE", "RATE",       "DONE"};
    return name[block];
}

static const NkOutline *find_outline(Arena *arena, const Library *library, const char *word) {
    return dlsym(library->handle, arena_printf(arena, "nk_outline_%s", word));
}

static Status read_group(Arena *arena, const Model *model, const NkOutline *outline,
                         FieldGroup *group) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    Location location = model_location(model, outline->line);
    const char **fields = ARENA_NEW(arena, const char *, outline->count);
    int *offset = ARENA_NEW(arena, int, outline->count + 1);
    for (int i = 0; i < outline->count; i++) {
        const char *declarator = outline->fields[i];
        size_t length = strspn(declarator, letters);
        size_t elements = outline->bytes[i] / sizeof(double);
        const char *after = declarator + length + strspn(declarator + length, " ");
        if (length == 0 || elements == 0 || (*after && *after != '['))
            return BAD_INPUT(location,
                             "'%s' is not a field; write a name in ASCII letters, digits "
                             "and _, or an array such as level[40]",
                             declarator);
        if (elements > (size_t)(MODEL_MAX_ELEMENTS - offset[i]))
            return BAD_INPUT(location, "a declaration may hold at most %d values",
                             MODEL_MAX_ELEMENTS);
        fields[i] = arena_copy(arena, declarator, length);
        offset[i + 1] = offset[i] + (int)elements;
    }
    const char **elements = ARENA_NEW(arena, const char *, offset[outline->count]);
    for (int i = 0; i < outline->count; i++)
        for (int j = offset[i]; j < offset[i + 1]; j++)
            elements[j] = strchr(outline->fields[i], '[')
                              ? arena_printf(arena, "%s[%d]", fields[i], j - offset[i])
                              : fields[i];
    *group = (FieldGroup){
        outline->line, {outline->count, fields}, offset, {offset[outline->count], elements}};
    return STATUS_OK;
}

static Status read_functions(Arena *arena, const Library *library, Model *model) {
    Names names = model->params.fields;
    model->function = ARENA_NEW(arena, const NkFunctionOutline *, names.count);
    for (int i = 0; i < names.count; i++) {
        const NkFunctionOutline *function = model->function[i] =
            dlsym(library->handle, arena_printf(arena, "nk_function_%s", names.name[i]));
        for (int bound = 0; function && bound < 2 * function->axes; bound += 2)
            if (!nestor_is_positive(function->range[bound + 1] - function->range[bound]))
                return BAD_INPUT(model_location(model, function->line),
                                 "each range of '%s' must be a low and then a higher value; write "
                                 "GP(%s, length, low, high)",
                                 names.name[i], names.name[i]);
    }
    return STATUS_OK;
}

static Status check_names(Arena *arena, const Model *model) {
    const FieldGroup *groups[] = {&model->params,      &model->state, &model->action,
                                  &model->observation, &model->input, &model->derived};
    for (size_t i = 0; i < sizeof groups / sizeof groups[0]; i++) {
        for (int field = 0; field < groups[i]->fields.count; field++) {
            const char *name = groups[i]->fields.name[field];
            for (size_t j = 0; j < i; j++)
                if (names_find(groups[j]->fields, name) >= 0)
                    return BAD_INPUT(model_location(model, groups[i]->line),
                                     "'%s' is also declared on line %d; rename one of them", name,
                                     groups[j]->line);
        }
    }
    for (int i = 0; i < model->counters.fields.count; i++) {
        const char *name = model->counters.fields.name[i];
        if (names_find(model->state.fields, name) < 0)
            return BAD_INPUT(model_location(model, model->counters.line),
                             "the counter '%s' must be a field of STATE; %s", name,
                             names_suggest(arena, model->state.fields, name));
    }
    return STATUS_OK;
}

static Status check_derive(const Model *model) {
    if (model->derive_line && !model->derived.line)
        return BAD_INPUT(model_location(model, model->derive_line),
                         "DERIVE sets the derived quantities; declare DERIVED(...)");
    if (model->derived.line && !model->derive_line)
        return BAD_INPUT(model_location(model, model->derived.line),
                         "nothing sets the derived quantities; add a DERIVE block");
    return STATUS_OK;
}

static Status check_pde_blocks(const Model *model) {
    if (!model->state.line)
        return BAD_INPUT(model_location(model, 1), "a PDE needs its fields; declare FIELDS(...)");
    if (!model->pde_line[PDE_FLUX] && !model->pde_line[PDE_RATE])
        return BAD_INPUT(model_location(model, model->state.line),
                         "nothing changes the fields; add a RATE or a FLUX block");
    return STATUS_OK;
}

static Status check_blocks(const Model *model) {
    const int *line = model->block_line;
    for (NkBlock block = 0; block < NK_BLOCK_COUNT; block++)
        if (line[block] && block != NK_OBSERVE && block != NK_REWARD && block != NK_DONE &&
            !model->state.line)
            return BAD_INPUT(model_location(model, line[block]),
                             "%s sets the state; declare STATE(...)", model_block_name(block));
    if (line[NK_IMPULSE] && !model->action.line)
        return BAD_INPUT(model_location(model, line[NK_IMPULSE]),
                         "IMPULSE runs when an action is applied; declare ACTION(...)");
    if (line[NK_OBSERVE] && !model->observation.line)
        return BAD_INPUT(model_location(model, line[NK_OBSERVE]),
                         "OBSERVE sets the observation; declare OBSERVATION(...)");
    if (!line[NK_OBSERVE] && model->observation.line)
        return BAD_INPUT(model_location(model, model->observation.line),
                         "nothing sets the observation; add an OBSERVE block");
    if (!model->state.line && !model->observation.line)
        return BAD_INPUT(model_location(model, 1),
                         "the model declares neither STATE nor OBSERVATION; "
                         "`nestor example pendulum` writes one to start from");
    return STATUS_OK;
}

/* Collective. */
static Status load_outline(Arena *arena, Model *model, Library *library) {
    ModelSource *source = &model->source;
    if (comm_is_root()) {
        source->includes = headers_search(source->path, source->text).contents;
        source->toolchain = compiler_toolchain();
    }
    Recipe recipe = mistakes_recipe(arena, source);
    TRY(library_load(arena, &recipe, library));
    model->digest = source->digest = library->build.model_digest;
    model->headers = library->build.headers;
    source->toolchain =
        digest_update(source->toolchain, bytes_of(library->build.system_digest.hex));
    return STATUS_OK;
}

/* Collective. Compiles a unit that has a marker for each element of a group, and gives the markers
 * that the optimiser has kept. */
static Status find_markers(Arena *arena, const Model *model, const char *unit,
                           const FieldGroup *group, Names *imported) {
    int count = group->elements.count;
    size_t capacity = (size_t)count * sizeof " X(1000)";
    char *list = ARENA_NEW(arena, char, capacity);
    for (size_t i = 0, used = 0; i < (size_t)count; i++)
        used += (size_t)snprintf(list + used, capacity - used, " X(%zu)", i);
    Recipe recipe = compiler_inspection_recipe(
        arena, &model->source, unit,
        (const char *const[]){"-fsanitize=bounds-strict", "-fsanitize-undefined-trap-on-error",
                              NULL});
    recipe.shape =
        arena_printf(arena, "#define NK_OBSERVATION_SIZE %d\n#define NK_EACH_ELEMENT(X)%s\n",
                     model->observation.elements.count, list);
    Library library;
    TRY(library_load(arena, &recipe, &library));
    *imported = symbols_imported(arena, library.build.library);
    return STATUS_OK;
}

static bool has_marker(Arena *arena, Names imported, const char *name, int element) {
    return names_find(imported, arena_printf(arena, "nk_%s_%d", name, element)) >= 0;
}

/* Collective. Sets model->field_flow, which is needed only if OBSERVE may loop or index, or has
 * a `factor`. */
static Status find_field_flow(Arena *arena, Model *model) {
    Names kept;
    TRY(find_markers(arena, model, "src/model/field_flow_unit.c", &model->observation, &kept));
    FieldFlow *flow = ARENA_NEW(arena, FieldFlow, model->observation.elements.count);
    for (int i = 0; i < model->observation.elements.count; i++)
        flow[i] =
            (FieldFlow){has_marker(arena, kept, "assigns", i), has_marker(arena, kept, "reads", i),
                        has_marker(arena, kept, "controls", i)};
    model->field_flow = flow;
    return STATUS_OK;
}

/* Collective. */
static Status find_action_reads(Arena *arena, Model *model) {
    Names kept;
    TRY(find_markers(arena, model, "src/model/action_flow_unit.c", &model->action, &kept));
    ActionReads *reads = ARENA_NEW(arena, ActionReads, model->action.elements.count);
    for (int i = 0; i < model->action.elements.count; i++)
        reads[i] = (ActionReads){has_marker(arena, kept, "impulse_reads", i),
                                 has_marker(arena, kept, "later_reads", i)};
    model->action_reads = reads;
    return STATUS_OK;
}

/* Collective. Finds which blocks may loop or index out of range, and so must be watched at run
 * time. Builds the bounds-checked copy of the blocks if the model computes an index or has a
 * DERIVE. */
static Status analyse_side_effects(Arena *arena, const Library *outline, Model *model) {
    Library checked = {0};
    if (outline->build.computes_indices || model->derive_line) {
        Recipe recipe = compiler_inspection_recipe(
            arena, &model->source, "src/model/checked_unit.c",
            (const char *const[]){
                "-fsanitize=bounds-strict,object-size",
                "-fno-sanitize-recover=all", /* The unit has its own handlers, so the sanitizer's
                                                library is left out. */
                "-nodefaultlibs", COMPILER_WATCH_FLAGS, NULL});
        TRY(library_load(arena, &recipe, &checked));
    }
    model->checked_library = checked.handle;
    *(void **)&model->derive = checked.handle ? dlsym(checked.handle, "nestor_derive") : NULL;
    model->watch_shape = "";
    model->may_crash = outline->build.converts_to_int;
    for (const char *const *word = symbols_block_names; *word; word++) {
        bool loops = symbols_has_side_effects(outline->build.library, *word);
        bool indexes = outline->build.computes_indices &&
                       symbols_has_side_effects(checked.build.library, *word);
        model->watch_shape =
            arena_printf(arena, "%s#define NK_LOOPS_%s %d\n#define NK_INDEXES_%s %d\n",
                         model->watch_shape, *word, loops, *word, indexes);
        model->may_crash |= loops;
        model->observe_is_watched |=
            strcmp(*word, "OBSERVE") == 0 && model->block_line[NK_OBSERVE] && (loops || indexes);
    }
    return model->observe_is_watched || model->factor_line ? find_field_flow(arena, model)
                                                           : STATUS_OK;
}

static int first_factor_line(const Library *library) {
    const NkFactorOutline *const *range = dlsym(library->handle, "nk_factors_range");
    int line = 0;
    for (const NkFactorOutline *factor = range[0]; factor != range[1]; factor++)
        if (strcmp(factor->function, "nk_body_OBSERVE") == 0 && (!line || factor->line < line))
            line = (int)factor->line;
    return line;
}

Status model_describe(Arena *arena, ModelSource source, Model *model) {
    *model = (Model){.source = source};
    Library library;
    TRY(load_outline(arena, model, &library));
    for (PdeBlock block = 0; block < PDE_BLOCKS; block++)
        model->pde_line[block] = find_outline(arena, &library, pde_block_names[block])->line;
    model->reads_fields[PDE_INITIAL] = library.build.initial_reads_f;
    model->reads_fields[PDE_BOUNDARY] = library.build.boundary_reads_f;
    model->is_pde = find_outline(arena, &library, "FIELDS")->line || model->pde_line[PDE_FLUX] ||
                    (model->pde_line[PDE_RATE] && !find_outline(arena, &library, "STATE")->line);
    const struct {
        const char *word;
        FieldGroup *group;
    } declarations[] = {
        {"PARAMS", &model->params},  {model->is_pde ? "FIELDS" : "STATE", &model->state},
        {"ACTION", &model->action},  {"OBSERVATION", &model->observation},
        {"INPUT", &model->input},    {"COUNTERS", &model->counters},
        {"DERIVED", &model->derived}};
    for (size_t i = 0; i < sizeof declarations / sizeof *declarations; i++)
        TRY(read_group(arena, model, find_outline(arena, &library, declarations[i].word),
                       declarations[i].group));
    for (NkBlock block = 0; block < NK_BLOCK_COUNT; block++)
        model->block_line[block] = find_outline(arena, &library, model_block_name(block))->line;
    model->derive_line = find_outline(arena, &library, "DERIVE")->line;
    model->families = library.build.families;
    model->factor_line = first_factor_line(&library);
    Names imported = symbols_imported(arena, library.build.library);
    model->uses_dt = names_find(imported, "nk_dt_of_transition") >= 0;
    model->transition_uses_time = names_find(imported, "nk_time_of_transition") >= 0;
    model->rate_uses_time = names_find(imported, "nk_time_of_RATE") >= 0;
    model->observe_uses_time = names_find(imported, "nk_time_of_observe") >= 0;
    model->has_state_noise = names_find(imported, "nk_context_of_INITIAL") >= 0 ||
                             names_find(imported, "nk_context_of_TRANSITION") >= 0;
    for (PdeBlock block = 0; block < PDE_BLOCKS; block++) {
        const char *name = pde_block_names[block];
        model->pde_uses_time[block] =
            names_find(imported, arena_printf(arena, "nk_time_of_%s", name)) >= 0;
        model->pde_uses_position[block] =
            names_find(imported, arena_printf(arena, "nk_position_of_%s", name)) >= 0;
    }
    TRY(read_functions(arena, &library, model));
    TRY(check_names(arena, model));
    TRY(check_derive(model));
    TRY(model->is_pde ? check_pde_blocks(model) : check_blocks(model));
    TRY(model->block_line[NK_IMPULSE] ? find_action_reads(arena, model) : STATUS_OK);
    return analyse_side_effects(arena, &library, model);
}
