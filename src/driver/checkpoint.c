#include "driver/checkpoint.h"

#include "comm/comm.h"
#include "driver/policy_file.h"
#include "driver/timing.h"
#include "driver/yaml.h"

#include <string.h>

static const char *const curve_paths[CURVE_COLUMNS] = {[CURVE_REWARD] = "/training/reward",
                                                       [CURVE_TEMPERING] = "/training/tempering",
                                                       [CURVE_NOISE] = "/training/action_noise"};

static const struct {
    const char *name;
    size_t offset;
} averages[] = {{"reward_sd", offsetof(TrainerState, reward_sd)},
                {"gradient_norm", offsetof(TrainerState, gradient_norm)},
                {"log_noise_ceiling", offsetof(TrainerState, log_noise_ceiling)},
                {"information", offsetof(TrainerState, information)},
                {"realised", offsetof(TrainerState, realised)}};

enum { AVERAGES = sizeof averages / sizeof *averages };

static const char ADVICE[] = "delete it, or start again with --force";

static void curve_write(H5Writer *writer, const Trainer *trainer) {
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

static void references_write(H5Writer *writer, const References *references) {
    if (references->islands == 0)
        return;
    h5_index_axis(writer, "/training/island", 0, 1, (size_t)references->islands);
    h5_index_axis(writer, "/training/script_entry", 0, 1, references->length);
    h5_array(writer, (H5Array){.path = "/training/references",
                               .axes = {"/training/island", "/training/script_entry"},
                               .element = ELEMENT_DOUBLE,
                               .values = references->script});
}

void checkpoint_write(H5Writer *writer, const Job *job, const Trainer *trainer) {
    policy_write(writer, job, trainer->policy);
    curve_write(writer, trainer);
    references_write(writer, sweeper_references(trainer->sweeper));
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

Status checkpoint_save(const Job *job, const char *path, const Trainer *trainer) {
    Reading reading = meter_read();
    Status status = STATUS_OK;
    if (comm_is_root()) {
        Arena arena = {0};
        H5Writer *writer = h5_create(&arena, job, path, "checkpoint", false);
        checkpoint_write(writer, job, trainer);
        timing_write(writer, &reading);
        status = h5_finish(writer, true);
        arena_release(&arena);
    }
    return comm_agree(status);
}

static const char *flat_text(Arena *arena, const Tree *node) {
    if (!node)
        return "unset";
    char *text = arena_print(arena, "%s", json_text(arena, node));
    char *to = text;
    for (const char *from = text; *from; from++)
        if (!strchr(" \n\"", *from))
            *to++ = *from;
    *to = '\0';
    return text;
}

/* Describes the first of the stored settings that has changed, or gives NULL. A key that only the
 * present settings have is a parameter's new value or prior. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the settings
static const char *difference(Arena *arena, const Tree *stored, const Tree *now, const char *path) {
    if (!stored || !now || stored->kind != TREE_MAP || now->kind != TREE_MAP) {
        const char *before = flat_text(arena, stored);
        const char *after = flat_text(arena, now);
        return strcmp(before, after) == 0
                   ? NULL
                   : arena_print(arena, "%s was %.200s and is now %.200s", path, before, after);
    }
    const char *found = NULL;
    for (const Tree *key = stored->first; key && !found; key = key->next)
        found = difference(arena, key, tree_find(now, key->key),
                           arena_print(arena, "%s.%s", path, key->key));
    for (const Tree *key = now->first; key && !found && strcmp(path, "priors") == 0;
         key = key->next)
        found = difference(arena, tree_find(stored, key->key), key,
                           arena_print(arena, "%s.%s", path, key->key));
    return found;
}

static Status check_same_run(const Job *job, const char *path, H5Reader *reader) {
    static const char *const sections[] = {"parameters", "priors", "actions", "seed",
                                           "time",       "train",  "islands"};
    Place place = {path, 0};
    const char *digest = h5_read_text_attribute(reader, "/", "model_digest");
    const char *text = h5_read_labels(reader, "/settings").name[0];
    TRY(h5_intact(reader, ADVICE));
    const char *changed =
        strcmp(digest, job->model.digest.hex) != 0 ? "the model has changed" : NULL;
    Tree *stored = NULL;
    TRY(yaml_parse(job->arena, bytes_of(text), place, &stored));
    /* A setting that is newer than the checkpoint had its default, whichever that is here. */
    Settings earlier;
    TRY(settings_read(job->arena, stored, &earlier));
    if (!tree_find(stored, "train.common_noise") && !tree_find(job->run, "train.common_noise"))
        earlier.train.common_noise = job->settings.train.common_noise;
    if (earlier.train.iterations < job->settings.train.iterations && !job->options->force)
        earlier.train.iterations = job->settings.train.iterations;
    settings_write(job->arena, &earlier, stored);
    const Tree *now = job_full_settings(job);
    for (size_t i = 0; !changed && i < sizeof sections / sizeof *sections; i++)
        changed = difference(job->arena, tree_find(stored, sections[i]),
                             tree_find(now, sections[i]), sections[i]);
    if (changed)
        return BAD_INPUT(place,
                         "this unfinished run is a different one: %s. Restore that to resume "
                         "it, start again with --force, or choose another output with -o",
                         changed);
    return STATUS_OK;
}

static Status restore(const Job *job, const char *path, const char *kind, Trainer *trainer) {
    H5Reader *reader = NULL;
    TRY(h5_open(job->arena, path, kind, &reader));
    TRY(check_same_run(job, path, reader));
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
    const References *references = sweeper_references(trainer->sweeper);
    if (references->islands > 0)
        h5_read_array(reader, "/training/references", ELEMENT_DOUBLE, references->script,
                      (size_t)references->islands * references->length);
    Reading spent = timing_read(reader);
    TRY(h5_intact(reader, ADVICE));
    meter_resume(&spent);
    trainer->state = state;
    return STATUS_OK;
}

Status checkpoint_resume(const Job *job, const char *path, Trainer *trainer) {
    if (!comm_any(comm_is_root() && file_exists(path)))
        return STATUS_OK;
    Status status = restore(job, path, "checkpoint", trainer);
    return job->options->force ? STATUS_OK : status;
}

int checkpoint_shorter_run(const Job *job, const char *path) {
    H5Reader *reader = NULL;
    if (h5_open(job->arena, path, "policy", &reader) != STATUS_OK ||
        check_same_run(job, path, reader) != STATUS_OK)
        return 0;
    int done =
        h5_read_integer(reader, "/training", "iterations", 1, job->settings.train.iterations - 1);
    h5_read_number(reader, "/training", averages[0].name);
    return h5_intact(reader, ADVICE) == STATUS_OK ? done : 0;
}

Status checkpoint_continue(const Job *job, const char *path, Trainer *trainer) {
    return restore(job, path, "policy", trainer);
}
