#include "io/csv/csv_line.h"

#include <csv.h>
#include <math.h>
#include <string.h>
#include <strings.h>

CsvLines csv_lines(Arena *arena, FILE *file, const char *name) {
    return (CsvLines){file, {name, 0}, false, ARENA_NEW(arena, char, CSV_MAX_LINE)};
}

typedef struct {
    Arena *arena;
    int count;
    const char **cell;
} Cells;

static void add_cell(void *text, size_t length, void *context) {
    Cells *cells = context;
    cells->cell[cells->count++] = arena_copy(cells->arena, length ? text : "", length);
}

/* Returns the line's full length, which may exceed that of the buffer. */
static size_t read_line(CsvLines *lines) {
    size_t length = 0;
    int byte = 0;
    while ((byte = getc(lines->file)) != EOF && byte != '\n')
        if (length++ < CSV_MAX_LINE - 1)
            lines->line[length - 1] = (char)byte;
    lines->line[length < CSV_MAX_LINE ? length : 0] = '\0';
    lines->ended = byte == EOF && length == 0;
    lines->location.line++;
    return length;
}

Status csv_next_text(CsvLines *lines, const char **line) {
    size_t length = read_line(lines);
    if (length >= CSV_MAX_LINE)
        return BAD_INPUT(lines->location, "a line may hold at most %d bytes", CSV_MAX_LINE - 1);
    if (strlen(lines->line) != length)
        return BAD_INPUT(lines->location,
                         "this is not plain text; if it is UTF-16, send it as UTF-8");
    const char *text = *line = without_byte_order_mark(lines->line);
    const char *carriage_return = strchr(text, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, "\r")])
        return BAD_INPUT(lines->location,
                         "lines must end with a line feed, not only a carriage return");

    return STATUS_OK;
}

Status csv_next(Arena *arena, CsvLines *lines, Names *cells) {
    *cells = (Names){0};
    const char *text = "";
    TRY(csv_next_text(lines, &text));
    Cells found = {arena, 0, ARENA_NEW(arena, const char *, strlen(text) + 1)};
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    /* Semicolons beside commas could mean decimal commas. Such a line is split at its commas, and
     * the caller refuses the cells. */
    const char *separator = strchr(text, ',') ? NULL : strpbrk(text + strspn(text, " "), ";\t");
    if (separator)
        csv_set_delim(&parser, (unsigned char)*separator);
    bool parsed = csv_parse(&parser, text, strlen(text), add_cell, NULL, &found) == strlen(text) &&
                  csv_fini(&parser, add_cell, NULL, &found) == 0;
    csv_free(&parser);
    if (!parsed)
        return BAD_INPUT(
            lines->location,
            "a quote here is not closed, or not around a whole value; separate values with commas");
    *cells = (Names){found.count, found.cell};
    return STATUS_OK;
}

bool csv_parse_value(const char *cell, double *value) {
    *value = NAN;
    return !*cell || !strcmp(cell, ".") || !strcasecmp(cell, "NA") || !strcasecmp(cell, "NaN") ||
           !strcasecmp(cell, "#N/A") || text_to_number(cell, value);
}
