#include "config/yaml.h"

#include <libfyaml.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Aliases can expand a short file into a huge tree, so these limits apply after expansion. */
enum { MAX_NODES = 200000, MAX_TEXT = 16000000 };
enum { MAX_BLANK_LINES = 500 };

/* libfyaml's document API takes time that is quadratic in the number of aliases. So the tree is
 * built from its events, which also lets a limit stop the reading early. */
typedef struct {
    Arena *arena;
    Location origin; /* a line of 0 means that messages have no line numbers */
    struct fy_parser *parser;
    struct fy_diag *diagnostics;
    struct fy_event *event; /* the most recent event */
    void *anchors;          /* a tsearch tree of Trees, by anchor name */
    int node_count;
    size_t text_bytes;
} Reader;

static Location token_location(const Reader *reader, struct fy_token *token, Location fallback) {
    const struct fy_mark *mark = token ? fy_token_start_mark(token) : NULL;
    return mark && reader->origin.line ? (Location){reader->origin.file, mark->line + 1} : fallback;
}

static const char *text_of(const Reader *reader, struct fy_token *token) {
    size_t length = 0;
    const char *text = token ? fy_token_get_text(token, &length) : NULL;
    return text ? arena_copy(reader->arena, text, length) : "";
}

static int compare_keys(const void *first, const void *second) {
    return strcmp(((const Tree *)first)->key, ((const Tree *)second)->key);
}

static void free_nothing(void *tree) {
    (void)tree;
}

static Status report_syntax(const Reader *reader) {
    void *cursor = NULL;
    const struct fy_diag_error *error = fy_diag_errors_iterate(reader->diagnostics, &cursor);
    if (!error)
        return BAD_INPUT(reader->origin, "this is not valid YAML");
    return BAD_INPUT(token_location(reader, error->fyt, reader->origin),
                     "this is not valid YAML (%s); check the indents, which must be spaces, "
                     "and that each colon has a space after it",
                     error->msg);
}

static Status advance(Reader *reader) {
    fy_parser_event_free(reader->parser, reader->event);
    reader->event = fy_parser_parse(reader->parser);
    return reader->event ? STATUS_OK : report_syntax(reader);
}

static Status too_large(Location location) {
    return BAD_INPUT(
        location, "a run file may hold %d values and %s of text, aliases included, nested %d deep",
        MAX_NODES, text_of_bytes(MAX_TEXT).text, TREE_MAX_DEPTH);
}

static Status count_node(Reader *reader, const Tree *tree, int depth, Location location) {
    reader->text_bytes += strlen(tree->key ? tree->key : "") + strlen(tree->text ? tree->text : "");
    bool within = depth <= TREE_MAX_DEPTH && ++reader->node_count <= MAX_NODES &&
                  reader->text_bytes <= MAX_TEXT;
    return within ? STATUS_OK : too_large(location);
}

/* An alias gets a copy of its anchor, since --set may later change only one of the two. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than TREE_MAX_DEPTH
static Status copy_into(Reader *reader, const Tree *from, int depth, Location alias, Tree *tree) {
    tree->kind = from->kind;
    tree->text = from->text;
    TRY(count_node(reader, tree, depth, alias));
    for (const Tree *item = from->first; item; item = item->next) {
        Tree *child = tree_new(reader->arena, TREE_EMPTY, NULL);
        child->key = item->key;
        child->location = item->location;
        tree_append(tree, child);
        TRY(copy_into(reader, item, depth + 1, alias, child));
    }
    return STATUS_OK;
}

static Status read_alias(Reader *reader, int depth, Tree *tree) {
    Tree wanted = {.key = text_of(reader, reader->event->alias.anchor)};
    Tree **found = tfind(&wanted, &reader->anchors, compare_keys);
    if (!found)
        return BAD_INPUT(tree->location, "the alias *%.60s names no anchor that ends before it",
                         wanted.key);
    return copy_into(reader, *found, depth, tree->location, tree);
}

/* A later anchor replaces an earlier one of the same name. */
static void store_anchor(Reader *reader, const char *name, const Tree *tree) {
    Tree *anchor = (Tree *)arena_copy(reader->arena, tree, sizeof *tree);
    anchor->key = name;
    *(Tree **)check_allocation(tsearch(anchor, &reader->anchors, compare_keys)) = anchor;
}

static bool has_open_parenthesis(const char *text) {
    int open = 0;
    for (; *text; text++)
        open += (*text == '(') - (*text == ')');
    return open > 0;
}

