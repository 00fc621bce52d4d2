#include "config/binding.h"

#include "base/arithmetic.h"
#include "base/progress.h"
#include "config/entries.h"
#include "model/distribution.h"

#include <string.h>

/* Whether `name` is, or seems meant to be, the parameter that data.noise gives as the sd of a PDE's
 * measurements. */
static bool is_noise_parameter(const Tree *run, const char *name) {
    const Tree *noise = tree_find(run, "data.noise");
    bool named = noise && (strcmp(name, "noise") == 0 ||
                           (tree_is_scalar(noise) && strcmp(noise->text, name) == 0));
    for (const Tree *item = noise ? noise->first : NULL; item; item = item->next)
        named |= tree_is_scalar(item) && strcmp(item->text, name) == 0;
    return named;
}

static Status check_section(Arena *arena, const Tree *run, const char *section,
                            const FieldGroup *group, const char *declaration) {
    const Tree *map = tree_find(run, section);
    if (map && map->kind != TREE_MAP)
        return BAD_INPUT(map->location,
                         "'%s' must hold `name: value` pairs, with a space after each "
                         "colon",
                         section);
    for (const Tree *entry = map ? map->first : NULL; entry; entry = entry->next) {
        if (names_find(group->fields, entry->key) >= 0)
            continue;
        bool element = names_find(group->elements, entry->key) >= 0;
        const char *advice = element ? "name the whole array, and give a list"
                             : is_noise_parameter(run, entry->key)
                                 ? "add it there, as data.noise can name only a parameter"
                                 : names_suggest(arena, group->fields, entry->key);
        return BAD_INPUT(entry->location, "the model's %s has no field '%s'; %s", declaration,
                         entry->key, advice);
    }
    return STATUS_OK;
}

static Status read_prior(Arena *arena, const Tree *item, NestorDistribution *distribution) {
    return distribution_parse(arena, tree_is_scalar(item) ? item->text : "...", item->location,
                              distribution);
}

/* The run file's entries for one parameter element. */
typedef struct {
    int index;
    const Tree *value, *prior;
    const NestorDistribution *base; /* in place of the text of `prior`, if that is an array prior */
    bool inherited;                 /* priors_from has draws of it */
} ElementEntries;

static Status bind_element(Arena *arena, ElementEntries entries, const char *name,
                           ParameterPreference preference, Problem *problem) {
    NestorDistribution distribution = nestor_distribution_normal(0, 1);
    double *value = &problem->parameters[entries.index];
    TRY(entries.value ? entry_read_number(entries.value, name, value) : STATUS_OK);
    distribution = entries.base ? *entries.base : distribution;
    TRY(entries.prior && !entries.base ? read_prior(arena, entries.prior, &distribution)
                                       : STATUS_OK);
    if (entries.value && (preference == PREFER_VALUE || !(entries.prior || entries.inherited)))
        return STATUS_OK;
    double only_value = 0;
    if (distribution_is_degenerate(distribution, &only_value)) {
        *value = only_value;
        return STATUS_OK;
    }
    if (problem->unknowns == PROBLEM_MAX_UNKNOWNS)
        return BAD_INPUT(entries.prior ? entries.prior->location : NOWHERE,
                         "at most %d parameter values may be unknown", PROBLEM_MAX_UNKNOWNS);
    if (!entries.value || preference != PREFER_BOTH)
        *value = NAN;
    if (!entries.prior)
        ((int *)problem->joint.member)[problem->joint.count++] = problem->unknowns;
    problem->unknown_index[problem->unknowns] = entries.index;
    problem->prior[problem->unknowns++] = distribution;
    return STATUS_OK;
}

static Status bind_parameter(Arena *arena, const Tree *run, Names inherited, int field,
                             ParameterPreference preference, Problem *problem) {
    const FieldGroup *params = &problem->model->params;
    const char *name = params->fields.name[field];
    int elements = params->offset[field + 1] - params->offset[field];
    const Tree *value_entry = entry_find(run, "parameters", name);
    const Tree *prior_entry = entry_find(run, "priors", name);
    EntryIterator values;
    EntryIterator priors;
    TRY(entry_iterate(value_entry, value_entry && value_entry->kind == TREE_LIST, elements,
                      &values));
    TRY(entry_iterate(prior_entry, prior_entry && prior_entry->kind == TREE_LIST, elements,
                      &priors));
    ArrayPrior array = {0};
    if (prior_entry && tree_is_scalar(prior_entry) && array_prior_is_named(prior_entry->text))
        TRY(array_prior_parse(arena, prior_entry->text, prior_entry->location, elements, &array));
    int first_unknown = problem->unknowns;
    for (int i = params->offset[field]; i < params->offset[field + 1]; i++) {
        ElementEntries entries = {
            i, entry_next(&values), entry_next(&priors),
            array.count > 0 ? &array.base[(i - params->offset[field]) % array.count] : NULL,
            names_find(inherited, params->elements.name[i]) >= 0};
        if (!entries.value && !entries.prior && !entries.inherited)
            return BAD_INPUT(
                entry_section_location(run, tree_find(run, "priors") ? "priors" : "parameters"),
                "the parameter '%s' has neither a value nor a prior; add it under "
                "`parameters` or `priors`",
                name);
        TRY(bind_element(arena, entries, name, preference, problem));
    }
    for (int first = first_unknown; array.count > 0 && first < problem->unknowns;
         first += array.count)
        array_priors_append(arena, &problem->array_priors, &array, first);
    return STATUS_OK;
}

