/* Fuzzes the reader of run files. The input is a run file, and then values of --set. */
#include "config/defaults.h"
#include "config/yaml.h"
#include "session/pde/geometry.h"
#include "test_doubles.h"

#include <string.h>

enum { MAX_ASSIGNMENTS = 4 };

static bool try_bind(Run *run) {
    if (!run->model.is_pde) {
        if (!accepted(binding_read_parameters(run->arena, run->run_file, &run->posterior,
                                              PREFER_BOTH, &run->problem)) ||
            !accepted(binding_read_episodes(run->arena, run->run_file, &run->settings, PREFER_BOTH,
                                            &run->problem)))
            return false;
        defaults_choose(&run->problem, &run->settings);
        return true;
    }
    SolvePlan plan = {.end = 1};
    return accepted(binding_read_parameters(run->arena, run->run_file, &run->posterior,
                                            PREFER_VALUE, &run->problem)) &&
           accepted(geometry_read_grid(run, &plan.grid)) &&
           accepted(geometry_read_probes(run, &plan));
}

/* A checkpoint is resumed only if its settings read back as they were written. */
static void require_round_trip(Arena *arena, const Tree *settings) {
    Tree *again = NULL;
    const char *text = yaml_text(arena, settings);
    REQUIRE(yaml_parse(arena, bytes_of(text), NOWHERE, &again) == STATUS_OK);
    REQUIRE(strcmp(text, yaml_text(arena, again)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Bytes rest = {(const char *)data, size};
    Files files = {.run = next_part(&arena, &rest)};
    const char *assignment[MAX_ASSIGNMENTS];
    Names assignments = {0, assignment};
    while (rest.size > 0 && assignments.count < MAX_ASSIGNMENTS)
        assignment[assignments.count++] = next_part(&arena, &rest).data;
    Run run;
    if (accepted(read_run(&arena, "check", files, assignments, &run))) {
        run.problem.model = &run.model;
        if (try_bind(&run))
            require_round_trip(&arena, run_full_settings(&run));
    }
    arena_release(&arena);
    return 0;
}
