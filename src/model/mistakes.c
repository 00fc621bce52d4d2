#include "model/mistakes.h"

#include "model/compiler.h"
#include "model/elf_symbols.h"
#include "model/headers.h"
#include "model/rewrite.h"
#include "model/warnings.h"

#include <nestor/detail/tails.h>

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <gnu/lib-names.h>
#include <string.h>

enum { MAX_UNIT_BYTES = 256 << 20 };

/* An fnmatch pattern for what a model may use from the C library, besides <math.h>. None of these
 * has hidden state that could change a result. */
static const char STATELESS_FUNCTIONS[] =
    "@(_*|mem*|str!(tok|ftime|fry)|is*|tolower|toupper|ato[fil]|sscanf|qsort|bsearch"
    "|?(l|ll)@(abs|div)|?(m|c|re|aligned_)alloc|free"
    "|*printf|?(f)put[sc]|putchar|fopen|fwrite|fflush|fclose|perror|stdout|stderr"
    "|abort|raise|exit|quick_exit)";

static bool is_stateless(const char *name) {
    if (fnmatch(STATELESS_FUNCTIONS, name, FNM_EXTMATCH) == 0)
        return true;
    void *libm = dlopen(LIBM_SO, RTLD_LAZY);
    Dl_info owner = {0};
    dladdr(dlsym(libm, name), &owner);
    dlclose(libm);
    return owner.dli_fname && starts_with(path_name(owner.dli_fname), "libm");
}

/* Refuses calls of functions with hidden state. Imports that the compiler added itself are not in
 * the user's text, and so pass. */
static Status check_calls(Tokens tokens, Names imported) {
    for (int name = 0; name < imported.count; name++) {
        const char *function = imported.name[name];
        function += starts_with(function, "__isoc99_") ? strlen("__isoc99_") : 0; /* as in sscanf */
        if (is_stateless(function))
            continue;
        const Token *use = NULL;
        for (const Token *token = tokens.token; token < tokens.token + tokens.count; token++)
            /* Report a call in preference to a declaration, which follows a type's name. */
            if (token_is(token, function) && !token_is(token - 1, ". ->") &&
                (!use || (use[-1].kind == TOKEN_NAME && !token_is(use - 1, "return"))))
                use = token;
        if (use && strstr(function, "rand"))
            return BAD_INPUT(use->location, "%s", warnings_rand_message);
        if (use)
            return BAD_INPUT(
                use->location,
                "%s() depends on more than its arguments, so no run could be repeated; a block has "
                "the time in t, and can read a file through INPUT",
                function);
    }
    return STATUS_OK;
}

/* Whether an operand of '^' is a lone decimal integer. `neighbour` is the token on its far side. */
static bool is_decimal_operand(const Token *token, const Token *neighbour) {
    return token->kind == TOKEN_INTEGER && token->text[0] != '0' &&
           !token_is(neighbour, "<< >> & %");
}

static bool is_nan(const Token *token) {
    return token_is(token, "(") && token_is(token + 1, "__builtin_nanf");
}

static Status check_operators(Tokens tokens) {
    for (int i = 1; i + 1 < tokens.count; i++) {
        const Token *token = &tokens.token[i];
        if (token_is(token, "^")) {
            bool base = is_decimal_operand(token - 1, token - 2);
            bool exponent = is_decimal_operand(token + 1, token + 2);
            if ((base && exponent) || (base && token_is(token - 1, "2 10")) ||
                (exponent && token_is(token + 1, "2 3")))
                return BAD_INPUT(token->location,
                                 "'^' is an exclusive or, and not a power; write pow(a, b), or "
                                 "write the number in hexadecimal if bits are meant");
        }
        if (token_is(token, "== !=") &&
            (is_nan(token + 1) || is_nan(&tokens.token[token[-1].partner])))
            return BAD_INPUT(token->location,
                             "nothing is equal to NAN, not even NAN; write isnan(value)");
    }
    return STATUS_OK;
}

static bool computes_indices(Tokens tokens) {
    for (int i = 0; i < tokens.count; i++) {
        const Token *token = tokens.token;
        if (!token_is(&token[i], "[") || starts_with(token[i - 1].text, "nestor_"))
            continue;
        for (int inner = i; inner < token[i].partner; inner++)
            if (token[inner].kind == TOKEN_NAME)
                return true;
    }
    return false;
}

/* In expanded_unit.c, floor() and the like expand to casts, and so count too. */
static bool converts_to_int(Tokens tokens) {
    for (const Token *token = tokens.token; token < tokens.token + tokens.count; token++)
        if (token_is(token, "lround llround lrint llrint") ||
            (token_is(token,
                      "int long short char unsigned size_t int32_t int64_t uint32_t uint64_t") &&
             token_is(token + 1, ")")))
            return true;
    return false;
}

#define BIT(ID) (UINT64_C(1) << NESTOR_##ID)

