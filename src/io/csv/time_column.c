#include "io/csv/time_column.h"

#include "base/dates.h"
#include "io/csv/source.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* What a column's name suggests that it holds, in rising order of evidence for the time. A column
 * of dates is time-like under any name. */
typedef enum { HINT_NONE, HINT_ROW_NUMBER, HINT_TIME_LIKE, HINT_TIME } Hint;

/* These lists are matched against the first word of a name, as in "Time (h)" or "Unnamed: 0". A
 * plural matches too. */
static const char *const row_number_words[] = {"",   "unnamed", "index", "idx", "row", "rownum",
                                               "id", "no",      "nr",    "obs", NULL};
static const char *const time_words[] = {
    "time", "timestamp", "datetime", "date", "elapsed", "year",   "quarter", "yr", "month",
    "week", "day",       "hour",     "hr",   "minute",  "second", "sec",     NULL};

typedef enum { UNORDERED, NONDECREASING, INCREASING } Order;

typedef struct {
    int column;
    Hint hint;
    bool varies; /* it parses as times, and they are not all equal */
    Order order;
    TimeColumn times;
} Candidate;

typedef struct {
    const Run *run;
    const Table *table;
    RowGroups groups;
    bool optional;
    bool *used; /* [columns] by the model, or by data.group */
    int unused_count;
} Search;

RowGroups row_groups_single(Arena *arena, const Table *table) {
    RowGroups groups = {1, ARENA_NEW(arena, int, 2), ARENA_NEW(arena, int, table->rows)};
    groups.first[1] = table->rows;
    for (int i = 0; i < table->rows; i++)
        groups.row[i] = i;
    return groups;
}

static bool first_word_is(const char *name, const char *const *words) {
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
        (!strcmp(name, "T") && search->unused_count == 1 && !search->optional))
        return HINT_TIME;
    if (first_word_is(name, time_words) || strcasestr(name, "time") ||
        (name[0] == 't' && name[1] && !isalnum((unsigned char)name[1])) ||
        date_parse(table_cell(search->table, 0, column), &date))
        return HINT_TIME_LIKE;
    /* R calls a column with no name X. */
    return first_word_is(name, row_number_words) || !strcmp(name, "X") ? HINT_ROW_NUMBER
                                                                       : HINT_NONE;
}

static Candidate make_candidate(Arena *arena, const Search *search, int column) {
    const Table *table = search->table;
    Candidate candidate = {column, hint_of(search, column), false, UNORDERED, {.column = column}};
    double *time = candidate.times.time = ARENA_NEW(arena, double, table->rows);
    if (column_times(table, column, time, &candidate.times.dated) != STATUS_OK)
        return candidate;
    candidate.varies = table->rows == 1;
    for (int i = 1; i < table->rows; i++)
        candidate.varies |= time[i] != time[0];
    if (candidate.varies &&
        time_column_require_sorted(table, candidate.times, search->groups, false, "") == STATUS_OK)
        candidate.order = time_column_require_sorted(table, candidate.times, search->groups, true,
                                                     "") == STATUS_OK
                              ? INCREASING
                              : NONDECREASING;
    return candidate;
}

/* Whether time[i] - other[i] is the same in every row. If `other` is NULL, the row's index takes
 * its place. */
static bool differs_by_constant(const Table *table, const double *time, const double *other) {
    bool same = true;
    for (int i = 1; i < table->rows; i++)
        same &= fabs(time[i] - time[0] - (other ? other[i] - other[0] : i)) < 1e-6;
    return same;
}

/* Whether the first column has ties and a later one orders the rows within each, as a subject's
 * number does with the times, or a year with its months. */
static bool breaks_ties(RowGroups groups, const Candidate *first, const Candidate *later) {
    int ties = 0;
    int broken = 0;
    for (int group = 0; group < groups.count; group++) {
        for (int i = groups.first[group] + 1; i < groups.first[group + 1]; i++) {
            int row = groups.row[i];
            int previous = groups.row[i - 1];
            bool tied = first->times.time[row] == first->times.time[previous];
            ties += tied;
            broken += tied && later->times.time[row] > later->times.time[previous];
        }
    }
    return later->varies && ties > 0 && broken == ties;
}

/* Whether a later column could be the time instead of the first. `first` is NULL if the model uses
 * that column. */
static bool is_alternative(const Table *table, const Candidate *first, const Candidate *later) {
    bool time_like = later->hint == HINT_TIME_LIKE && later->varies;
    if (later->hint == HINT_TIME || (first && first->hint == HINT_ROW_NUMBER))
        return true;
    if (!first || first->hint == HINT_NONE)
        return time_like || (later->order != UNORDERED && later->hint != HINT_ROW_NUMBER);
    /* A count of days beside a column of dates is the same time, written twice. */
    bool redundant = later->times.dated != first->times.dated &&
                     differs_by_constant(table, first->times.time, later->times.time);
    return time_like && !redundant && (later->order == INCREASING || first->order != INCREASING);
}

/* The columns other than the first that could be the time. */
typedef struct {
    int column;                      /* the one with the strongest hint, or -1 */
    int with_time_name, called_time; /* counts: at least HINT_TIME_LIKE, and HINT_TIME */
} Alternatives;

