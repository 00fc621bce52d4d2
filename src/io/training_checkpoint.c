#include "io/training_checkpoint.h"

#include "comm/comm.h"
#include "config/defaults.h"
#include "io/checkpoint.h"
#include "io/hdf5/policy_file.h"
#include "session/timing.h"

#include <string.h>

static const char *const curve_paths[CURVE_COLUMNS] = {[CURVE_REWARD] = "/training/reward",
                                                       [CURVE_TEMPERING] = "/training/tempering",
                                                       [CURVE_NOISE] = "/training/action_noise"};

/* The trainer's running averages, which are stored as attributes of /training. */
static const struct {
    const char *name;
    size_t offset;
} averages[] = {{"reward_sd", offsetof(TrainerState, reward_sd)},
                {"gradient_norm", offsetof(TrainerState, gradient_norm)},
                {"log_noise_ceiling", offsetof(TrainerState, log_noise_ceiling)},
                {"information", offsetof(TrainerState, information)},
                {"realised", offsetof(TrainerState, realised)}};

enum { AVERAGES = sizeof averages / sizeof *averages };

static void write_curves(H5Writer *writer, const Trainer *trainer) {
    h5_integer_attribute(writer, "/training", "iterations", trainer->state.iteration);
    h5_text_attribute(writer, "/training", "stage_reward",
                      stage_reward_names[trainer->state.stage_reward]);
    h5_index_axis(writer, "/training/iteration", 0, TRAINER_MEASURE_EVERY,
                  (size_t)trainer_curve_length(trainer->state.iteration));
    for (int column = 0; column < CURVE_COLUMNS; column++)
        h5_array(writer, (H5Array){.path = curve_paths[column],
                                   .axes = {"/training/iteration"},
                                   .element = ELEMENT_DOUBLE,
                                   .values = trainer->curve[column]});
}

static void write_references(H5Writer *writer, const ReferencePaths *references) {
    if (references->islands == 0)
        return;
    h5_index_axis(writer, "/training/island", 0, 1, (size_t)references->islands);
    h5_index_axis(writer, "/training/script_entry", 0, 1, references->length);
    h5_array(writer, (H5Array){.path = "/training/references",
                               .axes = {"/training/island", "/training/script_entry"},
                               .element = ELEMENT_DOUBLE,
                               .values = references->path});
}

void training_checkpoint_write(H5Writer *writer, const Run *run, const Trainer *trainer) {
    policy_write(writer, run, trainer->policy);
    write_curves(writer, trainer);
    write_references(writer, sweeper_reference_paths(trainer->sweeper));
    for (int i = 0; i < AVERAGES; i++)
        h5_number_attribute(writer, "/training", averages[i].name,
                            *(const double *)((const char *)&trainer->state + averages[i].offset));
    h5_array(writer, (H5Array){.path = "/policy/adam_mean",
                               .axes = {"/policy/weight"},
                               .element = ELEMENT_FLOAT,
                               .values = trainer->adam.mean});
    h5_array(writer, (H5Array){.path = "/policy/adam_square",
                               .axes = {"/policy/weight"},
                               .element = ELEMENT_FLOAT,
                               .values = trainer->adam.square});
}

Status training_checkpoint_save(const Run *run, const char *path, const Trainer *trainer) {
    MeterTotals timing = meter_read();
    Status status = STATUS_OK;
    if (comm_is_root()) {
        Arena arena = {0};
        H5Writer *writer = h5_create(&arena, run, path, "checkpoint", false);
        training_checkpoint_write(writer, run, trainer);
        timing_write(writer, &timing);
        status = h5_finish(writer, true);
        arena_release(&arena);
    }
    return comm_agree(status);
}

static Status check_same_run(const Run *run, const char *path, H5Reader *reader) {
    static const char *const sections[] = {"parameters", "priors",  "actions",
                                           "seed",       "time",    "inputs.interpolate",
                                           "train",      "islands", NULL};
    Tree *stored = NULL;
    TRY(checkpoint_read_settings(run, path, reader, &stored));
    /* A setting that is newer than the checkpoint is taken to have had this run's default. */
    Settings settings;
    TRY(settings_read(run->arena, stored, &settings));
    if (!tree_find(stored, "train.common_noise") && !tree_find(run->run_file, "train.common_noise"))
        settings.train.common_noise = run->settings.train.common_noise;
    if (settings.train.iterations < run->settings.train.iterations && !run->options->force)
        settings.train.iterations = run->settings.train.iterations;
    settings_write(run->arena, &settings, NULL, stored);
    return checkpoint_require_same_run(run, path, reader, stored, sections);
}

