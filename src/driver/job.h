/* What every command that takes a run file starts from. */
#ifndef DRIVER_JOB_H
#define DRIVER_JOB_H

#include "driver/binding.h"
#include "driver/options.h"
#include "model/kernels.h"

typedef struct {
    Arena *arena;
    const Options *options;
    const char *run_path;
    Tree *run;         /* the run file, with --set applied */
    Settings settings; /* with every size chosen */
    Model model;
    Problem problem;
    Backend *backend;
    Target target;
    bool vectorised; /* set by job_compile */
} Job;

/* Collective. Reads and checks the run file and the model. */
Status job_open(Arena *arena, const Options *options, Preference preference, Job *job);

/* Collective. Gives the back end the kernels of job->problem. */
Status job_compile(Job *job);

/* Where the user set `path`, or else the nearest section that holds it. */
Place job_place(const Job *job, const char *path);

/* For sizing a method: it counts bytes, and allocates nothing large. */
Memory job_counter(const Job *job);

/* Collective. Refuses a need of `bytes` on this rank that the node cannot meet, blaming the largest
 * setting in `sections`, a list that ends with NULL. */
Status job_check_memory(const Job *job, double bytes, const char *const *sections);

/* A complete run file, with every default filled in. */
Tree *job_full_settings(const Job *job);

#endif
