#include "config/run.h"

#include <inttypes.h>
#include <string.h>

bool run_is_for_episodes(const Run *run) {
    return run->settings.time.horizon > 0 || !settings_given(&run->settings, "data");
}

const char *run_resolve_path(const Run *run, const char *path) {
    return path ? path_relative_to_file(run->arena, run->run_path, path) : NULL;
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
    const char *const verbatim_keys[] = {"model",          "priors_from",
                                         "data",           "inputs",
                                         "time.column",    "time.tolerance",
                                         "time.discount",  run->command ? "time.start" : NULL,
                                         "time.interval",  "time.end",
                                         "grid",           "solve.probes",
                                         "filter.against", NULL};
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
