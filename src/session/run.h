/* What every command that takes a run file starts from. */
#ifndef SESSION_RUN_H
#define SESSION_RUN_H

#include "config/binding.h"
#include "driver/options.h"
#include "io/csv/description.h"
#include "model/kernels.h"

typedef struct {
    Arena *arena;
    const Options *options;
    const char *run_path;
    Tree *run_file;    /* the run file, with --set applied */
    Settings settings; /* with every size chosen */
    Model model;
    Problem problem;
    const char *command; /* the section of a command on data, or NULL for episodes */
    StoredPosterior posterior;
    DataDescription measurement_file; /* a PDE's; its path is NULL if there is none */
    UsedData measurements;            /* a PDE's, as `priors_from` tells them from others */
    uint64_t files_digest;            /* of the data, inputs and posterior that have been read */
    int threads;
    Target target;
    /* Set by placement_choose. */
    Backend *backend;
    double bytes;    /* that this rank will need, on the host and the device */
    bool vectorised; /* on the CPU */
} Run;

/* Collective. Reads and checks the run file and the model. */
Status run_read(Arena *arena, const Options *options, Run *run);

/* Collective. Then makes the problem one of episodes. */
Status run_bind_episodes(Run *run, Preference preference);

/* Collective. Both of those. */
Status run_open(Arena *arena, const Options *options, Preference preference, Run *run);

/* Where the user set `path`, or else the nearest section that holds it. */
Place run_place(const Run *run, const char *path);

/* Whether the run file has a horizon, or no data. */
bool run_is_for_episodes(const Run *run);

/* As text, which is empty if there are no such files. */
const char *run_files_digest(const Run *run);

/* A complete run file, with every default filled in. */
Tree *run_full_settings(const Run *run);

#endif
