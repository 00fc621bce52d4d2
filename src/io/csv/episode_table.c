#include "io/csv/episode_table.h"

Status episode_table_check(const Problem *problem) {
    const Model *model = problem->model;
    const FieldGroup *groups[] = {&model->params, &model->state, &model->action,
                                  &model->observation};
    const char *reserved[] = {"time", "episode", "reward"};
    for (int i = 0; i < (model->block_line[NK_REWARD] ? 3 : 2); i++)
        for (size_t j = 0; j < sizeof groups / sizeof groups[0]; j++)
            if (names_find(groups[j]->elements, reserved[i]) >= 0)
                return BAD_INPUT(
                    model_location(model, groups[j]->line),
                    "simulated data have a column '%s' of their own; rename this field",
                    reserved[i]);
    return STATUS_OK;
}

/* Field names are C identifiers, so nothing needs quoting. */
static void put_names(FILE *file, Names names) {
    for (int i = 0; i < names.count; i++)
        fprintf(file, ",%s", names.name[i]);
}

void episode_table_write_header(FILE *file, const Problem *problem) {
    const Model *model = problem->model;
    fputs("time,episode", file);
    put_names(file, model_observed(model)->elements);
    put_names(file, model->action.elements);
    if (model_has_hidden_state(model))
        put_names(file, model->state.elements);
    if (model->block_line[NK_REWARD])
        fputs(",reward", file);
    for (int i = 0; i < problem->unknowns; i++)
        fprintf(file, ",%s", model->params.elements.name[problem->unknown_index[i]]);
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

static void put_row(FILE *file, const Problem *problem, const HostEpisodes *episodes, int episode,
                    int step) {
    const Model *model = problem->model;
    const NkPaths *paths = &episodes->paths;
    size_t index = (size_t)episode * ((size_t)paths->horizon + 1) + (size_t)step;
    /* With a state, a row's action follows its observation. Without one, it precedes it. */
    int action = model->state.line ? step : step - 1;
    put_values(file, nk_observation(paths, episode, step), paths->observation_size);
    for (int i = 0; i < paths->action_size; i++) {
        double value = action < paths->horizon ? nk_action(paths, episode, action)[i] : NAN;
        const char *choice = action_choice_name(&problem->actions, i, value);
        if (choice)
            fprintf(file, ",%s", choice);
        else
            put_values(file, &value, 1);
    }
    if (model_has_hidden_state(model))
        put_values(file, NK_ROW(episodes->hidden, index, model->state.elements.count),
                   model->state.elements.count);
    if (model->block_line[NK_REWARD])
        put_values(file, step > 0 ? episodes->reward + index : NULL, 1);
    for (int i = 0; i < problem->unknowns; i++)
        put_values(file,
                   host_episodes_true_parameters(episodes, problem, episode) +
                       problem->unknown_index[i],
                   1);
    fputc('\n', file);
}

void episode_table_write_rows(FILE *file, const Problem *problem, const HostEpisodes *episodes,
                              int first) {
    const Model *model = problem->model;
    /* The initial time has a row if something is observed then, or an action must be shown. */
    bool has_start_row = model->state.line && (!model_has_hidden_state(model) ||
                                               problem->observe_start || model->action.line);
    for (int episode = 0; episode < episodes->rows; episode++) {
        for (int step = has_start_row ? 0 : 1; step <= nk_last_step(&episodes->paths, episode);
             step++) {
            fprintf(file, "%.15g,%d", host_episodes_time(episodes, problem, episode, step),
                    first + episode);
            put_row(file, problem, episodes, episode, step);
        }
    }
}