/* The families that the model's words can make. The kernels make normals of their own. */
static Families find_families(Tokens tokens) {
    static const struct {
        const char *words;
        Families families;
    } makers[] = {
#define PLAIN(ID, name, ...) {"nestor_distribution_" #name, {BIT(ID), 0}},
#define LIMITED(ID, name, ...) {"nestor_limitable_" #name, {BIT(ID), BIT(ID)}},
        NESTOR_FAMILIES(PLAIN)
            NESTOR_FAMILIES_WITH_TAILS(LIMITED){"NESTOR_CENSORED", {BIT(CENSORED), 0}},
        {"NESTOR_TRUNCATED", {BIT(TRUNCATED), 0}},
        {"nestor_draw_exits", {BIT(BINOMIAL) | BIT(EXITS), 0}},
        {"nestor_draw_categorical", {BIT(UNIFORM) | BIT(WEIGHTS), 0}},
        {"nestor_sample_categorical", {BIT(CATEGORY) | BIT(WEIGHTS), 0}},
        {"nestor_sample_multinomial", {BIT(BINOMIAL) | BIT(WEIGHTS), 0}},
        {"nestor_sample_dirichlet", {BIT(SHARE) | BIT(ALPHAS), 0}},
        {"nestor_sample_multi_normal", {BIT(COVARIANCE), 0}}};
    Families found = {BIT(NORMAL), 0};
    for (const Token *token = tokens.token; token < tokens.token + tokens.count; token++)
        for (size_t i = 0; i < sizeof makers / sizeof *makers; i++)
            if (token_is(token, makers[i].words)) {
                found.used |= makers[i].families.used;
                found.limited |= makers[i].families.limited;
            }
    return found;
}

/* Gives a unit's tokens after preprocessing, and its make rule. The macros in expanded_unit.c could
 * clash with a correct model, so a preprocessor error only leaves the results empty. */
static Status preprocess(Arena *arena, const Recipe *recipe, BuildFolders folders, const char *unit,
                         Tokens *tokens, Bytes *rule) {
    const char *path = arena_printf(arena, "%s/%s", folders.sources, unit);
    const char *expanded = arena_printf(arena, "%s.i", path);
    const char *rule_path = arena_printf(arena, "%s.d", path);
    Bytes output;
    TRY(compiler_run(arena, folders, recipe->flags,
                     (const char *const[]){"-E", "-MD", "-MT", "model", "-MF", rule_path, "-o",
                                           expanded, path, NULL},
                     &output));
    Bytes text = *rule = bytes_of("");
    file_read(arena, expanded, MAX_UNIT_BYTES, &text);
    file_read(arena, rule_path, MAX_UNIT_BYTES, rule);
    *tokens = tokens_read(arena, text, folders.sources);
    return STATUS_OK;
}

static Status check_rewritten(Arena *arena, BuildFolders folders, Bytes text,
                              const char *const *flags, WarningsKind kind) {
    const char *path = arena_printf(arena, "%s/rewritten.c", folders.sources);
    if (!file_write(path, text))
        return FAILED(NOWHERE, "cannot write to %s: %s; set TMPDIR", folders.sources,
                      strerror(errno));
    const char *const arguments[] = {"-S", "-o", arena_printf(arena, "%s.s", path), path, NULL};
    Bytes output;
    TRY(compiler_run(arena, folders, flags, arguments, &output));
    return warnings_check(arena, output, folders.sources, kind);
}

static const char *const type_check_flags[] = {"-fsyntax-only",
                                               "-O1",
                                               "-Wconversion",
                                               "-Wno-sign-conversion",
                                               "-fno-diagnostics-show-caret",
                                               NULL};

static Status compile(Arena *arena, const Recipe *recipe, BuildFolders folders, Build *build) {
    Bytes output;
    Tokens tokens;
    Status status = compiler_build(arena, recipe, folders, NULL, build, &output);
    if (status == STATUS_BAD_INPUT)
        TRY(warnings_check(arena, output, folders.sources, WARNINGS_OF_FAILURE));
    TRY(status);
    TRY(warnings_check(arena, output, folders.sources, WARNINGS_OF_SOURCE));
    Bytes rule;
    TRY(preprocess(arena, recipe, folders, "src/model/expanded_unit.c", &tokens, &rule));
    build->system_headers = headers_in_rule(arena, rule, folders.sources, folders.model);
    build->computes_indices = computes_indices(tokens);
    build->converts_to_int = converts_to_int(tokens);
    build->families = find_families(tokens);
    build->initial_reads_f = rewrite_block_reads_f(tokens, "nestor_initial");
    build->boundary_reads_f = rewrite_block_reads_f(tokens, "nestor_boundary");
    TRY(check_calls(tokens, symbols_imported(arena, build->library)));
    TRY(check_operators(tokens));
    TRY(check_rewritten(arena, folders, rewrite_for_types(arena, tokens), type_check_flags,
                        WARNINGS_OF_TYPES));
    if (rewrite_for_flow(arena, tokens).size == 0)
        return STATUS_OK;
    TRY(preprocess(arena, recipe, folders, recipe->unit, &tokens, &rule));
    return check_rewritten(arena, folders, rewrite_for_flow(arena, tokens), recipe->flags,
                           WARNINGS_OF_FLOW);
}

Recipe mistakes_recipe(Arena *arena, const ModelSource *source) {
    Recipe recipe =
        compiler_inspection_recipe(arena, source, "src/model/outline_unit.c", warnings_options);
    recipe.compile = compile;
    return recipe;
}
