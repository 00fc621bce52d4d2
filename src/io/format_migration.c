#include "io/format_migration.h"

#include "base/progress.h"
#include "config/defaults.h"
#include "io/hdf5/used_data.h"
#include "smc/decide/inner_filter.h"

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
    const Tree *node = tree_find(settings, key);
    return node && tree_is_scalar(node) && strcmp(node->text, value) == 0;
}

/* A setting that is newer than a training file is taken to have had its default. The default of
 * train.common_noise depends on the model. */
static Status add_training_defaults(const Run *run, Tree *stored) {
    Settings settings;
    TRY(settings_read(run->arena, stored, &settings));
    if (!tree_find(stored, "train.common_noise") && !tree_find(run->run_file, "train.common_noise"))
        settings.train.common_noise = run->settings.train.common_noise;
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

const char *migrate_model_digest(const Run *run, const char *stored) {
    return strcmp(stored, run->model.legacy_digest.hex) == 0 ? run->model.digest.hex : stored;
}

static bool adopt(const Run *run, const Tree *stored, const char *key, const char *old_default) {
    return has_value(stored, key, old_default) && !tree_find(run->run_file, key) &&
           tree_put(run->arena, run->run_file, key, tree_new(run->arena, TREE_WORD, old_default));
}

void migrate_default_method(Run *run, const Tree *stored) {
    /* In commit bcf16e2, design takes npf for any hidden state, even one without noise. */
    if (!run->command && defaults_need_audit(run->run_file, &run->settings))
        adopt(run, stored, "train.method", "npf");
    /* Up to commit 554cb87, a PDE's fit is a maximiser. */
    Settings adopted;
    if (run->model.is_pde && adopt(run, stored, "fit.method", "direct") &&
        settings_read(run->arena, run->run_file, &adopted) == STATUS_OK) {
        run->settings.fit.method = adopted.fit.method;
        progress_note("this fit began with fit.method direct, and goes on with it; --force starts "
                      "it again for the posterior");
    }
}