static Alternatives find_alternatives(const Search *search, const Candidate *first) {
    Alternatives alternatives = {-1, 0, 0};
    Hint best = HINT_NONE;
    for (int i = first ? first->column + 1 : 0; i < search->table->columns.count; i++) {
        Hint hint = hint_of(search, i);
        bool outranked = first && first->hint >= HINT_TIME_LIKE && hint < first->hint;
        bool may_have_ties = first && first->hint != HINT_TIME && first->order != INCREASING;
        if (search->used[i] || (outranked && !may_have_ties))
            continue;
        SCOPED_ARENA(scratch);
        Candidate later = make_candidate(&scratch, search, i);
        if ((!outranked && is_alternative(search->table, first, &later)) ||
            (may_have_ties && breaks_ties(search->groups, first, &later))) {
            alternatives.column = alternatives.column < 0 || hint > best ? i : alternatives.column;
            best = hint > best ? hint : best;
            alternatives.with_time_name += hint >= HINT_TIME_LIKE;
            alternatives.called_time += hint == HINT_TIME;
        }
    }
    return alternatives;
}

static Status mark_used(Arena *arena, Search *search) {
    const Model *model = &search->run->model;
    const Table *table = search->table;
    const Names names[] = {table->wanted.names, model_observed(model)->elements,
                           model->action.elements, model->input.elements};
    search->used = ARENA_NEW(arena, bool, table->columns.count + 1);
    search->unused_count = table->columns.count;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        for (int j = 0; j < names[i].count; j++) {
            int column = -1;
            TRY(table_find(table,
                           i == 0 ? names[i].name[j] : table_column_name(table, names[i].name[j]),
                           &column));
            search->unused_count -= column >= 0 && !search->used[column];
            search->used[column >= 0 ? column : table->columns.count] = true;
        }
    }
    return STATUS_OK;
}

static const char *describe_column(Arena *arena, const Table *table, int column) {
    const char *name = table->columns.name[column];
    return *name ? arena_printf(arena, "the column '%.60s'", name)
                 : arena_printf(arena, "column %d, which has no name,", column + 1);
}

static Status search_columns(Arena *arena, Search *search, TimeColumn *times) {
    const Run *run = search->run;
    const Table *table = search->table;
    int group = -1;
    TRY(mark_used(arena, search));
    TRY(run->settings.data.group ? table_find(table, run->settings.data.group, &group) : STATUS_OK);
    int leading = group == 0;
    bool has_first = leading < table->columns.count && !search->used[leading];
    Candidate first =
        has_first ? make_candidate(arena, search, leading) : (Candidate){.column = -1};
    Alternatives alternatives = find_alternatives(search, has_first ? &first : NULL);
    bool is_row_number =
        first.hint == HINT_ROW_NUMBER && differs_by_constant(table, first.times.time, NULL);
    bool has_interval =
        !has_first && search->optional && settings_given(&run->settings, "time.interval");
    times->column = first.column;
    if ((alternatives.with_time_name == 1 && (!has_first || is_row_number) &&
         (!has_interval || alternatives.called_time)) ||
        (alternatives.called_time == 1 && run->model.is_pde && first.hint != HINT_TIME)) {
        times->column = alternatives.column;
        return STATUS_OK;
    }
    if (!has_first && !search->optional)
        return BAD_INPUT(table->header,
                         "the first column must be the time, but it is the model's '%s'; add one, "
                         "or name it in time.column",
                         table->columns.name[leading < table->columns.count ? leading : 0]);
    /* A model with no state need not use the time, and then any choice will do. */
    bool matters = !search->optional || run->model.observe_uses_time || run->settings.inputs.file;
    if (alternatives.column < 0 || (has_interval && !alternatives.called_time) || !matters)
        return STATUS_OK;
    return BAD_INPUT(
        table->header,
        "the time may be %s or %s; name the right one in time.column%s, or put it first and "
        "call it 'time'",
        has_first ? describe_column(arena, table, first.column) : "the row's number",
        describe_column(arena, table, alternatives.column),
        has_first ? "" : ", which may be `none`");
}

Status time_column_read(Arena *arena, const Run *run, const Table *table, RowGroups groups,
                        bool optional, TimeColumn *times) {
    const char *name = run->settings.time.column;
    *times = (TimeColumn){-1, false, ARENA_NEW(arena, double, table->rows)};
    if (name && optional && strcmp(name, "none") == 0)
        return STATUS_OK;
    TRY(name ? table_find(table, name, &times->column) : STATUS_OK);
    /* Only the data must have the named column. The file of inputs may call it something else. */
    if (name && table->role == TABLE_DATA)
        TRY(table_require(arena, table, name, "time.column", &times->column));
    if (times->column < 0)
        TRY(search_columns(arena, &(Search){run, table, groups, optional, NULL, 0}, times));
    return times->column < 0 ? STATUS_OK
                             : column_times(table, times->column, times->time, &times->dated);
}

Status time_column_require_sorted(const Table *table, TimeColumn times, RowGroups groups,
                                  bool strictly, const char *advice) {
    for (int group = 0; group < groups.count; group++) {
        for (int i = groups.first[group] + 1; i < groups.first[group + 1]; i++) {
            int row = groups.row[i];
            int previous = groups.row[i - 1];
            if (strictly && times.time[row] == times.time[previous])
                return BAD_INPUT(table_location(table, row),
                                 "the time %s is repeated from line %d; keep one row%s",
                                 table_cell(table, row, times.column), table->line[previous],
                                 advice);
            if (times.time[row] < times.time[previous])
                return BAD_INPUT(
                    table_location(table, row),
                    "the time %s is earlier than %s, on line %d; sort the rows by %s%s",
                    table_cell(table, row, times.column), table_cell(table, previous, times.column),
                    table->line[previous], table->columns.name[times.column], advice);
        }
    }
    return STATUS_OK;
}
