#include "io/hdf5/estimates.h"

#include "io/hdf5/h5_group.h"

int estimates_columns(Estimates estimates, EstimateColumn *column) {
    const EstimateColumn all[ESTIMATE_COLUMNS] = {
        {"estimate", estimates.bayesian ? "mean" : "maximiser", 12, 6, false, estimates.estimate},
        {"sd", "sd", 12, 4, false, estimates.sd},
        {"low", "2.5%", 12, 5, false, estimates.low},
        {"high", "97.5%", 12, 5, false, estimates.high},
        {"rhat", "R-hat", 8, 3, true, estimates.rhat},
        {"ess", "ESS", 8, 0, true, estimates.ess}};
    int count = 0;
    for (int i = 0; i < ESTIMATE_COLUMNS; i++)
        if (all[i].value)
            column[count++] = all[i];
    return count;
}

void estimates_write(H5Writer *writer, Arena *arena, Estimates estimates) {
    H5Group group = {writer, arena, "/estimates"};
    EstimateColumn columns[ESTIMATE_COLUMNS];
    int count = estimates_columns(estimates, columns);
    h5_label_axis(writer, h5_path(group, "parameter"),
                  problem_unknown_names(arena, estimates.problem));
    for (int j = 0; j < count; j++)
        h5_doubles(group, columns[j].key, AXES("parameter"), columns[j].value);
}

StoredDraws draws_create(Arena *arena, const Problem *problem, int chains, int length) {
    size_t count = (size_t)chains * (size_t)length;
    return (StoredDraws){chains, length, ARENA_NEW(arena, double, count *(size_t)problem->unknowns),
                         ARENA_NEW(arena, double, count)};
}

void draws_write(H5Writer *writer, Arena *arena, const Problem *problem, StoredDraws draws) {
    H5Group group = {writer, arena, "/draws"};
    h5_index_axis(writer, h5_path(group, "chain"), 0, 1, (size_t)draws.chains);
    h5_index_axis(writer, h5_path(group, "draw"), 0, 1, (size_t)draws.length);
    h5_label_axis(writer, h5_path(group, "parameter"), problem_unknown_names(arena, problem));
    h5_doubles(group, "value", AXES("chain", "draw", "parameter"), draws.value);
    h5_doubles(group, "log_density", AXES("chain", "draw"), draws.log_density);
}
