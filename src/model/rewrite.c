#include "model/rewrite.h"

#include "model/token_edits.h"

#include <string.h>

/* NK_KNOWN holds only if the condition is a compile-time constant, and is true. NK_INTEGER leaves
 * out long long, which is the type that expanded_unit.c gives to floor() and the like. */
static const char PRELUDE[] =
    "extern int nk_unknown;\n"
    "#define NK_KNOWN(condition) __builtin_constant_p((condition) ? 0 : nk_unknown)\n"
    "#define NK_INTEGER(value) _Generic(value, int: 1, unsigned: 1, long: 1, unsigned long: 1, "
    "default: 0)\n"
    "#define NK_QUOTIENT(a, b, mark, original) __builtin_choose_expr(NK_INTEGER((a) / (b)) && "
    "(NK_KNOWN((a) / (b) * (b) != (a)) || (NK_KNOWN((a) == 1) && !NK_KNOWN((a) / (b) * (b) == "
    "1))), "
    "__builtin_choose_expr(NK_KNOWN((a) / (b) != 0), ((__int128)mark << 8) + 1, ((unsigned "
    "__int128)mark << 8) + 1), original)\n";

static bool is_operand(const Token *token) {
    return token->kind == TOKEN_PUNCTUATOR ? token_is(token, ". ->")
                                           : !token_is(token, "return case else do");
}

static bool ends_cast(const Token *token) {
    return token_is(token, ")") && token_is(token - 1, "double float int long unsigned");
}

/* The first token of the chain of products and quotients that ends just before `slash`. */
static int dividend_start(const Token *token, int slash) {
    int first = slash;
    for (;;) {
        const Token *before = &token[first - 1];
        bool is_sign =
            token_is(before, "+ -") && (token_is(before - 1, "* / %") || ends_cast(before - 1));
        if (token_is(before, ") ]"))
            first = before->partner;
        else if (is_operand(before) || token_is(before, "* / %") || is_sign)
            first--;
        else
            return first;
    }
}

static int divisor_end(const Token *token, int slash) {
    int last = slash;
    for (;;) {
        const Token *after = &token[last + 1];
        bool is_prefix = token_is(after, "+ - * ! ~") &&
                         (token_is(&token[last], "/ + - * ! ~") || ends_cast(&token[last]));
        if (token_is(after, "( ["))
            last = after->partner;
        else if (is_operand(after) || is_prefix)
            last++;
        else
            return last;
    }
}

/* Every field is a double, so `->` rules an integer out as surely as a decimal point does. */
static bool may_be_integer(const Token *token, int first, int last) {
    for (int i = first; i <= last; i = token[i].partner + 1)
        if (token[i].kind == TOKEN_REAL || token_is(&token[i], "->"))
            return false;
    return true;
}

/* The huge constant that marks a division would spoil an enum's values, an array's size or index,
 * or a constant integer, where no real number can occur anyway. If one of those starts at `first`,
 * returns its last token, and otherwise `first`. */
static int skip_integer_context(const Token *token, int first) {
    int last = token[first].partner;
    if (token_is(&token[first], "{"))
        return token_is(&token[first - 1], "enum") ||
                       (first > 0 && token_is(&token[first - 2], "enum"))
                   ? last
                   : first;
    int inner = first;
    if (token_is(&token[first], "const") && token_is(&token[first + 1], "int long unsigned size_t"))
        for (inner += 2; !token_is(&token[last + 1], "; )");)
            last = token[last + 1].partner;
    else if (!token_is(&token[first], "["))
        return first;
    for (; inner <= last; inner++)
        if (token[inner].kind == TOKEN_REAL || token_is(&token[inner], "-> int lround"))
            return first;
    return last;
}

/* Wraps each division that may be of integers in NK_QUOTIENT, and returns whether there were any.
 * Each gets a different constant as its mark, so that two cannot cancel. */
