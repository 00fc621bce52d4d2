#include "model/compiler.h"

#include "base/process.h"
#include "model/headers.h"

#include <errno.h>
#include <fnmatch.h>
#include <gnu/libc-version.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ARGUMENTS = 128, MAX_ERRORS_SHOWN = 3, MAX_FILE_BYTES = 256 << 20 };

static const char *const dialect_flags[] = {"-std=c17",
                                            /* Errors point at the user's line, not into a macro. */
                                            "-ftrack-macro-expansion=0",
                                            "-fdiagnostics-color=never", NULL};

static const char *const library_flags[] = {
    "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-fmax-errors=3",
    /* The C start-up files would write to the library's variables, which library_load makes
     * read-only. */
    "-nostartfiles",
    /* Legal C that is always a mistake in a model. model/mistakes.c finds more. */
    "-Werror=implicit-function-declaration", "-Werror=implicit-int", "-Werror=return-type",
    "-Werror=incompatible-pointer-types", "-Werror=discarded-qualifiers", "-Werror=int-conversion",
    "-Wno-builtin-declaration-mismatch", "-Wl,-z,defs", NULL};

/* A command line. It is passed to the compiler directly, without a shell. */
typedef struct {
    int count;
    const char *argument[MAX_ARGUMENTS];
} Command;

static void add_arguments(Command *command, const char *const *arguments) {
    while (arguments && *arguments && command->count < MAX_ARGUMENTS - 1)
        command->argument[command->count++] = *arguments++;
}

#define ADD(command, ...) add_arguments(command, (const char *const[]){__VA_ARGS__, NULL})

const char *compiler_name(void) {
    const char *name = getenv("NESTOR_CC");
    return name && *name ? name : "gcc";
}

/* The user's include folders are made absolute, so that the compiler reports absolute paths for
 * their headers. They all go in CPATH, since GCC neither lists nor warns about headers that it
 * finds through C_INCLUDE_PATH. */
static const char *cpath_assignment(Arena *arena) {
    const char *path = "";
    Names folders = headers_include_folders(arena);
    for (int i = 0; i < folders.count; i++)
        path = arena_printf(arena, "%s%s%s", path, i > 0 ? ":" : "", folders.name[i]);
    return arena_printf(arena, "CPATH=%s", path);
}

static Status run_command(Arena *arena, const Command *command, Bytes *output, bool *succeeded) {
    const char *const environment[] = {cpath_assignment(arena), "C_INCLUDE_PATH=", NULL};
    int error = process_output(arena, command->argument, environment, output, succeeded);
    if (error)
        return FAILED(NOWHERE,
                      "cannot run the compiler '%s': %s. Install GCC, name it in NESTOR_CC, or "
                      "fill the cache elsewhere with `nestor check --target`",
                      compiler_name(), strerror(error));
    return STATUS_OK;
}

/* A compiler that is given by its path may be a script that adds flags, so the file is hashed
 * too. */
Digest compiler_toolchain(void) {
    SCOPED_ARENA(arena);
    Bytes version;
    Bytes program = bytes_of("");
    bool succeeded = false;
    run_command(&arena, &(Command){2, {compiler_name(), "--version"}}, &version, &succeeded);
    if (strchr(compiler_name(), '/'))
        file_read(&arena, compiler_name(), MAX_FILE_BYTES, &program);
    Digest digest = digest_update(digest_update(digest_update(NO_DIGEST, version), program),
                                  bytes_of(gnu_get_libc_version()));
    return digest;
}

