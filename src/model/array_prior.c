#include "model/array_prior.h"

#include "base/arithmetic.h"
#include "base/text.h"
#include "kernel/linalg/small_dense.h"

#include <string.h>

static const Names family_names = {3,
                                   (const char *const[]){[NK_DIRICHLET_PRIOR] = "dirichlet",
                                                         [NK_MULTI_NORMAL_PRIOR] = "multi_normal",
                                                         [NK_CATEGORICAL_PRIOR] = "categorical"}};

static int family_of(const char *text) {
    SCOPED_ARENA(arena);
    return names_find(family_names, arena_copy(&arena, text, strcspn(text, " (")));
}

bool array_prior_is_named(const char *text) {
    return family_of(text) >= 0;
}

/* The numbers between the parentheses, in order. */
typedef struct {
    const char *text;
    Location location;
    int count, before_list; /* all of them, and those before the first '[' */
    double *value;
} Arguments;

static Status read_arguments(Arena *arena, Arguments *arguments) {
    const char *text = arguments->text;
    const char *open = strchr(text, '(');
    const char *close = open ? strrchr(open, ')') : NULL;
    if (!close || close[1 + strspn(close + 1, " \n")])
        return BAD_INPUT(arguments->location,
                         "'%.80s' is not a distribution; inside {...} or [...], put it in quotes",
                         text);
    arguments->value = ARENA_NEW(arena, double, strlen(text));
    arguments->before_list = -1;
    int depth = 0;
    for (const char *first = open + 1, *at = first; at <= close; at++) {
        depth += (*at == '(') - (*at == ')');
        if (at < close && (depth > 0 || !strchr(",[]", *at)))
            continue;
        first += strspn(first, " \n");
        const char *item = arena_copy(arena, first, (size_t)(at - first));
        if (*item && !arithmetic_evaluate(item, &arguments->value[arguments->count++]))
            return BAD_INPUT(arguments->location, "in %.80s, '%.40s' is not a finite number", text,
                             item);
        if (*at == '[' && arguments->before_list < 0)
            arguments->before_list = arguments->count;
        first = at + 1;
    }
    return STATUS_OK;
}

static Status read_dirichlet(Arguments given, ArrayPrior *prior) {
    if (prior->count < 2 || (given.count != prior->count && given.count != 1))
        return BAD_INPUT(given.location,
                         "dirichlet is for an array of shares, with an alpha for each or one for "
                         "all; this field has %d value%s, and %.80s has %d",
                         prior->count, prior->count == 1 ? "" : "s", given.text, given.count);
    for (int i = 0; i < prior->count; i++) {
        prior->base[i] = nestor_distribution_gamma(given.value[i % given.count], 1);
        if (prior->base[i].a <= 0)
            return BAD_INPUT(given.location,
                             "the prior %.80s is impossible: every alpha must be above 0",
                             given.text);
    }
    return STATUS_OK;
}

static Status read_multi_normal(Arguments given, ArrayPrior *prior) {
    int size = prior->count;
    if (given.count != size * (size + 1))
        return BAD_INPUT(given.location,
                         "multi_normal needs a mean of %d values and a covariance of %d rows of "
                         "%d, as in multi_normal([0, 0], [[1, 0.5], [0.5, 1]])",
                         size, size, size);
    double *covariance = given.value + size;
    bool valid = true;
    for (int i = 0; i < size; i++) {
        prior->base[i] = nestor_distribution_normal(0, 1);
        for (int j = 0; j < i; j++)
            valid &= fabs(NK_CELL(covariance, i, size, j) - NK_CELL(covariance, j, size, i)) <=
                     1e-9 * sqrt(NK_CELL(covariance, i, size, i) * NK_CELL(covariance, j, size, j));
    }

    nk_cholesky_semidefinite(covariance, size);
    for (int i = 0; i < size; i++)
        valid &= NK_CELL(covariance, i, size, i) > 0;
    if (!valid)
        return BAD_INPUT(
            given.location,
            "the prior %.80s is impossible: its covariance must be symmetric and positive definite",
            given.text);
    prior->length = given.count;
    prior->table = given.value;
    return STATUS_OK;
}

/* The weights may follow their number, as in a model. */
static Status read_categorical(Arguments given, ArrayPrior *prior) {
    bool counted = given.before_list == 1 && given.value[0] == given.count - 1;
    if (given.before_list > counted)
        return BAD_INPUT(given.location,
                         "%.80s must list its weights, as in categorical(0.2, 0.3, 0.5)",
                         given.text);
    if (given.before_list < 0 && given.count > 2 && given.value[0] == given.count - 1)
        return BAD_INPUT(given.location,
                         "in %.80s the first number could be a count or a weight; put the weights "
                         "in brackets, as in categorical([0.2, 0.3, 0.5])",
                         given.text);
    prior->count = 1;
    prior->base[0] = nestor_distribution_uniform(0, 1);
    prior->length = given.count - counted;
    prior->table = given.value + counted;
    double total = 0;
    for (int i = 0; i < prior->length; i++)
        prior->table[i] = total += prior->table[i] >= 0 ? prior->table[i] : NAN;
    if (!nestor_is_positive(total))
        return BAD_INPUT(
            given.location,
            "the prior %.80s is impossible: its weights must be at least 0, and not all 0",
            given.text);
    for (int i = 0; i < prior->length; i++)
        prior->table[i] /= total;
    return STATUS_OK;
}

Status array_prior_parse(Arena *arena, const char *text, Location location, int elements,
                         ArrayPrior *prior) {
    static Status (*const read[])(Arguments,
                                  ArrayPrior *) = {[NK_DIRICHLET_PRIOR] = read_dirichlet,
                                                   [NK_MULTI_NORMAL_PRIOR] = read_multi_normal,
                                                   [NK_CATEGORICAL_PRIOR] = read_categorical};
    Arguments given = {.text = text, .location = location};
    *prior = (ArrayPrior){.family = (NkArrayFamily)family_of(text),
                          .count = elements,
                          .base = ARENA_NEW(arena, NestorDistribution, elements)};
    TRY(read_arguments(arena, &given));
    return read[prior->family](given, prior);
}

void array_priors_append(Arena *arena, NkArrayPriors *priors, const ArrayPrior *prior, int first) {
    NkArrayPrior *all = ARENA_NEW(arena, NkArrayPrior, priors->count + 1);
    double *table = ARENA_NEW(arena, double, priors->table_length + prior->length);
    for (int i = 0; i < priors->count; i++)
        all[i] = priors->prior[i];
    all[priors->count] =
        (NkArrayPrior){prior->family, first, prior->count, priors->table_length, prior->length};
    nk_copy(table, priors->table, priors->table_length);
    nk_copy(table + priors->table_length, prior->table, prior->length);
    *priors = (NkArrayPriors){priors->count + 1, priors->table_length + prior->length, all, table};
}

int array_priors_find(const NkArrayPriors *priors, int unknown) {
    for (int i = 0; i < priors->count; i++)
        if (unknown >= priors->prior[i].first &&
            unknown < priors->prior[i].first + priors->prior[i].count)
            return i;
    return -1;
}
