#include "model/compiler.h"

#include "base/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 96, MOST_ERRORS_SHOWN = 3, OUTPUT_LIMIT = 256 << 20 };

static const char *const common_flags[] = {
    "-std=c17", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing",
    /* Errors point at the user's line, not into a macro. */
    "-ftrack-macro-expansion=0", "-fdiagnostics-color=never", "-fmax-errors=3",
    /* Legal C that is always a mistake in a model. */
    "-Werror=implicit-function-declaration", "-Werror=implicit-int", "-Werror=return-type",
    "-Werror=incompatible-pointer-types", "-Werror=discarded-qualifiers", "-Werror=int-conversion",
    "-Werror=absolute-value", "-Wno-builtin-declaration-mismatch", "-Wl,-z,defs", NULL};

/* A command line. It goes to the compiler as it is, through no shell. */
typedef struct {
    int count;
    const char *word[MOST_ARGUMENTS];
} Command;

static void add_words(Command *command, const char *const *words) {
    while (*words && command->count < MOST_ARGUMENTS - 1)
        command->word[command->count++] = *words++;
}

#define ADD(command, ...) add_words(command, (const char *const[]){__VA_ARGS__, NULL})

const char *compiler_name(void) {
    const char *name = getenv("NESTOR_CC");
    return name && *name ? name : "gcc";
}

static Status run(Arena *arena, const Command *command, const char *folder, Bytes *output,
                  bool *succeeded) {
    const char *log = arena_print(arena, "%s/output", folder);
    unlink(log);
    int error = process_run(command->word, (Streams){"/dev/null", log, log}, succeeded);
    if (error)
        return FAILED(NOWHERE,
                      "cannot run the compiler '%s': %s. Install GCC, name it in NESTOR_CC, or "
                      "fill the cache elsewhere with `nestor check --target`",
                      compiler_name(), strerror(error));
    if (!file_read(arena, log, OUTPUT_LIMIT, output))
        return FAILED(NOWHERE, "lost track of the compiler: %s", strerror(errno));
    return STATUS_OK;
}

