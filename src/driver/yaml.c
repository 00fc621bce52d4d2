#include "driver/yaml.h"

#include <iconv.h>
#include <libfyaml.h>
#include <stdlib.h>
#include <string.h>

/* Aliases can make a short file into a huge or endless tree. */
enum { MOST_NODES = 200000, DEEPEST = 16 };

typedef struct {
    Arena *arena;
    Place origin;
    int nodes;
} Reader;

static Place place_of(const Reader *reader, struct fy_token *token, Place otherwise) {
    const struct fy_mark *mark = token ? fy_token_start_mark(token) : NULL;
    return mark && reader->origin.line ? (Place){reader->origin.file, mark->line + 1} : otherwise;
}

static Status split_at_comma(Place place) {
    return BAD_INPUT(place,
                     "inside {...} or [...], YAML splits a distribution at its comma; put it "
                     "in quotes, as in \"normal(0, 1)\"");
}

static Status read_scalar(Reader *reader, struct fy_node *node, Tree *tree) {
    const char *text = fy_node_get_scalar0(node);
    bool plain = fy_node_get_style(node) == FYNS_PLAIN;
    tree->text = arena_print(reader->arena, "%s", text ? text : "");
    tree->kind = plain ? TREE_WORD : TREE_TEXT;
    if (!tree->text[0] || (plain && (!strcmp(tree->text, "~") || !strcmp(tree->text, "null"))))
        tree->kind = TREE_EMPTY;
    struct fy_node *parent = fy_node_get_parent(node);
    if (plain && parent && fy_node_get_style(parent) == FYNS_FLOW && strchr(tree->text, '(') &&
        !strchr(tree->text, ')'))
        return split_at_comma(tree->place);
    return STATUS_OK;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST
static Status read_node(Reader *reader, struct fy_node *node, int depth, Tree *tree) {
    if (node && fy_node_is_alias(node) && !(node = fy_node_resolve_alias(node)))
        return BAD_INPUT(tree->place, "this alias names no anchor");
    if (depth > DEEPEST || ++reader->nodes > MOST_NODES)
        return BAD_INPUT(tree->place, "a run file may hold %d values, nested %d deep", MOST_NODES,
                         DEEPEST);
    if (!node || fy_node_is_scalar(node))
        return node ? read_scalar(reader, node, tree) : STATUS_OK;
    tree->kind = fy_node_is_sequence(node) ? TREE_LIST : TREE_MAP;
    for (void *cursor = NULL;;) {
        struct fy_node_pair *pair =
            tree->kind == TREE_MAP ? fy_node_mapping_iterate(node, &cursor) : NULL;
        struct fy_node *item =
            tree->kind == TREE_LIST ? fy_node_sequence_iterate(node, &cursor) : NULL;
        if (!pair && !item)
            return STATUS_OK;
        struct fy_node *head = pair ? fy_node_pair_key(pair) : item;
        Tree *child = tree_new(reader->arena, TREE_EMPTY, NULL);
        child->place = place_of(reader, head ? fy_node_get_scalar_token(head) : NULL, tree->place);
        if (pair && !(head && fy_node_is_scalar(head)))
            return BAD_INPUT(child->place, "a key must be a plain name");
        if (pair)
            child->key = arena_print(reader->arena, "%s", fy_node_get_scalar0(head));
        tree_append(tree, child);
        TRY(read_node(reader, pair ? fy_node_pair_value(pair) : item, depth + 1, child));
    }
}

static Status report_syntax(const Reader *reader, struct fy_diag *diagnostics) {
    void *cursor = NULL;
    const struct fy_diag_error *error = fy_diag_errors_iterate(diagnostics, &cursor);
    if (!error)
        return BAD_INPUT(reader->origin, "this is not valid YAML");
    Place place = place_of(reader, error->fyt, reader->origin);
    const char *token = error->fyt ? fy_token_get_text0(error->fyt) : NULL;
    if (token && strstr(error->msg, "duplicate key"))
        return strchr(token, ')') ? split_at_comma(place)
                                  : BAD_INPUT(place, "'%s' is given twice; keep one", token);
    return BAD_INPUT(place,
                     "this is not valid YAML (%s); check the indents, which must be spaces, "
                     "and that each colon has a space after it",
                     error->msg);
}

/* libfyaml takes a byte that is not UTF-8 for the end of the file, and says nothing. */
static Status check_encoding(Arena *arena, Bytes text, Place place) {
    iconv_t converter = iconv_open("UTF-8", "UTF-8");
    char *from = (char *)text.data;
    char *to = ARENA_NEW(arena, char, text.size);
    size_t unread = text.size;
    size_t room = text.size;
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    bool in_comment = false;
    for (const char *at = text.data; at < from; at++) {
        in_comment = *at == '#' || (in_comment && *at != '\n');
        place.line += *at == '\n' && place.line;
        /* Text pasted from a web page has these, and any other message would look wrong. */
        if (!in_comment && strncmp(at, "\xC2\xA0", 2) == 0)
            return BAD_INPUT(place, "this line has a non-breaking space; retype its spaces");
    }
    if (unread > 0)
        return BAD_INPUT(place, "a character here is in another encoding; save it as UTF-8");
    return STATUS_OK;
}

Status yaml_parse(Arena *arena, Bytes text, Place origin, Tree **tree) {
    TRY(check_encoding(arena, text, origin));
    struct fy_diag_cfg quiet;
    fy_diag_cfg_default(&quiet);
    quiet.fp = NULL;
    struct fy_diag *diagnostics = must_exist(fy_diag_create(&quiet));
    fy_diag_set_collect_errors(diagnostics, true);
    struct fy_parse_cfg configuration = {.flags = FYPCF_QUIET | FYPCF_JSON_NONE,
                                         .diag = diagnostics};
    struct fy_parser *parser = must_exist(fy_parser_create(&configuration));
    fy_parser_set_string(parser, text.data, text.size);

    Reader reader = {arena, origin, 0};
    *tree = tree_new(arena, TREE_EMPTY, NULL);
    (*tree)->place = origin;
    Status status = STATUS_OK;
    for (struct fy_document *document = NULL;
         status == STATUS_OK && (document = fy_parse_load_document(parser));) {
        Tree part = {.place = origin};
        status = read_node(&reader, fy_document_root(document), 0, &part);
        if (status == STATUS_OK && part.kind != TREE_EMPTY && (*tree)->kind != TREE_EMPTY)
            status = BAD_INPUT(part.first ? part.first->place : origin,
                               "a second YAML document starts here; remove the --- above it");
        if (part.kind != TREE_EMPTY)
            **tree = part;
        fy_parse_document_destroy(parser, document);
    }
    if (status == STATUS_OK &&
        (fy_diag_got_error(diagnostics) || fy_parser_get_stream_error(parser)))
        status = report_syntax(&reader, diagnostics);
    fy_diag_destroy(diagnostics);
    fy_parser_destroy(parser);
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): our own trees are shallow
static struct fy_node *write_node(struct fy_document *document, const Tree *tree) {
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
    struct fy_document *document = must_exist(fy_document_create(NULL));
    fy_document_set_root(document, write_node(document, tree));
    char *text = must_exist(fy_emit_document_to_string(document, mode | FYECF_WIDTH_INF));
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
