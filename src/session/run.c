#include "session/run.h"

#include "config/defaults.h"
#include "config/yaml.h"
#include "driver/crash.h"
#include "io/csv/covariate_file.h"
#include "io/input.h"

#include <inttypes.h>
#include <string.h>

static Status apply_assignment(Run *run, const char *assignment) {
    Place place = {arena_print(run->arena, "--set %s", assignment), 0};
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return BAD_INPUT(place, "write key.path=value, such as train.iterations=200");
    Tree *value = NULL;
    TRY(yaml_parse(run->arena, bytes_of(equals + 1), place, &value));
    const char *path = arena_copy(run->arena, assignment, (size_t)(equals - assignment));
    /* `data: FILE` is short for `data: {file: FILE}`. Expand it before setting a key inside it. */
    for (const char *const *key = (const char *const[]){"data", "inputs", NULL}; *key; key++) {
        Tree *file = tree_find(run->run_file, *key);
        if (!file || !tree_is_scalar(file) || !starts_with(path, *key) || path[strlen(*key)] != '.')
            continue;
        Tree name = *file;
        *file = (Tree){.kind = TREE_MAP, .key = name.key, .place = name.place, .next = name.next};
        tree_put(run->arena, file, "file", &name);
    }
    if (!tree_put(run->arena, run->run_file, path, value))
        return BAD_INPUT(place, "part of '%s' is a value, not a section; set that part whole",
                         path);
    return STATUS_OK;
}

static Status read_run_file(Run *run) {
    Names operands = run->options->operands;
    if (operands.count != 1)
        return BAD_INPUT(NOWHERE, "`%s` takes one run file, as in `nestor %s pendulum.yaml`%s",
                         run->options->command, run->options->command,
                         operands.count ? arena_print(run->arena, "; it was given %s",
                                                      names_join(run->arena, operands))
                                        : "");
    run->run_path = operands.name[0];
    Bytes text;
    TRY(input_read_text(run->arena, run->run_path, NOWHERE, &text));
    if (strstr(text.data, "#include <nestor/"))
        return BAD_INPUT((Place){run->run_path, 1},
                         "this is a model; give the run file that names it");
    TRY(yaml_parse(run->arena, text, (Place){run->run_path, 1}, &run->run_file));
    if (run->run_file->kind == TREE_MAP || run->run_file->kind == TREE_EMPTY)
        for (int i = 0; i < run->options->assignments.count; i++)
            TRY(apply_assignment(run, run->options->assignments.name[i]));
    return settings_read(run->arena, run->run_file, &run->settings);
}

static Status read_model(Run *run) {
    const Tree *named = tree_find(run->run_file, "model");
    if (!named || !tree_is_scalar(named))
        return BAD_INPUT(run_place(run, "model"),
                         "name the model's C file, as in `model: pendulum.c`");
    ModelSource source = {.path = path_beside(run->arena, run->run_path, named->text)};
    TRY(input_read_text(run->arena, source.path, named->place, &source.text));
    TRY(crash_listen(source.path));
    return model_describe(run->arena, source, &run->model);
}

static Status require_right_kind(const Run *run) {
    static const char *const for_pdes[] = {"solve", "fit", "check", "doctor", NULL};
    static const char *const of_pdes[] = {"grid",       "solve",      "time.end",
                                          "data.noise", "fit.solves", NULL};
    const char *command = run->options->command;
    Place place = run_place(run, "model");
    if (run->model.is_pde)
        return names_find(names_until_null(for_pdes), command) >= 0
                   ? STATUS_OK
                   : BAD_INPUT(
                         place,
                         "this model is a PDE, which `%s` does not take; use `solve` or `fit`",
                         command);
    if (strcmp(command, "solve") == 0)
        return BAD_INPUT(place,
                         "`solve` takes a model with FIELDS, from <nestor/pde.h>; for this one, "
                         "use `simulate`, or start from `nestor example burgers`");
    for (const char *const *key = of_pdes; *key; key++)
        if (tree_find(run->run_file, *key))
            return BAD_INPUT(run_place(run, *key),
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
    TRY(require_right_kind(run));
    const Tree *fitted = tree_find(run->run_file, "priors_from");
    if (fitted)
        TRY(posterior_read(arena, path_beside(arena, run->run_path, fitted->text), fitted->place,
                           &run->model, &run->files_digest, &run->posterior));
    if (tree_find(run->run_file, "inputs") && !run->model.input.line)
        return BAD_INPUT(run_place(run, "inputs"),
                         "the model has no use for inputs; declare them with INPUT(...)");
    run->threads = options_threads(options);
    run->target = kernels_common_target();
    return STATUS_OK;
}

Status run_bind_episodes(Run *run, Preference preference) {
    if (run->settings.time.observe_start < 0)
        run->settings.time.observe_start = !run->model.counters.line;
    run->problem.model = &run->model;
    TRY(bind_parameters(run->arena, run->run_file, &run->posterior, preference, &run->problem));
    TRY(bind_episodes(run->arena, run->run_file, &run->settings, preference, &run->problem));
    TRY(covariates_for_episodes(run));
    defaults_choose(run->run_file, &run->problem, &run->settings);
    run->problem.kernels = KERNELS_EPISODE | defaults_kernels(&run->problem, &run->settings);
    return STATUS_OK;
}

Status run_open(Arena *arena, const Options *options, Preference preference, Run *run) {
    TRY(run_read(arena, options, run));
    TRY(run_bind_episodes(run, preference));
    return binding_require_posterior(arena, run->run_file, &run->posterior, &run->problem);
}

bool run_is_for_episodes(const Run *run) {
    return run->settings.time.horizon > 0 || !tree_find(run->run_file, "data");
}

const char *run_files_digest(const Run *run) {
    return run->files_digest ? arena_print(run->arena, "%016" PRIx64, run->files_digest) : "";
}

Place run_place(const Run *run, const char *path) {
    char *rest = arena_print(run->arena, "%s", path);
    for (char *cut = rest + strlen(rest); cut; cut = strrchr(rest, '.')) {
        *cut = '\0';
        const Tree *node = tree_find(run->run_file, rest);
        if (node)
            return node->place;
    }
    return run->run_file->place;
}

Tree *run_full_settings(const Run *run) {
    Tree *root = tree_new(run->arena, TREE_MAP, NULL);
    /* For episodes the NULL ends this list early, since settings_write gives their start and
     * interval whether or not the user did. */
    const char *const as_given[] = {
        "model",         "priors_from",    "data",
        "inputs",        "time.column",    run->command ? "time.start" : NULL,
        "time.interval", "time.end",       "grid",
        "solve.probes",  "filter.against", NULL};
    const char *const of_data[] = {"seed", "time.step", "islands.", run->command, NULL};
    const char *const of_pdes[] = {"seed",
                                   "time.step",
                                   "solve.",
                                   run->command && !strcmp(run->command, "fit") ? "fit.method"
                                                                                : NULL,
                                   "fit.iterations",
                                   "fit.starts",
                                   "fit.particles",
                                   "fit.solves",
                                   NULL};
    for (const char *const *path = as_given; *path; path++)
        if (tree_find(run->run_file, *path))
            tree_put(run->arena, root, *path, tree_find(run->run_file, *path));
    binding_write(run->arena, run->run_file, &run->model, root);
    settings_write(run->arena, &run->settings,
                   run->model.is_pde ? of_pdes
                   : run->command    ? of_data
                                     : NULL,
                   root);
    return root;
}
