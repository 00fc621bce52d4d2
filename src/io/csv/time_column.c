#include "io/csv/time_column.h"

#include "io/csv/dates.h"
#include "io/csv/source.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* What a column's name suggests that it holds, in rising order of evidence for the time. A column
 * of dates is time-like under any name. */
typedef enum { HINT_NONE, HINT_ROW_NUMBER, HINT_UNIT_OF_TIME, HINT_TIME } Hint;

/* These lists are matched against the first word of a name, as in "Time (h)" or "Unnamed: 0". A
 * plural matches too. */
static const char *const row_number_words[] = {"",   "unnamed", "index", "idx", "row", "rownum",
                                               "id", "no",      "nr",    "obs", NULL};
static const char *const time_words[] = {
    "time", "timestamp", "datetime", "date", "elapsed", "year",   "quarter", "yr", "month",
    "week", "day",       "hour",     "hr",   "minute",  "second", "sec",     NULL};

typedef enum { UNORDERED, NEVER_FALLS, RISES } Order;

typedef struct {
    int column;
    Hint hint;
    bool varies; /* it parses as times, and they are not all equal */
    Order order;
    Times times;
} Candidate;

typedef struct {
    const Run *run;
    const Table *table;
    Series series;
    bool optional;
    bool *taken; /* [columns] by the model, or by data.group */
    int spare;
} Search;

Series series_of_all(Arena *arena, const Table *table) {
    Series series = {1, ARENA_NEW(arena, int, 2), ARENA_NEW(arena, int, table->rows)};
    series.first[1] = table->rows;
    for (int i = 0; i < table->rows; i++)
        series.row[i] = i;
    return series;
}

static bool opens_with(const char *name, const char *const *words) {
    size_t length = 0;
    while (isalpha((unsigned char)name[length]) || (unsigned char)name[length] > 127)
        length++;
    size_t singular = length - (length > 1 && tolower((unsigned char)name[length - 1]) == 's');
    for (; *words; words++)
        if ((strlen(*words) == length || strlen(*words) == singular) &&
            strncasecmp(name, *words, strlen(*words)) == 0)
            return true;
    return false;
}

static Hint hint_of(const Search *search, int column) {
    const char *name = search->table->columns.name[column];
    double date = 0;
    /* T is as often a temperature, so it counts only as the last unused column. */
    if (!strcasecmp(name, "time") || !strcmp(name, "t") ||
        (!strcmp(name, "T") && search->spare == 1 && !search->optional))
        return HINT_TIME;
    if (opens_with(name, time_words) || strcasestr(name, "time") ||
        (name[0] == 't' && name[1] && !isalnum((unsigned char)name[1])) ||
        moment_parse(table_cell(search->table, 0, column), &date))
        return HINT_UNIT_OF_TIME;
    /* R calls a column with no name X. */
    return opens_with(name, row_number_words) || !strcmp(name, "X") ? HINT_ROW_NUMBER : HINT_NONE;
}

static Candidate examine(Arena *arena, const Search *search, int column) {
    const Table *table = search->table;
    Candidate own = {column, hint_of(search, column), false, UNORDERED, {.column = column}};
    double *time = own.times.time = ARENA_NEW(arena, double, table->rows);
    if (column_times(table, column, time, &own.times.dated) != STATUS_OK)
        return own;
    own.varies = table->rows == 1;
    for (int i = 1; i < table->rows; i++)
        own.varies |= time[i] != time[0];
    if (own.varies &&
        times_require_rising(table, own.times, search->series, false, "") == STATUS_OK)
        own.order = times_require_rising(table, own.times, search->series, true, "") == STATUS_OK
                        ? RISES
                        : NEVER_FALLS;
    return own;
}

/* Whether time[i] - other[i] is the same in every row. If `other` is NULL, the row's index takes
 * its place. */
static bool keeps_pace(const Table *table, const double *time, const double *other) {
    bool same = true;
    for (int i = 1; i < table->rows; i++)
        same &= fabs(time[i] - time[0] - (other ? other[i] - other[0] : i)) < 1e-6;
    return same;
}

/* Whether the first column has ties and a later one orders the rows within each, as a subject's
 * number does with the times, or a year with its months. */
static bool breaks_ties(Series series, const Candidate *first, const Candidate *later) {
    int ties = 0;
    int broken = 0;
    for (int own = 0; own < series.count; own++) {
        for (int i = series.first[own] + 1; i < series.first[own + 1]; i++) {
            int row = series.row[i];
            int last = series.row[i - 1];
            bool tied = first->times.time[row] == first->times.time[last];
            ties += tied;
            broken += tied && later->times.time[row] > later->times.time[last];
        }
    }
    return later->varies && ties > 0 && broken == ties;
}

/* Whether a later column could be the time instead of the first. `first` is NULL if the model uses
 * that column. */
static bool is_rival(const Table *table, const Candidate *first, const Candidate *later) {
    bool named = later->hint == HINT_UNIT_OF_TIME && later->varies;
    if (later->hint == HINT_TIME || (first && first->hint == HINT_ROW_NUMBER))
        return true;
    if (!first || first->hint == HINT_NONE)
        return named || (later->order != UNORDERED && later->hint != HINT_ROW_NUMBER);
    /* A count of days beside a column of dates is the same time, written twice. */
    bool twin = later->times.dated != first->times.dated &&
                keeps_pace(table, first->times.time, later->times.time);
    return named && !twin && (later->order == RISES || first->order != RISES);
}

/* The columns other than the first that could be the time. */
typedef struct {
    int any;          /* the one with the strongest hint, or -1 */
    int named, timed; /* counts: at least HINT_TIME_LIKE, and HINT_TIME */
} Rivals;

