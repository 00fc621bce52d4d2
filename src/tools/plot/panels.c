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
        if (!style.stepped)
            picture_mark_whole_numbers(examples->picture);
    }
}

/* The belief about one field, along the first episode. */
typedef struct {
    const char *name;
    PlotArray column[BELIEF_COLUMNS];
    const double *probability; /* of each value, with rows `stride` apart; or NULL */
    size_t stride;
} FieldBelief;

static Series belief_line(const Examples *examples, int colour, const char *label, PlotArray y) {
    return (Series){MARK_LINE, colour, label, .count = examples->times, .x = times_of(examples, 0),
                    .y = y};
}

static void add_belief_panel(const Examples *examples, const char *subject,
                             const FieldBelief *belief, bool log_scale) {
    picture_add_panel(examples->picture,
                      arena_printf(examples->arena, "%s %s, in episode 1", subject, belief->name),
                      time_label(examples), log_scale);
}

static void add_quantiles(const Examples *examples, const FieldBelief *belief) {
    add_belief_panel(examples, "belief about", belief, false);
    Series band = belief_line(examples, BELIEF_COLOUR, "90% band", belief->column[BELIEF_LOW]);
    band.mark = MARK_BAND;
    band.y_high = belief->column[BELIEF_HIGH];
    picture_add_series(examples->picture, band);
    picture_add_series(examples->picture, belief_line(examples, BELIEF_COLOUR, "median",
                                                      belief->column[BELIEF_MEDIAN]));
    picture_add_series(examples->picture,
                       belief_line(examples, TRUTH_COLOUR, "truth", belief->column[BELIEF_TRUTH]));
}

/* The distance between two columns at each time. Zero has no logarithm, and leaves a gap. */
static const double *distances(const Examples *examples, PlotArray first, PlotArray second) {
    double *distance = ARENA_NEW(examples->arena, double, examples->times);
    for (size_t i = 0; i < examples->times; i++) {
        distance[i] = fabs(plot_array_at(first, i) - plot_array_at(second, i));
        distance[i] = distance[i] > 0 ? distance[i] : NAN;
    }
    return distance;
}

/* A band that narrows to a few pixels is drawn again, on a log scale. */
static void add_narrowing(const Examples *examples, const FieldBelief *belief) {
    enum { MIN_NARROWING = 30 };
    const PlotArray *column = belief->column;
    const double *width = distances(examples, column[BELIEF_HIGH], column[BELIEF_LOW]);
    double widest = 0;
    bool narrows = false;
    for (size_t i = 0; i < examples->times; i++) {
        widest = fmax(widest, width[i]);
        narrows |= MIN_NARROWING * width[i] < widest;
    }
    if (!narrows)
        return;
    const double *error = distances(examples, column[BELIEF_MEDIAN], column[BELIEF_TRUTH]);
    add_belief_panel(examples, "uncertainty of", belief, true);
    picture_add_series(examples->picture, belief_line(examples, BELIEF_COLOUR, "width of band",
                                                      (PlotArray){width, 1}));
    picture_add_series(examples->picture, belief_line(examples, TRUTH_COLOUR, "error of median",
                                                      (PlotArray){error, 1}));
}

/* The sum over time of a value's probability, which is NaN unless the field is always discrete. */
static double total_probability(const Examples *examples, const FieldBelief *belief, int value) {
    double total = 0;
    for (size_t i = 0; i < examples->times; i++)
        total += NK_ROW(belief->probability, i, belief->stride)[value];
    return total;
}

