#include "policy/export.h"

#include "base/embedded.h"

#include <ctype.h>
#include <string.h>

enum { NUMBERS_PER_LINE = 6 };

/* The names go in a comment, so they are sanitised: those of a damaged file must not be able to
 * close it. */
static void put_names(FILE *file, Names names) {
    for (int i = 0; i < names.count; i++) {
        fputs(i > 0 ? ", " : "", file);
        for (const char *letter = names.name[i]; *letter; letter++)
            fputc(isalnum((unsigned char)*letter) || strchr("[]", *letter) ? *letter : '_', file);
    }
}

static void put_doubles(FILE *file, const double *values, int count) {
    for (int i = 0; i < count; i++)
        fprintf(file, "\n    %.16e,", values[i]);
    fputs("\n    1", file);
}

static void put_layers(FILE *file, const Network *network) {
    static const char *const kinds[] = {
        [LAYER_RELU] = "RECTIFIED", [LAYER_GRU] = "GRU", [LAYER_LINEAR] = "LINEAR"};
    for (const Layer *layer = network->layer; layer < network->layer + network->layer_count;
         layer++)
        fprintf(file, "\n    {%s, %d, %d, %zu, %zu, %zu},", kinds[layer->kind], layer->inputs,
                layer->width, layer->input_weights, layer->state_weights, layer->bias);
    fputs("\n    {0, 0, 0, 0, 0, 0}", file);
}

static void put_ranges(FILE *file, const PolicySpec *spec) {
    static const char *const scales[] = {[NK_LINEAR_SCALE] = "LINEAR_SCALE",
                                         [NK_LOG_SCALE] = "LOG_SCALE",
                                         [NK_UNBOUNDED] = "UNBOUNDED"};
    const NkActionSpace *space = &spec->actions.table;
    for (const NkActionRange *range = space->range; range < space->range + space->size; range++)
        fprintf(file, "\n    {%.16e, %.16e, %s, %d, %d, %d, %d, %d},", range->low, range->high,
                scales[range->scale], range->kind == NK_INTEGER, nk_is_categorical(*range),
                range->options, range->first_option, range->first_level);
}

static void put_actions(FILE *file, const PolicyExport *exported) {
    put_names(file, exported->actions);
    for (int i = 0; i < exported->actions.count; i++) {
        Names choices = action_choices(&exported->policy->spec.actions, i);
        if (choices.count == 0)
            continue;
        fputs("\n * The choices of ", file);
        put_names(file, (Names){1, exported->actions.name + i});
        fputs(", from 0, are ", file);
        put_names(file, choices);
    }
}

/* put_size and put_placeholder write the value of the placeholder that starts `text`, and return
 * that placeholder. */
static const char *put_size(FILE *file, const Policy *policy, const char *text) {
    const PolicySpec *spec = &policy->spec;
    int max_width = (int)fmax(policy->input_count, spec->actions.table.levels);
    int state = 0;
    for (int i = 0; i < policy->network.layer_count; i++) {
        const Layer *layer = &policy->network.layer[i];
        max_width = layer->width > max_width ? layer->width : max_width;
        state += layer->kind == LAYER_GRU ? layer->width : 0;
    }
    const struct {
        const char *word;
        long value;
    } sizes[] = {{"$SEEN", spec->observation_size},
                 {"$ACTIONS", spec->actions.table.size},
                 {"$LEVELS", spec->actions.table.levels},
                 {"$HORIZON", spec->horizon},
                 {"$INPUTS", policy->input_count},
                 {"$LAYERS", policy->network.layer_count},
                 {"$WIDEST", max_width},
                 {"$STATE", state > 0 ? state : 1},
                 {"$COMPRESSED", spec->kind != POLICY_LINEAR},
                 {"$BLIND_START", spec->unobserved_start},
                 {"$INTERVAL_ACTION", spec->variable_interval ? spec->interval_action : -1},
                 {"$PLAN", (long)policy_plan_offset(policy)}};
    size_t i = 0;
    while (i + 1 < sizeof sizes / sizeof *sizes && !starts_with(text, sizes[i].word))
        i++;
    fprintf(file, "%ld", sizes[i].value);
    return sizes[i].word;
}

static const char *put_placeholder(FILE *file, const PolicyExport *exported, const char *text) {
    const Policy *policy = exported->policy;
    const char *placeholder = NULL;
#define IS(name) starts_with(text, placeholder = (name))
    if (IS("$NAME"))
        fputs(exported->name, file);
    else if (IS("$GUARD"))
        fprintf(file, "NESTOR_POLICY_%s_H", exported->name);
    else if (IS("$HEADER"))
        fputs(exported->header, file);
    else if (IS("$START_NOTE"))
        fputs(policy->spec.unobserved_start
                  ? " Nothing is seen before the first action, so then `seen` is not read."
                  : "",
              file);
    else if (IS("$SEEN_NAMES"))
        put_names(file, exported->observations);
    else if (IS("$ACTION_NAMES"))
        put_actions(file, exported);
    else if (IS("$OPTIONS"))
        put_doubles(file, policy->spec.actions.table.option, policy->spec.actions.table.options);
    else if (IS("$LAYER_TABLE"))
        put_layers(file, &policy->network);
    else if (IS("$CENTRE"))
        put_doubles(file, policy->centre, policy->input_count);
    else if (IS("$SCALE"))
        put_doubles(file, policy->scale, policy->input_count);
    else if (IS("$RANGES"))
        put_ranges(file, &policy->spec);
    else if (IS("$WEIGHTS"))
        for (size_t i = 0; i < policy_noise_offset(policy); i++)
            fprintf(file, "%s%.8eF,", i % NUMBERS_PER_LINE ? " " : "\n    ",
                    (double)policy->weights[i]);
    else
        placeholder = put_size(file, policy, text);
    return placeholder;
}

static void expand_template(FILE *file, const PolicyExport *exported, const char *path) {
    const EmbeddedFile *source = embedded_sources;
    while (strcmp(source->path, path) != 0)
        source++;
    for (const char *text = source->contents.data; *text;) {
        if (*text == '$')
            text += strlen(put_placeholder(file, exported, text));
        else
            fputc(*text++, file);
    }
}

void export_source(FILE *file, const PolicyExport *exported) {
    expand_template(file, exported, "src/policy/exported.c.in");
}

void export_header(FILE *file, const PolicyExport *exported) {
    expand_template(file, exported, "src/policy/exported.h.in");
}
