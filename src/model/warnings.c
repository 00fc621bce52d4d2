#include "model/warnings.h"

#include "model/build.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* `pattern` is for fnmatch. A match with no message is harmless. A message that starts with ';' is
 * appended to GCC's own. */
typedef struct {
    const char *pattern, *message;
} Rule;

const char warnings_rand_message[] = "Nestor can neither repeat nor score the C library's random "
                                     "numbers; use sample() or draw(), as in draw(uniform(0, 1))";
static const char ABS_MESSAGE[] = "abs() drops the fraction of a real number; write fabs()";

const char *const warnings_options[] = {
    "-Wuninitialized", "-Wmaybe-uninitialized", "-Winit-self", "-Warray-bounds",
    "-Wframe-larger-than=1048576", "-Wparentheses", "-Wmisleading-indentation", "-Wempty-body",
    "-Wunused-value", "-Wsequence-point", "-Wbool-compare", "-Wsizeof-pointer-div",
    "-Wmemset-elt-size", "-Wabsolute-value",
    /* outline_unit.c says why NaN is assumed away. */
    "-ffinite-math-only", NULL};

static const char LIMITS_MESSAGE[] = "censored and truncated take a distribution and two limits, "
                                     "as in truncated(normal(0, 1), 0, INFINITY)";

static const char PAST_THE_END[] = "; the indices of an array of n run from 0 to n - 1";

#define UNSET_RULE                                                                                 \
    { "* used uninitialized*", "; give it a value where it is declared" }

/* Errors on which GCC's own words would mislead. */
static const Rule error_rules[] = {
    {"implicit declaration of function '@(?(s)rand?(om)|rand_r|?rand48)'*", warnings_rand_message},
    {"'@(d[xyz]|dxx|dyy|dzz|laplacian)' undeclared*",
     "; in a PDE, RATE is given dx, dy, dz, dxx, dyy, dzz and laplacian, FLUX the first three, and "
     "INITIAL and BOUNDARY no derivative"},
    {"'dt' undeclared*", "there is no dt here; TRANSITION has it, as the length of its step"},
    {"'@(inf|Inf|INF|infinity)' undeclared*", "in a model, infinity is written INFINITY"},
    {"'nestor_randomness_belongs_in_a_block' undeclared*",
     "`sample`, `draw` and `factor` belong in INITIAL, TRANSITION or OBSERVE, and not in IMPULSE, "
     "RATE, REWARD, DONE, DERIVE or a helper function"},
    {"implicit declaration of function 'nestor_limitable_*",
     "this cannot be censored or truncated; give one distribution of the manual's table, other "
     "than von_mises, bernoulli, beta_binomial and those that take arrays"},
    {"* argument* 'nestor_@(sample|draw)_categorical'*",
     "write categorical(count, weights), with an array of doubles for the weights"},
    {"* argument* 'nestor_sample_@(multinomial|dirichlet|multi_normal)'*",
     "these are for a whole array field, and take arrays of doubles: multinomial(n, weights), "
     "dirichlet(alphas) and multi_normal(mean, covariance)"},
    {"* argument* 'nestor_draw_scalar'*",
     "`draw` gives one number; `sample` an array field instead"},
    {"too * arguments to function 'nestor_limitable_*",
     "the distribution inside has the wrong number of arguments"},
    {"macro ?nestor_distribution_@(censored|truncated)? *", LIMITS_MESSAGE},
    {"implicit declaration of function 'nestor_distribution_@(censor|trunc)*", LIMITS_MESSAGE},
    {"passing argument 2 of 'n@(k_stub|estor)_sample*' from incompatible pointer type*",
     "this distribution gives one number; sample each element of an array in turn, as in y->v[0]"},
    {"call to 'nk_limits_out_of_order' *", "the limits are in the wrong order, or equal; write the "
                                           "low one first, and INFINITY or -INFINITY for none"},
    {"call to 'nk_array_of_wrong_size' *",
     "this distribution's array has the wrong size; it needs a weight, an alpha or a row of the "
     "covariance for each element or category"},
    {"invalid operands to binary ^ *", "'^' is not a power; write pow(a, b)"},
    {"using integer absolute value function *", ABS_MESSAGE},
    {NULL, NULL}};

static const Rule flow_rules[] = {UNSET_RULE, {NULL, NULL}};