static int last_line(Bytes text) {
    int line = 1;
    for (size_t i = 0; i + 1 < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

/* glibc has the Bessel functions, but declaring them would take names such as y0 from models. */
static const char *bessel_hint(Arena *arena, const char *errors) {
    static const char *const names[] = {"j0", "j1", "jn", "y0", "y1", "yn"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (fnmatch(
                arena_printf(arena, "*implicit declaration of function @('|‘)%s@('|’)*", names[i]),
                errors, FNM_EXTMATCH) == 0)
            return arena_printf(arena,
                                "\nThe Bessel functions are not in ISO C's <math.h>. To use this "
                                "one, write `double %s(%sdouble);` above the blocks",
                                names[i], names[i][1] == 'n' ? "int, " : "");
    return "";
}

/* Reports the compiler's first errors with their source lines. Errors in Nestor's own files are
 * left out, unless one comes first. */
static Status report_errors(Arena *arena, const Recipe *recipe, const char *folder, Bytes output) {
    const char *shown = "";
    int errors = 0;
    bool quoting = false;
    char *rest = arena_copy(arena, output.data, output.size);
    for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n")) {
        char *undefined = strstr(line, "undefined reference to ");
        if (undefined && errors == 0)
            return BAD_INPUT((Location){recipe->source->path, 0},
                             "%s; a model may call only <math.h> and its own functions", undefined);
        bool internal = build_is_internal_path(folder, line);
        if (internal && errors == 0 && strstr(line, " error: ") && strstr(line, "at end of input"))
            return BAD_INPUT(
                (Location){recipe->source->path, last_line(recipe->source->text)},
                "the file ends inside a block or a statement; a '}' or ';' is missing");
        if (internal && errors == 0 && strstr(line, " fatal error: "))
            break; /* a node may have the compiler but not the system's headers */
        if (strstr(line, " error: "))
            quoting = (!internal || errors == 0) && ++errors <= MAX_ERRORS_SHOWN;
        else if (line[0] != ' ')
            quoting = quoting && !internal && strstr(line, " note: ");
        if (quoting)
            shown = arena_printf(arena, "%s%s%.300s", shown, *shown ? "\n" : "", line);
    }
    if (errors == 0 || !strstr(shown, ".") || starts_with(shown, compiler_name()) ||
        starts_with(shown, "cc1") || starts_with(shown, "collect2"))
        return FAILED(NOWHERE, "the compiler '%s' failed (models need GCC 11 or later):\n%.2000s",
                      compiler_name(), output.data);
    error_replace(arena_printf(arena, "%s%s", shown, bessel_hint(arena, shown)));
    return STATUS_BAD_INPUT;
}

static Command base_command(Arena *arena, BuildFolders folders) {
    Command command = {1, {compiler_name()}};
    add_arguments(&command, dialect_flags);
    ADD(&command, "-I", arena_printf(arena, "%s/include", folders.sources), "-iquote",
        arena_printf(arena, "%s/src", folders.sources), "-iquote", folders.model);
    return command;
}

Status compiler_run(Arena *arena, BuildFolders folders, const char *const *flags,
                    const char *const *arguments, Bytes *output) {
    Command command = base_command(arena, folders);
    add_arguments(&command, flags);
    add_arguments(&command, arguments);
    bool succeeded = false;
    return run_command(arena, &command, output, &succeeded);
}

Status compiler_build(Arena *arena, const Recipe *recipe, BuildFolders folders,
                      const char *const *flags, Build *build, Bytes *output) {
    const char *folder = folders.sources;
    const char *library = arena_printf(arena, "%s/model.so", folder);
    const char *rule = arena_printf(arena, "%s/model.d", folder);
    Command command = base_command(arena, folders);
    add_arguments(&command, recipe->flags);
    add_arguments(&command, flags);
    ADD(&command, "-MMD", "-MT", "model", "-MF", rule, "-o", library,
        arena_printf(arena, "%s/%s", folder, recipe->unit), "-lm", "-lc", "-lgcc");

    bool succeeded = false;
    TRY(run_command(arena, &command, output, &succeeded));
    if (!succeeded)
        return report_errors(arena, recipe, folder, *output);
    Bytes dependencies;
    if (!file_read(arena, library, MAX_FILE_BYTES, &build->library) ||
        !file_read(arena, rule, MAX_FILE_BYTES, &dependencies))
        return FAILED(NOWHERE, "cannot read what the compiler wrote: %s", strerror(errno));
    build->headers = headers_in_rule(arena, dependencies, folder, folders.model);
    return STATUS_OK;
}

static Status compile(Arena *arena, const Recipe *recipe, BuildFolders folders, Build *build) {
    Bytes output;
    return compiler_build(arena, recipe, folders, NULL, build, &output);
}

Recipe compiler_recipe(Arena *arena, const ModelSource *source, const char *unit, const char *shape,
                       const char *const *flags) {
    Command *all = ARENA_NEW(arena, Command, 1);
    add_arguments(all, library_flags);
    add_arguments(all, flags);
    return (Recipe){.source = source,
                    .unit = unit,
                    .shape = shape,
                    .compiler = compiler_name(),
                    .compile = compile,
                    .flags = all->argument,
                    .toolchain = source->toolchain,
                    .no_line_directive = true};
}

Recipe compiler_inspection_recipe(Arena *arena, const ModelSource *source, const char *unit,
                                  const char *const *flags) {
    Command all = {0};
    ADD(&all, "-O2", "-fno-math-errno", "-fno-trapping-math", "-fno-ipa-icf",
        /* Without -fwrapv, any loop with a signed counter is assumed to end, as it may not
         * overflow. */
        "-fwrapv",
        /* Loops are unrolled as far as in the kernels, which makes their indices constant. */
        "-fpeel-loops", "--param=max-completely-peel-times=32",
        "--param=max-completely-peeled-insns=4000", "--param=max-peel-branches=512",
        /* These passes only cost time here. */
        "-fno-tree-vectorize", "-fno-schedule-insns2");
    add_arguments(&all, flags);
    return compiler_recipe(arena, source, unit, "", all.argument);
}

Status compiler_macros(Arena *arena, const char *cpu, Bytes *macros) {
    Command command = {1, {compiler_name()}};
    ADD(&command, arena_printf(arena, "-march=%s", cpu), "-dM", "-E", "-x", "c", "-");
    bool succeeded = false;
    TRY(run_command(arena, &command, macros, &succeeded));
    if (!succeeded)
        return BAD_INPUT(NOWHERE,
                         "the compiler knows no CPU '%s'; give a name that -march takes, "
                         "such as x86-64-v3 or znver3",
                         cpu);
    return STATUS_OK;
}