static Rivals find_rivals(const Search *search, const Candidate *first) {
    Rivals rivals = {-1, 0, 0};
    Hint best = HINT_NONE;
    for (int i = first ? first->column + 1 : 0; i < search->table->columns.count; i++) {
        Hint hint = hint_of(search, i);
        bool outranked = first && first->hint >= HINT_UNIT_OF_TIME && hint < first->hint;
        bool may_tie = first && first->hint != HINT_TIME && first->order != RISES;
        if (search->taken[i] || (outranked && !may_tie))
            continue;
        Arena scratch = {0};
        Candidate later = examine(&scratch, search, i);
        if ((!outranked && is_rival(search->table, first, &later)) ||
            (may_tie && breaks_ties(search->series, first, &later))) {
            rivals.any = rivals.any < 0 || hint > best ? i : rivals.any;
            best = hint > best ? hint : best;
            rivals.named += hint >= HINT_UNIT_OF_TIME;
            rivals.timed += hint == HINT_TIME;
        }
        arena_release(&scratch);
    }
    return rivals;
}

static Status mark_taken(Arena *arena, Search *search) {
    const Model *model = &search->run->model;
    const Table *table = search->table;
    const Names used[] = {table->wanted.names, model_seen(model)->elements, model->action.elements,
                          model->input.elements};
    search->taken = ARENA_NEW(arena, bool, table->columns.count + 1);
    search->spare = table->columns.count;
    for (size_t i = 0; i < sizeof used / sizeof *used; i++) {
        for (int j = 0; j < used[i].count; j++) {
            int column = -1;
            TRY(table_find(table,
                           i == 0 ? used[i].name[j] : table_column_name(table, used[i].name[j]),
                           &column));
            search->spare -= column >= 0 && !search->taken[column];
            search->taken[column >= 0 ? column : table->columns.count] = true;
        }
    }
    return STATUS_OK;
}

static const char *title_of(Arena *arena, const Table *table, int column) {
    const char *name = table->columns.name[column];
    return *name ? arena_print(arena, "the column '%.60s'", name)
                 : arena_print(arena, "column %d, which has no name,", column + 1);
}

static Status search_columns(Arena *arena, Search *search, Times *times) {
    const Run *run = search->run;
    const Table *table = search->table;
    int group = -1;
    TRY(mark_taken(arena, search));
    TRY(source_group(run) ? table_find(table, source_group(run), &group) : STATUS_OK);
    int leading = group == 0;
    bool has_first = leading < table->columns.count && !search->taken[leading];
    Candidate first = has_first ? examine(arena, search, leading) : (Candidate){.column = -1};
    Rivals rivals = find_rivals(search, has_first ? &first : NULL);
    bool numbers_rows = first.hint == HINT_ROW_NUMBER && keeps_pace(table, first.times.time, NULL);
    bool spaced = !has_first && search->optional && tree_find(run->run_file, "time.interval");
    times->column = first.column;
    if ((rivals.named == 1 && (!has_first || numbers_rows) && (!spaced || rivals.timed)) ||
        (rivals.timed == 1 && run->model.is_pde && first.hint != HINT_TIME)) {
        times->column = rivals.any;
        return STATUS_OK;
    }
    if (!has_first && !search->optional)
        return BAD_INPUT(table->header,
                         "the first column must be the time, but it is the model's '%s'; add one, "
                         "or name it in time.column",
                         table->columns.name[leading < table->columns.count ? leading : 0]);
    /* A model with no state need not use the time, and then any choice will do. */
    bool matters = !search->optional || run->model.observe_uses_time || source_has_inputs(run);
    if (rivals.any < 0 || (spaced && !rivals.timed) || !matters)
        return STATUS_OK;
    return BAD_INPUT(
        table->header,
        "the time may be %s or %s; name the right one in time.column%s, or put it first and "
        "call it 'time'",
        has_first ? title_of(arena, table, first.column) : "the row's number",
        title_of(arena, table, rivals.any), has_first ? "" : ", which may be `none`");
}

Status times_read(Arena *arena, const Run *run, const Table *table, Series series, bool optional,
                  Times *times) {
    const Tree *named = tree_find(run->run_file, "time.column");
    *times = (Times){-1, false, ARENA_NEW(arena, double, table->rows)};
    if (named && optional && strcmp(named->text, "none") == 0)
        return STATUS_OK;
    TRY(named ? table_find(table, named->text, &times->column) : STATUS_OK);
    /* Only the data must have the named column. The file of inputs may call it something else. */
    if (named && table->is_data)
        TRY(table_require(arena, table, named->text, "time.column", &times->column));
    if (times->column < 0)
        TRY(search_columns(arena, &(Search){run, table, series, optional, NULL, 0}, times));
    return times->column < 0 ? STATUS_OK
                             : column_times(table, times->column, times->time, &times->dated);
}

Status times_require_rising(const Table *table, Times times, Series series, bool strictly,
                            const char *advice) {
    for (int own = 0; own < series.count; own++) {
        for (int i = series.first[own] + 1; i < series.first[own + 1]; i++) {
            int row = series.row[i];
            int last = series.row[i - 1];
            if (strictly && times.time[row] == times.time[last])
                return BAD_INPUT(table_place(table, row),
                                 "the time %s is repeated from line %d; keep one row%s",
                                 table_cell(table, row, times.column), table->line[last], advice);
            if (times.time[row] < times.time[last])
                return BAD_INPUT(
                    table_place(table, row),
                    "the time %s is earlier than %s, on line %d; sort the rows by %s%s",
                    table_cell(table, row, times.column), table_cell(table, last, times.column),
                    table->line[last], table->columns.name[times.column], advice);
        }
    }
    return STATUS_OK;
}
