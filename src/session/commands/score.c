/* `score`: the gradient of the log likelihood, and the observed information. */
#include "io/hdf5/h5_group.h"
#include "session/commands/commands.h"
#include "session/inference_plans.h"
#include "session/run_loop.h"
#include "session/run_reader.h"
#include "session/step_check.h"

static Status write_result(const Run *run, const Score *score, Names names, const RunLoop *loop) {
    H5Writer *writer = h5_create(run->arena, run, loop->output, "score", true);
    h5_text_attribute(writer, "/", "method", score_plan(score).method->name);
    h5_integer_attribute(writer, "/", "converged", !score->warning);
    h5_number_attribute(writer, "/", "log_likelihood", score->log_likelihood.value);
    h5_label_axis(writer, "/score/parameter", names);
    h5_label_axis(writer, "/score/other", names);
    H5Group group = {writer, run->arena, "/score"};
    h5_doubles(group, "score", AXES("parameter"), score->mean);
    h5_doubles(group, "information", AXES("parameter", "other"), score->mean + score->size);
    h5_doubles(group, "score_stderr", AXES("parameter"), score->error);
    h5_doubles(group, "information_stderr", AXES("parameter", "other"), score->error + score->size);
    return run_loop_finish(writer, run, loop);
}

/* values[size + 1][size] holds a vector and then a matrix, which go under the two keys. */
static void put_lists(Summary *summary, const char *vector, const char *matrix,
                      const double *values, int size) {
    Tree *rows = tree_new(summary->arena, TREE_LIST, NULL);
    for (int i = 1; i <= size; i++)
        tree_append(rows, tree_numbers(summary->arena, NK_ROW(values, i, size), size));
    tree_put(summary->arena, summary->json, vector, tree_numbers(summary->arena, values, size));
    tree_put(summary->arena, summary->json, matrix, rows);
}

static const char *format_row(Arena *arena, const double *values, int size, int digits) {
    enum { MAX_COLUMNS = 8 };
    const char *row = "";
    for (int j = 0; j < size && j < MAX_COLUMNS; j++)
        row = arena_printf(arena, "%s %12.*g", row, digits, values[j]);
    return size > MAX_COLUMNS ? arena_printf(arena, "%s ...", row) : row;
}

static void report(Summary *summary, const Score *score, Names names) {
    ScorePlan plan = score_plan(score);
    int size = score->size;
    tree_put(summary->arena, summary->json, "names", tree_names(summary->arena, names));
    put_lists(summary, "score", "information", score->mean, size);
    put_lists(summary, "score_stderr", "information_stderr", score->error, size);
    summary_number(summary, "log_likelihood", score->log_likelihood.value);
    summary_text(summary, "method", plan.method->name);
    summary_line(summary, "%-16s %12s %10s   information", "parameter", "score", "stderr");
    for (int i = 0; i < size; i++) {
        summary_line(summary, "%-16s %12.6g %10.2g %s", names.name[i], score->mean[i],
                     score->error[i],
                     format_row(summary->arena, NK_ROW(score->mean, 1 + i, size), size, 5));
        if (!score_is_exact(plan, score->inference))
            summary_line(summary, "%40s %s", "+-",
                         format_row(summary->arena, NK_ROW(score->error, 1 + i, size), size, 2));
    }
    summary_line(summary, "\n%-16s %s", "method", plan.method->name);
    summary_number(summary, "replicates", plan.replicates);
    summary_convergence(summary, score->warning);
}

Status command_score(Arena *arena, const NestorOptions *options, Summary *summary) {
    InferenceSession session = {0};
    const Run *run = &session.run;
    ScorePlan plan;
    Score *score = NULL;
    RunLoop loop;
    TRY(run_read(arena, options, &session.run));
    TRY(plan_score(&session, &plan));
    TRY(run_loop_claim_output(run, false, &loop));
    TRY(inference_session_try_gpu(&session));
    TRY(inference_session_create(&session, (void **)&score));
    TRY(run_loop_run(run, &score->resumable, false, &loop));
    TRY(score_conclude(arena, score));
    TRY(step_check_score(&session, score));
    Names names = problem_unknown_names(arena, &run->problem);
    TRY(write_result(run, score, names, &loop));
    report(summary, score, names);
    inference_session_summarise(&session, summary, loop.seconds);
    summary_finish(summary, run->backend, loop.output);
    return summary->status;
}
