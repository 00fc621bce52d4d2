#include "session/run_reader.h"

#include "base/context.h"
#include "comm/cores.h"
#include "config/defaults.h"
#include "config/yaml.h"
#include "io/csv/covariate_file.h"
#include "io/hdf5/posterior_file.h"
#include "io/input.h"

#include <string.h>

/* `data: FILE` is short for `data: {file: FILE}`, which must be written out before a key is set
 * inside it. */
static void expand_file_key(Run *run, const char *path) {
    for (const char *const *key = (const char *const[]){"data", "inputs", NULL}; *key; key++) {
        Tree *file = tree_find(run->run_file, *key);
        if (!file || !tree_is_scalar(file) || !starts_with(path, *key) || path[strlen(*key)] != '.')
            continue;
        Tree name = *file;
        *file =
            (Tree){.kind = TREE_MAP, .key = name.key, .location = name.location, .next = name.next};
        tree_put(run->arena, file, "file", &name);
    }
}

static Status override(Run *run, const char *path, const Tree *value, Location location) {
    expand_file_key(run, path);
    if (!tree_put(run->arena, run->run_file, path, value))
        return BAD_INPUT(location, "part of '%s' is a value, not a section; set that part whole",
                         path);
    return STATUS_OK;
}

static Status apply_assignment(Run *run, const char *assignment) {
    Location location = {arena_printf(run->arena, "--set %s", assignment), 0};
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return BAD_INPUT(location, "write key.path=value, such as train.iterations=200");
    Tree *value = NULL;
    TRY(yaml_parse(run->arena, bytes_of(equals + 1), location, &value));
    return override(run, arena_copy(run->arena, assignment, (size_t)(equals - assignment)), value,
                    location);
}

/* What the caller has given in memory goes by a name such as <data>, in messages and in results. */
static Status name_stand_in(Run *run, const void *given, const char *path, const char *name) {
    Tree *value = tree_new(run->arena, TREE_TEXT, name);
    value->location = (Location){name, 0};
    return given ? override(run, path, value, value->location) : STATUS_OK;
}

static Status apply_overrides(Run *run) {
    const NestorOptions *options = run->options;
    for (const char *const *assignment = options->set; assignment && *assignment; assignment++)
        TRY(apply_assignment(run, *assignment));
    TRY(name_stand_in(run, options->model_source, "model", "<model>"));
    TRY(name_stand_in(run, options->data, "data.file", "<data>"));
    return name_stand_in(run, options->inputs, "inputs.file", "<inputs>");
}

static Status read_run_file(Run *run) {
    const NestorOptions *options = run->options;
    if (!options->run_file && !options->run_text)
        return BAD_INPUT(NOWHERE, "`%s` needs a run file", context_current()->command);
    run->run_path = arena_printf(run->arena, "%s", options->run_file ? options->run_file : "run");
    Bytes text = bytes_of(options->run_text ? options->run_text : "");
    TRY(options->run_text ? STATUS_OK : input_read_text(run->arena, run->run_path, NOWHERE, &text));
    if (strstr(text.data, "#include <nestor/"))
        return BAD_INPUT((Location){run->run_path, 1},
                         "this is a model; give the run file that names it");
    TRY(yaml_parse(run->arena, text, (Location){run->run_path, options->run_file != NULL},
                   &run->run_file));
    if (run->run_file->kind == TREE_MAP || run->run_file->kind == TREE_EMPTY)
        TRY(apply_overrides(run));
    return settings_read(run->arena, run->run_file, &run->settings);
}

static Status read_model(Run *run) {
    Location location = run_location(run, "model");
    if (!run->settings.model)
        return BAD_INPUT(location, "name the model's C file, as in `model: pendulum.c`");
    ModelSource source = {.path = run_resolve_path(run, run->settings.model)};
    if (run->options->model_source)
        source.text = bytes_of(arena_printf(run->arena, "%s", run->options->model_source));
    else
        TRY(input_read_text(run->arena, source.path, location, &source.text));
    context_current()->model_path = source.path;
    return model_describe(run->arena, source, &run->model);
}

static Status require_matching_model_kind(const Run *run) {
    static const char *const pde_commands[] = {"solve", "fit", "check", "doctor", NULL};
    static const char *const pde_keys[] = {"grid",       "solve",      "time.end",
                                           "data.noise", "fit.solves", NULL};
    const char *command = context_current()->command;
    Location location = run_location(run, "model");
    if (run->model.is_pde)
        return names_find(names_until_null(pde_commands), command) >= 0
                   ? STATUS_OK
                   : BAD_INPUT(
                         location,
                         "this model is a PDE, which `%s` does not take; use `solve` or `fit`",
                         command);
    if (strcmp(command, "solve") == 0)
        return BAD_INPUT(location,
                         "`solve` takes a model with FIELDS, from <nestor/pde.h>; for this one, "
                         "use `simulate`, or start from `nestor example burgers`");
    if (settings_given(&run->settings, "time.tolerance") && !run->model.block_line[NK_RATE])
        return BAD_INPUT(run_location(run, "time.tolerance"),
                         "time.tolerance is for the integrator of RATE, and this model has no such "
                         "block; remove it");
    for (const char *const *key = pde_keys; *key; key++)
        if (settings_given(&run->settings, *key))
            return BAD_INPUT(run_location(run, *key),
                             "'%s' is only for a PDE, and this model is not one; remove it", *key);
    return names_until_null(run->options->petsc).count == 0
               ? STATUS_OK
               : BAD_INPUT(NOWHERE, "%s is an option of PETSc, which only a PDE uses",
                           run->options->petsc[0]);
}

Status run_read(Arena *arena, const NestorOptions *options, Run *run) {
    *run = (Run){.arena = arena, .options = options};
    TRY(read_run_file(run));
    TRY(read_model(run));
    TRY(require_matching_model_kind(run));
    if (run->settings.priors_from)
        TRY(posterior_read(arena, run_resolve_path(run, run->settings.priors_from),
                           run_location(run, "priors_from"), &run->model, &run->files_digest,
                           &run->posterior));
    if (settings_given(&run->settings, "inputs") && !run->model.input.line)
        return BAD_INPUT(run_location(run, "inputs"),
                         "the model has no use for inputs; declare them with INPUT(...)");
    int cores = cores_of_rank();
    run->threads = options->threads > 0 ? options->threads : cores;
    run->target = kernels_common_target();
    return STATUS_OK;
}

Status run_bind_episodes(Run *run, ParameterPreference preference) {
    if (run->settings.time.observe_start < 0)
        run->settings.time.observe_start = !run->model.counters.line;
    run->problem.model = &run->model;
    TRY(binding_read_parameters(run->arena, run->run_file, &run->posterior, preference,
                                &run->problem));
    TRY(binding_read_episodes(run->arena, run->run_file, &run->settings, preference,
                              &run->problem));
    TRY(covariates_read_for_episodes(run));
    defaults_choose(&run->problem, &run->settings);
    run->problem.kernels = KERNELS_EPISODE | defaults_kernels(&run->problem, &run->settings);
    return STATUS_OK;
}

Status run_open(Arena *arena, const NestorOptions *options, ParameterPreference preference,
                Run *run) {
    TRY(run_read(arena, options, run));
    TRY(run_bind_episodes(run, preference));
    return binding_check_posterior(arena, run->run_file, &run->posterior, &run->problem);
}
