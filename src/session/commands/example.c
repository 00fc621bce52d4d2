/* `example`: lists the built-in examples, or copies one out with its whole folder. An example is a
 * run file in examples/FOLDER/, whose first line describes it. */
#include "base/embedded.h"
#include "comm/comm.h"
#include "session/commands/commands.h"

#include <errno.h>
#include <string.h>

static const char *name_in_folder(const EmbeddedFile *file) {
    return strchr(file->path, '/') + 1;
}

typedef struct {
    Names names;
    const EmbeddedFile **run_file; /* [names.count] */
} Catalogue;

static Catalogue find_examples(Arena *arena) {
    int files = 0;
    while (embedded_examples[files].path)
        files++;
    const char **names = ARENA_NEW(arena, const char *, files);
    Catalogue found = {{0, names}, ARENA_NEW(arena, const EmbeddedFile *, files)};
    for (const EmbeddedFile *file = embedded_examples; file->path; file++) {
        const char *name = name_in_folder(file);
        const char *extension = strstr(name, ".yaml");
        if (extension) {
            found.run_file[found.names.count] = file;
            names[found.names.count++] = arena_copy(arena, name, (size_t)(extension - name));
        }
    }
    return found;
}

static void list_examples(Summary *summary, Catalogue examples) {
    for (int i = 0; i < examples.names.count; i++) {
        const char *text = examples.run_file[i]->contents.data + strlen("# ");
        const char *description = arena_copy(summary->arena, text, strcspn(text, "\n"));
        summary_text(summary, arena_printf(summary->arena, "examples.%s", examples.names.name[i]),
                     description);
        summary_line(summary, "%-20s %s", examples.names.name[i], description);
    }
}

/* The first pass only looks for conflicts, so that nothing is written if there is one. A file that
 * already has the right contents is left alone. */
static Status copy_out(Arena *arena, const EmbeddedFile *run_file, const char *folder, bool force) {
    size_t prefix_length = (size_t)(name_in_folder(run_file) - run_file->path);
    for (int writing = 0; writing < 2; writing++) {
        for (const EmbeddedFile *file = embedded_examples; file->path; file++) {
            const char *path = arena_printf(arena, "%s/%s", folder, name_in_folder(file));
            Bytes existing;
            if (strncmp(file->path, run_file->path, prefix_length) != 0 ||
                (file_read(arena, path, file->contents.size, &existing) &&
                 strcmp(existing.data, file->contents.data) == 0))
                continue;
            if (!force && file_exists(path))
                return BAD_INPUT((Location){path, 0},
                                 "this file exists; replace it with --force, or "
                                 "name another folder");
            if (writing && !(folder_create(folder, 0777) && file_replace(path, file->contents)))
                return BAD_INPUT((Location){path, 0}, "cannot write here: %s", strerror(errno));
        }
    }
    return STATUS_OK;
}

Status command_example(Arena *arena, const NestorOptions *options, Summary *summary) {
    Catalogue examples = find_examples(arena);
    if (!options->example) {
        list_examples(summary, examples);
    } else {
        const char *name = options->example;
        const char *folder = options->output ? options->output : name;
        int index = names_find(examples.names, name);
        if (index < 0)
            return BAD_INPUT(NOWHERE, "there is no example '%s'; %s", name,
                             names_suggest(arena, examples.names, name));
        TRY(comm_agree(comm_is_root()
                           ? copy_out(arena, examples.run_file[index], folder, options->force)
                           : STATUS_OK));
        const char *run = arena_printf(arena, "%s/%s.yaml", folder, name);
        summary_text(summary, "run_file", run);
        const char *text = examples.run_file[index]->contents.data;
        const char *command = strstr(text, "\nsmooth:")                                 ? "smooth"
                              : strstr(text, "\nfilter:") && !strstr(text, "\npriors:") ? "filter"
                              : strstr(text, "\ndata:")                                 ? "fit"
                              : strstr(text, "{end:")                                   ? "solve"
                                                                                        : "train";
        summary_line(summary, "Copied. Next: nestor %s %s", command, run);
    }
    summary_finish(summary, NULL, NULL);
    return STATUS_OK;
}