static bool mark_divisions(const TokenEdits *rewrite) {
    const Token *token = rewrite->token;
    bool marked = false;
    for (int i = 0; i < rewrite->count; i++) {
        i = skip_integer_context(token, i);
        if (!token_is(&token[i], "/"))
            continue;
        int first = dividend_start(token, i);
        int last = divisor_end(token, i);
        if (first == i || last == i || token_is(&token[first - 1], "} ++ --") ||
            token_is(&token[last + 1], "{ ++ --") || !may_be_integer(token, first, last))
            continue;
        unsigned long long mark = (unsigned long long)i * 0x9E3779B97F4A7C15U >> 2 | 1ULL << 61;
        const char *prefix =
            arena_printf(rewrite->arena, " NK_QUOTIENT((%s), (%s), %lluULL, (",
                         edits_text(rewrite, first, i - 1), edits_text(rewrite, i + 1, last), mark);
        edits_prepend(rewrite, first, prefix);
        edits_append(rewrite, last, "))");
        marked = true;
    }
    return marked;
}

/* GCC does not warn of a conversion in a comparison or a cast. So `a < b` becomes `a - (b) < 0`,
 * and `(double)(a)` becomes `1.0 * (a)`. */
static void expose_conversions(const TokenEdits *rewrite) {
    const Token *token = rewrite->token;
    Edit *edit = rewrite->edit;
    for (int i = 0; i < rewrite->count; i++) {
        if (token_is(&token[i], "< > <= >= == !=")) {
            int last = i;
            while (!token_is(&token[last + 1], ") ] } ; , ? : && || < > <= >= == != & | ^"))
                last = token[last + 1].partner;
            if (last == i)
                continue;
            edit[i].replacement = " - (";
            edits_append(rewrite, last,
                         arena_printf(rewrite->arena, ") %s0", edits_text(rewrite, i, i)));
        } else if (token_is(&token[i], "double float") && token_is(&token[i - 1], "(") &&
                   token_is(&token[i + 1], ")") && token_is(&token[i + 2], "(") &&
                   !is_operand(&token[i - 2])) {
            edit[i - 1].replacement = edit[i + 1].replacement = " ";
            edit[i].replacement = "1.0 *";
        }
    }
}

static bool declares_variable(const Token *token, int first) {
    int i = first;
    while (!token_is(&token[i], "( = ; { [ typedef"))
        i++;
    return i > first && !token_is(&token[i], "( typedef");
}

static void make_variables_const(const TokenEdits *rewrite) {
    const Token *token = rewrite->token;
    bool starts_declaration = true;
    for (int i = 0; i < rewrite->count; i = token[i].partner + 1) {
        if (starts_declaration && declares_variable(token, i))
            rewrite->edit[i].before = " const ";
        bool is_body = token_is(&token[i], "{") && token_is(&token[i - 1], ")");
        starts_declaration = is_body || token_is(&token[i], ";");
        for (int inner = i; is_body && inner < token[i].partner; inner++)
            if (token_is(&token[inner], "static") && token_is(&token[inner - 1], "{ } ;") &&
                declares_variable(token, inner))
                rewrite->edit[inner].before = " const ";
    }
}

Bytes rewrite_for_types(Arena *arena, Tokens tokens) {
    TokenEdits rewrite = edits_begin(arena, tokens);
    if (mark_divisions(&rewrite))
        expose_conversions(&rewrite);
    make_variables_const(&rewrite);
    return edits_apply(&rewrite, PRELUDE, tokens.unit);
}

/* The index of the '=' in the only assignment to the variable that is declared at `name`. Returns 0
 * if there are others, or if the assignment is always made, as a statement of the scope itself or
 * at the start of a `for`. */
static int only_assignment(const Token *token, int name, int scope_end) {
    int found = 0;
    int depth = 0;
    for (int i = name + 1; i < scope_end; i++) {
        depth += token_is(&token[i], "{") - token_is(&token[i], "}");
        if (token[i].length != token[name].length ||
            memcmp(token[i].text, token[name].text, (size_t)token[i].length) != 0 ||
            !token_is(&token[i + 1], "=") || token_is(&token[i - 1], ". ->"))
            continue;
        if (found || token_is(&token[i - 1], "(") ||
            (depth == 0 && token_is(&token[i - 1], "; } , =")))
            return 0;
        found = i + 1;
    }
    return found;
}