static int last_line(Bytes text) {
    int line = 1;
    for (size_t i = 0; i + 1 < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

/* The compiler's first errors with their source lines, and nothing about our own files. */
static Status report_errors(Arena *arena, const Recipe *recipe, const char *folder, Bytes output) {
    const char *shown = "";
    int errors = 0;
    bool quoting = false;
    char *rest = arena_copy(arena, output.data, output.size);
    for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n")) {
        char *undefined = strstr(line, "undefined reference to ");
        if (undefined && errors == 0)
            return BAD_INPUT((Place){recipe->source->path, 0},
                             "%s; a model may call only <math.h> and its own functions", undefined);
        bool ours = starts_with(line, folder);
        if (ours && errors == 0 && strstr(line, " error: ") && strstr(line, "at end of input"))
            return BAD_INPUT(
                (Place){recipe->source->path, last_line(recipe->source->text)},
                "the file ends inside a block or a statement; a '}' or ';' is missing");
        if (strstr(line, " error: "))
            quoting = (!ours || errors == 0) && ++errors <= MOST_ERRORS_SHOWN;
        else if (line[0] != ' ')
            quoting = quoting && !ours && strstr(line, " note: ");
        if (quoting)
            shown = arena_print(arena, "%s%s%.300s", shown, *shown ? "\n" : "", line);
    }
    if (errors == 0 || !strstr(shown, ".") || starts_with(shown, compiler_name()) ||
        starts_with(shown, "cc1") || starts_with(shown, "collect2"))
        return FAILED(NOWHERE, "the compiler '%s' failed (models need GCC 11 or later):\n%.2000s",
                      compiler_name(), output.data);
    error_replace(shown);
    return STATUS_BAD_INPUT;
}

/* Takes the next path off a make rule, undoing its escapes in place. A line break within a path has
 * none, and backslashes are doubled only before a blank. */
static char *next_dependency(char **rest) {
    char *from = *rest;
    while (*from == ' ' || starts_with(from, "\\\n"))
        from += *from == ' ' ? 1 : 2;
    char *path = from;
    char *to = from;
    while (*from && *from != ' ' && strcmp(from, "\n") != 0) {
        size_t slashes = strspn(from, "\\");
        if (slashes > 0 && (from[slashes] == ' ' || from[slashes] == '\t')) {
            to = (char *)memset(to, '\\', slashes / 2) + slashes / 2;
            from += slashes;
        } else if (starts_with(from, "\\#") || starts_with(from, "$$")) {
            from++;
        }
        *to++ = *from++;
    }
    *rest = *from ? from + 1 : from;
    *to = '\0';
    return *path ? path : NULL;
}

static Names user_headers(Arena *arena, Bytes rule, const char *folder, const char *model_folder) {
    const char **paths = ARENA_NEW(arena, const char *, rule.size / 2 + 1);
    const char *prefix = arena_print(arena, "%s/", model_folder);
    int count = 0;
    char *rest = arena_copy(arena, rule.data, rule.size);
    next_dependency(&rest); /* the rule's target */
    for (char *path = next_dependency(&rest); path; path = next_dependency(&rest))
        if (!starts_with(path, folder))
            paths[count++] = starts_with(path, prefix) ? path + strlen(prefix) : path;
    return (Names){count, paths};
}

static bool is_for_data(const Recipe *recipe) {
    return strstr(recipe->shape, "NK_WITH_SWARM 1");
}

/* A note in column 5 is about one of the outermost loops of a function. */
static int count_notes(Bytes notes, const char *file, const char *note) {
    int count = 0;
    for (const char *at = strstr(notes.data, file); at; at = strstr(at + 1, file))
        count += memmem(at, strcspn(at, "\n"), note, strlen(note)) != NULL;
    return count;
}

/* The hot loops are those of one file. Whatever the model, there are so many copies of them. */
static bool is_vectorised(const Recipe *recipe, Bytes notes) {
    if (is_for_data(recipe))
        return count_notes(notes, "swarm/lanewise.h:", ":5: missed: couldn't vectorize loop") == 0;
    bool filters = !strstr(recipe->shape, "NK_WITH_DESIGN 1");
    const char *file = filters ? "kernel/members.h:" : "kernel/score.h:";
    return count_notes(notes, file, ":5: optimized: loop vectorized") >= (filters ? 3 : 2);
}

static Status compile_with(Arena *arena, const Recipe *recipe, Folders folders, const char *flag,
                           Build *build) {
    const char *folder = folders.sources;
    const char *library = arena_print(arena, "%s/model.so", folder);
    const char *rule = arena_print(arena, "%s/model.d", folder);
    Command command = {1, {compiler_name()}};
    add_words(&command, recipe->flags);
    ADD(&command, "-I", arena_print(arena, "%s/include", folder), "-iquote",
        arena_print(arena, "%s/src", folder), "-iquote", folders.model, "-MMD", "-MT", "model",
        "-MF", rule, is_for_data(recipe) ? "-fopt-info-vec-missed" : "-fopt-info-vec-optimized",
        flag, "-o", library, arena_print(arena, "%s/%s", folder, recipe->unit), "-lm");

    Bytes output;
    bool succeeded = false;
    TRY(run(arena, &command, folder, &output, &succeeded));
    if (!succeeded)
        return report_errors(arena, recipe, folder, output);
    Bytes dependencies;
    if (!file_read(arena, library, OUTPUT_LIMIT, &build->library) ||
        !file_read(arena, rule, OUTPUT_LIMIT, &dependencies))
        return FAILED(NOWHERE, "cannot read what the compiler wrote: %s", strerror(errno));
    build->headers = user_headers(arena, dependencies, folder, folders.model);
    build->vectorised = is_vectorised(recipe, output);
    return STATUS_OK;
}

/* See nk_disguise. */
static Status compile(Arena *arena, const Recipe *recipe, Folders folders, Build *build) {
    TRY(compile_with(arena, recipe, folders, "-UNK_DISGUISED", build));
    Build other = *build;
    if (!build->vectorised && is_for_data(recipe) && !strstr(recipe->shape, "NK_TOO_WIDE"))
        TRY(compile_with(arena, recipe, folders, "-DNK_DISGUISED", &other));
    *build = other.vectorised ? other : *build;
    return STATUS_OK;
}

Recipe compiler_recipe(Arena *arena, const ModelSource *source, const char *unit, const char *shape,
                       const char *const *flags) {
    Command *all = ARENA_NEW(arena, Command, 1);
    add_words(all, common_flags);
    add_words(all, flags);
    return (Recipe){source, unit, shape, compiler_name(), compile, all->word, {0}};
}

Status compiler_macros(Arena *arena, const char *cpu, Bytes *macros) {
    const char *folder = NULL;
    TRY(build_folder(arena, &folder));
    Command command = {1, {compiler_name()}};
    ADD(&command, arena_print(arena, "-march=%s", cpu), "-dM", "-E", "-x", "c", "-");
    bool succeeded = false;
    TRY(run(arena, &command, folder, macros, &succeeded));
    if (!succeeded)
        return BAD_INPUT(NOWHERE,
                         "the compiler knows no CPU '%s'; give a name that -march takes, "
                         "such as x86-64-v3 or znver3",
                         cpu);
    return STATUS_OK;
}
