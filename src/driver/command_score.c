#include "driver/commands.h"
#include "session/inference_plans.h"
#include "session/run_loop.h"
#include "session/step_check.h"

static Status write_result(const Job *job, const Score *score, Names names, const CourseRun *run) {
    H5Writer *writer = h5_create(job->arena, job, run->output, "score", true);
    h5_text_attribute(writer, "/", "method", score_method_names[score_plan(score).method]);
    h5_integer_attribute(writer, "/", "converged", !score->doubt);
    h5_number_attribute(writer, "/", "log_likelihood", score->log_likelihood.value);
    h5_label_axis(writer, "/score/parameter", names);
    h5_label_axis(writer, "/score/other", names);
    static const char *const paths[] = {"/score/score", "/score/information", "/score/score_stderr",
                                        "/score/information_stderr"};
    for (int i = 0; i < 4; i++)
        h5_array(writer, (H5Array){.path = paths[i],
                                   .axes = {"/score/parameter", i % 2 ? "/score/other" : NULL},
                                   .element = ELEMENT_DOUBLE,
                                   .values = NK_ROW(i < 2 ? score->mean : score->error, i % 2,
                                                    score->size)});
    return course_finish(writer, job, run);
}

static Tree *list_of(Arena *arena, const double *values, int count) {
    Tree *list = tree_new(arena, TREE_LIST, NULL);
    for (int i = 0; i < count; i++)
        tree_append(list, tree_number(arena, values[i]));
    return list;
}

/* values[size + 1][size] is a vector and then a matrix. */
static void put_lists(Summary *summary, const char *vector, const char *matrix,
                      const double *values, int size) {
    Tree *rows = tree_new(summary->arena, TREE_LIST, NULL);
    for (int i = 1; i <= size; i++)
        tree_append(rows, list_of(summary->arena, NK_ROW(values, i, size), size));
    tree_put(summary->arena, summary->object, vector, list_of(summary->arena, values, size));
    tree_put(summary->arena, summary->object, matrix, rows);
}

static const char *format_row(Arena *arena, const double *values, int size, int digits) {
    enum { MAX_COLUMNS = 8 };
    const char *row = "";
    for (int j = 0; j < size && j < MAX_COLUMNS; j++)
        row = arena_print(arena, "%s %12.*g", row, digits, values[j]);
    return size > MAX_COLUMNS ? arena_print(arena, "%s ...", row) : row;
}

static void report(Summary *summary, const Score *score, Names names) {
    ScorePlan plan = score_plan(score);
    int size = score->size;
    tree_put(summary->arena, summary->object, "names", tree_names(summary->arena, names));
    put_lists(summary, "score", "information", score->mean, size);
    put_lists(summary, "score_stderr", "information_stderr", score->error, size);
    summary_number(summary, "log_likelihood", score->log_likelihood.value);
    summary_text(summary, "method", score_method_names[plan.method]);
    summary_line(summary, "%-16s %12s %10s   information", "parameter", "score", "stderr");
    for (int i = 0; i < size; i++) {
        summary_line(summary, "%-16s %12.6g %10.2g %s", names.name[i], score->mean[i],
                     score->error[i],
                     format_row(summary->arena, NK_ROW(score->mean, 1 + i, size), size, 5));
        if (!score_is_exact(plan, score->inference))
            summary_line(summary, "%40s %s", "+-",
                         format_row(summary->arena, NK_ROW(score->error, 1 + i, size), size, 2));
    }
    summary_line(summary, "\n%-16s %s", "method", score_method_names[plan.method]);
    summary_number(summary, "replicates", plan.replicates);
    summary_convergence(summary, score->doubt);
}

Status command_score(Arena *arena, const Options *options) {
    Study study = {0};
    const Job *job = &study.job;
    ScorePlan plan;
    Score *score = NULL;
    CourseRun run;
    TRY(job_read(arena, options, &study.job));
    TRY(plan_score(&study, &plan));
    TRY(course_claim_output(job, false, &run));
    TRY(study_try_gpu(&study, create_score, &plan, workload_of_score(study.inference, plan)));
    TRY(study_create(&study, create_score, &plan, (void **)&score));
    TRY(course_run(job, &score->course, false, &run));
    TRY(score_conclude(arena, score));
    TRY(step_check_score(&study, score));
    Names names = problem_unknown_names(arena, &job->problem);
    TRY(write_result(job, score, names, &run));
    Summary summary = summary_start(arena);
    report(&summary, score, names);
    study_summarise(&study, &summary, run.seconds);
    summary_print(&summary, options, job->backend, run.output);
    return summary.status;
}
