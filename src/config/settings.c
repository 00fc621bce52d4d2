#include "config/settings.h"

#include "base/arithmetic.h"
#include "base/dates.h"
#include "config/setting_table.h"
#include "config/yaml.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

enum { MAX_KEYS = 32 }; /* in one map */

/* The keys that the map at `prefix` ("" or "train.") may hold. */
static Names keys_under(Arena *arena, const char *prefix) {
    const char **keys = ARENA_NEW(arena, const char *, MAX_KEYS);
    Names names = {0, keys};
    for (const Setting *setting = setting_table; setting->path; setting++) {
        if (!starts_with(setting->path, prefix))
            continue;
        const char *rest = setting->path + strlen(prefix);
        const char *key = arena_copy(arena, rest, strcspn(rest, "."));
        if (names_find(names, key) < 0)
            keys[names.count++] = key;
    }
    return names;
}

static Status unknown_key(Arena *arena, const Tree *node, const char *prefix) {
    const char *path = arena_printf(arena, "%s%s", prefix, node->key);
    if (strchr(node->key, ':'))
        return BAD_INPUT(node->location, "unknown key '%s'; put a space after the colon", path);
    bool lacks_plural =
        names_find(keys_under(arena, prefix), arena_printf(arena, "%ss", node->key)) >= 0;
    for (const Setting *setting = setting_table; !lacks_plural && setting->path; setting++) {
        const char *dot = strrchr(setting->path, '.');
        if (strcmp(dot ? dot + 1 : setting->path, node->key) == 0 || !strcmp(setting->path, path))
            return BAD_INPUT(node->location, "unknown key '%s'; '%s' belongs %s", path,
                             dot ? dot + 1 : node->key,
                             dot ? arena_printf(arena, "indented under '%.*s:'",
                                                (int)(dot - setting->path), setting->path)
                                 : "at the top level, with no indent");
    }
    return BAD_INPUT(node->location, "unknown key '%s'; %s", path,
                     names_suggest(arena, keys_under(arena, prefix), node->key));
}

bool settings_given(const Settings *settings, const char *path) {
    const GivenKey *key = settings->given;
    while (key && strcmp(key->path, path) != 0)
        key = key->next;
    return key != NULL;
}

