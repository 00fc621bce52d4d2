#include "io/format_migration.h"

#include "base/progress.h"
#include "comm/comm.h"
#include "config/defaults.h"
#include "io/csv/covariate_file.h"
#include "io/hdf5/used_data.h"
#include "model/headers.h"

#include <string.h>

void migrate_layout(H5Reader *reader) {
    static const H5Constant absent_from_format_1[] = {{"/policy", "interval_action", -1},
                                                      {"/policy", "blind_start", 0},
                                                      {"/policy/action_is_unbounded", NULL, 0},
                                                      {"/timing", NULL, 0},
                                                      {0}};
    if (h5_format_version(reader) == 1)
        h5_substitute(reader, absent_from_format_1);
}

/* Up to commit 554cb87, a fit has only /observed_data, which omits the data behind its prior. */
UsedData migrate_used_data(Arena *arena, H5Reader *reader, const Model *model) {
    if (h5_has(reader, "/used_data"))
        return used_data_read(reader);
    Names fields = model_observed(model)->elements;
    Values times = h5_read_values(reader, "/observed_data/time");
    bool grouped = h5_has(reader, "/observed_data/series");
    Names names = grouped ? h5_read_series_names(reader, "/observed_data/series") : (Names){0};
    const double *index =
        grouped ? h5_read_exactly(reader, "/observed_data/series_index", times.count) : NULL;
    UsedData data = {0, ARENA_NEW(arena, UsedValue, times.count * (size_t)fields.count), true};
    for (int i = 0; i < fields.count; i++) {
        const char *name = h5_variable_name(arena, fields.name[i]);
        const char *path = arena_printf(arena, "/observed_data/%s", name);
        const double *value =
            h5_has(reader, path) ? h5_read_exactly(reader, path, times.count) : NULL;
        for (size_t t = 0; value && t < times.count; t++) {
            bool named = index && index[t] >= 0 && index[t] < names.count;
            h5_expect(reader, named == grouped);
            used_data_add(&data, name, named ? names.name[(int)index[t]] : NULL, times.value[t],
                          value[t]);
        }
    }
    return data;
}

static bool has_value(const Tree *settings, const char *key, const char *value) {
    const char *text = tree_text(settings, key);
    return text && strcmp(text, value) == 0;
}

/* A setting that is newer than a training file is taken to have had its default. The default of
 * train.common_noise depends on the model. */
static Status add_training_defaults(const Run *run, Tree *stored) {
    Settings settings;
    TRY(settings_read(run->arena, stored, &settings));
    if (!settings_given(&settings, "train.common_noise") &&
        !settings_given(&run->settings, "train.common_noise"))
        settings.train.common_noise = run->settings.train.common_noise;
    /* Under `auto`, the network is the one that `recurrent` trains. */
    if (settings_trained_kind(&settings) == settings_trained_kind(&run->settings))
        settings.train.policy_kind = run->settings.train.policy_kind;
    settings_write(run->arena, &settings, NULL, stored);
    return STATUS_OK;
}

Status migrate_settings(const Run *run, Tree *stored) {
    /* A Kalman filter has no particles, so the 1,024 that it may have stored mean nothing. */
    if (has_value(stored, "filter.method", "kalman") || has_value(stored, "filter.method", "ekf"))
        settings_write(run->arena, &run->settings, (const char *const[]){"islands.size", NULL},
                       stored);
    return run->command ? STATUS_OK : add_training_defaults(run, stored);
}

/* An older digest leaves out the headers in C_INCLUDE_PATH. */
const char *migrate_model_digest(const Run *run, const char *stored) {
    const Model *model = &run->model;
    Digest older = {0};
    if (comm_is_root())
        older = build_model_digest(&model->source,
                                   headers_outside_c_include_path(run->arena, model->headers));
    comm_broadcast(&older, sizeof older);
    return older.hex[0] && strcmp(stored, older.hex) == 0 ? model->digest.hex : stored;
}

/* In format 2, train.method defaults to npf even for a hidden state without noise. Marking the key
 * as given keeps the audit from revising it. */
static void keep_npf(Run *run, const Tree *stored) {
    if (defaults_need_audit(&run->settings) && has_value(stored, "train.method", "npf"))
        settings_mark_given(run->arena, &run->settings, "train.method");
}

/* Up to commit 554cb87, a PDE's fit is a maximiser. */
static void keep_maximiser(Run *run, const Tree *stored) {
    if (settings_given(&run->settings, "fit.method") || !has_value(stored, "fit.method", "direct"))
        return;
    run->settings.fit.method = "direct";
    progress_note("this fit began with fit.method direct, and goes on with it; --force starts it "
                  "again for the posterior");
}

/* A linear Gaussian model used to get particles by default. A section `islands` asks for them. */
static void keep_particles(Run *run, const Tree *stored) {
    const char *key = strcmp(run->command, "fit") == 0 ? "filter" : "method";
    const char *filter = tree_text(stored, arena_printf(run->arena, "%s.%s", run->command, key));
    if (filter && strcmp(filter, "kalman") != 0 && strcmp(filter, "rts") != 0)
        settings_mark_given(run->arena, &run->settings, "islands");
}

/* Steps used not to be cut at the inputs' times, and a checkpoint's arrays are indexed by time. */
static void keep_steps_uncut(Run *run, const H5Reader *reader) {
    if (h5_has_attribute(reader, "/", "cuts") || !run->settings.inputs.file ||
        !covariates_may_cut(run) ||
        time_series_count_cuts(run->problem.series, &run->problem.covariates) == 0)
        return;
    run->settings.inputs.cut_steps = false;
    progress_note("this run began without cutting its steps at the inputs' times, and goes on so; "
                  "--force starts it again with them");
}

void migrate_defaults(Run *run, const H5Reader *reader, const Tree *stored) {
    if (run->model.is_pde) {
        keep_maximiser(run, stored);
    } else if (!run->command) {
        keep_npf(run, stored);
    } else if (h5_has(reader, "/state")) {
        keep_particles(run, stored);
        keep_steps_uncut(run, reader);
    }
}