static Status restore(const Run *run, const char *path, const char *kind, Trainer *trainer) {
    H5Reader *reader = NULL;
    TRY(h5_open(run->arena, path, kind, &reader));
    TRY(check_same_run(run, path, reader));
    TrainerState state = {
        .iteration =
            h5_read_integer(reader, "/training", "iterations", 1, trainer->settings->iterations),
        .stage_reward = names_find(names_until_null(stage_reward_names),
                                   h5_read_text_attribute(reader, "/training", "stage_reward"))};
    h5_expect(reader, state.stage_reward >= 0 && state.stage_reward < STAGE_REWARD_AUTO);
    for (int i = 0; i < AVERAGES; i++)
        *(double *)((char *)&state + averages[i].offset) =
            h5_read_number(reader, "/training", averages[i].name);
    for (int column = 0; column < CURVE_COLUMNS; column++)
        h5_read_array(reader, curve_paths[column], ELEMENT_DOUBLE, trainer->curve[column],
                      (size_t)trainer_curve_length(state.iteration));
    size_t weights = trainer->policy->weight_count;
    policy_read_arrays(reader, trainer->policy);
    h5_read_array(reader, "/policy/adam_mean", ELEMENT_FLOAT, trainer->adam.mean, weights);
    h5_read_array(reader, "/policy/adam_square", ELEMENT_FLOAT, trainer->adam.square, weights);
    const ReferencePaths *references = sweeper_reference_paths(trainer->sweeper);
    if (references->islands > 0)
        h5_read_array(reader, "/training/references", ELEMENT_DOUBLE, references->path,
                      (size_t)references->islands * references->length);
    MeterTotals timing = timing_read(reader);
    TRY(h5_intact(reader, CHECKPOINT_ADVICE));
    meter_resume(&timing);
    trainer->state = state;
    return STATUS_OK;
}

static bool used_nested_filter(const Run *run, const char *path, const char *kind) {
    H5Reader *reader = NULL;
    Tree *stored = NULL;
    if (!comm_any(comm_is_root() && file_exists(path)) ||
        h5_open(run->arena, path, kind, &reader) != STATUS_OK ||
        checkpoint_read_settings(run, path, reader, &stored) != STATUS_OK)
        return false;
    const Tree *method = tree_find(stored, "train.method");
    return method && tree_is_scalar(method) &&
           strcmp(method->text, train_method_names[INNER_FILTER_JITTERED]) == 0;
}

void training_checkpoint_keep_method(const Run *run, const char *output) {
    if (!run->options->force && defaults_need_audit(run->run_file, &run->settings) &&
        (used_nested_filter(run, checkpointer_create(run, output).path, "checkpoint") ||
         used_nested_filter(run, output, "policy")))
        tree_put(run->arena, run->run_file, "train.method",
                 tree_new(run->arena, TREE_WORD, train_method_names[INNER_FILTER_JITTERED]));
}

Status training_checkpoint_resume(const Run *run, const char *path, Trainer *trainer) {
    if (!comm_any(comm_is_root() && file_exists(path)))
        return STATUS_OK;
    Status status = restore(run, path, "checkpoint", trainer);
    return run->options->force ? STATUS_OK : status;
}

int training_checkpoint_iterations(const Run *run, const char *path) {
    H5Reader *reader = NULL;
    if (h5_open(run->arena, path, "policy", &reader) != STATUS_OK ||
        check_same_run(run, path, reader) != STATUS_OK)
        return 0;
    int done =
        h5_read_integer(reader, "/training", "iterations", 1, run->settings.train.iterations - 1);
    h5_read_number(reader, "/training", averages[0].name);
    return h5_intact(reader, CHECKPOINT_ADVICE) == STATUS_OK ? done : 0;
}

Status training_checkpoint_continue(const Run *run, const char *path, Trainer *trainer) {
    return restore(run, path, "policy", trainer);
}