/* `in_flow` means inside {...} or [...]. */
static Status read_scalar(Reader *reader, bool in_flow, Tree *tree) {
    struct fy_token *token = reader->event->scalar.value;
    bool plain = !token || fy_token_scalar_style(token) == FYSS_PLAIN;
    tree->text = text_of(reader, token);
    tree->kind = plain ? TREE_WORD : TREE_TEXT;
    if (!tree->text[0] || (plain && (!strcmp(tree->text, "~") || !strcmp(tree->text, "null"))))
        tree->kind = TREE_EMPTY;
    if (plain && in_flow && has_open_parenthesis(tree->text))
        return BAD_INPUT(tree->location,
                         "inside {...} or [...], YAML splits a distribution at its comma; put it "
                         "in quotes, as in \"normal(0, 1)\"");
    return STATUS_OK;
}

/* Reads a key, and advances to its value. `keys` is a tsearch tree of the map's earlier keys. */
static Status read_key(Reader *reader, void **keys, Tree *entry) {
    if (reader->event->type != FYET_SCALAR)
        return BAD_INPUT(entry->location, "a key must be a plain name");
    entry->key = text_of(reader, reader->event->scalar.value);
    if (*(Tree **)check_allocation(tsearch(entry, keys, compare_keys)) != entry)
        return BAD_INPUT(entry->location, "'%.200s' is given twice; keep one", entry->key);
    return advance(reader);
}

static Status read_node(Reader *reader, int depth, bool in_flow, Tree *tree);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than TREE_MAX_DEPTH
static Status read_children(Reader *reader, int depth, void **keys, Tree *tree) {
    bool flow = fy_event_get_node_style(reader->event) == FYNS_FLOW;
    for (;;) {
        TRY(advance(reader));
        if (reader->event->type == FYET_SEQUENCE_END || reader->event->type == FYET_MAPPING_END)
            return STATUS_OK;
        Tree *child = tree_new(reader->arena, TREE_EMPTY, NULL);
        child->location = token_location(reader, fy_event_get_token(reader->event), tree->location);
        TRY(tree->kind == TREE_MAP ? read_key(reader, keys, child) : STATUS_OK);
        tree_append(tree, child);
        TRY(read_node(reader, depth + 1, flow, child));
    }
}

/* Reads the node that starts at the current event, and stops on the node's last event. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than TREE_MAX_DEPTH
static Status read_node(Reader *reader, int depth, bool in_flow, Tree *tree) {
    enum fy_event_type type = reader->event->type;
    if (type == FYET_ALIAS)
        return read_alias(reader, depth, tree);
    const char *anchor = text_of(reader, fy_event_get_anchor_token(reader->event));
    tree->kind = type == FYET_SEQUENCE_START ? TREE_LIST : TREE_MAP;
    TRY(type == FYET_SCALAR ? read_scalar(reader, in_flow, tree) : STATUS_OK);
    TRY(count_node(reader, tree, depth, tree->location));
    void *keys = NULL;
    Status status = type == FYET_SCALAR ? STATUS_OK : read_children(reader, depth, &keys, tree);
    tdestroy(keys, free_nothing);
    if (*anchor)
        store_anchor(reader, anchor, tree);
    return status;
}

static Status read_documents(Reader *reader, Tree *tree) {
    do {
        TRY(advance(reader));
        if (reader->event->type != FYET_DOCUMENT_START)
            continue;
        Tree part = {.location = reader->origin};
        TRY(advance(reader));
        TRY(read_node(reader, 0, false, &part));
        if (part.kind != TREE_EMPTY && tree->kind != TREE_EMPTY)
            return BAD_INPUT(part.first ? part.first->location : reader->origin,
                             "a second YAML document starts here; remove the --- above it");
        *tree = part.kind == TREE_EMPTY ? *tree : part;
    } while (reader->event->type != FYET_STREAM_END);
    return fy_diag_got_error(reader->diagnostics) ? report_syntax(reader) : STATUS_OK;
}

/* libfyaml takes a byte that is not UTF-8 for the end of the file, and says nothing. */
static Status check_encoding(Bytes text, Location location) {
    size_t valid = text_valid_length(text.data, text.size);
    bool in_comment = false;
    for (const char *at = text.data; at < text.data + valid; at++) {
        in_comment = *at == '#' || (in_comment && *at != '\n');
        location.line += *at == '\n' && location.line;
        /* Text pasted from a web page often has non-breaking spaces, and any other message would
         * mislead. */
        if (!in_comment && strncmp(at, "\xC2\xA0", 2) == 0)
            return BAD_INPUT(location, "this line has a non-breaking space; retype its spaces");
    }
    if (valid < text.size)
        return BAD_INPUT(location, "a character here is in another encoding; save it as UTF-8");
    return STATUS_OK;
}