Status binding_check_posterior(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                               const Problem *problem) {
    const FieldGroup *params = &problem->model->params;
    const char **overridden = ARENA_NEW(arena, const char *, params->fields.count);
    Names names = {0, overridden};
    bool has_priors = false;
    for (int field = 0; field < params->fields.count; field++) {
        int first = params->offset[field];
        bool in_use = names_find(posterior->names, params->elements.name[first]) < 0;
        for (int i = 0; i < problem->joint.count; i++)
            in_use |= problem->unknown_index[problem->joint.member[i]] == first;
        if (!in_use) {
            overridden[names.count++] = params->fields.name[field];
            has_priors |= entry_find(run, "priors", params->fields.name[field]) != NULL;
        }
    }
    const char *section = has_priors ? "priors" : "parameters";
    if (posterior->names.count > 0 && problem->joint.count == 0)
        return BAD_INPUT(posterior->location,
                         "priors_from would have no effect, as `%s` takes its place for %s. Remove "
                         "those entries, as with --set '%s={}', or remove priors_from",
                         section, names_join(arena, names), section);
    if (names.count > 0)
        progress_note("`%s` takes the place of priors_from for %s", section,
                      names_join(arena, names));
    if (posterior_warning(problem))
        progress_note("%s; more draws in that fit may help", posterior_warning(problem));
    return STATUS_OK;
}

Status binding_read_parameters(Arena *arena, const Tree *run, const StoredPosterior *posterior,
                               ParameterPreference preference, Problem *problem) {
    const Model *model = problem->model;
    TRY(check_section(arena, run, "parameters", &model->params, "PARAMS"));
    TRY(check_section(arena, run, "priors", &model->params, "PARAMS"));
    TRY(check_section(arena, run, "actions", &model->action, "ACTION"));
    *problem = (Problem){.model = model,
                         .parameters = ARENA_NEW(arena, double, model->params.elements.count),
                         .unknown_index = ARENA_NEW(arena, int, PROBLEM_MAX_UNKNOWNS),
                         .prior = ARENA_NEW(arena, NestorDistribution, PROBLEM_MAX_UNKNOWNS),
                         .is_target = ARENA_NEW(arena, int, PROBLEM_MAX_UNKNOWNS),
                         .joint.member = ARENA_NEW(arena, int, PROBLEM_MAX_UNKNOWNS)};
    bool related = posterior->names.count == 0;
    for (int i = 0; i < posterior->names.count; i++)
        related |= names_find(model->params.elements, posterior->names.name[i]) >= 0;
    if (!related)
        return BAD_INPUT(posterior->location, "that fit was of %s, and this model has none of them",
                         names_join(arena, posterior->names));
    for (int field = 0; field < model->params.fields.count; field++)
        TRY(bind_parameter(arena, run, posterior->names, field, preference, problem));
    if (problem->joint.count > 0)
        posterior_as_prior(arena, posterior, problem);
    return STATUS_OK;
}

Status binding_read_overridden(Arena *arena, const Tree *run, const Tree *overrides,
                               const StoredPosterior *posterior, Problem *problem) {
    Names fields = problem->model->params.fields;
    Tree *values = tree_new(arena, TREE_MAP, NULL);
    const Tree *base_values = tree_find(run, "parameters");
    for (const Tree *item = base_values ? base_values->first : NULL; item; item = item->next)
        tree_put(arena, values, item->key, item);
    for (const Tree *item = overrides->first; item; item = item->next) {
        if (names_find(fields, item->key) < 0 || item->kind == TREE_EMPTY)
            return BAD_INPUT(item->location,
                             "'%s' must be a field of the model's PARAMS, with a value; %s",
                             item->key, names_suggest(arena, fields, item->key));
        tree_put(arena, values, item->key, item);
    }
    Tree *changed = tree_new(arena, TREE_MAP, NULL);
    tree_put(arena, changed, "parameters", values);
    if (tree_find(run, "priors"))
        tree_put(arena, changed, "priors", tree_find(run, "priors"));
    return binding_read_parameters(arena, changed, posterior, PREFER_VALUE, problem);
}

// NOLINTNEXTLINE(misc-no-recursion): the entry has been checked, so it is shallow
static Tree *canonical_copy(Arena *arena, const Tree *entry) {
    double number = 0;
    NestorDistribution distribution;
    if (tree_is_scalar(entry) && arithmetic_evaluate(entry->text, &number))
        return tree_number(arena, number);
    if (tree_is_scalar(entry) && strchr(entry->text, '(') &&
        read_prior(arena, entry, &distribution) == STATUS_OK)
        return tree_new(arena, TREE_TEXT, distribution_text(arena, distribution));
    Tree *copy = tree_new(arena, entry->kind, entry->text);
    for (const Tree *item = entry->first; item; item = item->next) {
        bool is_name = entry->key && strcmp(entry->key, "choices") == 0 && tree_is_scalar(item);
        Tree *child =
            is_name ? tree_new(arena, item->kind, item->text) : canonical_copy(arena, item);
        child->key = item->key;
        tree_append(copy, child);
    }
    return copy;
}

void binding_write(Arena *arena, const Tree *run, const Model *model, Tree *root) {
    static const char *const sections[] = {"parameters", "priors", "actions"};
    for (int i = 0; i < 3; i++) {
        Names fields = i < 2 ? model->params.fields : model->action.fields;
        for (int field = 0; field < fields.count; field++) {
            const Tree *entry = entry_find(run, sections[i], fields.name[field]);
            if (entry)
                tree_put(arena, root, arena_printf(arena, "%s.%s", sections[i], fields.name[field]),
                         canonical_copy(arena, entry));
        }
    }
}
