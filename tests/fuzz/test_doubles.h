/* The test doubles that the readers run against under libFuzzer: one rank, files in memory, and
 * three models that need no compiler. The models are ledger.c, with every declaration; line.c, with
 * no state; and rod.c, a PDE. */
#ifndef FUZZ_TEST_DOUBLES_H
#define FUZZ_TEST_DOUBLES_H

#include "config/run.h"

#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Aborts the fuzzer if the condition is false. */
#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))
void fail_at(const char *file, int line, const char *condition) __attribute__((noreturn));

/* Whether the input was accepted. Any refusal must be for bad input, with a message. */
bool accepted(Status status);

/* One fuzz input holds several texts, with a line of %% between them. Removes the first from
 * `rest`, and returns it. */
Bytes next_part(Arena *arena, Bytes *rest);

/* The only files besides the models: run.yaml, data.csv and inputs.csv. */
typedef struct {
    Bytes run, data, inputs;
} Files;

/* Reads the run file as a command does, with `assignments` as the values of --set. */
Status read_run(Arena *arena, const char *command, Files files, Names assignments, Run *run);

#endif
