#include "tools/plot/panels.h"

#include "io/hdf5/evaluation_file.h"

enum { SEEN_COLOUR, ACTION_COLOUR, BELIEF_COLOUR, TRUTH_COLOUR };

void panels_of_training(Picture *picture, H5Reader *reader) {
    static const char *const paths[] = {"/training/reward", "/training/action_noise",
                                        "/training/tempering"};
    static const char *const titles[] = {"reward in training, with the action noise",
                                         "action noise", "tempering"};
    Values iteration = h5_read_values(reader, "/training/iteration");
    for (int i = 0; i < 3; i++) {
        const double *curve = h5_read_exactly(reader, paths[i], iteration.count);
        picture_panel(picture, titles[i], "iteration", i > 0);
        picture_add(picture, (Series){.mark = iteration.count > 1 ? MARK_LINE : MARK_DOTS,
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
    size_t examples, moments;
    Values time; /* [count][times] if `timed`, and otherwise [times] */
    bool timed;
} Shown;

static const char *within(const Shown *shown, const char *name) {
    return arena_print(shown->arena, "%s/%s", shown->path, name);
}

static bool holds(const Shown *shown, const char *name) {
    return h5_has(shown->reader, within(shown, name));
}

static const double *array_of(const Shown *shown, const char *name, size_t count) {
    return h5_read_exactly(shown->reader, within(shown, name), count);
}

static Column times_of(const Shown *shown, size_t example) {
    return (Column){NK_ROW(shown->time.value, shown->timed ? example : 0, shown->moments), 1};
}

static const char *time_label(const Shown *shown) {
    return shown->timed ? "time since the start" : "time";
}

/* Adds a panel for each field of the dataset name[examples][style.count][fields], without its first
 * `skipped` times. */
static void add_episodes(const Shown *shown, const char *name, Names fields, Series style,
                         size_t skipped) {
    size_t length = style.count;
    size_t width = (size_t)fields.count;
    const double *values = array_of(shown, name, shown->examples * length * width);
    style.count -= skipped;
    for (size_t field = 0; values && field < width; field++) {
        picture_panel(shown->picture, fields.name[field], time_label(shown), false);
        for (size_t example = shown->examples < EPISODES_DRAWN ? shown->examples : EPISODES_DRAWN;
             example-- > 0;) {
            style.mark = example > 0 ? MARK_FAINT_LINE : style.count > 1 ? MARK_LINE : MARK_DOTS;
            style.x = (Column){times_of(shown, example).value + skipped, 1};
            style.y = (Column){NK_ROW(values, example * length + skipped, width) + field, width};
            picture_add(shown->picture, style);
        }
    }
}

static void add_beliefs(const Shown *shown) {
    Names fields = h5_read_labels(shown->reader, within(shown, "believed"));
    size_t width = (size_t)fields.count;
    size_t count =
        h5_read_values(shown->reader, within(shown, "followed")).count * shown->moments * width;
    const double *column[BELIEF_COLUMNS];
    for (int i = 0; i < BELIEF_COLUMNS; i++) {
        column[i] = array_of(shown, belief_column_names[i], count);
        if (!column[i])
            return;
    }
    for (size_t field = 0; field < width; field++) {
        picture_panel(
            shown->picture,
            arena_print(shown->arena, "belief about %s, in episode 1", fields.name[field]),
            time_label(shown), false);
        Series series = {MARK_BAND,
                         BELIEF_COLOUR,
                         "90% band",
                         false,
                         shown->moments,
                         times_of(shown, 0),
                         {column[BELIEF_LOW] + field, width},
                         {column[BELIEF_HIGH] + field, width}};
        picture_add(shown->picture, series);
        series.mark = MARK_LINE;
        series.label = "median";
        series.y.value = column[BELIEF_MEDIAN] + field;
        picture_add(shown->picture, series);
        series.colour = TRUTH_COLOUR;
        series.label = "truth";
        series.y.value = column[BELIEF_TRUTH] + field;
        picture_add(shown->picture, series);
    }
}

static void add_scores(const Shown *shown) {
    const char *what = !holds(shown, "sampled_lower_term") ? "expected return"
                       : holds(shown, "return")            ? "information gain plus return"
                                                           : "expected information gain, in nats";
    picture_panel(shown->picture, what, "over all episodes", false);
    double *point = ARENA_NEW(shown->arena, double, 2 * (BASELINE_COUNT + 1));
    for (int i = -1, bars = 0; i < BASELINE_COUNT; i++) {
        const char *name = i < 0 ? "policy" : baseline_names[i];
        const char *path = arena_print(shown->arena, i < 0 ? "/%s" : "/baselines/%s", name);
        if (!h5_has(shown->reader, path))
            continue;
        point[0] = bars++;
        point[1] = h5_read_figure(shown->reader, path, "mean");
        picture_add(shown->picture, (Series){MARK_BAR, i < 0 ? ACTION_COLOUR : SEEN_COLOUR, name,
                                             .count = 1, .x = {point, 1}, .y = {point + 1, 1}});
        point += 2;
    }
}

void panels_of_evaluation(Picture *picture, Arena *arena, H5Reader *reader) {
    Shown shown = {.picture = picture, .arena = arena, .reader = reader, .path = "/policy"};
    for (int i = 0; i < BASELINE_COUNT && !h5_has(reader, shown.path); i++)
        shown.path = arena_print(arena, "/baselines/%s", baseline_names[i]);
    shown.examples = h5_read_values(reader, within(&shown, "example")).count;
    shown.time = h5_read_values(reader, within(&shown, "time"));
    shown.moments = shown.time.count;
    shown.timed = holds(&shown, "elapsed");
    if (shown.timed)
        shown.time.value = array_of(&shown, "elapsed", shown.examples * shown.moments);
    if (!shown.time.value)
        return;
    Series moments = {.colour = SEEN_COLOUR, .count = shown.moments};
    add_episodes(&shown, "outcomes", h5_read_labels(reader, within(&shown, "seen")), moments, 0);
    add_episodes(&shown, "actions", h5_read_labels(reader, within(&shown, "action")),
                 (Series){.colour = ACTION_COLOUR, .held = true, .count = shown.moments - 1}, 0);
    if (holds(&shown, "rewards"))
        add_episodes(&shown, "rewards", (Names){1, (const char *const[]){"reward"}}, moments, 1);
    if (holds(&shown, "believed"))
        add_beliefs(&shown);
    moments.colour = TRUTH_COLOUR;
    if (holds(&shown, "states"))
        add_episodes(&shown, "states", h5_read_labels(reader, within(&shown, "state")), moments, 0);
    if (h5_has(reader, "/baselines"))
        add_scores(&shown);
}
