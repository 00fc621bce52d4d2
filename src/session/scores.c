#include "session/scores.h"

enum { MAX_FIGURES = 18 };

typedef struct {
    int count;
    struct {
        const char *name;
        double value;
    } figure[MAX_FIGURES];
} Figures;

static void add(Figures *figures, const char *name, double value) {
    figures->figure[figures->count].name = name;
    figures->figure[figures->count++].value = value;
}

#define ADD_ESTIMATE(figures, name, estimate)                                                      \
    (add(figures, name, (estimate).mean), add(figures, name "_stderr", (estimate).standard_error))

/* For information, "mean" holds the lower bound, so that it never overstates the gain. */
static Figures figures_of(const Assessment *assessment) {
    Figures figures = {0};
    add(&figures, "mean", assessment->value.mean);
    add(&figures, "stderr", assessment->value.standard_error);
    if (assessment->goal == GOAL_REWARD)
        return figures;
    if (assessment->goal == GOAL_BOTH)
        ADD_ESTIMATE(&figures, "reward", assessment->total_reward);
    ADD_ESTIMATE(&figures, "lower", assessment->lower);
    ADD_ESTIMATE(&figures, "upper", assessment->upper);
    ADD_ESTIMATE(&figures, "sampled_lower", assessment->sampled_lower);
    ADD_ESTIMATE(&figures, "sampled_upper", assessment->sampled_upper);
    ADD_ESTIMATE(&figures, "spce", assessment->spce);
    ADD_ESTIMATE(&figures, "snmc", assessment->snmc);
    add(&figures, "samples", assessment->samples);
    if (assessment->particles > 0)
        add(&figures, "particles", assessment->particles);
    return figures;
}

void scores_write(H5Writer *writer, const char *group, const Assessment *assessment) {
    Figures figures = figures_of(assessment);
    for (int i = 0; i < figures.count; i++)
        h5_number_attribute(writer, group, figures.figure[i].name, figures.figure[i].value);
}

void scores_heading(Summary *summary, const Run *run) {
    static const char *const what[] = {[GOAL_INFORMATION] = "Expected information gain in nats",
                                       [GOAL_REWARD] = "Expected return",
                                       [GOAL_BOTH] =
                                           "Expected information gain in nats, plus return"};
    Goal goal = (Goal)run->settings.train.objective;
    summary_text(summary, "objective", objective_names[goal]);
    summary_number(summary, "episodes", run->settings.evaluate.episodes);
    summary_line(summary, "%s, from %d fresh episodes:\n", what[goal],
                 run->settings.evaluate.episodes);
    if (goal == GOAL_REWARD)
        summary_line(summary, "%-8s %12s %10s", "control", "return", "stderr");
    else if (goal == GOAL_BOTH)
        summary_line(summary, "%-8s %9s %8s %12s %17s %17s", "design", "sum", "stderr",
                     "EIG's upper", "EIG", "return");
    else
        summary_line(summary, "%-8s %9s %8s %12s %17s %17s", "design", "EIG", "stderr",
                     "upper bound", "sPCE", "sNMC");
}

static const char *with_error(Arena *arena, Estimate estimate) {
    if (!isfinite(estimate.mean))
        return "-";
    return arena_print(arena, estimate.mean < 1000 ? "%.2f +- %.2f" : "%.2g +- %.1g", estimate.mean,
                       estimate.standard_error);
}

/* With many episodes even a tiny difference is significant, so it must also exceed 2%. */
double scores_shortfall(const Assessment *assessment, const Assessment *rival) {
    double shortfall = rival->value.mean - assessment->value.mean;
    double doubt = 3 * hypot(assessment->value.standard_error, rival->value.standard_error);
    return shortfall > fmax(doubt, 0.02 * fabs(rival->value.mean)) ? shortfall : 0;
}

void scores_row(Summary *summary, const char *path, const char *name,
                const Assessment *assessment) {
    Arena *arena = summary->arena;
    Figures figures = figures_of(assessment);
    for (int i = 0; i < figures.count; i++)
        summary_number(summary, arena_print(arena, "%s.%s", path, figures.figure[i].name),
                       figures.figure[i].value);
    Estimate value = assessment->value;
    if (assessment->goal == GOAL_REWARD) {
        summary_line(summary, "%-8s %12.5g %10.2g", name, value.mean, value.standard_error);
        return;
    }
    double upper = assessment->upper.mean;
    bool both = assessment->goal == GOAL_BOTH;
    summary_line(summary, "%-8s %9.3f %8.3f %12s %17s %17s", name, value.mean, value.standard_error,
                 isfinite(upper) ? arena_print(arena, upper < 1e6 ? "%.3f" : "%.2g", upper) : "-",
                 with_error(arena, both ? assessment->lower : assessment->spce),
                 with_error(arena, both ? assessment->total_reward : assessment->snmc));
}
