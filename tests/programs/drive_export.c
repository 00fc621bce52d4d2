/* Drives an exported policy.c. With no argument it is `nestor act`, for clean input. With a count,
 * it prints the mean seconds of so many actions. Tests and benchmarks build it beside the export.
 */
#include "policy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static policy_memory memory;
static double seen[policy_seen_size];
static double action[policy_action_size];

static void time_actions(long count) {
    clock_t started = clock();
    for (long i = 0; i < count; i++) {
        if (i % policy_horizon == 0)
            policy_reset(&memory);
        seen[i % policy_seen_size] = action[0] + (double)(i % 7) / 7;
        policy_act(&memory, seen, action);
    }
    printf("%g\n", (double)(clock() - started) / CLOCKS_PER_SEC / (double)count);
}

static void answer(char *line) {
    for (int i = 0; i < policy_seen_size; i++) {
        char *end = NULL;
        seen[i] = strtod(line, &end);
        seen[i] = end == line ? NAN : seen[i];
        line = end + (*end == ',');
    }
    if (policy_act(&memory, seen, action))
        for (int i = 0; i < policy_action_size; i++)
            printf("%.17g%c", action[i], i + 1 < policy_action_size ? ',' : '\n');
}

int main(int argc, char **argv) {
    char line[4096];
    policy_reset(&memory);
    if (argc > 1)
        time_actions(strtol(argv[1], NULL, 10));
    while (argc == 1 && fgets(line, sizeof line, stdin)) {
        if (strncmp(line, "reset", 5) == 0)
            policy_reset(&memory);
        else
            answer(line);
    }
    return 0;
}