/* Handles the variables that are declared directly within the braces at `open`. Returns whether it
 * hid any value. */
static bool hide_single_assignments(const TokenEdits *rewrite, int open) {
    const Token *token = rewrite->token;
    bool hidden = false;
    bool declaring = false;
    for (int i = open + 1; i < token[open].partner; i = token[i].partner + 1) {
        declaring = token_is(&token[i], "double float int long unsigned _Bool") ||
                    (declaring && !token_is(&token[i], ";"));
        bool unset = declaring && token[i].kind == TOKEN_NAME && token_is(&token[i + 1], ", ;") &&
                     (token[i - 1].kind == TOKEN_NAME || token_is(&token[i - 1], ","));
        int equals = unset ? only_assignment(token, i, token[open].partner) : 0;
        if (!equals)
            continue;
        int last = equals;
        while (!token_is(&token[last + 1], "; , ) ] }"))
            last = token[last + 1].partner;
        rewrite->edit[equals].after =
            arena_printf(rewrite->arena, " nk_opaque(%d, 0, 0, ", -equals);
        edits_append(rewrite, last, ")");
        hidden = true;
    }
    return hidden;
}

Bytes rewrite_for_flow(Arena *arena, Tokens tokens) {
    TokenEdits rewrite = edits_begin(arena, tokens);
    bool hidden = false;
    for (int i = 0; i < tokens.count; i++)
        if (token_is(&tokens.token[i], "{"))
            hidden |= hide_single_assignments(&rewrite, i);
    return hidden ? edits_apply(&rewrite, "", tokens.unit) : bytes_of("");
}

/* The index of the opening brace of the function `name`, which holds a block's body; or 0. */
static int find_block_brace(Tokens tokens, const char *name) {
    for (int i = 0; i + 1 < tokens.count; i++)
        if (token_is(&tokens.token[i], name) &&
            token_is(&tokens.token[tokens.token[i + 1].partner + 1], "{"))
            return tokens.token[i + 1].partner + 1;
    return 0;
}

static bool is_f(const Token *token) {
    return token_is(token, "f") && !token_is(token - 1, ". ->");
}

/* The index of the operator if `f->name[...]` starts at `first` and is assigned or added to; or
 * 0. */
static int assignment_to_f(const Token *token, int first) {
    if (!token_is(&token[first + 1], "->") || token_is(&token[first - 1], "*"))
        return 0;
    int operator_index = first + 3;
    while (token_is(&token[operator_index], "["))
        operator_index = token[operator_index].partner + 1;
    return token_is(&token[operator_index], "= += -= ++ --") ? operator_index : 0;
}

bool rewrite_block_reads_f(Tokens tokens, const char *function) {
    int open = find_block_brace(tokens, function);
    for (int i = open; open && i < tokens.token[open].partner; i++)
        if (is_f(&tokens.token[i]) && !assignment_to_f(tokens.token, i))
            return true;
    return false;
}

Bytes rewrite_mark_assignments(Arena *arena, Tokens tokens) {
    TokenEdits rewrite = edits_begin(arena, tokens);
    const Token *token = tokens.token;
    const int braces[] = {find_block_brace(tokens, "nk_body_INITIAL"),
                          find_block_brace(tokens, "nk_body_BOUNDARY")};
    for (const int *open = braces; open < braces + 2; open++) {
        for (int i = *open; *open && i < token[*open].partner; i++) {
            int operator_index = is_f(&token[i]) ? assignment_to_f(token, i) : 0;
            if (!operator_index)
                continue;
            rewrite.edit[i].before = "(*nk_marked(f, &";
            rewrite.edit[operator_index].before =
                token_is(&token[operator_index], "=") ? ", NK_ASSIGNED))" : ", NK_ADDED_TO))";
        }
    }
    return edits_apply(&rewrite, "", tokens.unit);
}
