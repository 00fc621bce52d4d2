/* Fuzzes the input of `act`. The first byte chooses the policy's form, and the rest is read. */
#include "driver/act_line.h"
#include "surroundings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const names[] = {"east", "north", "up"};
    static Arena lasting;
    static CsvLines fresh; /* its buffer is too large to allocate for every input */
    if (size < 2)
        return 0;
    fresh = fresh.line ? fresh : csv_lines(&lasting, NULL, "stdin");
    CsvLines lines = fresh;
    lines.file = must_exist(fmemopen((void *)(data + 1), size - 1, "r"));
    ActMoment moment = {{1 + data[0] % 3, names}, data[0] & 4, 0, 3};
    for (size_t count = 0; !lines.ended; count++) {
        REQUIRE(count < size);
        Arena arena = {0};
        ActLine line = ACT_NOTHING;
        double *seen = ARENA_NEW(&arena, double, moment.seen.count);
        bool sound = taken(act_line_read(&arena, &lines, moment, &line, seen));
        REQUIRE(sound || line == ACT_NOTHING);
        for (int i = 0; line == ACT_OBSERVATION && i < moment.seen.count; i++)
            REQUIRE(moment.blind_start && moment.step == 0 ? isnan(seen[i]) : !isinf(seen[i]));
        moment.step = line == ACT_RESET ? 0 : moment.step + (line == ACT_OBSERVATION);
        REQUIRE(moment.step <= moment.horizon + 1);
        arena_release(&arena);
    }
    fclose(lines.file);
    return 0;
}
