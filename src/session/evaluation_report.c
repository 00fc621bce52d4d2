#include "session/evaluation_report.h"

#include "io/hdf5/evaluation_file.h"

void evaluation_report_heading(Summary *summary, const Run *run) {
    static const char *const titles[] = {
        [GOAL_INFORMATION] = "Expected information gain in nats",
        [GOAL_REWARD] = "Expected return",
        [GOAL_BOTH] = "Expected information gain in nats, plus return",
        [GOAL_VARIANCE] = "Expected posterior variance, relative to the prior's"};
    Goal goal = (Goal)run->settings.train.objective;
    summary_text(summary, "objective", objective_names[goal]);
    summary_number(summary, "episodes", run->settings.evaluate.episodes);
    summary_line(summary, "%s, from %d fresh episodes:\n", titles[goal],
                 run->settings.evaluate.episodes);
    if (goal == GOAL_REWARD)
        summary_line(summary, "%-9s %12s %10s %10s %10s %10s %10s %10s", "control", "return",
                     "stderr", "5%", "25%", "median", "75%", "95%");
    else if (goal == GOAL_VARIANCE)
        summary_line(summary, "%-9s %12s %10s %17s", "design", "variance", "stderr", "EIG");
    else if (goal == GOAL_BOTH)
        summary_line(summary, "%-9s %9s %8s %12s %17s %17s", "design", "sum", "stderr",
                     "EIG's upper", "EIG", "return");
    else
        summary_line(summary, "%-9s %9s %8s %12s %17s %17s", "design", "EIG", "stderr",
                     "upper bound", "sPCE", "sNMC");
}

static const char *with_error(Arena *arena, Estimate estimate) {
    if (!isfinite(estimate.mean))
        return "-";
    return arena_printf(arena, estimate.mean < 1000 ? "%.2f +- %.2f" : "%.2g +- %.1g",
                        estimate.mean, estimate.standard_error);
}

void evaluation_report_row(Summary *summary, const Run *run, const char *path, const char *name,
                           const PolicyEvaluation *evaluation) {
    Arena *arena = summary->arena;
    Names names = problem_estimand_names(arena, &run->problem);
    for (int i = 0; i < evaluation->estimands; i++) {
        const char *prefix = arena_printf(arena, "%s.parameters.%s", path, names.name[i]);
        Accuracy accuracy = evaluation->accuracy[i];
        summary_number(summary, arena_printf(arena, "%s.rmse", prefix), accuracy.rmse);
        summary_number(summary, arena_printf(arena, "%s.sd", prefix), accuracy.sd);
        summary_number(summary, arena_printf(arena, "%s.coverage", prefix), accuracy.coverage);
    }
    Metrics metrics = evaluation_metrics(evaluation);
    for (int i = 0; i < metrics.count; i++)
        summary_number(summary, arena_printf(arena, "%s.%s", path, metrics.metric[i].name),
                       metrics.metric[i].value);
    Estimate value = evaluation->value;
    if (evaluation->goal == GOAL_REWARD) {
        const double *quantile = evaluation->return_quantile;
        summary_line(summary, "%-9s %12.5g %10.2g %10.5g %10.5g %10.5g %10.5g %10.5g", name,
                     value.mean, value.standard_error, quantile[0], quantile[1], quantile[2],
                     quantile[3], quantile[4]);
        return;
    }
    if (evaluation->goal == GOAL_VARIANCE) {
        summary_line(summary, "%-9s %12.4g %10.2g %17s", name, value.mean, value.standard_error,
                     with_error(arena, evaluation->lower));
        return;
    }
    double upper = evaluation->upper.mean;
    bool both = evaluation->goal == GOAL_BOTH;
    summary_line(summary, "%-9s %9.3f %8.3f %12s %17s %17s", name, value.mean, value.standard_error,
                 isfinite(upper) ? arena_printf(arena, upper < 1e6 ? "%.3f" : "%.2g", upper) : "-",
                 with_error(arena, both ? evaluation->lower : evaluation->spce),
                 with_error(arena, both ? evaluation->total_reward : evaluation->snmc));
}

void evaluation_report_accuracy(Summary *summary, const Run *run,
                                const PolicyEvaluation *evaluation) {
    enum { MAX_ROWS = 12 };
    Names names = problem_estimand_names(summary->arena, &run->problem);
    if (evaluation->estimands == 0 || evaluation->estimands > MAX_ROWS)
        return;
    summary_line(summary, "\n%-16s %10s %10s %14s", "in the first row", "RMSE", "mean sd",
                 "95% coverage");
    for (int i = 0; i < evaluation->estimands; i++) {
        Accuracy accuracy = evaluation->accuracy[i];
        summary_line(summary, "%-16s %10.3g %10.3g %14.3f", names.name[i], accuracy.rmse,
                     accuracy.sd, accuracy.coverage);
    }
}
