/* A run file, and then values of --set. */
#include "config/defaults.h"
#include "config/yaml.h"
#include "session/pde/geometry.h"
#include "surroundings.h"

#include <string.h>

enum { MOST_ASSIGNMENTS = 4 };

static bool is_bound(Job *job) {
    if (!job->model.is_pde) {
        if (!taken(bind_parameters(job->arena, job->run, &job->posterior, PREFER_BOTH,
                                   &job->problem)) ||
            !taken(bind_episodes(job->arena, job->run, &job->settings, PREFER_BOTH, &job->problem)))
            return false;
        defaults_choose(job->run, &job->problem, &job->settings);
        return true;
    }
    SolvePlan plan = {.end = 1};
    return taken(bind_parameters(job->arena, job->run, &job->posterior, PREFER_VALUE,
                                 &job->problem)) &&
           taken(geometry_read_grid(job, &plan.grid)) && taken(geometry_read_probes(job, &plan));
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
    const char *assignment[MOST_ASSIGNMENTS];
    Names assignments = {0, assignment};
    while (rest.size > 0 && assignments.count < MOST_ASSIGNMENTS)
        assignment[assignments.count++] = next_part(&arena, &rest).data;
    Job job;
    if (taken(read_job(&arena, "check", files, assignments, &job))) {
        job.problem.model = &job.model;
        if (is_bound(&job))
            require_round_trip(&arena, job_full_settings(&job));
    }
    arena_release(&arena);
    return 0;
}
