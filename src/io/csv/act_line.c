#include "io/csv/act_line.h"

#include <math.h>
#include <strings.h>

bool act_is_header(Names cells, Names names) {
    bool same = cells.count == names.count;
    for (int i = 0; same && i < cells.count; i++)
        same = strcasecmp(cells.name[i], names.name[i]) == 0;
    return same;
}

Status act_read_observed(const char *cell, const char *name, Location location, double *value) {
    if (csv_parse_value(cell, value))
        return STATUS_OK;
    return BAD_INPUT(
        location,
        "'%.60s' is not a finite number for %s; leave it blank or write NA if it is missing", cell,
        name);
}

Status act_check_applied(const Problem *problem, int action, double value, Location location) {
    const char *name = problem->model->action.elements.name[action];
    NkActionRange range = problem->actions.table.range[action];
    if (!isfinite(value) ||
        (range.kind == NK_CHOICES && !action_choice_name(&problem->actions, action, value)))
        return BAD_INPUT(location, "%s cannot have been %s", name, text_of_number(value).text);
    bool is_interval = problem->variable_interval && action == problem->interval_action;
    if (is_interval &&
        (value <= 0 || nk_transitions_in(value, problem->max_step) > PROBLEM_MAX_SUBSTEPS))
        return BAD_INPUT(location,
                         "%s is the time to the next step, so it must be above 0, and at most %d "
                         "times time.step",
                         name, PROBLEM_MAX_SUBSTEPS);
    return STATUS_OK;
}

Status act_read_applied(Arena *arena, const Problem *problem, int action, const char *cell,
                        Location location, double *value) {
    const char *name = problem->model->action.elements.name[action];
    Names choices = action_choices(&problem->actions, action);
    for (int i = 0; i < choices.count; i++) {
        *value = i;
        if (strcasecmp(choices.name[i], cell) == 0)
            return STATUS_OK;
    }
    if (choices.count > 0)
        return BAD_INPUT(location, "'%.60s' is not a choice of %s; %s", cell, name,
                         names_suggest(arena, choices, cell));
    if (!text_to_number(cell, value))
        return BAD_INPUT(location, "'%.60s' is not a finite number for %s", cell, name);
    return act_check_applied(problem, action, *value, location);
}

static Status read_observation(Arena *arena, Names cells, Location location, ActEpisode episode,
                               double *observation) {
    Names names = episode.observation_names;
    if (episode.step > episode.horizon)
        return BAD_INPUT(location,
                         "the episode is over after its %d actions; send `reset` to start another",
                         episode.horizon);
    bool unobserved = episode.unobserved_start && episode.step == 0;
    if (cells.count == 0 && names.count > 1 && !unobserved && !episode.resumed)
        return BAD_INPUT(location,
                         "this line is empty; if all %d values are missing, send their commas or "
                         "write NA for each",
                         names.count);
    if (cells.count > 0 && cells.count != names.count)
        return BAD_INPUT(
            location, "this has %d value%s, and the policy sees %d (%s); separate them with commas",
            cells.count, cells.count == 1 ? "" : "s", names.count, names_join(arena, names));
    for (int i = 0; i < names.count; i++) {
        const char *cell = cells.count > 0 ? cells.name[i] : "";
        TRY(act_read_observed(cell, names.name[i], location, &observation[i]));
        if (unobserved && !isnan(observation[i]))
            return BAD_INPUT(
                location,
                "nothing is seen before this policy's first action; send an empty line to get it");
    }
    return STATUS_OK;
}

Status act_line_read(Arena *arena, CsvLines *lines, ActEpisode episode, ActLine *line,
                     double *observation) {
    Names cells;
    *line = ACT_NOTHING;
    TRY(csv_next(arena, lines, &cells));
    if (lines->ended ||
        ((episode.step == 0 || episode.resumed) && act_is_header(cells, episode.observation_names)))
        return STATUS_OK;
    int filled = cells.count;
    while (filled > 0 && !*cells.name[filled - 1])
        filled--;
    /* Some programs end each line with a separator. */
    if (cells.count == episode.observation_names.count + 1 && filled < cells.count)
        cells.count--;
    if (filled == 1 && strcasecmp(cells.name[0], "reset") == 0) {
        *line = ACT_RESET;
    } else if (filled > 0 || episode.step <= episode.horizon) {
        TRY(read_observation(arena, cells, lines->location, episode, observation));
        *line = cells.count > 0 ? ACT_OBSERVATION : ACT_EMPTY;
    }
    return STATUS_OK;
}
