#include "driver/evaluation_file.h"

#include "driver/scores.h"
#include "driver/timing.h"

const char *const belief_column_names[BELIEF_COLUMNS] = {"belief_low", "belief_median",
                                                         "belief_high", "belief_truth"};

/* One entry's group. */
typedef struct {
    H5Writer *writer;
    const Job *job;
    const char *path;
} Folder;

static const char *in(Folder folder, const char *name) {
    return name ? arena_print(folder.job->arena, "%s/%s", folder.path, name) : NULL;
}

/* `axes` holds three names, or NULLs. */
static void write_array(Folder folder, const char *name, const char *const *axes,
                        const double *values) {
    h5_array(folder.writer,
             (H5Array){.path = in(folder, name),
                       .axes = {in(folder, axes[0]), in(folder, axes[1]), in(folder, axes[2])},
                       .element = ELEMENT_DOUBLE,
                       .values = values});
}

#define AXES(...) ((const char *const[3]){__VA_ARGS__})

static void write_terms(Folder folder, const Assessment *assessment) {
    static const char *const names[] = {"sampled_lower_term", "sampled_upper_term", "spce_term",
                                        "snmc_term"};
    const Settings *settings = &folder.job->settings;
    H5Array array = {.path = in(folder, "return"),
                     .axes = {in(folder, "episode")},
                     .element = ELEMENT_DOUBLE,
                     .values = assessment->returns,
                     .sliced = true,
                     .first = (size_t)assessment->first,
                     .count = (size_t)assessment->count};
    h5_index_axis(folder.writer, array.axes[0], 1, 1, (size_t)settings->evaluate.episodes);
    if (assessment->goal != GOAL_INFORMATION)
        h5_array(folder.writer, array);
    array.stride = sizeof(NkBounds) / sizeof(double);
    for (int i = 0;
         assessment->goal != GOAL_REWARD && i < (settings->evaluate.contrasts > 0 ? 4 : 2); i++) {
        array.path = in(folder, names[i]);
        array.values = (const double *)assessment->terms + i;
        h5_array(folder.writer, array);
    }
}

static void write_shown(Folder folder, const EpisodeRecord *shown) {
    H5Writer *writer = folder.writer;
    const Problem *problem = &folder.job->problem;
    const Model *model = problem->model;
    int episodes = folder.job->settings.evaluate.episodes;
    h5_index_axis(writer, in(folder, "example"), 1, 1,
                  (size_t)(episodes < EPISODES_PER_ISLAND ? episodes : EPISODES_PER_ISLAND));
    /* Where an action chooses the times, the axis only counts them. */
    h5_time_axis(writer, in(folder, "time"), problem->timed ? 0 : problem->start,
                 problem->timed ? 1 : problem->interval, (size_t)problem->horizon + 1);
    h5_index_axis(writer, in(folder, "step"), 1, 1, (size_t)problem->horizon);
    h5_label_axis(writer, in(folder, "seen"), model_seen(model)->elements);
    h5_label_axis(writer, in(folder, "action"), model->action.elements);
    write_array(folder, "outcomes", AXES("example", "time", "seen"), shown->paths.seen);
    write_array(folder, "actions", AXES("example", "step", "action"), shown->paths.action);
    if (problem->timed)
        write_array(folder, "elapsed", AXES("example", "time"), shown->paths.elapsed);
    if (model->block_line[NK_REWARD])
        write_array(folder, "rewards", AXES("example", "time"), shown->reward);
    if (model_hides_state(model)) {
        h5_label_axis(writer, in(folder, "state"), model->state.elements);
        write_array(folder, "states", AXES("example", "time", "state"), shown->hidden);
    }
}

static void write_beliefs(Folder folder, const Beliefs *beliefs) {
    h5_index_axis(folder.writer, in(folder, "followed"), 1, 1, (size_t)beliefs->episodes);
    h5_label_axis(folder.writer, in(folder, "believed"),
                  problem_hidden_names(folder.job->arena, &folder.job->problem));
    for (int i = 0; i < BELIEF_COLUMNS; i++)
        write_array(folder, belief_column_names[i], AXES("followed", "time", "believed"),
                    beliefs->column[i]);
}

Status evaluation_write(const Job *job, const char *path, const Entries *entries) {
    H5Writer *writer = h5_create(job->arena, job, path, "evaluation", true);
    for (int i = 0; i < entries->count; i++) {
        const Entry *entry = &entries->entry[i];
        Folder folder = {writer, job, entry->group};
        scores_write(writer, entry->group, &entry->assessment);
        write_terms(folder, &entry->assessment);
        write_shown(folder, &entry->assessment.shown);
        if (i == 0 && entries->beliefs.episodes > 0)
            write_beliefs(folder, &entries->beliefs);
    }
    Reading reading = meter_read();
    timing_write(writer, &reading);
    return h5_finish(writer, job->options->force);
}