static const Rule source_rules[] = {
    UNSET_RULE,
    {"array subscript * array bounds of *", PAST_THE_END},
    {"iteration * invokes undefined behavior",
     "this loop runs past the end of an array, or its counter overflows"},
    {"*forming offset * is out of the bounds *", PAST_THE_END},
    {"excess elements in *", "; there are more values than the array holds"},
    {"the frame size of *", "the local arrays of this function take over 1 MB, which would "
                            "overflow the stack; make them smaller, or a table `static const`"},
    {"*assignment used as truth value", "'=' in a condition assigns; write '==' to compare, or put "
                                        "the assignment in parentheses of its own"},
    {"comparisons like 'X<=Y<=Z'*", "'a < b < c' compares c with 0 or 1; write 'a < b && b < c'"},
    {"*comparison in operand of '[=!]='",
     "this compares the result of a comparison; write 'a == b && b == c', or add parentheses"},
    {"comparison of constant * with boolean expression *", "; compare the value itself"},
    {"this '*' clause does not guard...",
     "this governs only one statement, though the next is indented as if it governed that too; add "
     "braces, or correct the indentation"},
    {"*empty body in an '*' statement",
     "the ';' here is the whole body of this 'if' or 'else'; remove it"},
    {"statement with no effect", "this statement has no effect; to assign, write '=' or '+='"},
    {"*operand of comma expression has no effect",
     "a value beside a comma is thrown away; a decimal number is written with a point, and a "
     "function needs its name"},
    {"value computed is not used",
     "the value of this statement is thrown away; to assign, write '=' or '+='"},
    {"operation on * may be undefined", "; change it in a statement of its own"},
    {"integer overflow in expression *", "; write one of the numbers with a decimal point"},
    {"overflow in conversion from *", "; use a double"},
    {"* shift count *", "; use ldexp(1, n) for a power of 2"},
    {"using integer absolute value function *", ABS_MESSAGE},
    {"'sizeof' on array function parameter *", "; pass the length as well"},
    {"division 'sizeof *' does not compute the number of array elements",
     "; pass the length as well"},
    {"'memset' used with length equal to number of elements *",
     "; give the size in bytes, with sizeof"},
    {"function *return* address of local variable", "; let the caller pass the array"},
    {NULL, NULL}};

static const char DIVISION_MESSAGE[] =
    "a division of integers drops its remainder, so 1/2 is 0; write "
    "1.0/2, or (int)(a/b) if that is meant";
static const char TRUNCATION_MESSAGE[] =
    "a real number loses its fraction in becoming an integer; declare a double, or put (int) "
    "before the value, in parentheses, if that is meant";
static const char WRITE_MESSAGE[] =
    "this changes a global or static variable, which all particles and threads would share; keep "
    "what must be remembered in STATE, and make anything else local";

/* A signed __int128 marks an integer quotient other than 0 (see rewrite_for_types). It may be an
 * intended offset for an index, as in (i - N/2) * dx. */
static const Rule type_rules[] = {{"conversion from '__int128' to '*' may change value", NULL},
                                  {"conversion from '*__int128*' to 'double' *", DIVISION_MESSAGE},
                                  {"conversion from '*__int128*' to 'float' *", DIVISION_MESSAGE},
                                  {"conversion from '*double'* to '*float'*", NULL},
                                  {"conversion from '*double'* to '*double'*", NULL},
                                  {"conversion from 'double' to *", TRUNCATION_MESSAGE},
                                  {"conversion from 'float' to *", TRUNCATION_MESSAGE},
                                  {"conversion from '*' {aka 'double'} to *", TRUNCATION_MESSAGE},
                                  {"assignment of *read-only *", WRITE_MESSAGE},
                                  {"[id][ne]crement of *read-only *", WRITE_MESSAGE},
                                  {NULL, NULL}};

typedef struct {
    Location location;
    const char *text; /* without the option's name */
    bool is_note;
} Diagnostic;

/* Reads FILE:LINE:COLUMN, which ends at `end`. The column may be missing. */
static Location parse_location(const char *start, char *end) {
    int line = 0;
    *end = '\0';
    for (int numbers = 0; numbers < 2; numbers++) {
        char *colon = strrchr(start, ':');
        if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
            break;
        line = (int)strtol(colon + 1, NULL, 10);
        *colon = '\0';
    }
    return (Location){start, line};
}

/* Parses one line of the compiler's output. "inlined from 'f' at FILE:LINE:" becomes a note with no
 * text, which precedes its warning. */
