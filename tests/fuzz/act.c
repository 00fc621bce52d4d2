/* Fuzzes the input of `act`. The first byte chooses the policy's form, and the rest is read. */
#include "io/csv/act_line.h"
#include "test_doubles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"east", "north", "up"};
    static Arena permanent;
    static CsvLines prototype; /* its buffer is too large to allocate for every input */
    if (size < 2)
        return 0;
    prototype = prototype.line ? prototype : csv_lines(&permanent, NULL, "stdin");
    CsvLines lines = prototype;
    lines.file = check_allocation(fmemopen((void *)(data + 1), size - 1, "r"));
    ActEpisode episode = {{1 + data[0] % 3, names}, data[0] & 4, 0, 3};
    for (size_t count = 0; !lines.ended; count++) {
        REQUIRE(count < size);
        Arena arena = {0};
        ActLine line = ACT_NOTHING;
        double *observation = ARENA_NEW(&arena, double, episode.observation_names.count);
        bool valid = accepted(act_line_read(&arena, &lines, episode, &line, observation));
        REQUIRE(valid || line == ACT_NOTHING);
        for (int i = 0; line >= ACT_EMPTY && i < episode.observation_names.count; i++)
            REQUIRE(episode.unobserved_start && episode.step == 0 ? isnan(observation[i])
                                                                  : !isinf(observation[i]));
        episode.step = line == ACT_RESET ? 0 : episode.step + (line >= ACT_EMPTY);
        REQUIRE(episode.step <= episode.horizon + 1);
        arena_release(&arena);
    }
    fclose(lines.file);
    return 0;
}
