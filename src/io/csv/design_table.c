#include "io/csv/design_table.h"

#include "io/csv/source.h"

/* The table of a simulated episode or of an experiment ends with a row that has no action. */
static int count_steps(const double *design, int rows, int actions) {
    int values = rows * actions;
    while (values > 0 && isnan(design[values - 1]))
        values--;
    return (values + actions - 1) / actions;
}

static Status check_actions(Arena *arena, const Problem *problem, const Table *table,
                            const double *design) {
    Names names = problem->model->action.elements;
    for (int step = 0; step < problem->horizon; step++) {
        for (int i = 0; i < names.count; i++) {
            double value = NK_CELL(design, step, names.count, i);
            if (isnan(value))
                return BAD_INPUT(table_location(table, step),
                                 "%s is blank, and a design needs every action at every step",
                                 names.name[i]);
            if (!action_is_allowed(&problem->actions, i, value))
                return BAD_INPUT(table_location(table, step),
                                 "%s is %s here, but the run file's `actions` say that it is %s",
                                 names.name[i], text_of_number(value).text,
                                 action_description(arena, &problem->actions, i));
        }
    }
    return STATUS_OK;
}

/* The rows are taken in order, one for each step, so a column of steps or times must agree. */
static Status check_spacing(Arena *arena, const Problem *problem, const Table *table,
                            const double *design, bool of_time) {
    const char *name = of_time ? "time" : "step";
    Names actions = problem->model->action.elements;
    int column = -1;
    TRY(names_find(actions, name) < 0 ? table_find(table, name, &column) : STATUS_OK);
    if (column < 0)
        return STATUS_OK;
    double *value = ARENA_NEW(arena, double, table->rows);
    TRY(column_numbers(table, column, value, 1));
    for (int row = 0; row < problem->horizon; row++)
        if (isnan(value[row]))
            return BAD_INPUT(table_location(table, row),
                             "%s is blank; fill it in, or remove that column", name);
    const char *meaning = !of_time                     ? "the rows are the steps, in order"
                          : problem->model->state.line ? "a row's time is when its action is taken"
                                                       : "a row's time is when its outcome is seen";
    for (int row = 1; row < problem->horizon; row++) {
        /* With a state, a row's action follows its time. Without one, it leads up to it. */
        int step = problem->model->state.line ? row - 1 : row;
        double gap = !of_time ? 1
                     : problem->variable_interval
                         ? NK_CELL(design, step, actions.count, problem->interval_action)
                         : problem->interval;
        if (!(fabs(value[row] - value[row - 1] - gap) <= 0.01 * gap))
            return BAD_INPUT(table_location(table, row),
                             "%s, so %s should be %g "
                             "here; correct it, or remove that column",
                             meaning, table->columns.name[column], value[row - 1] + gap);
    }
    return STATUS_OK;
}

Status design_table_read(Arena *arena, const Problem *problem, const char *path,
                         const double **design) {
    const FieldGroup *actions = &problem->model->action;
    if (actions->elements.count == 0)
        return BAD_INPUT((Location){path, 0}, "the model has no ACTION for a design to set");
    Table table = {
        .header = {path, 1}, .role = TABLE_DESIGN, .wanted = names_index(arena, actions->elements)};
    double *values = NULL;
    TRY(table_read(arena, NOWHERE, &(uint64_t){0}, &table));
    TRY(source_read_fields(arena, &table, actions, &problem->actions, "the model's ACTION",
                           &values));
    int steps = count_steps(values, table.rows, actions->elements.count);
    if (steps != problem->horizon)
        return BAD_INPUT((Location){path, 0},
                         "this design has %d step%s, and time.horizon is %d; give the steps of one "
                         "episode, or change the horizon",
                         steps, steps == 1 ? "" : "s", problem->horizon);
    TRY(check_actions(arena, problem, &table, values));
    TRY(check_spacing(arena, problem, &table, values, false));
    *design = values;
    return check_spacing(arena, problem, &table, values, true);
}

void design_table_write(FILE *file, Names names, const ActionSpace *actions, const double *design,
                        int steps) {
    bool numbered = names_find(names, "step") < 0;
    fputs(numbered ? "step," : "", file);
    for (int i = 0; i < names.count; i++)
        fprintf(file, "%s%c", names.name[i], i + 1 < names.count ? ',' : '\n');
    for (int step = 0; step < steps; step++) {
        SCOPED_ARENA(arena);
        if (numbered)
            fprintf(file, "%d,", step + 1);
        for (int i = 0; i < names.count; i++)
            fprintf(file, "%s%c",
                    action_text(&arena, actions, i, NK_CELL(design, step, names.count, i)),
                    i + 1 < names.count ? ',' : '\n');
    }
}
