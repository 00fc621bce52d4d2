#include "io/csv/episode_table.h"

Status episode_table_check(const Problem *problem) {
    const Model *model = problem->model;
    const Group *groups[] = {&model->params, &model->state, &model->action, &model->observation};
    const char *taken[] = {"time", "episode", "reward"};
    for (int i = 0; i < (model->block_line[NK_REWARD] ? 3 : 2); i++)
        for (size_t j = 0; j < sizeof groups / sizeof groups[0]; j++)
            if (names_find(groups[j]->elements, taken[i]) >= 0)
                return BAD_INPUT(
                    model_place(model, groups[j]->line),
                    "simulated data have a column '%s' of their own; rename this field", taken[i]);
    return STATUS_OK;
}

/* Field names are C identifiers, so nothing needs quoting. */
static void put_names(FILE *file, Names names) {
    for (int i = 0; i < names.count; i++)
        fprintf(file, ",%s", names.name[i]);
}

void episode_table_heading(FILE *file, const Problem *problem) {
    const Model *model = problem->model;
    fputs("time,episode", file);
    put_names(file, model_seen(model)->elements);
    put_names(file, model->action.elements);
    if (model_hides_state(model))
        put_names(file, model->state.elements);
    if (model->block_line[NK_REWARD])
        fputs(",reward", file);
    for (int i = 0; i < problem->unknowns; i++)
        fprintf(file, ",%s", model->params.elements.name[problem->unknown_place[i]]);
    fputc('\n', file);
}

/* Writes a blank cell for a NaN, and `count` of them if `values` is NULL. */
static void put_values(FILE *file, const double *values, int count) {
    for (int i = 0; i < count; i++) {
        fputc(',', file);
        if (values && !isnan(values[i]))
            fputs(text_of_number(values[i]).text, file);
    }
}

static void put_row(FILE *file, const Problem *problem, const EpisodeRecord *record, int row,
                    int step) {
    const Model *model = problem->model;
    const NkPaths *paths = &record->paths;
    size_t moment = (size_t)row * ((size_t)paths->horizon + 1) + (size_t)step;
    /* With a state, a row's action follows its observation. Without one, it precedes it. */
    int action = model->state.line ? step : step - 1;
    put_values(file, nk_seen(paths, row, step), paths->seen_size);
    put_values(file, action < paths->horizon ? nk_action(paths, row, action) : NULL,
               paths->action_size);
    if (model_hides_state(model))
        put_values(file, NK_ROW(record->hidden, moment, model->state.elements.count),
                   model->state.elements.count);
    if (model->block_line[NK_REWARD])
        put_values(file, step > 0 ? record->reward + moment : NULL, 1);
    for (int i = 0; i < problem->unknowns; i++)
        put_values(file, episode_record_truth(record, problem, row) + problem->unknown_place[i], 1);
    fputc('\n', file);
}

void episode_table_rows(FILE *file, const Problem *problem, const EpisodeRecord *record,
                        int first) {
    const Model *model = problem->model;
    /* The initial time has a row if something is observed then, or an action must be shown. */
    bool opening = model->state.line &&
                   (!model_hides_state(model) || problem->observe_start || model->action.line);
    for (int row = 0; row < record->rows; row++) {
        for (int step = opening ? 0 : 1; step <= problem->horizon; step++) {
            fprintf(file, "%.15g,%d", episode_record_time(record, problem, row, step), first + row);
            put_row(file, problem, record, row, step);
        }
    }
}