/* Refuses text on which libfyaml would stall before its next event. It looks ahead through all of a
 * line's brackets, and its time is quadratic in the number of directives, and of consecutive blank
 * lines. */
static Status check_parser_limits(Bytes text, Location location) {
    int flow_marks = 0;
    int newlines_in_row = 0;
    int directives = 0;
    for (const char *at = text.data; *at; at++) {
        bool ends_line = *at == '\n' || (*at == '\r' && at[1] != '\n');
        flow_marks += *at == '[' || *at == '{' || *at == ',';
        directives += *at == '%' && newlines_in_row > 0;
        newlines_in_row = strchr(" \t\r\n", *at) ? newlines_in_row + ends_line : 0;
        if (flow_marks > 2 * MAX_NODES)
            return too_large(location);
        if (newlines_in_row > MAX_BLANK_LINES + 1 || directives > MAX_BLANK_LINES)
            return BAD_INPUT(location,
                             "a run file may have %d blank lines in a row, and as many directives",
                             MAX_BLANK_LINES);
        location.line += ends_line && location.line;
    }
    return STATUS_OK;
}

Status yaml_parse(Arena *arena, Bytes text, Location origin, Tree **tree) {
    TRY(check_encoding(text, origin));
    TRY(check_parser_limits(text, origin));
    struct fy_diag_cfg quiet;
    fy_diag_cfg_default(&quiet);
    quiet.fp = NULL;
    struct fy_diag *diagnostics = check_allocation(fy_diag_create(&quiet));
    fy_diag_set_collect_errors(diagnostics, true);
    struct fy_parse_cfg configuration = {.flags = FYPCF_QUIET | FYPCF_JSON_NONE,
                                         .diag = diagnostics};
    struct fy_parser *parser = check_allocation(fy_parser_create(&configuration));
    fy_parser_set_string(parser, text.data, text.size);

    Reader reader = {
        .arena = arena, .origin = origin, .parser = parser, .diagnostics = diagnostics};
    *tree = tree_new(arena, TREE_EMPTY, NULL);
    (*tree)->location = origin;
    Status status = read_documents(&reader, *tree);
    tdestroy(reader.anchors, free_nothing);
    fy_parser_event_free(parser, reader.event);
    fy_diag_destroy(diagnostics);
    fy_parser_destroy(parser);
    return status;
}

/* libfyaml would write such text without quotes, and so as a number, a flag or null. */
static bool reads_as_value(const char *text) {
    static const char *const words[] = {"true", "false", "null", "~", NULL};
    return text[strspn(text, "0123456789+-.eE")] == '\0' ||
           names_find(names_until_null(words), text) >= 0;
}

// NOLINTNEXTLINE(misc-no-recursion): our own trees are shallow
static struct fy_node *write_node(struct fy_document *document, const Tree *tree) {
    if (tree->kind == TREE_TEXT && reads_as_value(tree->text))
        return fy_node_buildf(document, "'%s'", tree->text);
    if (tree->kind == TREE_EMPTY || tree_is_scalar(tree))
        return fy_node_create_scalar(document, tree->kind == TREE_EMPTY ? "null" : tree->text,
                                     FY_NT);
    bool list = tree->kind == TREE_LIST;
    struct fy_node *node =
        list ? fy_node_create_sequence(document) : fy_node_create_mapping(document);
    for (const Tree *child = tree->first; child; child = child->next) {
        if (list)
            fy_node_sequence_append(node, write_node(document, child));
        else
            fy_node_mapping_append(node, fy_node_create_scalar(document, child->key, FY_NT),
                                   write_node(document, child));
    }
    return node;
}

static const char *emit(Arena *arena, const Tree *tree, enum fy_emitter_cfg_flags mode) {
    struct fy_document *document = check_allocation(fy_document_create(NULL));
    fy_document_set_root(document, write_node(document, tree));
    char *text = check_allocation(fy_emit_document_to_string(document, mode | FYECF_WIDTH_INF));
    arena_defer(arena, free, text);
    fy_document_destroy(document);
    return text;
}

const char *yaml_text(Arena *arena, const Tree *tree) {
    return emit(arena, tree, FYECF_MODE_BLOCK);
}

const char *json_text(Arena *arena, const Tree *tree) {
    return emit(arena, tree, FYECF_MODE_JSON);
}

const char *json_line(Arena *arena, const Tree *tree) {
    const char *text = emit(arena, tree, FYECF_MODE_JSON_ONELINE);
    return arena_copy(arena, text, strcspn(text, "\n"));
}
