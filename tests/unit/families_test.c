/* Every row of the table of families, against its arithmetic and the manual. A new row is tested
 * with no change here. */
#include "base/files.h"
#include "kernel/model/unconstrained.h"
#include "model/distribution.h"
#include "support.h"

#include <string.h>

#define DESCRIPTION(ID, name, arity, arguments, requirement, ...)                                  \
    {#name, arity, arguments, requirement},

static const struct {
    const char *name;
    int arity;
    const char *arguments, *requirement;
} rows[] = {NESTOR_FAMILIES(DESCRIPTION)};

typedef void (*Property)(NestorDistribution, NestorTraits, const char *text);

/* Checks a property of every family, at each valid choice of its arguments from a few numbers. */
static void for_all(bool degenerate, Property check) {
    static const double numbers[] = {-1.5, 0, 0.7, 1, 3};
    enum { NUMBERS = sizeof numbers / sizeof *numbers };
    Arena arena = {0};
    for (NestorFamily family = 0; family < NESTOR_FAMILY_COUNT; family++) {
        int checked = 0;
        for (int choice = 0; choice < pow(NUMBERS, rows[family].arity); choice++) {
            double argument[3] = {0};
            for (int i = 0, rest = choice; i < rows[family].arity; i++, rest /= NUMBERS)
                argument[i] = numbers[rest % NUMBERS];
            NestorDistribution distribution =
                nestor_distribution(family, argument[0], argument[1], argument[2]);
            NestorTraits traits = nestor_traits(distribution);
            if (!traits.valid || traits.degenerate != degenerate)
                continue;
            check(distribution, traits, distribution_text(&arena, distribution));
            checked++;
        }
        cr_expect(degenerate || checked > 0, "%s is never valid", rows[family].name);
    }
    arena_release(&arena);
}

static void check_draws(NestorDistribution distribution, NestorTraits traits, const char *text) {
    enum { DRAWS = 500 };
    NestorStream stream = {.key0 = 16};
    int inside = 0;
    int whole = 0;
    for (int i = 0; i < DRAWS; i++) {
        double x = nestor_random(&stream, distribution);
        inside += x >= traits.support.low && x <= traits.support.high &&
                  isfinite(nestor_log_density(distribution, x));
        whole += x == floor(x);
    }
    cr_expect_eq(inside, DRAWS, "%s leaves its support", text);
    cr_expect_eq(whole == DRAWS, traits.support.discrete, "%s drew %d whole numbers", text, whole);
}

Test(families, draws_lie_in_the_support_and_are_whole_only_if_discrete) {
    for_all(false, check_draws);
}

/* nk_constrain maps to the reals, to the positive reals or to an interval, and to nothing else. */
static void check_support(NestorDistribution distribution, NestorTraits traits, const char *text) {
    NestorSupport support = traits.support;
    cr_expect(support.has_low == nestor_finite(support.low) &&
                  support.has_high == nestor_finite(support.high),
              "%s", text);
    cr_expect(support.has_low ? support.has_high || support.low == 0
                              : !support.has_high && !support.discrete,
              "%s", text);
    if (support.periodic) {
        EXPECT_NEAR(nestor_log_density(distribution, support.low + 1),
                    nestor_log_density(distribution, support.high + 1), 1e-14);
        return;
    }
    if (support.has_low)
        cr_expect_eq(nestor_log_density(distribution, support.low - 1), -INFINITY, "%s", text);
    if (support.has_high)
        cr_expect_eq(nestor_log_density(distribution, support.high + 1), -INFINITY, "%s", text);
    if (support.discrete)
        cr_expect_eq(nestor_log_density(distribution, support.low + 0.5), -INFINITY, "%s", text);
}

Test(families, the_support_has_a_transform_and_no_mass_lies_outside_it) {
    for_all(false, check_support);
}

/* The midpoint rule, after a substitution that covers heavy tails and unbounded densities. */
static double integral(NestorDistribution distribution, NestorSupport support) {
    enum { NODES = 1 << 15 };
    const double step = 60.0 / NODES;
    double sum = 0;
    for (int node = -NODES / 2; node < NODES / 2; node++) {
        double u = (node + 0.5) * step;
        double width = support.high - support.low;
        double x = support.has_high  ? support.low + width / (1 + exp(-u))
                   : support.has_low ? exp(u)
                                     : sinh(u);
        double dx_du = support.has_high ? width / (2 + 2 * cosh(u)) : support.has_low ? x : cosh(u);
        sum += exp(nestor_log_density(distribution, x)) * dx_du * step;
    }
    return sum;
}

static void check_mass(NestorDistribution distribution, NestorTraits traits, const char *text) {
    NestorSupport support = traits.support;
    double mass = support.discrete ? 0 : integral(distribution, support);
    for (int k = (int)fmax(support.low, 0); support.discrete && k <= fmin(support.high, 1000); k++)
        mass += exp(nestor_log_density(distribution, k));
    cr_expect(fabs(mass - 1) < (support.discrete ? 1e-9 : 1e-4), "%s has mass %.12g", text, mass);
}

Test(families, each_density_sums_or_integrates_to_one) {
    for_all(false, check_mass);
}

static void check_point(NestorDistribution distribution, NestorTraits traits, const char *text) {
    NestorStream stream = {.key0 = 17};
    double point = traits.point;
    cr_expect(fabs(nestor_random(&stream, distribution) - point) <= 1e-15 * fabs(point), "%s",
              text);
    cr_expect(fabs(nestor_log_density(distribution, point)) < 1e-12, "%s", text);
    /* Symbolic execution can follow no other point. */
    cr_expect(traits.support.discrete || distribution.family == NESTOR_LOGNORMAL || point == 0 ||
                  point == distribution.a || point == distribution.b || point == distribution.c,
              "%s", text);
}

Test(families, a_degenerate_distribution_has_all_its_mass_at_its_point) {
    for_all(true, check_point);
}

Test(families, the_manual_has_each_row_and_no_other) {
    Arena arena = {0};
    Bytes page;
    cr_assert(file_read(&arena, TEST_MODELS "/../../docs/models.md", 1 << 20, &page));
    char *table = strstr(arena_printf(&arena, "%.*s", (int)page.size, page.data),
                         "| distribution | needs | support |");
    cr_assert(table && strstr(table, "\n\n"));
    *strstr(table, "\n\n") = '\0';
    for (NestorFamily family = 0; family < NESTOR_FAMILY_COUNT; family++) {
        NestorSupport support = nestor_traits(nestor_distribution(family, 0, 0, 0)).support;
        const char *kind = support.discrete   ? (support.has_high ? "bounded count" : "count")
                           : support.has_high ? "interval"
                           : support.has_low  ? "non-negative"
                                              : "real";
        const char *line = arena_printf(&arena, "| `%s(%s)` | %s | %s |", rows[family].name,
                                        rows[family].arguments, rows[family].requirement, kind);
        cr_expect(strstr(table, line), "docs/models.md lacks %s", line);
    }
    int lines = 0;
    for (const char *at = strstr(table, "\n| `"); at; at = strstr(at + 1, "\n| `"))
        lines++;
    cr_expect_eq(lines, NESTOR_FAMILY_COUNT);
    arena_release(&arena);
}