static bool read_diagnostic(char *line, Diagnostic *diagnostic) {
    char *caller = starts_with(line, "    inlined from ") ? strstr(line, "' at ") : NULL;
    if (caller) {
        *diagnostic = (Diagnostic){
            parse_location(caller + strlen("' at "), line + strlen(line) - 1), "", true};
        return true;
    }
    if (fnmatch("*( )*([0-9]) | *", line, FNM_EXTMATCH) == 0)
        return false; /* a quotation of the source */
    static const char *const kinds[] = {": warning: ", ": error: ", ": note: "};
    for (int kind = 0; kind < 3; kind++) {
        char *mark = strstr(line, kinds[kind]);
        if (!mark)
            continue;
        char *option = strstr(mark, " [-W");
        if (option)
            *option = '\0';
        *diagnostic =
            (Diagnostic){parse_location(line, mark), mark + strlen(kinds[kind]), kind == 2};
        return diagnostic->location.line > 0;
    }
    return false;
}

static bool is_in_user_code(const Diagnostic *diagnostic, const char *sources) {
    const char *file = diagnostic->location.file;
    return !build_is_internal_path(sources, file) && !strstr(file, "/include/bits/") &&
           !strstr(file, "-gnu/bits/");
}

/* The diagnostic at `index` if it is in the user's code. For one in an inlined function of
 * Nestor's, the note that gives the user's calling line. Otherwise NULL. */
static const Diagnostic *find_user_diagnostic(const Diagnostic *all, int index,
                                              const char *sources) {
    int first = index;
    while (first > 0 && !*all[first - 1].text)
        first--;
    if (is_in_user_code(&all[index], sources))
        return &all[index];
    for (int i = first; i < index; i++)
        if (is_in_user_code(&all[i], sources))
            return &all[i];
    return NULL;
}

/* Whether a source line literally has `if (...);` or `else;`, as against a macro that expands to
 * nothing. */
static bool shows_empty_body(Arena *arena, Location location) {
    Bytes source = bytes_of("");
    file_read(arena, location.file, INT_MAX, &source);
    const char *line = source.data;
    for (int number = 1; number < location.line && strchr(line, '\n'); number++)
        line = strchr(line, '\n') + 1;
    for (const char *at = line; *at && *at != '\n'; at++) {
        const char *body = starts_with(at, "else") ? at + strlen("else") : NULL;
        if (starts_with(at, "if") && at[2 + strspn(at + 2, " \t")] == '(') {
            body = strchr(at, '(') + 1;
            for (int depth = 1; depth > 0 && *body; body++)
                depth += (*body == '(') - (*body == ')');
        }
        if (body && body[strspn(body, " \t")] == ';')
            return true;
    }
    return false;
}

/* Indentation cannot mislead if the statements share a line with their `if`, and an empty body is
 * no mistake if it comes from a macro. */
static bool is_false_positive(Arena *arena, const Diagnostic *warning) {
    if (strstr(warning->text, "does not guard"))
        return warning[1].location.line == warning->location.line;
    return strstr(warning->text, "empty body") && !shows_empty_body(arena, warning->location);
}

Status warnings_check(Arena *arena, Bytes output, const char *sources, WarningsKind kind) {
    static const Rule *const rules[] = {error_rules, source_rules, type_rules, flow_rules};
    int count = 0;
    for (size_t i = 0; i < output.size; i++)
        count += output.data[i] == '\n';
    Diagnostic *all = ARENA_NEW(arena, Diagnostic, count + 2);
    char *rest = arena_copy(arena, output.data, output.size);
    count = 0;
    for (char *line = strsep(&rest, "\n"); line; line = strsep(&rest, "\n"))
        count += read_diagnostic(line, &all[count]);
    for (int i = 0; i < count; i++) {
        const Rule *rule = rules[kind];
        while (rule->pattern && fnmatch(rule->pattern, all[i].text, FNM_EXTMATCH) != 0)
            rule++;
        if (all[i].is_note || !rule->message)
            continue;
        bool declared = i + 1 < count && strstr(all[i].text, "uninitialized") &&
                        ends_with(all[i + 1].text, "declared here") &&
                        is_in_user_code(&all[i + 1], sources);
        const Diagnostic *at = find_user_diagnostic(all, i, sources);
        at = !at && declared ? &all[i + 1] : at;
        if (!at || is_false_positive(arena, &all[i]))
            continue;
        return BAD_INPUT(at->location, "%.300s%s%s", rule->message[0] == ';' ? all[i].text : "",
                         rule->message,
                         declared ? arena_printf(arena, ", at %s:%d", all[i + 1].location.file,
                                                 all[i + 1].location.line)
                                  : "");
    }
    return STATUS_OK;
}
