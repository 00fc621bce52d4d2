#include "driver/settings.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

const char *const stage_reward_names[] = {"gaussian", "averaged", "realised", "auto", NULL};
const char *const policy_kind_names[] = {"recurrent", "static",    "feedforward",
                                         "linear",    "attention", NULL};
const char *const baseline_names[] = {"random", "prbs", "static", NULL};
static const char *const truth_names[] = {"false", "true", "no", "yes", "off", "on", NULL};
const char *const objective_names[] = {"information", "reward", "information_and_reward", NULL};
const char *const method_names[] = {"smc2", "npf", "exact", "fisher", "p3o", NULL};
static const char *const path_names[] = {"tracing", "backward", NULL};
static const char *const interaction_names[] = {"none", "forest", "global", "double_bootstrap",
                                                NULL};
static const char *const scheme_names[] = {"systematic",  "stratified", "residual",
                                           "multinomial", "metropolis", NULL};

typedef enum {
    WHOLE,
    SEED,
    REAL,
    CHOICE,
    TRUTH,
    CHOICES,
    WIDTHS,
    GAP,
    SCHEDULE,
    NAMES,
    ELSEWHERE
} Type;

typedef struct {
    const char *path;
    Type type;
    size_t offset;
    const char *fallback; /* NULL if the key is required */
    double low, high;
    const char *const *choices;
} Setting;

#define AT(member) offsetof(Settings, member)
#define ANY_SIZE 1e300
#define ABOVE_ZERO 1e-300

/* defaults.c replaces some of these defaults, to suit the model. */
static const Setting table[] = {
    {"model", ELSEWHERE, 0, NULL, 0, 0, NULL},
    {"parameters", ELSEWHERE, 0, NULL, 0, 0, NULL},
    {"priors", ELSEWHERE, 0, NULL, 0, 0, NULL},
    {"actions", ELSEWHERE, 0, NULL, 0, 0, NULL},
    {"seed", SEED, AT(seed), "1", 0, UINT32_MAX, NULL},
    {"time.start", REAL, AT(time.start), "0", -ANY_SIZE, ANY_SIZE, NULL},
    {"time.interval", GAP, AT(time.interval), "1", ABOVE_ZERO, ANY_SIZE, NULL},
    {"time.step", REAL, AT(time.step), "gap", ABOVE_ZERO, ANY_SIZE, NULL},
    {"time.horizon", WHOLE, AT(time.horizon), NULL, 1, 1e7, NULL},
    {"time.observe_start", TRUTH, AT(time.observe_start), "auto", 0, 0, truth_names},
    {"train.objective", CHOICE, AT(train.objective), "information", 0, 0, objective_names},
    {"train.targets", NAMES, AT(train.targets), "all", 0, 0, NULL},
    {"train.method", CHOICE, AT(train.method), "smc2", 0, 0, method_names},
    {"train.iterations", WHOLE, AT(train.iterations), "500", 1, 1e7, NULL},
    {"train.trajectories", WHOLE, AT(train.trajectories), "256", 2, 1e9, NULL},
    {"train.particles", WHOLE, AT(train.particles), "auto", 1, 4e6, NULL},
    {"train.moves", WHOLE, AT(train.moves), "3", 1, 1000, NULL},
    {"train.stage_reward", CHOICE, AT(train.stage_reward), "auto", 0, 0, stage_reward_names},
    {"train.tempering", REAL, AT(train.tempering), "auto", ABOVE_ZERO, 1e6, NULL},
    {"train.slew_penalty", REAL, AT(train.slew_penalty), "0", 0, ANY_SIZE, NULL},
    {"train.learning_rate", REAL, AT(train.learning_rate), "0.01", ABOVE_ZERO, 1, NULL},
    {"train.action_noise", SCHEDULE, AT(train.noise), "auto", 1e-4, 10, NULL},
    {"train.common_noise", TRUTH, AT(train.common_noise), "false", 0, 0, truth_names},
    {"train.conditional", TRUTH, AT(train.conditional), "false", 0, 0, truth_names},
    {"train.paths", CHOICE, AT(train.backward), "tracing", 0, 0, path_names},
    {"train.policy.kind", CHOICE, AT(train.policy_kind), "recurrent", 0, 0, policy_kind_names},
    {"train.policy.encoder", WIDTHS, AT(train.shape.encoder), "16", 1, NETWORK_WIDEST, NULL},
    {"train.policy.recurrent", WIDTHS, AT(train.shape.recurrent), "32", 1, NETWORK_WIDEST, NULL},
    {"train.policy.head", WIDTHS, AT(train.shape.head), "16", 1, NETWORK_WIDEST, NULL},
    {"train.policy.attention.width", WHOLE, AT(train.attention.width), "16", 1, NETWORK_WIDEST,
     NULL},
    {"train.policy.attention.heads", WHOLE, AT(train.attention.heads), "2", 1, NETWORK_WIDEST,
     NULL},
    {"train.policy.attention.particles", WHOLE, AT(train.attention.particles), "32", 1,
     MOST_READ_PARTICLES, NULL},
    {"islands.size", WHOLE, AT(islands.size), "auto", 2, 1e6, NULL},
    {"islands.interaction", CHOICE, AT(islands.interaction), "none", 0, 0, interaction_names},
    {"islands.threshold", REAL, AT(islands.threshold), "0.5", 0, 1, NULL},
    {"islands.resampling", CHOICE, AT(islands.resampling), "systematic", 0, 0, scheme_names},
    {"islands.metropolis_steps", WHOLE, AT(islands.metropolis_steps), "64", 1, 1e5, NULL},
    {"evaluate.episodes", WHOLE, AT(evaluate.episodes), "4096", 2, 1e9, NULL},
    {"evaluate.contrasts", WHOLE, AT(evaluate.contrasts), "2048", 0, 1e9, NULL},
    {"evaluate.samples", WHOLE, AT(evaluate.samples), "auto", 16, 1e9, NULL},
    {"evaluate.particles", WHOLE, AT(evaluate.particles), "auto", 1, 4e6, NULL},
    {"evaluate.baselines", CHOICES, AT(evaluate.baselines), "all", 0, 0, baseline_names},
    {"simulate.episodes", WHOLE, AT(simulate.episodes), "1", 1, 1e9, NULL},
};

