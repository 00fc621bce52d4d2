#include "io/hdf5/estimates.h"

#include "io/hdf5/h5_group.h"

/* A column of the table. It is left out if it has no values. */
typedef struct {
    const char *key, *heading;
    int width, digits;
    bool is_fixed_point; /* `digits` counts decimal places, not significant digits */
    const double *value;
} Column;

enum { COLUMNS = 6 };

static int list_columns(Estimates estimates, Column *column) {
    const Column all[COLUMNS] = {
        {"estimate", estimates.bayesian ? "mean" : "maximiser", 12, 6, false, estimates.estimate},
        {"sd", "sd", 12, 4, false, estimates.sd},
        {"low", "2.5%", 12, 5, false, estimates.low},
        {"high", "97.5%", 12, 5, false, estimates.high},
        {"rhat", "R-hat", 8, 3, true, estimates.rhat},
        {"ess", "ESS", 8, 0, true, estimates.ess}};
    int count = 0;
    for (int i = 0; i < COLUMNS; i++)
        if (all[i].value)
            column[count++] = all[i];
    return count;
}

void estimates_report(Summary *summary, Estimates estimates) {
    Arena *arena = summary->arena;
    const Problem *problem = estimates.problem;
    Column columns[COLUMNS];
    const Column *end = columns + list_columns(estimates, columns);
    Names names = problem_unknown_names(arena, problem);
    const char *cells = "";
    for (const Column *column = columns; column < end; column++)
        cells = arena_printf(arena, "%s %*s", cells, column->width, column->heading);
    summary_line(summary, "%-16s%s", "parameter", cells);
    for (int i = 0; i < names.count; i++) {
        cells = "";
        for (const Column *column = columns; column < end; column++) {
            summary_number(summary,
                           arena_printf(arena, "parameters.%s.%s", names.name[i], column->key),
                           column->value[i]);
            const char *cell = arena_printf(arena, column->is_fixed_point ? "%.*f" : "%.*g",
                                            column->digits, column->value[i]);
            cells = arena_printf(arena, "%s %*s", cells, column->width,
                                 isnan(column->value[i]) ? "null" : cell);
        }
        if (!model_is_gp_weight(problem->model, problem->unknown_index[i]))
            summary_line(summary, "%-16s%s", names.name[i], cells);
    }
}

void estimates_suggest_options(Summary *summary, Estimates estimates) {
    enum { MAX_VALUES = 64 };
    Arena *arena = summary->arena;
    const Problem *problem = estimates.problem;
    const FieldGroup *params = &problem->model->params;
    const char *options = "";
    for (int field = 0, unknown = 0, shown = 0; unknown < problem->unknowns; field++) {
        int first = params->offset[field];
        int end = params->offset[field + 1];
        if (problem->unknown_index[unknown] >= end)
            continue;
        shown += end - first;
        if (shown > MAX_VALUES)
            return;
        const char *values = "";
        for (int i = first; i < end; i++) {
            bool fitted = unknown < problem->unknowns && problem->unknown_index[unknown] == i;
            values = arena_printf(arena, "%s%s%.9g", values, i > first ? ", " : "",
                                  fitted ? estimates.estimate[unknown++] : problem->parameters[i]);
        }
        options = arena_printf(arena,
                               end - first > 1 ? "%s --set 'parameters.%s=[%s]'"
                                               : "%s --set 'parameters.%s=%s'",
                               options, params->fields.name[field], values);
    }
    summary->table = arena_printf(arena, "%s\nTo use these values in another command, add:\n %s\n",
                                  summary->table, options);
}

void estimates_write(H5Writer *writer, Arena *arena, Estimates estimates) {
    H5Group group = {writer, arena, "/estimates"};
    Column columns[COLUMNS];
    int count = list_columns(estimates, columns);
    h5_label_axis(writer, h5_path(group, "parameter"),
                  problem_unknown_names(arena, estimates.problem));
    for (int j = 0; j < count; j++)
        h5_doubles(group, columns[j].key, AXES("parameter"), columns[j].value);
}

StoredDraws draws_create(Arena *arena, const Problem *problem, int chains, int length) {
    size_t count = (size_t)chains * (size_t)length;
    return (StoredDraws){chains, length, ARENA_NEW(arena, double, count *(size_t)problem->unknowns),
                         ARENA_NEW(arena, double, count)};
}

void draws_write(H5Writer *writer, Arena *arena, const Problem *problem, StoredDraws draws) {
    H5Group group = {writer, arena, "/draws"};
    h5_index_axis(writer, h5_path(group, "chain"), 0, 1, (size_t)draws.chains);
    h5_index_axis(writer, h5_path(group, "draw"), 0, 1, (size_t)draws.length);
    h5_label_axis(writer, h5_path(group, "parameter"), problem_unknown_names(arena, problem));
    h5_doubles(group, "value", AXES("chain", "draw", "parameter"), draws.value);
    h5_doubles(group, "log_density", AXES("chain", "draw"), draws.log_density);
}