/* Draws the probability of each value that ever has any, with dots where it is the true one. */
static void add_probabilities(const Examples *examples, const FieldBelief *belief) {
    add_belief_panel(examples, "probabilities of", belief, false);
    double *of_truth = ARENA_NEW(examples->arena, double, examples->times);
    nk_fill(of_truth, NAN, (int)examples->times);
    for (int value = 0; value < BELIEF_VALUES; value++) {
        PlotArray probability = {belief->probability + value, belief->stride};
        for (size_t i = 0; i < examples->times; i++)
            if (plot_array_at(belief->column[BELIEF_TRUTH], i) == value)
                of_truth[i] = plot_array_at(probability, i);
        if (total_probability(examples, belief, value) > 0)
            picture_add_series(examples->picture,
                               belief_line(examples, value < TRUTH_COLOUR ? value : value + 1,
                                           arena_printf(examples->arena, "%d", value),
                                           probability));
    }
    Series dots = belief_line(examples, TRUTH_COLOUR, "truth", (PlotArray){of_truth, 1});
    dots.mark = MARK_DOTS;
    picture_add_series(examples->picture, dots);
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
    const double *probability =
        has_array(examples, "belief_probability")
            ? read_array(examples, "belief_probability", count * BELIEF_VALUES)
            : NULL;
    for (size_t field = 0; field < width; field++) {
        FieldBelief belief = {fields.name[field],
                              .probability =
                                  probability ? NK_ROW(probability, field, BELIEF_VALUES) : NULL,
                              .stride = width * BELIEF_VALUES};
        for (int i = 0; i < BELIEF_COLUMNS; i++)
            belief.column[i] = (PlotArray){column[i] + field, width};
        if (belief.probability && isfinite(total_probability(examples, &belief, 0))) {
            add_probabilities(examples, &belief);
        } else {
            add_quantiles(examples, &belief);
            add_narrowing(examples, &belief);
        }
    }
}

/* The policy or a baseline, with the colour that it has in every comparison. */
typedef struct {
    const char *name, *path;
    int colour;
} Contender;

typedef struct {
    int count;
    Contender contender[1 + BASELINE_COUNT];
} Contenders;

static Contenders contenders_of(Arena *arena, const H5Reader *reader) {
    Contenders found = {0};
    if (h5_has(reader, "/policy"))
        found.contender[found.count++] = (Contender){"policy", "/policy", ACTION_COLOUR};
    for (int i = 0; i < BASELINE_COUNT; i++) {
        const char *path = arena_printf(arena, "/baselines/%s", baseline_names[i]);
        if (h5_has(reader, path))
            found.contender[found.count++] =
                (Contender){baseline_names[i], path, i < ACTION_COLOUR ? i : i + 1};
    }
    return found;
}

static void add_information(const Examples *examples, const Contenders *all) {
    picture_add_panel(examples->picture, "information gained, in nats", "step", false);
    for (const Contender *next = all->contender; next < all->contender + all->count; next++) {
        Examples group = *examples;
        group.path = next->path;
        Values step = h5_read_values(group.reader, path_of(&group, "after_step"));
        const double *mean = read_array(&group, "information", step.count);
        const double *standard_error = read_array(&group, "information_stderr", step.count);
        if (!mean || !standard_error)
            return;
        double *low = ARENA_NEW(group.arena, double, step.count);
        double *high = ARENA_NEW(group.arena, double, step.count);
        for (size_t i = 0; i < step.count; i++) {
            low[i] = mean[i] - nestor_clamp(mean[i], 0, 2 * standard_error[i]);
            high[i] = mean[i] + 2 * standard_error[i];
        }
        Series series = {MARK_BAND,           next->colour,
                         .count = step.count, .x = {step.value, 1},
                         .y = {low, 1},       .y_high = {high, 1}};
        picture_add_series(group.picture, series);
        series.mark = MARK_LINE;
        series.label = next->name;
        series.y.value = mean;
        picture_add_series(group.picture, series);
    }
}

static void add_scores(const Examples *examples, const Contenders *all) {
    const char *title = has_array(examples, "variance_term") ? "variance, relative to the prior's"
                        : !has_array(examples, "sampled_lower_term") ? "expected return"
                        : has_array(examples, "return") ? "information gain plus return"
                                                        : "expected information gain, in nats";
    picture_add_panel(examples->picture, title, "over all episodes", false);
    for (int i = 0; i < all->count; i++) {
        const Contender *next = &all->contender[i];
        double *point = ARENA_NEW(examples->arena, double, 2);
        point[0] = i;
        point[1] = h5_read_any_number(examples->reader, next->path, "mean");
        picture_add_series(examples->picture,
                           (Series){MARK_BAR, next->colour, next->name, .count = 1, .x = {point, 1},
                                    .y = {point + 1, 1}});
    }
}

void panels_of_evaluation(Picture *picture, Arena *arena, H5Reader *reader) {
    Contenders contenders = contenders_of(arena, reader);
    h5_expect(reader, contenders.count > 0);
    if (contenders.count == 0)
        return;
    Examples examples = {picture, arena, reader, .path = contenders.contender[0].path};
    if (has_array(&examples, "information"))
        add_information(&examples, &contenders);
    if (h5_has(reader, "/baselines"))
        add_scores(&examples, &contenders);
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
}
