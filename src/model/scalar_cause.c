#include "model/scalar_cause.h"

#include "model/token_edits.h"

#include <string.h>

/* A replacement still depends on its arguments, or a cause that feeds it would become dead code. */
static const char PRELUDE[] =
    "#define NK_REAL(x) _Generic((x), double: (x), default: 1.0)\n"
    "#define NK_SUM(a, b, c, ...) (NK_REAL(a) + NK_REAL(b) + NK_REAL(c))\n"
    "#define NK_CALL(f, ...) _Generic(f(__VA_ARGS__), double: NK_SUM(__VA_ARGS__, 0, 0, 0), "
    "default: f(__VA_ARGS__))\n"
    "#define NK_NORMAL(d) nestor_distribution_normal(NK_SUM((d).a, (d).b, (d).c, 0), 1)\n"
    "#define NK_NOTHING(...) 0\n";

static const char SILENT_CALLS[] = "printf fprintf puts fflush abort exit";
static const char ARRAY_SAMPLERS[] = "nestor_draw_exits nestor_sample_multinomial "
                                     "nestor_sample_dirichlet nestor_sample_multi_normal";
static const char NEVER_SUSPECTS[] =
    "if while for switch return else sizeof case do exp log sin cos sqrt fabs";

/* One trial: the first `kept` suspects stay, and the others are replaced. */
typedef struct {
    int kept;
    int count;        /* of suspects, once the model has been rewritten */
    const char *last; /* describes the last that stays */
    TokenEdits edits;
    int body; /* the opening brace of the function that is being visited */
} Trial;

/* Counts a suspect, and returns whether to replace it. */
static bool replaces(Trial *trial, int index, const char *what) {
    Location at = trial->edits.token[index].location;
    if (++trial->count == trial->kept)
        trial->last = arena_printf(trial->edits.arena, "%s:%d: %s",
                                   strstr(at.file, MODEL_COPY) ? "" : at.file, at.line, what);
    return trial->count > trial->kept;
}

/* Whether the token is a function's name in its definition. */
static bool starts_definition(const Token *token, int index) {
    return token[index].kind == TOKEN_NAME && token_is(&token[index + 1], "(") &&
           token_is(&token[token[index + 1].partner + 1], "{");
}

static bool is_library_function(const TokenEdits *edits, int index) {
    const Token *name = &edits->token[index];
    if (token_is(name, NEVER_SUSPECTS) || token_is(name - 1, ". ->") || *name->text == '_' ||
        starts_with(name->text, "nestor_") || starts_with(name->text, "nk_"))
        return false;
    for (int i = 0; i < edits->count; i = edits->token[i].partner + 1)
        if (edits->token[i].length == name->length &&
            memcmp(edits->token[i].text, name->text, (size_t)name->length) == 0)
            return false;
    return true;
}

static void visit_call(Trial *trial, int name) {
    const TokenEdits *edits = &trial->edits;
    const Token *token = &edits->token[name];
    const char *call = arena_printf(edits->arena, "the call of %.*s", token->length, token->text);
    if (token_is(token, SILENT_CALLS) || token_is(token, ARRAY_SAMPLERS)) {
        if (replaces(trial, name, token_is(token, SILENT_CALLS) ? call : "the distribution"))
            edits->edit[name].replacement = "NK_NOTHING";
    } else if (starts_with(token->text, "nestor_distribution_") ||
               token_is(token, "nestor_with_limits")) {
        if (!replaces(trial, name, "the distribution"))
            return;
        edits_prepend(edits, name, "NK_NORMAL(");
        edits_append(edits, token[1].partner, ")");
    } else if (is_library_function(edits, name) && token[1].partner > name + 2 &&
               replaces(trial, name, call)) {
        edits_prepend(edits, name, "NK_CALL(");
        edits->edit[name + 1].replacement = ",";
    }
}

static void visit_index(Trial *trial, int open) {
    const TokenEdits *edits = &trial->edits;
    int close = edits->token[open].partner;
    bool computed = false;
    for (int i = open + 1; i < close; i++)
        computed |= edits->token[i].kind == TOKEN_NAME;
    if (!computed || !replaces(trial, open, "an array's index"))
        return;
    edits->edit[open].after = arena_printf(edits->arena, "__builtin_constant_p(%s) ? (",
                                           edits_text(edits, open + 1, close - 1));
    edits->edit[close].replacement = ") : 0]";
}

