#include "io/hdf5/evaluation_file.h"

#include "comm/comm.h"
#include "io/hdf5/action_space_file.h"
#include "io/hdf5/timing.h"

const char *const belief_column_names[BELIEF_COLUMNS] = {"belief_low", "belief_median",
                                                         "belief_high", "belief_truth"};

static void add(Metrics *metrics, const char *name, double value) {
    metrics->metric[metrics->count].name = name;
    metrics->metric[metrics->count++].value = value;
}

#define ADD_ESTIMATE(metrics, name, estimate)                                                      \
    (add(metrics, name, (estimate).mean), add(metrics, name "_stderr", (estimate).standard_error))

/* For information, "mean" holds the lower bound, so that it never overstates the gain. */
Metrics evaluation_metrics(const PolicyEvaluation *evaluation) {
    Metrics metrics = {0};
    add(&metrics, "mean", evaluation->value.mean);
    add(&metrics, "stderr", evaluation->value.standard_error);
    static const char *const quantile_names[RETURN_QUANTILES] = {
        "return_q05", "return_q25", "return_q50", "return_q75", "return_q95"};
    for (int i = 0; goal_has_reward(evaluation->goal) && i < RETURN_QUANTILES; i++)
        add(&metrics, quantile_names[i], evaluation->return_quantile[i]);
    if (evaluation->goal == GOAL_REWARD)
        return metrics;
    if (evaluation->goal == GOAL_BOTH)
        ADD_ESTIMATE(&metrics, "reward", evaluation->total_reward);
    ADD_ESTIMATE(&metrics, "lower", evaluation->lower);
    ADD_ESTIMATE(&metrics, "upper", evaluation->upper);
    ADD_ESTIMATE(&metrics, "sampled_lower", evaluation->sampled_lower);
    ADD_ESTIMATE(&metrics, "sampled_upper", evaluation->sampled_upper);
    ADD_ESTIMATE(&metrics, "spce", evaluation->spce);
    ADD_ESTIMATE(&metrics, "snmc", evaluation->snmc);
    add(&metrics, "samples", evaluation->samples);
    if (evaluation->particles > 0)
        add(&metrics, "particles", evaluation->particles);
    return metrics;
}

void evaluation_write_metrics(H5Writer *writer, const char *group,
                              const PolicyEvaluation *evaluation) {
    Metrics metrics = evaluation_metrics(evaluation);
    for (int i = 0; i < metrics.count; i++)
        h5_number_attribute(writer, group, metrics.metric[i].name, metrics.metric[i].value);
}

static void write_terms(H5Group group, const Run *run, const PolicyEvaluation *assessment) {
    static const char *const names[] = {"sampled_lower_term", "sampled_upper_term", "spce_term",
                                        "snmc_term"};
    const Settings *settings = &run->settings;
    H5Array array = {.path = h5_path(group, "return"),
                     .axes = {h5_path(group, "episode")},
                     .element = ELEMENT_DOUBLE,
                     .values = assessment->returns,
                     .sliced = true,
                     .first = (size_t)assessment->first,
                     .count = (size_t)assessment->count};
    h5_index_axis(group.writer, array.axes[0], 1, 1, (size_t)settings->evaluate.episodes);
    if (assessment->goal == GOAL_VARIANCE)
        array.path = h5_path(group, "variance_term");
    if (assessment->goal != GOAL_INFORMATION)
        h5_array(group.writer, array);
    array.stride = sizeof(NkBounds) / sizeof(double);
    for (int i = 0;
         assessment->goal != GOAL_REWARD && i < (settings->evaluate.contrasts > 0 ? 4 : 2); i++) {
        array.path = h5_path(group, names[i]);
        array.values = (const double *)assessment->terms + i;
        h5_array(group.writer, array);
    }
}

