#include "model/distribution.h"

#include "base/arithmetic.h"
#include "base/sorting.h"
#include "base/text.h"
#include "kernel/model/unconstrained.h"
#include "model/array_prior.h"

#include <fnmatch.h>
#include <string.h>

#define DESCRIPTION(ID, name, arity, arguments, requirement, ...)                                  \
    [NESTOR_##ID] = {#name, arity, arguments, requirement},

/* The rows after the families are only for messages, and cannot be parsed. */
static const struct {
    const char *name;
    int arity;
    const char *arguments, *requirement;
} families[] = {NESTOR_SCORED_FAMILIES(DESCRIPTION) NESTOR_REQUIREMENTS(DESCRIPTION)};

static const char *limits_name(NestorDistribution distribution) {
    return distribution.family == NESTOR_CENSORED ? "censored" : "truncated";
}

const char *distribution_text(Arena *arena, NestorDistribution distribution) {
    NestorFamily family = nestor_base(distribution).family;
    if (family == NESTOR_CATEGORY || family == NESTOR_SHARE)
        return family == NESTOR_SHARE ? "dirichlet(...)" : "categorical(...)";
    const char *text =
        arena_printf(arena, "%s(%s", families[family].name, text_of_number(distribution.a).text);
    for (int i = 1; i < families[family].arity; i++)
        text = arena_printf(arena, "%s, %s", text,
                            text_of_number(i == 1 ? distribution.b : distribution.c).text);
    if (!nestor_has_limits(distribution))
        return arena_printf(arena, "%s)", text);
    return arena_printf(arena, "%s(%s), %s, %s)", limits_name(distribution), text,
                        text_of_number(distribution.low).text,
                        text_of_number(distribution.high).text);
}

const char *distribution_requirement(Arena *arena, NestorDistribution distribution) {
    NestorDistribution base = nestor_base(distribution);
    if (nestor_has_limits(distribution) && nestor_distribution_valid(base))
        return arena_printf(
            arena, "%s(distribution, low, high) needs low < high%s", limits_name(distribution),
            distribution.family == NESTOR_TRUNCATED ? ", and some probability between them" : "");
    return arena_printf(arena, "%s(%s) needs finite arguments with %s", families[base.family].name,
                        families[base.family].arguments, families[base.family].requirement);
}

const char *distribution_broken_rule(NestorDistribution distribution) {
    if (nestor_has_limits(distribution) && distribution.low >= distribution.high)
        return "its low limit below its high one";
    bool of_array = distribution.family == NESTOR_WEIGHTS || distribution.family == NESTOR_ALPHAS ||
                    distribution.family == NESTOR_COVARIANCE;
    return of_array ? families[distribution.family].requirement : NULL;
}

#define NAME(ID, name, ...) [NESTOR_##ID] = #name,
static const Names family_names = {NESTOR_FAMILY_COUNT,
                                   (const char *const[]){NESTOR_FAMILIES(NAME)}};

bool distribution_is_named(const char *text) {
    SCOPED_ARENA(arena);
    const char *name = arena_copy(&arena, text, strcspn(text, " ("));
    return names_find(family_names, name) >= 0 || strcmp(name, "truncated") == 0 ||
           array_prior_is_named(text);
}

enum { MAX_ARGUMENTS = 3 };

/* The parts of "name(a, b, c)". `count` may be more than the arguments that are kept. */
typedef struct {
    const char *text, *name, *argument[MAX_ARGUMENTS];
    int count;
    Location location;
} Form;

static const char *trimmed(Arena *arena, const char *first, const char *end) {
    first += strspn(first, " ");
    while (end > first && end[-1] == ' ')
        end--;
    return arena_copy(arena, first, (size_t)(end - first));
}

static Status split_form(Arena *arena, const char *text, Location location, Form *form) {
    const char *open = strchr(text, '(');
    const char *close = open ? strrchr(open, ')') : NULL;
    if (!close || close[1 + strspn(close + 1, " \n")])
        return BAD_INPUT(location,
                         "'%s' is not a distribution; write one like normal(0, 1). "
                         "A known value goes under `parameters`",
                         text);
    *form = (Form){text, trimmed(arena, text, open), .location = location};
    int depth = 0;
    for (const char *first = open + 1, *at = first; at <= close; at++) {
        if (at == close || (*at == ',' && depth == 0)) {
            if (form->count++ < MAX_ARGUMENTS)
                form->argument[form->count - 1] = trimmed(arena, first, at);
            first = at + 1;
        }
        depth += (*at == '(') - (*at == ')');
    }
    return STATUS_OK;
}

static Status require_valid(Arena *arena, const Form *form, NestorDistribution distribution) {
    if (nestor_distribution_valid(distribution))
        return STATUS_OK;
    return BAD_INPUT(form->location, "the prior %s is impossible: %s", form->text,
                     distribution_requirement(arena, distribution));
}

static Status read_family(Arena *arena, const Form *form, NestorDistribution *distribution) {
    int family = names_find(family_names, form->name);
    if (strcmp(form->name, "censored") == 0)
        return BAD_INPUT(form->location,
                         "a prior cannot be censored, since that puts a point mass on each "
                         "limit; write truncated(...) to keep a parameter between them");
    if (array_prior_is_named(form->name))
        return BAD_INPUT(form->location,
                         "%s must be the whole prior of a field, and not an item of a list or a "
                         "part of another distribution",
                         form->name);
    if (family < 0 && strncmp(form->name, "trunc", 5) == 0)
        return BAD_INPUT(
            form->location,
            "there is no distribution '%s'; write it as in truncated(normal(0, 1), 0, inf)",
            form->name);
    if (family < 0)
        return BAD_INPUT(form->location, "there is no distribution '%s'; %s", form->name,
                         names_suggest(arena, family_names, form->name));
    double argument[MAX_ARGUMENTS] = {0};
    for (int i = 0; i < form->count && i < MAX_ARGUMENTS; i++)
        if (!arithmetic_evaluate(form->argument[i], &argument[i]))
            return BAD_INPUT(form->location,
                             "in %s, '%s' is not a number; write %s(%s) with finite numbers, "
                             "which may use + - * / ^, pi, log(x), exp(x) and sqrt(x)",
                             form->text, form->argument[i], form->name, families[family].arguments);
    if (form->count != families[family].arity)
        return BAD_INPUT(form->location, "%s has %d argument%s; write %s(%s)", form->text,
                         form->count, form->count == 1 ? "" : "s", form->name,
                         families[family].arguments);
    *distribution =
        nestor_distribution((NestorFamily)family, argument[0], argument[1], argument[2]);
    return require_valid(arena, form, *distribution);
}

static bool read_limit(const char *text, double *limit) {
    *limit = text[0] == '-' ? -INFINITY : INFINITY;
    return fnmatch("?([+-])?(.)inf?(inity)", text, FNM_EXTMATCH | FNM_CASEFOLD) == 0 ||
           arithmetic_evaluate(text, limit);
}

/* The samplers move a parameter in its unconstrained coordinate, which measures from the limits. It
 * has no digits left for a mass that lies very far from them, or closer than a double can. */
static bool is_resolved(NestorDistribution prior) {
    double spread = nestor_truncated_quantile(prior, 0.75) - nestor_truncated_quantile(prior, 0.25);
    bool resolved = isfinite(prior.log_mass);
    for (int i = 0; i <= 4; i++) {
        double value = nestor_truncated_quantile(prior, 0.001 + 0.998 * i / 4);
        double unconstrained = nk_unconstrain(prior, value);
        resolved &= fabs(unconstrained) < 700 && fabs(nk_constrain(prior, unconstrained) - value) <=
                                                     1e-7 * (spread + 1e-6 * fabs(value));
    }
    return resolved;
}

static Status read_truncated(Arena *arena, const Form *form, NestorDistribution *distribution) {
#define HAS_TAILS(ID, ...) [NESTOR_##ID] = true,
    static const bool has_tails[NESTOR_FAMILY_COUNT] = {NESTOR_FAMILIES_WITH_TAILS(HAS_TAILS)};
    double low = 0;
    double high = 0;
    if (form->count != 3 || !read_limit(form->argument[1], &low) ||
        !read_limit(form->argument[2], &high))
        return BAD_INPUT(
            form->location,
            "%s needs a distribution and two limits, as in truncated(normal(0, 1), 0, inf)",
            form->text);
    Form inner;
    NestorDistribution base;
    TRY(split_form(arena, form->argument[0], form->location, &inner));
    bool nested = strcmp(inner.name, form->name) == 0;
    TRY(nested ? STATUS_OK : read_family(arena, &inner, &base));
    if (nested || !has_tails[base.family])
        return BAD_INPUT(form->location, "%s cannot be truncated", inner.text);
    *distribution = nestor_with_limits(NESTOR_TRUNCATED, base, low, high);
    TRY(require_valid(arena, form, *distribution));
    NestorTraits traits = nestor_traits(base);
    if (traits.degenerate || (low <= traits.support.low && high >= traits.support.high))
        *distribution = base;
    else if (!is_resolved(*distribution))
        return BAD_INPUT(form->location,
                         "the mass of %s is too far from a limit, or too close to one, to compute "
                         "with; write inf or -inf for a limit that is not meant, or else choose a "
                         "less extreme distribution",
                         form->text);
    return STATUS_OK;
}

Status distribution_parse(Arena *arena, const char *text, Location location,
                          NestorDistribution *distribution) {
    Form form;
    TRY(split_form(arena, text, location, &form));
    return strcmp(form.name, "truncated") == 0 ? read_truncated(arena, &form, distribution)
                                               : read_family(arena, &form, distribution);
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