static void visit_expression(Trial *trial, int index) {
    const Token *token = &trial->edits.token[index];
    if (token->kind == TOKEN_NAME && token_is(token + 1, "("))
        visit_call(trial, index);
    else if (token_is(token, "["))
        visit_index(trial, index);
    else if (token_is(token, "&& ||") && replaces(trial, index, "the && or ||"))
        trial->edits.edit[index].replacement = *token->text == '&' ? "!= 0 & 0 !=" : "!= 0 | 0 !=";
}

/* A `for` runs once, and a `while` never repeats. */
static void visit_loop(Trial *trial, int keyword) {
    const Token *token = trial->edits.token;
    if (!token_is(&token[keyword], "for while") || !replaces(trial, keyword, "the loop"))
        return;
    bool is_for = token_is(&token[keyword], "for");
    int close = token[keyword + 1].partner;
    int first = keyword + 1;
    for (first += is_for; is_for && !token_is(&token[first], ";");)
        first = token[first].partner + 1;
    for (int i = first + 1; i < close; i++)
        trial->edits.edit[i] = (Edit){.replacement = ""};
    Arena *arena = trial->edits.arena;
    trial->edits.edit[close].replacement =
        is_for ? arena_printf(arena, "nk_turn_%d < 1; nk_turn_%d++)", keyword, keyword) : "0)";
    edits_append(&trial->edits, trial->body, arena_printf(arena, " int nk_turn_%d = 0;", keyword));
}

/* Visits the tokens of the user's functions. Those named nestor_... only wrap the blocks. */
static void visit_functions(Trial *trial, void (*visit)(Trial *, int)) {
    const Token *token = trial->edits.token;
    for (int name = 0; name < trial->edits.count; name = token[name].partner + 1) {
        if (!starts_definition(token, name) || starts_with(token[name].text, "nestor_"))
            continue;
        trial->body = token[name + 1].partner + 1;
        for (int i = trial->body; i < token[trial->body].partner; i++)
            visit(trial, i);
    }
}

/* Loops come last. While a loop is replaced, an index that follows its counter is a constant, and
 * so is not blamed for the loop's length. */
static Bytes replace_suspects(Arena *arena, Tokens tokens, void *context) {
    Trial *trial = context;
    trial->count = 0;
    trial->edits = edits_begin(arena, tokens);
    visit_functions(trial, visit_expression);
    visit_functions(trial, visit_loop);
    return edits_apply(&trial->edits, PRELUDE, tokens.unit);
}

/* The "library" that it builds is the text of the answer, without the model's path. */
static Status bisect(Arena *arena, const Recipe *recipe, BuildFolders folders, Build *build) {
    Recipe kernels = *(const Recipe *)recipe->rewrite_context;
    Trial trial = {0};
    kernels.rewrite = replace_suspects;
    kernels.rewrite_context = &trial;
    TRY(kernels.compile(arena, &kernels, folders, build));
    const char *cause = "";
    int vectorises = 0;
    int fails = build->vectorised ? trial.count + 1 : 0;
    while (fails - vectorises > 1) {
        trial.kept = (vectorises + fails) / 2;
        TRY(kernels.compile(arena, &kernels, folders, build));
        *(build->vectorised ? &vectorises : &fails) = trial.kept;
        cause = build->vectorised ? cause : trial.last;
    }
    build->library = bytes_of(arena_printf(arena, "%s\n", cause));
    return STATUS_OK;
}

const char *scalar_cause_find(Arena *arena, const Problem *problem, CpuTarget target) {
    /* The trials compile only the kernels that are judged, and watch no block. */
    Model model = *problem->model;
    char *unwatched = arena_printf(arena, "%s", model.watch_shape);
    for (char *flag = strstr(unwatched, " 1\n"); flag; flag = strstr(flag, " 1\n"))
        flag[1] = '0';
    model.watch_shape = unwatched;
    model.may_crash = false;
    Problem judged = *problem;
    judged.model = &model;
    judged.kernels &= problem->kernels & KERNELS_BOOTSTRAP ? KERNELS_BOOTSTRAP
                      : problem->kernels & KERNELS_DESIGN  ? KERNELS_DESIGN
                                                           : ~0U;
    Recipe kernels = kernels_recipe(arena, &judged, target);
    Recipe search = kernels;
    search.shape = arena_printf(arena, "%s#define NK_FINDS_SCALAR_CAUSE\n", kernels.shape);
    search.compile = bisect;
    search.rewrite_context = &kernels;
    Build answer;
    if (cache_build(arena, &search, &answer) != STATUS_OK || answer.library.size < 2)
        return NULL;
    return arena_printf(arena, "%s%.*s", *answer.library.data == ':' ? model.source.path : "",
                        (int)answer.library.size - 1, answer.library.data);
}