void settings_mark_given(Arena *arena, Settings *settings, const char *path) {
    GivenKey *key = ARENA_NEW(arena, GivenKey, 1);
    *key = (GivenKey){path, settings->given};
    settings->given = key;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the table's paths
static Status read_keys(Arena *arena, const Tree *map, const char *prefix, Settings *settings) {
    Names keys = keys_under(arena, prefix);
    /* A file's name may stand for the whole of its section. */
    if (keys.count == 0 || map->kind == TREE_EMPTY ||
        (tree_is_scalar(map) && names_find(keys, "file") >= 0))
        return STATUS_OK;
    if (map->kind != TREE_MAP)
        return BAD_INPUT(map->location,
                         "%s must hold `key: value` pairs, with a space after each "
                         "colon; its keys are %s",
                         map->key ? arena_printf(arena, "'%s'", map->key) : "a run file",
                         names_join(arena, keys));
    for (const Tree *child = map->first; child; child = child->next) {
        if (names_find(keys, child->key) < 0)
            return unknown_key(arena, child, prefix);
        const char *path = arena_printf(arena, "%s%s", prefix, child->key);
        if (child->kind != TREE_EMPTY)
            settings_mark_given(arena, settings, path);
        TRY(read_keys(arena, child, arena_printf(arena, "%s.", path), settings));
    }
    return STATUS_OK;
}

/* The YAML reader limits the depth of a file, but not that of the dotted keys of --set. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than TREE_MAX_DEPTH
static Status check_depth(const Tree *tree, int depth) {
    if (depth > TREE_MAX_DEPTH)
        return BAD_INPUT((Location){"--set", 0}, "settings may be nested %d deep", TREE_MAX_DEPTH);
    for (const Tree *child = tree->first; child; child = child->next)
        TRY(check_depth(child, depth + 1));
    return STATUS_OK;
}

static const char *node_text(const Tree *node) {
    if (tree_is_scalar(node))
        return node->text;
    return node->kind == TREE_EMPTY ? "" : node->kind == TREE_LIST ? "[...]" : "{...}";
}

/* The word, such as "auto", that leaves a number for the program to choose. */
static const char *auto_word(const Setting *setting) {
    const char *word = setting->default_text;
    return word && (!strcmp(word, "auto") || !strcmp(word, "gap") || !strcmp(word, "all")) ? word
                                                                                           : "";
}

static Status read_number(Arena *arena, const Setting *setting, const Tree *node, double *number) {
    bool integer =
        setting->type == INTEGER || setting->type == SEED || setting->type == LAYER_WIDTHS;
    if (tree_is_scalar(node) && arithmetic_evaluate(node->text, number) &&
        *number >= setting->low && *number <= setting->high &&
        (!integer || *number == floor(*number)))
        return STATUS_OK;
    const char *range = setting->low == POSITIVE ? " above 0"
                        : setting->low == -NO_LIMIT
                            ? ""
                            : arena_printf(arena, " from %.10g", setting->low);
    if (setting->high != NO_LIMIT)
        range = arena_printf(arena, "%s up to %.10g", range, setting->high);
    const char *word = auto_word(setting);
    return BAD_INPUT(node->location, "%s must be a %snumber%s%s%s, not '%s'", setting->path,
                     integer ? "whole " : "", range, *word ? ", or " : "", word, node_text(node));
}

static Status read_choice(Arena *arena, const Setting *setting, const Tree *node, int *choice) {
    Names names = names_until_null(setting->choices);
    for (*choice = 0; *choice < names.count; (*choice)++)
        if (strcasecmp(names.name[*choice], node_text(node)) == 0)
            return STATUS_OK;
    return BAD_INPUT(node->location, "%s cannot be '%s'; %s", setting->path, node_text(node),
                     names_suggest(arena, names, node_text(node)));
}

/* One item may stand for a list of one. */
static Status read_list(Arena *arena, const Setting *setting, const Tree *node, void *field) {
    bool list = node->kind == TREE_LIST;
    if (setting->type == LAYER_WIDTHS && list && node->count > NETWORK_MAX_DEPTH)
        return BAD_INPUT(node->location, "%s may list at most %d layers", setting->path,
                         NETWORK_MAX_DEPTH);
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

static Status read_interval(Arena *arena, const Setting *setting, const Tree *node,
                            IntervalSetting *interval) {
    *interval = (IntervalSetting){0};
    if (!tree_is_scalar(node) || !(isalpha((unsigned char)*node->text) || *node->text == '_') ||
        strpbrk(node->text, "+-*/^("))
        return read_number(arena, setting, node, &interval->length);
    interval->action = node->text;
    return STATUS_OK;
}

static Status read_schedule(Arena *arena, const Setting *setting, const Tree *node,
                            ScheduleSetting *schedule) {
    bool list = node->kind == TREE_LIST;
    if (list && node->count != 2)
        return BAD_INPUT(node->location, "%s must be a number, or [first, last]", setting->path);
    TRY(read_number(arena, setting, list ? node->first : node, &schedule->first));
    return read_number(arena, setting, list ? node->last : node, &schedule->last);
}

static Status read_time(Arena *arena, const Setting *setting, const Tree *node,
                        TimeSetting *result) {
    result->date_text =
        tree_is_scalar(node) && date_parse(node->text, &result->time) ? node->text : NULL;
    return result->date_text ? STATUS_OK : read_number(arena, setting, node, &result->time);
}

static Status read_quantiles(Arena *arena, const Setting *setting, const Tree *node,
                             Levels *levels) {
    bool list = node->kind == TREE_LIST;
    for (const Tree *item = list ? node->first : node; item; item = list ? item->next : NULL) {
        double level = 0;
        TRY(read_number(arena, setting, item, &level));
        if (levels->count == MAX_LEVELS ||
            (levels->count > 0 && level <= levels->level[levels->count - 1]))
            return BAD_INPUT(item->location, "%s must list at most %d levels, in rising order",
                             setting->path, MAX_LEVELS);
        levels->level[levels->count++] = level;
    }
    return STATUS_OK;
}

static Status read_setting(Arena *arena, const Setting *setting, const Tree *node, void *field) {
    bool is_auto = tree_is_scalar(node) && strcmp(node->text, auto_word(setting)) == 0;
    double number = setting->type == REAL ? NAN : setting->low == 0 && *auto_word(setting) ? -1 : 0;
    int choice = 0;
    switch (setting->type) {
    case CHOICE:
        return read_choice(arena, setting, node, field);
    case METHOD:
        TRY(read_choice(arena, setting, node, &choice));
        if (strcmp(setting->choices[choice], "auto") != 0)
            *(const char **)field = setting->choices[choice];
        return STATUS_OK;
    case BOOLEAN:
        *(int *)field = -1;
        TRY(is_auto ? STATUS_OK : read_choice(arena, setting, node, field));
        *(int *)field %= 2;
        return STATUS_OK;
    case CHOICES:
        *(unsigned *)field = is_auto ? (1U << names_until_null(setting->choices).count) - 1 : 0;
        return is_auto ? STATUS_OK : read_list(arena, setting, node, field);
    case TIME_INTERVAL:
        return read_interval(arena, setting, node, field);
    case TIME_OR_DATE:
        return read_time(arena, setting, node, field);
    case QUANTILES:
        return read_quantiles(arena, setting, node, field);
    case TEXT:
        *(const char **)field = node->text;
        return tree_is_scalar(node)
                   ? STATUS_OK
                   : BAD_INPUT(node->location, "%s must be one name", setting->path);
    case SCHEDULE:
        return is_auto ? STATUS_OK : read_schedule(arena, setting, node, field);
    case SUBTREE:
        *(const Tree **)field = is_auto ? NULL : node;
        return STATUS_OK;
    case LAYER_WIDTHS:
        return read_list(arena, setting, node, field);
    default:
        TRY(is_auto ? STATUS_OK : read_number(arena, setting, node, &number));
    }
    if (setting->type == REAL)
        *(double *)field = number;
    else
        *(uint32_t *)field = (uint32_t)(int64_t)number;
    return STATUS_OK;
}

Status settings_read(Arena *arena, const Tree *root, Settings *settings) {
    /* `data: FILE` is short for `data: {file: FILE}`, and likewise for the inputs. */
    *settings = (Settings){.model = tree_text(root, "model"),
                           .data.file = tree_text(root, "data"),
                           .inputs.file = tree_text(root, "inputs")};
    TRY(check_depth(root, 0));
    TRY(read_keys(arena, root, "", settings));
    for (const Setting *setting = setting_table; setting->path; setting++) {
        Tree *node = tree_find(root, setting->path);
        if (setting->type == CUSTOM ||
            (!node && (!setting->default_text || setting->type == METHOD)))
            continue;
        if (!node && setting->type == QUANTILES)
            TRY(yaml_parse(arena, bytes_of(setting->default_text), NOWHERE, &node));
        TRY(read_setting(arena, setting,
                         node ? node : tree_new(arena, TREE_WORD, setting->default_text),
                         (char *)settings + setting->offset));
    }
    return STATUS_OK;
}

static const Tree *setting_to_tree(Arena *arena, const Setting *setting, const void *field) {
    const Tree *automatic = tree_new(arena, TREE_WORD, setting->default_text);
    Tree *list = tree_new(arena, TREE_LIST, NULL);
    const int *integer = field;
    switch (setting->type) {
    case CHOICE:
    case BOOLEAN:
        return *integer < 0 ? automatic : tree_new(arena, TREE_WORD, setting->choices[*integer]);
    case METHOD: {
        const char *name = *(const char *const *)field;
        return name ? tree_new(arena, TREE_WORD, name) : automatic;
    }
    case CHOICES:
        for (int i = 0; setting->choices[i]; i++)
            if (*(const unsigned *)field & 1U << i)
                tree_append(list, tree_new(arena, TREE_WORD, setting->choices[i]));
        return list;
    case LAYER_WIDTHS:
        for (int i = 0; i < ((const Widths *)field)->count; i++)
            tree_append(list, tree_number(arena, ((const Widths *)field)->width[i]));
        return list;
    case TIME_INTERVAL: {
        const IntervalSetting *interval = field;
        return interval->action ? tree_new(arena, TREE_TEXT, interval->action)
                                : tree_number(arena, interval->length);
    }
    case SCHEDULE: {
        const ScheduleSetting *schedule = field;
        const double ends[] = {schedule->first, schedule->last};
        return schedule->first > 0 ? tree_numbers(arena, ends, 2) : automatic;
    }
    case TIME_OR_DATE: {
        const TimeSetting *time = field;
        return time->date_text ? tree_new(arena, TREE_TEXT, time->date_text)
                               : tree_number(arena, time->time);
    }
    case QUANTILES:
        return tree_numbers(arena, ((const Levels *)field)->level, ((const Levels *)field)->count);
    case SUBTREE:
        return *(Tree *const *)field ? *(Tree *const *)field : automatic;
    case REAL:
        return isnan(*(const double *)field) ? automatic
                                             : tree_number(arena, *(const double *)field);
    case SEED:
        return tree_number(arena, *(const uint32_t *)field);
    default:
        return *integer < setting->low ? automatic : tree_number(arena, *integer);
    }
}

static bool has_prefix(const char *path, const char *const *prefixes) {
    while (prefixes && *prefixes)
        if (starts_with(path, *prefixes++))
            return true;
    return false;
}

void settings_write(Arena *arena, const Settings *settings, const char *const *prefixes,
                    Tree *root) {
    static const char *const of_episodes[] = {"seed",      "time.",     "train.", "islands.",
                                              "evaluate.", "simulate.", NULL};
    for (const Setting *setting = setting_table; setting->path; setting++)
        if (setting->default_text && has_prefix(setting->path, prefixes ? prefixes : of_episodes))
            tree_put(arena, root, setting->path,
                     setting_to_tree(arena, setting, (const char *)settings + setting->offset));
}

const char *settings_largest(const Settings *settings, const char *const *sections) {
    const char *largest = NULL;
    double max_ratio = 0;
    for (const Setting *setting = setting_table; setting->path; setting++) {
        if (!has_prefix(setting->path, sections) ||
            (setting->type != INTEGER && setting->type != LAYER_WIDTHS) ||
            !settings_given(settings, setting->path))
            continue;
        const void *field = (const char *)settings + setting->offset;
        double default_size = 0;
        if (!arithmetic_evaluate(setting->default_text, &default_size))
            default_size = 64;
        double ratio =
            (setting->type == INTEGER ? *(const int *)field : ((const Widths *)field)->width[0]) /
            default_size;
        if (ratio > max_ratio) {
            max_ratio = ratio;
            largest = setting->path;
        }
    }
    return largest;
}
