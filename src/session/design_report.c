#include "session/design_report.h"

enum { MAX_PRINTED_VALUES = 120, VALUES_PER_LINE = 10 };

static void print_action(Summary *summary, const char *name, const Policy *policy,
                         const double *design, int action) {
    const ActionSpace *actions = &policy->spec.actions;
    bool is_continuous = actions->table.range[action].kind == NK_CONTINUOUS;
    for (int step = 0; step < policy->spec.horizon;) {
        const char *line = arena_printf(summary->arena, "%-12s", step == 0 ? name : "");
        do {
            double value = NK_CELL(design, step, actions->table.size, action);
            line =
                arena_printf(summary->arena, "%s %8s", line,
                             is_continuous ? arena_printf(summary->arena, "%.4g", value)
                                           : action_text(summary->arena, actions, action, value));
        } while (++step < policy->spec.horizon && step % VALUES_PER_LINE != 0);
        summary_line(summary, "%s", line);
    }
}

void design_report(Summary *summary, Names names, const Policy *policy, const char *output) {
    Arena *arena = summary->arena;
    const double *design = policy_design(arena, policy);
    for (int i = 0; i < names.count; i++) {
        Tree *list = tree_new(arena, TREE_LIST, NULL);
        for (int step = 0; step < policy->spec.horizon; step++) {
            double value = NK_CELL(design, step, names.count, i);
            const char *choice = action_choice_name(&policy->spec.actions, i, value);
            tree_append(list,
                        choice ? tree_new(arena, TREE_TEXT, choice) : tree_number(arena, value));
        }
        tree_put(arena, summary->json, arena_printf(arena, "design.%s", names.name[i]), list);
    }
    bool fits = (double)policy->spec.horizon * names.count <= MAX_PRINTED_VALUES;
    summary_line(summary, "`nestor export %s -o design.csv` writes the fixed design%s", output,
                 fits ? ", which is:\n" : ".\n");
    for (int i = 0; fits && i < names.count; i++)
        print_action(summary, names.name[i], policy, design, i);
    if (fits)
        summary_line(summary, "%s", "");
}
