#include "session/run.h"

#include "config/defaults.h"
#include "config/yaml.h"
#include "driver/crash.h"
#include "io/csv/covariate_file.h"
#include "io/input.h"

#include <inttypes.h>
#include <string.h>

static Status apply_assignment(Run *run, const char *assignment) {
    Location location = {arena_printf(run->arena, "--set %s", assignment), 0};
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return BAD_INPUT(location, "write key.path=value, such as train.iterations=200");
    Tree *value = NULL;
    TRY(yaml_parse(run->arena, bytes_of(equals + 1), location, &value));
    const char *path = arena_copy(run->arena, assignment, (size_t)(equals - assignment));
    /* `data: FILE` is short for `data: {file: FILE}`. Expand it before setting a key inside it. */
    for (const char *const *key = (const char *const[]){"data", "inputs", NULL}; *key; key++) {
        Tree *file = tree_find(run->run_file, *key);
        if (!file || !tree_is_scalar(file) || !starts_with(path, *key) || path[strlen(*key)] != '.')
            continue;
        Tree name = *file;
        *file =
            (Tree){.kind = TREE_MAP, .key = name.key, .location = name.location, .next = name.next};
        tree_put(run->arena, file, "file", &name);
    }
    if (!tree_put(run->arena, run->run_file, path, value))
        return BAD_INPUT(location, "part of '%s' is a value, not a section; set that part whole",
                         path);
    return STATUS_OK;
}

static Status read_run_file(Run *run) {
    Names operands = run->options->operands;
    if (operands.count != 1)
        return BAD_INPUT(NOWHERE, "`%s` takes one run file, as in `nestor %s pendulum.yaml`%s",
                         run->options->command, run->options->command,
                         operands.count ? arena_printf(run->arena, "; it was given %s",
                                                       names_join(run->arena, operands))
                                        : "");
    run->run_path = operands.name[0];
    Bytes text;
    TRY(input_read_text(run->arena, run->run_path, NOWHERE, &text));
    if (strstr(text.data, "#include <nestor/"))
        return BAD_INPUT((Location){run->run_path, 1},
                         "this is a model; give the run file that names it");
    TRY(yaml_parse(run->arena, text, (Location){run->run_path, 1}, &run->run_file));
    if (run->run_file->kind == TREE_MAP || run->run_file->kind == TREE_EMPTY)
        for (int i = 0; i < run->options->assignments.count; i++)
            TRY(apply_assignment(run, run->options->assignments.name[i]));
    return settings_read(run->arena, run->run_file, &run->settings);
}

static Status read_model(Run *run) {
    const Tree *model_key = tree_find(run->run_file, "model");
    if (!model_key || !tree_is_scalar(model_key))
        return BAD_INPUT(run_location(run, "model"),
                         "name the model's C file, as in `model: pendulum.c`");
    ModelSource source = {.path =
                              path_relative_to_file(run->arena, run->run_path, model_key->text)};
    TRY(input_read_text(run->arena, source.path, model_key->location, &source.text));
    TRY(crash_install_handlers(source.path));
    return model_describe(run->arena, source, &run->model);
}

static Status require_matching_model_kind(const Run *run) {
    static const char *const pde_commands[] = {"solve", "fit", "check", "doctor", NULL};
    static const char *const pde_keys[] = {"grid",       "solve",      "time.end",
                                           "data.noise", "fit.solves", NULL};
    const char *command = run->options->command;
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
    for (const char *const *key = pde_keys; *key; key++)
        if (tree_find(run->run_file, *key))
            return BAD_INPUT(run_location(run, *key),
                             "'%s' is only for a PDE, and this model is not one; remove it", *key);
    return run->options->petsc.count == 0
               ? STATUS_OK
               : BAD_INPUT(NOWHERE, "%s is an option of PETSc, which only a PDE uses",
                           run->options->petsc.name[0]);
}

Status run_read(Arena *arena, const Options *options, Run *run) {
    *run = (Run){.arena = arena, .options = options};
    TRY(read_run_file(run));
    TRY(read_model(run));
    TRY(require_matching_model_kind(run));
    const Tree *priors_from = tree_find(run->run_file, "priors_from");
    if (priors_from)
        TRY(posterior_read(arena, path_relative_to_file(arena, run->run_path, priors_from->text),
                           priors_from->location, &run->model, &run->files_digest,
                           &run->posterior));
    if (tree_find(run->run_file, "inputs") && !run->model.input.line)
        return BAD_INPUT(run_location(run, "inputs"),
                         "the model has no use for inputs; declare them with INPUT(...)");
    run->threads = options_threads(options);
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
    defaults_choose(run->run_file, &run->problem, &run->settings);
    run->problem.kernels = KERNELS_EPISODE | defaults_kernels(&run->problem, &run->settings);
    return STATUS_OK;
}

Status run_open(Arena *arena, const Options *options, ParameterPreference preference, Run *run) {
    TRY(run_read(arena, options, run));
    TRY(run_bind_episodes(run, preference));
    return binding_check_posterior(arena, run->run_file, &run->posterior, &run->problem);
}

bool run_is_for_episodes(const Run *run) {
    return run->settings.time.horizon > 0 || !tree_find(run->run_file, "data");
}

const char *run_files_digest(const Run *run) {
    return run->files_digest ? arena_printf(run->arena, "%016" PRIx64, run->files_digest) : "";
}

Location run_location(const Run *run, const char *path) {
    char *prefix = arena_printf(run->arena, "%s", path);
    for (char *end = prefix + strlen(prefix); end; end = strrchr(prefix, '.')) {
        *end = '\0';
        const Tree *node = tree_find(run->run_file, prefix);
        if (node)
            return node->location;
    }
    return run->run_file->location;
}

Tree *run_full_settings(const Run *run) {
    Tree *root = tree_new(run->arena, TREE_MAP, NULL);
    /* For episodes the NULL ends this list early, since settings_write gives their start and
     * interval whether or not the user did. */
    const char *const verbatim_keys[] = {
        "model",         "priors_from",    "data",
        "inputs",        "time.column",    run->command ? "time.start" : NULL,
        "time.interval", "time.end",       "grid",
        "solve.probes",  "filter.against", NULL};
    const char *const data_keys[] = {"seed", "time.step", "islands.", run->command, NULL};
    const char *const pde_keys[] = {"seed",
                                    "time.step",
                                    "solve.",
                                    run->command && !strcmp(run->command, "fit") ? "fit.method"
                                                                                 : NULL,
                                    "fit.iterations",
                                    "fit.starts",
                                    "fit.particles",
                                    "fit.solves",
                                    NULL};
    for (const char *const *path = verbatim_keys; *path; path++)
        if (tree_find(run->run_file, *path))
            tree_put(run->arena, root, *path, tree_find(run->run_file, *path));
    binding_write(run->arena, run->run_file, &run->model, root);
    settings_write(run->arena, &run->settings,
                   run->model.is_pde ? pde_keys
                   : run->command    ? data_keys
                                     : NULL,
                   root);
    return root;
}
