#include "driver/estimates.h"

#include "driver/h5_group.h"

static const char *const column_names[] = {"estimate", "sd", "rhat", "ess"};

static int column_count(Estimates estimates) {
    return estimates.rhat ? 4 : 2;
}

void estimates_report(Summary *summary, Estimates estimates) {
    Arena *arena = summary->arena;
    const Problem *problem = estimates.problem;
    const double *column[] = {estimates.estimate, estimates.sd, estimates.rhat, estimates.ess};
    Names names = problem_unknown_names(arena, problem);
    summary_line(summary, "%-16s %12s %12s%s", "parameter",
                 estimates.bayesian ? "mean" : "maximiser", "sd",
                 estimates.rhat ? "    R-hat      ESS" : "");
    for (int i = 0; i < names.count; i++) {
        for (int j = 0; j < column_count(estimates); j++)
            summary_number(summary,
                           arena_print(arena, "parameters.%s.%s", names.name[i], column_names[j]),
                           column[j][i]);
        if (!model_is_weight(problem->model, problem->unknown_place[i]))
            summary_line(summary, "%-16s %12.6g %12.4g%s", names.name[i], estimates.estimate[i],
                         estimates.sd[i],
                         estimates.rhat ? arena_print(arena, " %8.3f %8.0f", estimates.rhat[i],
                                                      estimates.ess[i])
                                        : "");
    }
}

void estimates_offer(Summary *summary, Estimates estimates) {
    enum { MOST_VALUES = 64 };
    Arena *arena = summary->arena;
    const Problem *problem = estimates.problem;
    const Group *params = &problem->model->params;
    const char *options = "";
    for (int field = 0, unknown = 0, shown = 0; unknown < problem->unknowns; field++) {
        int first = params->offset[field];
        int end = params->offset[field + 1];
        if (problem->unknown_place[unknown] >= end)
            continue;
        shown += end - first;
        if (shown > MOST_VALUES)
            return;
        const char *values = "";
        for (int i = first; i < end; i++) {
            bool fitted = unknown < problem->unknowns && problem->unknown_place[unknown] == i;
            values = arena_print(arena, "%s%s%.9g", values, i > first ? ", " : "",
                                 fitted ? estimates.estimate[unknown++] : problem->parameters[i]);
        }
        options = arena_print(arena,
                              end - first > 1 ? "%s --set 'parameters.%s=[%s]'"
                                              : "%s --set 'parameters.%s=%s'",
                              options, params->fields.name[field], values);
    }
    summary->table = arena_print(arena, "%s\nTo use these values in another command, add:\n %s\n",
                                 summary->table, options);
}

void estimates_write(H5Writer *writer, Arena *arena, Estimates estimates) {
    H5Group group = {writer, arena, "/estimates"};
    const double *column[] = {estimates.estimate, estimates.sd, estimates.rhat, estimates.ess};
    h5_label_axis(writer, h5_in(group, "parameter"),
                  problem_unknown_names(arena, estimates.problem));
    for (int j = 0; j < column_count(estimates); j++)
        h5_doubles(group, column_names[j], AXES("parameter"), column[j]);
}

Draws draws_create(Arena *arena, const Problem *problem, int chains, int length) {
    size_t count = (size_t)chains * (size_t)length;
    return (Draws){chains, length, ARENA_NEW(arena, double, count *(size_t)problem->unknowns),
                   ARENA_NEW(arena, double, count)};
}

void draws_write(H5Writer *writer, Arena *arena, const Problem *problem, Draws draws) {
    H5Group group = {writer, arena, "/draws"};
    h5_index_axis(writer, h5_in(group, "chain"), 0, 1, (size_t)draws.chains);
    h5_index_axis(writer, h5_in(group, "draw"), 0, 1, (size_t)draws.length);
    h5_label_axis(writer, h5_in(group, "parameter"), problem_unknown_names(arena, problem));
    h5_doubles(group, "value", AXES("chain", "draw", "parameter"), draws.value);
    h5_doubles(group, "log_density", AXES("chain", "draw"), draws.log_density);
}
