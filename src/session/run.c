#include "session/run.h"

#include "config/defaults.h"
#include "config/yaml.h"
#include "driver/crash.h"
#include "io/csv/covariate_file.h"
#include "io/input.h"

#include <inttypes.h>
#include <string.h>

static Status apply_assignment(Job *job, const char *assignment) {
    Place place = {arena_print(job->arena, "--set %s", assignment), 0};
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return BAD_INPUT(place, "write key.path=value, such as train.iterations=200");
    Tree *value = NULL;
    TRY(yaml_parse(job->arena, bytes_of(equals + 1), place, &value));
    const char *path = arena_copy(job->arena, assignment, (size_t)(equals - assignment));
    /* A file's name stands for its whole section, until another key of that is set. */
    for (const char *const *key = (const char *const[]){"data", "inputs", NULL}; *key; key++) {
        Tree *file = tree_find(job->run, *key);
        if (!file || !tree_is_scalar(file) || !starts_with(path, *key) || path[strlen(*key)] != '.')
            continue;
        Tree name = *file;
        *file = (Tree){.kind = TREE_MAP, .key = name.key, .place = name.place, .next = name.next};
        tree_put(job->arena, file, "file", &name);
    }
    if (!tree_put(job->arena, job->run, path, value))
        return BAD_INPUT(place, "part of '%s' is a value, not a section; set that part whole",
                         path);
    return STATUS_OK;
}

static Status read_run_file(Job *job) {
    Names operands = job->options->operands;
    if (operands.count != 1)
        return BAD_INPUT(NOWHERE, "`%s` takes one run file, as in `nestor %s pendulum.yaml`%s",
                         job->options->command, job->options->command,
                         operands.count ? arena_print(job->arena, "; it was given %s",
                                                      names_join(job->arena, operands))
                                        : "");
    job->run_path = operands.name[0];
    Bytes text;
    TRY(input_read_text(job->arena, job->run_path, NOWHERE, &text));
    if (strstr(text.data, "#include <nestor/"))
        return BAD_INPUT((Place){job->run_path, 1},
                         "this is a model; give the run file that names it");
    TRY(yaml_parse(job->arena, text, (Place){job->run_path, 1}, &job->run));
    if (job->run->kind == TREE_MAP || job->run->kind == TREE_EMPTY)
        for (int i = 0; i < job->options->assignments.count; i++)
            TRY(apply_assignment(job, job->options->assignments.name[i]));
    return settings_read(job->arena, job->run, &job->settings);
}

static Status read_model(Job *job) {
    const Tree *named = tree_find(job->run, "model");
    if (!named || !tree_is_scalar(named))
        return BAD_INPUT(job_place(job, "model"),
                         "name the model's C file, as in `model: pendulum.c`");
    ModelSource source = {.path = path_beside(job->arena, job->run_path, named->text)};
    TRY(input_read_text(job->arena, source.path, named->place, &source.text));
    TRY(crash_listen(source.path));
    return model_describe(job->arena, source, &job->model);
}

static Status require_right_kind(const Job *job) {
    static const char *const for_pdes[] = {"solve", "fit", "check", "doctor", NULL};
    static const char *const of_pdes[] = {"grid",       "solve",      "time.end",
                                          "data.noise", "fit.solves", NULL};
    const char *command = job->options->command;
    Place place = job_place(job, "model");
    if (job->model.is_pde)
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
        if (tree_find(job->run, *key))
            return BAD_INPUT(job_place(job, *key),
                             "'%s' is only for a PDE, and this model is not one; remove it", *key);
    return job->options->petsc.count == 0
               ? STATUS_OK
               : BAD_INPUT(NOWHERE, "%s is an option of PETSc, which only a PDE uses",
                           job->options->petsc.name[0]);
}

Status job_read(Arena *arena, const Options *options, Job *job) {
    *job = (Job){.arena = arena, .options = options};
    TRY(read_run_file(job));
    TRY(read_model(job));
    TRY(require_right_kind(job));
    const Tree *fitted = tree_find(job->run, "priors_from");
    if (fitted)
        TRY(posterior_read(arena, path_beside(arena, job->run_path, fitted->text), fitted->place,
                           &job->model, &job->files_digest, &job->posterior));
    if (tree_find(job->run, "inputs") && !job->model.input.line)
        return BAD_INPUT(job_place(job, "inputs"),
                         "the model has no use for inputs; declare them with INPUT(...)");
    job->threads = options_threads(options);
    job->target = kernels_common_target();
    return STATUS_OK;
}

Status job_bind_episodes(Job *job, Preference preference) {
    if (job->settings.time.observe_start < 0)
        job->settings.time.observe_start = !job->model.counters.line;
    job->problem.model = &job->model;
    TRY(bind_parameters(job->arena, job->run, &job->posterior, preference, &job->problem));
    TRY(bind_episodes(job->arena, job->run, &job->settings, preference, &job->problem));
    TRY(covariates_for_episodes(job));
    defaults_choose(job->run, &job->problem, &job->settings);
    job->problem.kernels = KERNELS_EPISODE | defaults_kernels(&job->problem, &job->settings);
    return STATUS_OK;
}

Status job_open(Arena *arena, const Options *options, Preference preference, Job *job) {
    TRY(job_read(arena, options, job));
    TRY(job_bind_episodes(job, preference));
    return binding_require_posterior(arena, job->run, &job->posterior, &job->problem);
}

bool job_is_for_episodes(const Job *job) {
    return job->settings.time.horizon > 0 || !tree_find(job->run, "data");
}

const char *job_files_digest(const Job *job) {
    return job->files_digest ? arena_print(job->arena, "%016" PRIx64, job->files_digest) : "";
}

Place job_place(const Job *job, const char *path) {
    char *rest = arena_print(job->arena, "%s", path);
    for (char *cut = rest + strlen(rest); cut; cut = strrchr(rest, '.')) {
        *cut = '\0';
        const Tree *node = tree_find(job->run, rest);
        if (node)
            return node->place;
    }
    return job->run->place;
}

Tree *job_full_settings(const Job *job) {
    Tree *root = tree_new(job->arena, TREE_MAP, NULL);
    /* Episodes have a start and an interval whether or not they were given. */
    const char *const as_given[] = {
        "model",         "priors_from",    "data",
        "inputs",        "time.column",    job->command ? "time.start" : NULL,
        "time.interval", "time.end",       "grid",
        "solve.probes",  "filter.against", NULL};
    const char *const of_data[] = {"seed", "time.step", "islands.", job->command, NULL};
    const char *const of_pdes[] = {"seed",
                                   "time.step",
                                   "solve.",
                                   job->command && !strcmp(job->command, "fit") ? "fit.method"
                                                                                : NULL,
                                   "fit.iterations",
                                   "fit.starts",
                                   "fit.particles",
                                   "fit.solves",
                                   NULL};
    for (const char *const *path = as_given; *path; path++)
        if (tree_find(job->run, *path))
            tree_put(job->arena, root, *path, tree_find(job->run, *path));
    binding_write(job->arena, job->run, &job->model, root);
    settings_write(job->arena, &job->settings,
                   job->model.is_pde ? of_pdes
                   : job->command    ? of_data
                                     : NULL,
                   root);
    return root;
}
