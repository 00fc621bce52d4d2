#include "session/evaluation_report.h"

#include "io/hdf5/evaluation_file.h"

void evaluation_report_heading(Summary *summary, const Run *run) {
    static const char *const titles[] = {[GOAL_INFORMATION] = "Expected information gain in nats",
                                         [GOAL_REWARD] = "Expected return",
                                         [GOAL_BOTH] =
                                             "Expected information gain in nats, plus return"};
    Goal goal = (Goal)run->settings.train.objective;
    summary_text(summary, "objective", objective_names[goal]);
    summary_number(summary, "episodes", run->settings.evaluate.episodes);
    summary_line(summary, "%s, from %d fresh episodes:\n", titles[goal],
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
    return arena_printf(arena, estimate.mean < 1000 ? "%.2f +- %.2f" : "%.2g +- %.1g",
                        estimate.mean, estimate.standard_error);
}

void evaluation_report_row(Summary *summary, const char *path, const char *name,
                           const PolicyEvaluation *evaluation) {
    Arena *arena = summary->arena;
    Metrics metrics = evaluation_metrics(evaluation);
    for (int i = 0; i < metrics.count; i++)
        summary_number(summary, arena_printf(arena, "%s.%s", path, metrics.metric[i].name),
                       metrics.metric[i].value);
    Estimate value = evaluation->value;
    if (evaluation->goal == GOAL_REWARD) {
        summary_line(summary, "%-8s %12.5g %10.2g", name, value.mean, value.standard_error);
        return;
    }
    double upper = evaluation->upper.mean;
    bool both = evaluation->goal == GOAL_BOTH;
    summary_line(summary, "%-8s %9.3f %8.3f %12s %17s %17s", name, value.mean, value.standard_error,
                 isfinite(upper) ? arena_printf(arena, upper < 1e6 ? "%.3f" : "%.2g", upper) : "-",
                 with_error(arena, both ? evaluation->lower : evaluation->spce),
                 with_error(arena, both ? evaluation->total_reward : evaluation->snmc));
}
