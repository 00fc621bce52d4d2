/* The log of a live experiment: a table that is valid data after every step. Only one rank writes
 * it. docs/deploying.md has its layout. */
#ifndef IO_CSV_EXPERIMENT_LOG_H
#define IO_CSV_EXPERIMENT_LOG_H

#include "model/problem.h"

#include <sys/stat.h>

typedef struct {
    const Problem *problem;
    const char *path;
    int file;            /* locked until the arena is released; -1 on the ranks that do not write */
    off_t last_row;      /* where it starts */
    struct stat written; /* the file, as this experiment left it */
    /* What the file held when it was opened. With a state, a row's action follows its observation.
     * Without one, it precedes it, and the pending action has a last row with no observation. */
    int rows, observed_rows;
    double elapsed;      /* by the last of them */
    int *line;           /* [rows] */
    double *observation; /* [rows][observed fields] */
    double *action;      /* [rows][actions] */
} ExperimentLog;

/* Collective. Creates the log, or reads the one that is there. */
Status experiment_log_open(Arena *arena, const Problem *problem, const char *path,
                           ExperimentLog **log);

/* Records the observation at `step` of the only path, with the action that led to it as it now
 * stands, and the action that follows. It is on the disk when this returns. */
Status experiment_log_add(ExperimentLog *log, const NkPaths *paths, int step);

#endif
