#include "base/text.h"

#include <ctype.h>
#include <iconv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

enum { MAX_COMPARED_LENGTH = 64, MAX_LISTED = 20 };

Names names_until_null(const char *const *list) {
    Names names = {0, list};
    while (list && list[names.count])
        names.count++;
    return names;
}

Names names_concatenate(Arena *arena, Names first, Names second) {
    int count = first.count + second.count;
    const char **names = ARENA_NEW(arena, const char *, count);
    for (int i = 0; i < count; i++)
        names[i] = i < first.count ? first.name[i] : second.name[i - first.count];
    return (Names){count, names};
}

int names_find(Names names, const char *name) {
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.name[i], name) == 0)
            return i;
    return -1;
}

static int by_folded_name(const void *first, const void *second, void *names) {
    int a = *(const int *)first;
    int b = *(const int *)second;
    int order = strcasecmp(((const Names *)names)->name[a], ((const Names *)names)->name[b]);
    return order != 0 ? order : a - b;
}

NameIndex names_index(Arena *arena, Names names) {
    int *order = ARENA_NEW(arena, int, names.count);
    for (int i = 0; i < names.count; i++)
        order[i] = i;
    qsort_r(order, (size_t)names.count, sizeof *order, by_folded_name, &names);
    return (NameIndex){names, order};
}

/* The number of names that sort before `name`, or with `or_equal`, that do not sort after it. */
static int count_before(const NameIndex *index, const char *name, bool or_equal) {
    int low = 0;
    for (int high = index->names.count; low < high;) {
        int middle = low + (high - low) / 2;
        if (strcasecmp(index->names.name[index->order[middle]], name) < (int)or_equal)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

NameMatches names_find_caseless(const NameIndex *index, const char *name) {
    int first = count_before(index, name, false);
    return (NameMatches){count_before(index, name, true) - first, index->order + first};
}

const char *names_join(Arena *arena, Names names) {
    const char *text = "";
    for (int i = 0; i < names.count && i <= MAX_LISTED; i++)
        text = arena_printf(arena, "%s%s%s", text, i > 0 ? ", " : "",
                            i < MAX_LISTED ? names.name[i] : "...");
    return text;
}

/* The edit distance between two words, ignoring case. Swapping adjacent letters is one edit. */
static int edit_distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, MAX_COMPARED_LENGTH);
    int columns = (int)strnlen(b, MAX_COMPARED_LENGTH);
    int cost[MAX_COMPARED_LENGTH + 1][MAX_COMPARED_LENGTH + 1] = {{0}};
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            cost[i][j] = i + j;
            if (i == 0 || j == 0)
                continue;
            bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(cost[i - 1][j - 1] + differ, 1 + MIN(cost[i - 1][j], cost[i][j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

const char *names_suggest(Arena *arena, Names names, const char *typed) {
    int nearest = -1;
    int min_edits = 2 + (int)strnlen(typed, MAX_COMPARED_LENGTH) / 3;
    for (int i = 0; i < names.count; i++) {
        int edits = edit_distance(names.name[i], typed);
        if (edits < min_edits) {
            min_edits = edits;
            nearest = i;
        }
    }
    if (nearest >= 0)
        return arena_printf(arena, "did you mean '%s'?", names.name[nearest]);
    if (names.count == 0)
        return "there are none";
    return arena_printf(arena, "choose from: %s", names_join(arena, names));
}

bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

const char *without_byte_order_mark(const char *text) {
    static const char mark[] = "\xEF\xBB\xBF";
    return starts_with(text, mark) ? text + strlen(mark) : text;
}

bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

size_t text_valid_length(const char *text, size_t size) {
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    char *copy = check_allocation(malloc(size + 1));
    char *from = (char *)text;
    char *to = copy;
    size_t unread = size;
    size_t capacity = size;
    iconv(converter, &from, &unread, &to, &capacity);
    iconv_close(converter);
    free(copy);
    /* iconv also accepts code points above U+10FFFF, which are invalid. */
    size_t valid = 0;
    while (valid < size - unread &&
           ((unsigned char)text[valid] < 0xF4 || memcmp(text + valid, "\xF4\x90", 2) < 0))
        valid++;
    return valid;
}

bool text_to_number(const char *text, double *number) {
    char *end = NULL;
    *number = strtod(text, &end);
    if (end == text)
        return false;
    end += strspn(end, " \t");
    if (*end == '/') {
        *number /= strtod(end + 1, &end);
        end += strspn(end, " \t");
    }
    return *end == '\0' && isfinite(*number);
}

NumberText text_of_number(double number) {
    NumberText result;
    snprintf(result.text, sizeof result.text, "%.15g", number);
    if (strtod(result.text, NULL) != number)
        snprintf(result.text, sizeof result.text, "%.17g", isnan(number) ? NAN : number);
    return result;
}

NumberText text_of_bytes(double bytes) {
    static const char *const unit[] = {"kB", "MB", "GB", "TB", "PB"};
    size_t index = 0;
    bytes /= 1000;
    while (bytes >= 999.5 && index + 1 < sizeof unit / sizeof *unit) {
        bytes /= 1000;
        index++;
    }
    NumberText result;
    snprintf(result.text, sizeof result.text, "%.3g %s", bytes, unit[index]);
    return result;
}

const void *find_named(const void *const *table, const char *name) {
    while (name && *table && strcmp(*(const char *const *)*table, name) != 0)
        table++;
    return name ? *table : NULL;
}
