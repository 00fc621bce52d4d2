/* What the readers have around them under libFuzzer: one rank, files in memory, and models that
 * need no compiler. Those are ledger.c, with every declaration; line.c, with no state; and rod.c, a
 * PDE. */
#ifndef FUZZ_SURROUNDINGS_H
#define FUZZ_SURROUNDINGS_H

#include "session/run.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Ends the fuzzing if it does not hold. */
#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
void fail_at(const char *file, int line, const char *condition) __attribute__((noreturn));

/* Whether the input was taken. If not, it must have been refused as bad, with a message. */
bool taken(Status status);

/* One input holds several texts, with a line of %% between them. Takes the first off `rest`. */
Bytes next_part(Arena *arena, Bytes *rest);

/* The only files besides the models: run.yaml, data.csv and inputs.csv. */
typedef struct {
    Bytes run, data, inputs;
} Files;

/* As a command starts, with these values of --set. */
Status read_job(Arena *arena, const char *command, Files files, Names assignments, Run *run);

#endif