enum { SETTINGS = sizeof table / sizeof *table };

/* Part of the run file's design, but of commands and methods that this version lacks. */
static const char *const unavailable[] = {"data",   "inputs",      "priors_from", "filter",
                                          "smooth", "fit",         "score",       "solve",
                                          "grid",   "time.column", "time.end",    NULL};

/* The keys that the map at `prefix` ("" or "train.") may hold. */
static Names keys_under(Arena *arena, const char *prefix) {
    const char **keys = ARENA_NEW(arena, const char *, SETTINGS);
    Names names = {0, keys};
    for (int i = 0; i < SETTINGS; i++) {
        if (!starts_with(table[i].path, prefix))
            continue;
        const char *rest = table[i].path + strlen(prefix);
        const char *key = arena_copy(arena, rest, strcspn(rest, "."));
        if (names_find(names, key) < 0)
            keys[names.count++] = key;
    }
    return names;
}

static Status unknown_key(Arena *arena, const Tree *node, const char *prefix) {
    const char *path = arena_print(arena, "%s%s", prefix, node->key);
    if (names_find(names_until_null(unavailable), path) >= 0)
        return BAD_INPUT(node->place, "'%s' is not available in this version of Nestor", path);
    if (strchr(node->key, ':'))
        return BAD_INPUT(node->place, "unknown key '%s'; put a space after the colon", path);
    for (int i = 0; i < SETTINGS; i++) {
        const char *dot = strrchr(table[i].path, '.');
        if (strcmp(dot ? dot + 1 : table[i].path, node->key) == 0 || !strcmp(table[i].path, path))
            return BAD_INPUT(node->place, "unknown key '%s'; '%s' belongs %s", path,
                             dot ? dot + 1 : node->key,
                             dot ? arena_print(arena, "indented under '%.*s:'",
                                               (int)(dot - table[i].path), table[i].path)
                                 : "at the top level, with no indent");
    }
    return BAD_INPUT(node->place, "unknown key '%s'; %s", path,
                     names_suggest(arena, keys_under(arena, prefix), node->key));
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the table's paths
static Status check_keys(Arena *arena, const Tree *map, const char *prefix) {
    Names keys = keys_under(arena, prefix);
    if (keys.count == 0 || map->kind == TREE_EMPTY)
        return STATUS_OK;
    if (map->kind != TREE_MAP)
        return BAD_INPUT(map->place,
                         "%s must hold `key: value` pairs, with a space after each "
                         "colon; its keys are %s",
                         map->key ? arena_print(arena, "'%s'", map->key) : "a run file",
                         names_join(arena, keys));
    for (const Tree *child = map->first; child; child = child->next) {
        if (names_find(keys, child->key) < 0)
            return unknown_key(arena, child, prefix);
        TRY(check_keys(arena, child, arena_print(arena, "%s%s.", prefix, child->key)));
    }
    return STATUS_OK;
}

static const char *shown(const Tree *node) {
    if (tree_is_scalar(node))
        return node->text;
    return node->kind == TREE_EMPTY ? "" : node->kind == TREE_LIST ? "[...]" : "{...}";
}

/* The word, such as "auto", that leaves a number for the program to choose. */
static const char *deferring_word(const Setting *setting) {
    const char *word = setting->fallback;
    return word && (!strcmp(word, "auto") || !strcmp(word, "gap") || !strcmp(word, "all")) ? word
                                                                                           : "";
}

static Status read_number(Arena *arena, const Setting *setting, const Tree *node, double *number) {
    bool whole = setting->type != REAL && setting->type != GAP && setting->type != SCHEDULE;
    if (tree_is_scalar(node) && text_to_number(node->text, number) && *number >= setting->low &&
        *number <= setting->high && (!whole || *number == floor(*number)))
        return STATUS_OK;
    const char *range = setting->low == ABOVE_ZERO ? " above 0"
                        : setting->low == -ANY_SIZE
                            ? ""
                            : arena_print(arena, " from %.10g", setting->low);
    if (setting->high != ANY_SIZE)
        range = arena_print(arena, "%s up to %.10g", range, setting->high);
    const char *word = deferring_word(setting);
    return BAD_INPUT(node->place, "%s must be a %snumber%s%s%s, not '%s'", setting->path,
                     whole ? "whole " : "", range, *word ? ", or " : "", word, shown(node));
}

static Status read_choice(Arena *arena, const Setting *setting, const Tree *node, int *choice) {
    Names names = names_until_null(setting->choices);
    for (*choice = 0; *choice < names.count; (*choice)++)
        if (strcasecmp(names.name[*choice], shown(node)) == 0)
            return STATUS_OK;
    return BAD_INPUT(node->place, "%s cannot be '%s'; %s", setting->path, shown(node),
                     names_suggest(arena, names, shown(node)));
}

/* One item may stand for a list of one. */
static Status read_list(Arena *arena, const Setting *setting, const Tree *node, void *field) {
    bool list = node->kind == TREE_LIST;
    if (setting->type == WIDTHS && list && node->count > NETWORK_MOST_IN_PART)
        return BAD_INPUT(node->place, "%s may list at most %d layers", setting->path,
                         NETWORK_MOST_IN_PART);
    for (const Tree *item = list ? node->first : node; item; item = list ? item->next : NULL) {
        if (setting->type == CHOICES) {
            int choice = 0;
            TRY(read_choice(arena, setting, item, &choice));
            *(unsigned *)field |= 1U << choice;
        } else {
            Widths *widths = field;
            double width = 0;
            TRY(read_number(arena, setting, item, &width));
            widths->width[widths->count++] = (int)width;
        }
    }
    return STATUS_OK;
}

static Status read_gap(Arena *arena, const Setting *setting, const Tree *node, Gap *gap) {
    *gap = (Gap){0};
    if (!tree_is_scalar(node) || !(isalpha((unsigned char)*node->text) || *node->text == '_'))
        return read_number(arena, setting, node, &gap->length);
    gap->action = node->text;
    return STATUS_OK;
}

static Status read_schedule(Arena *arena, const Setting *setting, const Tree *node,
                            Schedule *schedule) {
    bool list = node->kind == TREE_LIST;
    if (list && node->count != 2)
        return BAD_INPUT(node->place, "%s must be a number, or [first, last]", setting->path);
    TRY(read_number(arena, setting, list ? node->first : node, &schedule->first));
    return read_number(arena, setting, list ? node->last : node, &schedule->last);
}

static Status read_setting(Arena *arena, const Setting *setting, const Tree *node, void *field) {
    bool deferred = tree_is_scalar(node) && strcmp(node->text, deferring_word(setting)) == 0;
    double number = setting->type == REAL ? NAN : 0;
    switch (setting->type) {
    case CHOICE:
        return read_choice(arena, setting, node, field);
    case TRUTH:
        *(int *)field = -1;
        TRY(deferred ? STATUS_OK : read_choice(arena, setting, node, field));
        *(int *)field %= 2;
        return STATUS_OK;
    case CHOICES:
        *(unsigned *)field = deferred ? (1U << names_until_null(setting->choices).count) - 1 : 0;
        return deferred ? STATUS_OK : read_list(arena, setting, node, field);
    case GAP:
        return read_gap(arena, setting, node, field);
    case SCHEDULE:
        return deferred ? STATUS_OK : read_schedule(arena, setting, node, field);
    case NAMES:
        *(const Tree **)field = deferred ? NULL : node;
        return STATUS_OK;
    case WIDTHS:
        return read_list(arena, setting, node, field);
    default:
        TRY(deferred ? STATUS_OK : read_number(arena, setting, node, &number));
    }
    if (setting->type == REAL)
        *(double *)field = number;
    else
        *(uint32_t *)field = (uint32_t)number;
    return STATUS_OK;
}

Status settings_read(Arena *arena, const Tree *root, Settings *settings) {
    *settings = (Settings){0};
    TRY(check_keys(arena, root, ""));
    for (const Setting *setting = table; setting < table + SETTINGS; setting++) {
        if (setting->type == ELSEWHERE)
            continue;
        const Tree *node = tree_find(root, setting->path);
        if (!node && !setting->fallback) {
            const Tree *section =
                tree_find(root, arena_copy(arena, setting->path, strcspn(setting->path, ".")));
            return BAD_INPUT((section ? section : root)->place, "%s is missing; add it",
                             setting->path);
        }
        TRY(read_setting(arena, setting,
                         node ? node : tree_new(arena, TREE_WORD, setting->fallback),
                         (char *)settings + setting->offset));
    }
    return STATUS_OK;
}

static Tree *written(Arena *arena, const Setting *setting, const void *field) {
    Tree *list = tree_new(arena, TREE_LIST, NULL);
    switch (setting->type) {
    case CHOICE:
    case TRUTH:
        return tree_new(arena, TREE_WORD, setting->choices[*(const int *)field]);
    case CHOICES:
        for (int i = 0; setting->choices[i]; i++)
            if (*(const unsigned *)field & 1U << i)
                tree_append(list, tree_new(arena, TREE_WORD, setting->choices[i]));
        return list;
    case WIDTHS:
        for (int i = 0; i < ((const Widths *)field)->count; i++)
            tree_append(list, tree_number(arena, ((const Widths *)field)->width[i]));
        return list;
    case GAP:
        return ((const Gap *)field)->action
                   ? tree_new(arena, TREE_TEXT, ((const Gap *)field)->action)
                   : tree_number(arena, ((const Gap *)field)->length);
    case SCHEDULE:
        tree_append(list, tree_number(arena, ((const Schedule *)field)->first));
        tree_append(list, tree_number(arena, ((const Schedule *)field)->last));
        return ((const Schedule *)field)->first > 0 ? list
                                                    : tree_new(arena, TREE_WORD, setting->fallback);
    case NAMES:
        return *(Tree *const *)field ? *(Tree *const *)field
                                     : tree_new(arena, TREE_WORD, setting->fallback);
    case REAL:
        return isnan(*(const double *)field) ? tree_new(arena, TREE_WORD, setting->fallback)
                                             : tree_number(arena, *(const double *)field);
    default:
        return *(const uint32_t *)field < setting->low
                   ? tree_new(arena, TREE_WORD, setting->fallback)
                   : tree_number(arena, *(const uint32_t *)field);
    }
}

void settings_write(Arena *arena, const Settings *settings, Tree *root) {
    for (const Setting *setting = table; setting < table + SETTINGS; setting++)
        if (setting->type != ELSEWHERE)
            tree_put(arena, root, setting->path,
                     written(arena, setting, (const char *)settings + setting->offset));
}

const char *settings_largest(const Settings *settings, const Tree *root, Names sections) {
    const char *largest = "time.horizon";
    double most = 0;
    for (const Setting *setting = table; setting < table + SETTINGS; setting++) {
        bool within = false;
        for (int i = 0; i < sections.count; i++)
            within |= starts_with(setting->path, sections.name[i]);
        if (!within || (setting->type != WHOLE && setting->type != WIDTHS) ||
            !tree_find(root, setting->path))
            continue;
        const void *field = (const char *)settings + setting->offset;
        double usual = 0;
        if (!setting->fallback || !text_to_number(setting->fallback, &usual))
            usual = 64;
        double ratio =
            (setting->type == WHOLE ? *(const int *)field : ((const Widths *)field)->width[0]) /
            usual;
        if (ratio > most) {
            most = ratio;
            largest = setting->path;
        }
    }
    return largest;
}
