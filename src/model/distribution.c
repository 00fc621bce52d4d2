#include "model/distribution.h"

#include "base/arithmetic.h"
#include "base/sorting.h"
#include "base/text.h"
#include "kernel/model/unconstrained.h"

#include <string.h>

#define DESCRIPTION(ID, name, arity, arguments, requirement, ...)                                  \
    [NESTOR_##ID] = {#name, arity, arguments, requirement},

/* The last row, for draw_exits, is only for messages, and cannot be parsed. */
static const struct {
    const char *name;
    int arity;
    const char *arguments, *requirement;
} families[] = {NESTOR_FAMILIES(DESCRIPTION) NESTOR_EXITS_ROW(DESCRIPTION)};

const char *distribution_text(Arena *arena, NestorDistribution distribution) {
    const char *text = arena_printf(arena, "%s(%s", families[distribution.family].name,
                                    text_of_number(distribution.a).text);
    for (int i = 1; i < families[distribution.family].arity; i++)
        text = arena_printf(arena, "%s, %s", text,
                            text_of_number(i == 1 ? distribution.b : distribution.c).text);
    return arena_printf(arena, "%s)", text);
}

const char *distribution_requirement(Arena *arena, NestorFamily family) {
    return arena_printf(arena, "%s(%s) needs finite arguments with %s", families[family].name,
                        families[family].arguments, families[family].requirement);
}

#define NAME(ID, name, ...) [NESTOR_##ID] = #name,
static const Names family_names = {NESTOR_FAMILY_COUNT,
                                   (const char *const[]){NESTOR_FAMILIES(NAME)}};

static const char *before_parenthesis(Arena *arena, const char *text) {
    size_t length = strcspn(text += strspn(text, " "), "(");
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return arena_copy(arena, text, length);
}

bool distribution_is_named(const char *text) {
    SCOPED_ARENA(arena);
    return names_find(family_names, arena_copy(&arena, text, strcspn(text, " ("))) >= 0;
}

Status distribution_parse(Arena *arena, const char *text, Location location,
                          NestorDistribution *distribution) {
    char *rest = strchr(arena_printf(arena, "%s", text), '(');
    char *close = rest ? strrchr(rest, ')') : NULL;
    if (!close || close[1 + strspn(close + 1, " \n")])
        return BAD_INPUT(location,
                         "'%s' is not a distribution; write one like normal(0, 1). "
                         "A known value goes under `parameters`",
                         text);

    *rest++ = *close = '\0';
    const char *name = before_parenthesis(arena, text);
    int found = names_find(family_names, name);
    if (found < 0)
        return BAD_INPUT(location, "there is no distribution '%s'; %s", name,
                         names_suggest(arena, family_names, name));
    NestorFamily family = (NestorFamily)found;

    double argument[3] = {0};
    int count = 0;
    for (char *word = strsep(&rest, ","); word; word = strsep(&rest, ","), count++)
        if (count < 3 && !arithmetic_evaluate(word, &argument[count]))
            return BAD_INPUT(location,
                             "in %s, '%s' is not a number; write %s(%s) with finite numbers, "
                             "which may use + - * / ^, pi, log(x), exp(x) and sqrt(x)",
                             text, word + strspn(word, " "), name, families[family].arguments);
    if (count != families[family].arity)
        return BAD_INPUT(location, "%s has %d argument%s; write %s(%s)", text, count,
                         count == 1 ? "" : "s", name, families[family].arguments);
    *distribution = nestor_distribution(family, argument[0], argument[1], argument[2]);
    if (!nestor_distribution_valid(*distribution))
        return BAD_INPUT(location, "the prior %s is impossible: %s", text,
                         distribution_requirement(arena, family));
    return STATUS_OK;
}

bool distribution_is_degenerate(NestorDistribution distribution, double *value) {
    *value = nestor_traits(distribution).point;
    return nestor_traits(distribution).degenerate;
}

/* The trapezoid rule for u in [-16, 16), where the unconstrained value is median + iqr sinh(u), to
 * cover heavy tails. The quantiles come from fixed draws. A mass other than 1 shows a failure. */
double distribution_unconstrained_entropy(NestorDistribution prior) {
    enum { DRAWS = 101, NODES = 1 << 15 };
    double draws[DRAWS];
    NestorStream stream = {0};
    for (int i = 0; i < DRAWS; i++)
        draws[i] = nk_draw_unconstrained(prior, &stream);
    sort_doubles(draws, DRAWS);
    double iqr = draws[3 * DRAWS / 4] - draws[DRAWS / 4];
    double step = 32.0 / NODES;
    double mass = 0;
    double entropy = 0;
    for (int node = -NODES / 2; node < NODES / 2; node++) {
        double unconstrained = draws[DRAWS / 2] + iqr * sinh(node * step);
        double log_density = nk_log_prior(prior, unconstrained, nk_constrain(prior, unconstrained));
        double weight = exp(log_density) * iqr * cosh(node * step) * step;
        if (weight > 0) {
            mass += weight;
            entropy -= weight * log_density;
        }
    }
    return fabs(mass - 1) < 1e-3 ? entropy / mass : NAN;
}
