#include "io/hdf5/training_file.h"

#include "io/hdf5/policy_file.h"
#include "smc/decide/trainer.h"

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
        h5_vector(writer, curve_paths[column], "/training/iteration", ELEMENT_DOUBLE,
                  trainer->curve[column]);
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

void training_write(H5Writer *writer, const Run *run, const Resumable *resumable) {
    const Trainer *trainer = resumable->self;
    policy_write(writer, run, trainer->policy);
    write_curves(writer, trainer);
    write_references(writer, sweeper_reference_paths(trainer->sweeper));
    for (int i = 0; i < AVERAGES; i++)
        h5_number_attribute(writer, "/training", averages[i].name,
                            *(const double *)((const char *)&trainer->state + averages[i].offset));
    h5_vector(writer, "/policy/adam_mean", "/policy/weight", ELEMENT_FLOAT, trainer->adam.mean);
    h5_vector(writer, "/policy/adam_square", "/policy/weight", ELEMENT_FLOAT, trainer->adam.square);
}

void training_read(H5Reader *reader, const Run *run, const Resumable *resumable, bool check_only) {
    Trainer *trainer = resumable->self;
    TrainerState state = {
        .iteration =
            h5_read_integer(reader, "/training", "iterations", 1, run->settings.train.iterations),
        .stage_reward = names_find(names_until_null(stage_reward_names),
                                   h5_read_text_attribute(reader, "/training", "stage_reward"))};
    h5_expect(reader, state.stage_reward >= 0 && state.stage_reward < STAGE_REWARD_AUTO);
    for (int i = 0; i < AVERAGES; i++)
        *(double *)((char *)&state + averages[i].offset) =
            h5_read_number(reader, "/training", averages[i].name);
    Policy policy = *trainer->policy;
    Adam adam = trainer->adam;
    ReferencePaths references = *sweeper_reference_paths(trainer->sweeper);
    if (check_only) {
        policy.weights = adam.mean = adam.square = NULL;
        policy.centre = policy.scale = references.path = NULL;
    } else {
        trainer->state = state;
    }
    for (int column = 0; column < CURVE_COLUMNS; column++)
        h5_read_array(reader, curve_paths[column], ELEMENT_DOUBLE,
                      check_only ? NULL : trainer->curve[column],
                      (size_t)trainer_curve_length(state.iteration));
    policy_read_arrays(reader, &policy);
    h5_read_array(reader, "/policy/adam_mean", ELEMENT_FLOAT, adam.mean, policy.weight_count);
    h5_read_array(reader, "/policy/adam_square", ELEMENT_FLOAT, adam.square, policy.weight_count);
    if (references.islands > 0)
        h5_read_array(reader, "/training/references", ELEMENT_DOUBLE, references.path,
                      (size_t)references.islands * references.length);
}