static void write_curve(H5Group group, const InformationCurve *curve) {
    H5Array array = {.path = h5_path(group, "information"),
                     .axes = {h5_path(group, "after_step")},
                     .element = ELEMENT_DOUBLE,
                     .values = &curve->lower[0].mean,
                     .stride = sizeof(Estimate) / sizeof(double)};
    h5_value_axis(group.writer, array.axes[0], curve->step, (size_t)curve->count);
    h5_array(group.writer, array);
    array.path = h5_path(group, "information_stderr");
    array.values = &curve->lower[0].standard_error;
    h5_array(group.writer, array);
}

static void write_examples(H5Group group, const Run *run, const HostEpisodes *examples) {
    H5Writer *writer = group.writer;
    const Problem *problem = &run->problem;
    const Model *model = problem->model;
    int episodes = run->settings.evaluate.episodes;
    h5_index_axis(writer, h5_path(group, "example"), 1, 1,
                  (size_t)(episodes < EPISODES_PER_ISLAND ? episodes : EPISODES_PER_ISLAND));
    /* If an action chooses the times, the time axis only counts the steps. */
    double *time = ARENA_NEW(group.arena, double, problem->horizon + 1);
    for (int i = 0; i <= problem->horizon; i++)
        time[i] = problem->variable_interval ? i : problem->start + i * problem->interval;
    h5_value_axis(writer, h5_path(group, "time"), time, (size_t)problem->horizon + 1);
    h5_index_axis(writer, h5_path(group, "step"), 1, 1, (size_t)problem->horizon);
    h5_label_axis(writer, h5_path(group, "seen"), model_observed(model)->elements);
    action_space_write(group, model->action.elements, &problem->actions);
    h5_doubles(group, "outcomes", AXES("example", "time", "seen"), examples->paths.observation);
    h5_doubles(group, "actions", AXES("example", "step", "action"), examples->paths.action);
    if (problem->variable_interval)
        h5_doubles(group, "elapsed", AXES("example", "time"), examples->paths.elapsed);
    if (model->block_line[NK_REWARD])
        h5_doubles(group, "rewards", AXES("example", "time"), examples->reward);
    if (model_has_hidden_state(model)) {
        h5_label_axis(writer, h5_path(group, "state"), model->state.elements);
        h5_doubles(group, "states", AXES("example", "time", "state"), examples->hidden);
    }
}

static void write_beliefs(H5Group group, const Run *run, const Beliefs *beliefs) {
    h5_index_axis(group.writer, h5_path(group, "followed"), 1, 1, (size_t)beliefs->episodes);
    h5_label_axis(group.writer, h5_path(group, "believed"),
                  problem_hidden_names(run->arena, &run->problem));
    for (int i = 0; i < BELIEF_COLUMNS; i++)
        h5_doubles(group, belief_column_names[i], AXES("followed", "time", "believed"),
                   beliefs->column[i]);
    H5Array array = {h5_path(group, "belief_probability"),
                     {h5_path(group, "followed"), h5_path(group, "time"),
                      h5_path(group, "believed"), h5_path(group, "value")},
                     ELEMENT_DOUBLE,
                     .values = beliefs->probability};
    h5_index_axis(group.writer, h5_path(group, "value"), 0, 1, BELIEF_VALUES);
    h5_array(group.writer, array);
}

Status evaluation_write(const Run *run, const char *path, const EvaluationResults *results) {
    H5Writer *writer = h5_create(run->arena, run, path, "evaluation", true);
    for (int i = 0; i < results->count; i++) {
        const EvaluatedPolicy *policy = &results->policy[i];
        H5Group group = {writer, run->arena, policy->group};
        evaluation_write_metrics(writer, policy->group, &policy->assessment);
        write_terms(group, run, &policy->assessment);
        if (policy->assessment.curve.count > 0)
            write_curve(group, &policy->assessment.curve);
        write_examples(group, run, &policy->assessment.examples);
        if (i == 0 && results->beliefs.episodes > 0)
            write_beliefs(group, run, &results->beliefs);
    }
    MeterTotals timing = comm_meter_totals();
    timing_write(writer, &timing);
    return h5_finish(writer, run->options->force);
}
