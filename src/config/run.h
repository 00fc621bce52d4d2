/* A Run is a run file, its model and their derived settings. Every command that takes a run file
 * starts from one. */
#ifndef CONFIG_RUN_H
#define CONFIG_RUN_H

#include "config/binding.h"
#include "model/kernels.h"

/* How a file of data was read, as a summary reports it. */
typedef struct {
    const char *path;
    const char *time_column; /* its name, or NULL if the rows are only counted */
    int rows, series;
    double step;        /* the longest step; infinite for one step per gap, 0 for no transitions */
    bool cut_at_inputs; /* some steps end early, at the times of the inputs file */
} DataDescription;

typedef struct {
    Arena *arena;
    const NestorOptions *options;
    const char *run_path;
    Tree *run_file;    /* the run file, with --set applied */
    Settings settings; /* with the defaults filled in */
    Model model;
    Problem problem;
    const char *command; /* the command, which also names its run-file section; NULL for episodes */
    StoredPosterior posterior;
    DataDescription measurement_file; /* for a PDE; its path is NULL if there is none */
    UsedData used_measurements; /* for a PDE; lets `priors_from` detect data that are used twice */
    uint64_t files_digest;      /* of the data, inputs and posterior that have been read */
    int threads;
    CpuTarget target;
    /* Set by placement_choose. */
    Backend *backend;
    double memory_bytes; /* estimated for this rank, on the host and the device together */
    bool vectorised;     /* whether the compiler vectorised the CPU kernels */
} Run;

/* Where the user set the key `path`, or else the nearest section that encloses it. */
Location run_location(const Run *run, const char *path);

/* Resolves a path that the run file gives, against its folder. NULL gives NULL. */
const char *run_resolve_path(const Run *run, const char *path);

/* Whether the run file describes episodes: it has a horizon, or it has no data. */
bool run_is_for_episodes(const Run *run);

/* files_digest in hexadecimal, or "" if no such file has been read. */
const char *run_files_digest(const Run *run);

/* A complete run file, with every default filled in. */
Tree *run_full_settings(const Run *run);

#endif
