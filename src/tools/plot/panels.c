#include "tools/plot/panels.h"

#include "io/hdf5/action_space_file.h"
#include "io/hdf5/evaluation_file.h"

enum { OBSERVATION_COLOUR, ACTION_COLOUR, BELIEF_COLOUR, TRUTH_COLOUR };

void panels_of_training(Picture *picture, H5Reader *reader) {
    static const char *const paths[] = {"/training/reward", "/training/action_noise",
                                        "/training/tempering"};
    static const char *const titles[] = {"reward in training, with the action noise",
                                         "action noise", "tempering"};
    Values iteration = h5_read_values(reader, "/training/iteration");
    for (int i = 0; i < 3; i++) {
        const double *curve = h5_read_exactly(reader, paths[i], iteration.count);
        picture_add_panel(picture, titles[i], "iteration", i > 0);
        picture_add_series(picture, (Series){.mark = iteration.count > 1 ? MARK_LINE : MARK_DOTS,
                                             .colour = i,
                                             .count = curve ? iteration.count : 0,
                                             .x = {iteration.value, 1},
                                             .y = {curve, 1}});
    }
}

/* The example episodes in one group of an evaluation file. */
typedef struct {
    Picture *picture;
    Arena *arena;
    H5Reader *reader;
    const char *path;
    size_t count, times;
    Values time; /* [count][times] if `timed`, and otherwise [times] */
    bool timed;
    ActionSpace actions; /* empty unless some have a list of options */
} Examples;

static const char *path_of(const Examples *examples, const char *name) {
    return arena_printf(examples->arena, "%s/%s", examples->path, name);
}

static bool has_array(const Examples *examples, const char *name) {
    return h5_has(examples->reader, path_of(examples, name));
}

static const double *read_array(const Examples *examples, const char *name, size_t count) {
    return h5_read_exactly(examples->reader, path_of(examples, name), count);
}

static PlotArray times_of(const Examples *examples, size_t example) {
    return (PlotArray){NK_ROW(examples->time.value, examples->timed ? example : 0, examples->times),
                       1};
}

static const char *time_label(const Examples *examples) {
    return examples->timed ? "time since the start" : "time";
}

/* Adds a panel for each field of the dataset name[examples][style.count][fields], without its first
 * `skipped` times. */
static void add_episodes(const Examples *examples, const char *name, Names fields, Series style,
                         size_t skipped) {
    size_t length = style.count;
    size_t width = (size_t)fields.count;
    const double *values = read_array(examples, name, examples->count * length * width);
    style.count -= skipped;
    for (size_t field = 0; values && field < width; field++) {
        picture_add_panel(examples->picture, fields.name[field], time_label(examples), false);
        if (style.stepped)
            picture_name_categories(examples->picture,
                                    action_choices(&examples->actions, (int)field));
        for (size_t example = examples->count < EPISODES_DRAWN ? examples->count : EPISODES_DRAWN;
             example-- > 0;) {
            style.mark = example > 0 ? MARK_FAINT_LINE : style.count > 1 ? MARK_LINE : MARK_DOTS;
            style.x = (PlotArray){times_of(examples, example).value + skipped, 1};
            style.y = (PlotArray){NK_ROW(values, example * length + skipped, width) + field, width};
            picture_add_series(examples->picture, style);
        }
    }
}

static void add_beliefs(const Examples *examples) {
    Names fields = h5_read_labels(examples->reader, path_of(examples, "believed"));
    size_t width = (size_t)fields.count;
    size_t count = h5_read_values(examples->reader, path_of(examples, "followed")).count *
                   examples->times * width;
    const double *column[BELIEF_COLUMNS];
    for (int i = 0; i < BELIEF_COLUMNS; i++) {
        column[i] = read_array(examples, belief_column_names[i], count);
        if (!column[i])
            return;
    }
    for (size_t field = 0; field < width; field++) {
        picture_add_panel(
            examples->picture,
            arena_printf(examples->arena, "belief about %s, in episode 1", fields.name[field]),
            time_label(examples), false);
        Series series = {MARK_BAND, BELIEF_COLOUR, "90% band", .count = examples->times};
        series.x = times_of(examples, 0);
        series.y = (PlotArray){column[BELIEF_LOW] + field, width};
        series.y_high = (PlotArray){column[BELIEF_HIGH] + field, width};
        picture_add_series(examples->picture, series);
        series.mark = MARK_LINE;
        series.label = "median";
        series.y.value = column[BELIEF_MEDIAN] + field;
        picture_add_series(examples->picture, series);
        series.colour = TRUTH_COLOUR;
        series.label = "truth";
        series.y.value = column[BELIEF_TRUTH] + field;
        picture_add_series(examples->picture, series);
    }
}

static void add_scores(const Examples *examples) {
    const char *title = !has_array(examples, "sampled_lower_term") ? "expected return"
                        : has_array(examples, "return")            ? "information gain plus return"
                                                        : "expected information gain, in nats";
    picture_add_panel(examples->picture, title, "over all episodes", false);
    double *point = ARENA_NEW(examples->arena, double, 2 * (BASELINE_COUNT + 1));
    for (int i = -1, bars = 0; i < BASELINE_COUNT; i++) {
        const char *name = i < 0 ? "policy" : baseline_names[i];
        const char *path = arena_printf(examples->arena, i < 0 ? "/%s" : "/baselines/%s", name);
        if (!h5_has(examples->reader, path))
            continue;
        point[0] = bars++;
        point[1] = h5_read_any_number(examples->reader, path, "mean");
        picture_add_series(examples->picture,
                           (Series){MARK_BAR, i < 0 ? ACTION_COLOUR : OBSERVATION_COLOUR, name,
                                    .count = 1, .x = {point, 1}, .y = {point + 1, 1}});
        point += 2;
    }
}

void panels_of_evaluation(Picture *picture, Arena *arena, H5Reader *reader) {
    Examples examples = {.picture = picture, .arena = arena, .reader = reader, .path = "/policy"};
    for (int i = 0; i < BASELINE_COUNT && !h5_has(reader, examples.path); i++)
        examples.path = arena_printf(arena, "/baselines/%s", baseline_names[i]);
    examples.count = h5_read_values(reader, path_of(&examples, "example")).count;
    examples.time = h5_read_values(reader, path_of(&examples, "time"));
    examples.times = examples.time.count;
    examples.timed = has_array(&examples, "elapsed");
    if (examples.timed)
        examples.time.value = read_array(&examples, "elapsed", examples.count * examples.times);
    if (!examples.time.value)
        return;
    Series style = {.colour = OBSERVATION_COLOUR, .count = examples.times};
    add_episodes(&examples, "outcomes", h5_read_labels(reader, path_of(&examples, "seen")), style,
                 0);
    Names actions = h5_read_labels(reader, path_of(&examples, "action"));
    if (has_array(&examples, "option"))
        examples.actions = action_space_read(reader, arena, examples.path, actions.count);
    add_episodes(&examples, "actions", actions,
                 (Series){.colour = ACTION_COLOUR, .stepped = true, .count = examples.times - 1},
                 0);
    if (has_array(&examples, "rewards"))
        add_episodes(&examples, "rewards", (Names){1, (const char *const[]){"reward"}}, style, 1);
    if (has_array(&examples, "believed"))
        add_beliefs(&examples);
    style.colour = TRUTH_COLOUR;
    if (has_array(&examples, "states"))
        add_episodes(&examples, "states", h5_read_labels(reader, path_of(&examples, "state")),
                     style, 0);
    if (h5_has(reader, "/baselines"))
        add_scores(&examples);
}
