/* Parses the command line. */
#ifndef DRIVER_OPTIONS_H
#define DRIVER_OPTIONS_H

#include "base/error.h"
#include "base/text.h"

/* Options that only some commands take. */
enum {
    TAKES_RUN = 1,
    TAKES_OUTPUT = 2,
    TAKES_POLICY = 4,
    TAKES_TARGET = 8,
    TAKES_FORCE = 16,
    TAKES_RUN_FILE = 32,
    TAKES_PETSC = 64,
    /* The command's tasks are the ranks of one run, which a job script may start. */
    USES_RANKS = 128
};

typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_GPU } DeviceChoice;

typedef struct {
    const char *command;
    Names operands;
    Names assignments; /* key.path=value, from --set and --seed, in order */
    Names petsc;       /* PETSc's own options, and their values */
    const char *output, *policy, *target, *run_file, *progress_file;
    DeviceChoice device;
    int threads; /* 0 if not given */
    bool json, force, help;
} Options;

/* argv[0] is the command, and `takes` holds the flags of the options that it accepts. */
Status options_parse(Arena *arena, int argc, char **argv, unsigned takes, Options *options);

/* Collective. The number of threads that this rank should use. */
int options_threads(const Options *options);

#endif
