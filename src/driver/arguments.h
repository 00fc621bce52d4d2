/* Parses the command line. */
#ifndef DRIVER_ARGUMENTS_H
#define DRIVER_ARGUMENTS_H

#include <nestor/nestor.h>

/* Options that only some commands take. */
enum {
    TAKES_RUN = 1,
    TAKES_OUTPUT = 2,
    TAKES_POLICY = 4,
    TAKES_TARGET = 8,
    TAKES_FORCE = 16,
    TAKES_RUN_FILE = 32,
    TAKES_PETSC = 64,
    TAKES_PROGRESS = 128,
    TAKES_LOG = 256,
    TAKES_DESIGN = 512
};

typedef struct {
    NestorOptions options;
    int operand_count;
    const char *const *operands; /* ends with NULL */
    const char *progress_file;
    bool json, help;
    /* The storage of options.set and options.petsc. */
    char **assignments;
    const char **petsc;
} Arguments;

/* argv[0] is the command, and `takes` holds the flags of the options that it accepts. A mistake is
 * reported with console_refuse. Call arguments_free whatever this returns. */
NestorStatus arguments_parse(Nestor *nestor, int argc, char **argv, unsigned takes,
                             Arguments *arguments);
void arguments_free(Arguments *arguments);

#endif
