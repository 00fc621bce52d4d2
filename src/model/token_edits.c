#include "model/token_edits.h"

#include <stdlib.h>
#include <string.h>

static const char *or_empty(const char *text) {
    return text ? text : "";
}

void edits_prepend(const TokenEdits *edits, int token, const char *text) {
    Edit *edit = &edits->edit[token];
    edit->before = arena_printf(edits->arena, "%s%s", text, or_empty(edit->before));
}

void edits_append(const TokenEdits *edits, int token, const char *text) {
    Edit *edit = &edits->edit[token];
    edit->after = arena_printf(edits->arena, "%s%s", or_empty(edit->after), text);
}

const char *edits_text(const TokenEdits *edits, int first, int last) {
    size_t size = 1;
    for (int i = first; i <= last; i++)
        size += (size_t)edits->token[i].length + 1;
    char *text = arena_alloc(edits->arena, size, 1);
    char *end = text;
    for (int i = first; i <= last; i++)
        end = stpcpy(mempcpy(end, edits->token[i].text, (size_t)edits->token[i].length), " ");
    return text;
}

TokenEdits edits_begin(Arena *arena, Tokens tokens) {
    return (TokenEdits){arena, tokens.token, tokens.count, ARENA_NEW(arena, Edit, tokens.count)};
}

Bytes edits_apply(const TokenEdits *edits, const char *prelude, Bytes unit) {
    char *text = NULL;
    size_t size = 0;
    FILE *file = check_allocation(open_memstream(&text, &size));
    fputs(prelude, file);
    const char *copied = unit.data;
    for (int i = 0; i < edits->count; i++) {
        const Token *token = &edits->token[i];
        const Edit *edit = &edits->edit[i];
        fwrite(copied, 1, (size_t)(token->text - copied), file);
        fprintf(file, "%s%s%.*s%s", or_empty(edit->before), or_empty(edit->replacement),
                edit->replacement ? 0 : token->length, token->text, or_empty(edit->after));
        copied = token->text + token->length;
    }
    fputs(copied, file);
    fclose(file);
    arena_defer(edits->arena, free, text);
    return (Bytes){text, size};
}
