#include "model/record.h"

void record_allocate(Arena *arena, Record *record, int rows) {
    record->rows = 0;
    record->row = ARENA_NEW(arena, NkRow, rows);
    record->origin = ARENA_NEW(arena, RowOrigin, rows);
    record->seen = ARENA_NEW(arena, double, (size_t)rows *(size_t)record->seen_size);
    record->action = ARENA_NEW(arena, double, (size_t)rows *(size_t)record->action_size);
}

void record_append(Record *record, NkRow row, RowOrigin origin, const double *seen,
                   const double *action) {
    int index = record->rows++;
    row.blank = true;
    for (int i = 0; i < record->seen_size; i++) {
        NK_ROW(record->seen, index, record->seen_size)[i] = seen ? seen[i] : NAN;
        row.blank &= !seen || isnan(seen[i]);
    }
    for (int i = 0; action && i < record->action_size; i++)
        NK_ROW(record->action, index, record->action_size)[i] = action[i];
    record->row[index] = row;
    record->origin[index] = origin;
}

int record_data_rows(const Record *record) {
    int rows = 0;
    for (int i = 0; i < record->rows; i++)
        rows += record->origin[i].kind == ROW_DATA;
    return rows;
}

double record_moves(const Record *record) {
    double moves = 0;
    for (int i = 0; i < record->rows; i++)
        moves += fmax(record->row[i].substeps, 1);
    return moves;
}

Record record_by_move(Arena *arena, const Record *record) {
    Record fine = *record;
    record_allocate(arena, &fine, (int)record_moves(record));
    for (int i = 0; i < record->rows; i++) {
        const double *action = NK_ROW(record->action, i, record->action_size);
        NkRow row = record->row[i];
        row.substeps = row.substeps > 0;
        for (int substep = 1; substep < record->row[i].substeps; substep++) {
            row.time = record->row[i - 1].time + substep * row.dt;
            record_append(&fine, row, (RowOrigin){ROW_HIDDEN, 0, record->origin[i].series}, NULL,
                          action);
            row.restarts = false;
        }
        row.time = record->row[i].time;
        record_append(&fine, row, record->origin[i], NK_ROW(record->seen, i, record->seen_size),
                      action);
    }
    return fine;
}
