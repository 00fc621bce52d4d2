/* Reads a run file, applies the caller's settings to it, and describes its model. */
#ifndef SESSION_RUN_READER_H
#define SESSION_RUN_READER_H

#include "config/run.h"

/* Collective. Reads and checks the run file and the model. */
Status run_read(Arena *arena, const NestorOptions *options, Run *run);

/* Collective, after run_read. Sets up the problem for simulated episodes instead of data. */
Status run_bind_episodes(Run *run, ParameterPreference preference);

/* Collective. Calls run_read and run_bind_episodes, and checks priors_from. */
Status run_open(Arena *arena, const NestorOptions *options, ParameterPreference preference,
                Run *run);

#endif
