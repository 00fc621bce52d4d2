#include "gpu/ptx.h"

#include <string.h>

typedef struct Function {
    struct Function *next;
    const char *call_text; /* how a call names it: "NAME," */
    const char *body;
    bool nonrecursive; /* proved so far not to reach any recursion */
} Function;

/* A definition is a line ".func [(RESULT)] NAME(", the parameters, and a body whose braces start
 * their lines. A declaration has a semicolon where the body would be. */
static Function *read_functions(Arena *arena, const char *ptx) {
    Function *functions = NULL;
    for (const char *head = strstr(ptx, ".func "); head; head = strstr(head + 1, ".func ")) {
        const char *body = head + strcspn(head, "{;");
        const char *end = strstr(body, "\n}");
        if (*body != '{' || !end)
            continue;
        const char *name = (const char *)memrchr(head, ' ', strcspn(head, "\n")) + 1;
        Function *function = ARENA_NEW(arena, Function, 1);
        *function =
            (Function){functions, arena_printf(arena, "%.*s,", (int)strcspn(name, "(\n"), name),
                       arena_copy(arena, body, (size_t)(end - body)), false};
        functions = function;
    }
    return functions;
}

static bool calls_only_nonrecursive(const Function *caller, const Function *functions) {
    for (const Function *callee = functions; callee; callee = callee->next)
        if (!callee->nonrecursive && strstr(caller->body, callee->call_text))
            return false;
    return true;
}

bool ptx_is_recursive(Arena *arena, const char *ptx) {
    Function *functions = read_functions(arena, ptx);
    bool progress = true;
    bool unresolved = false;
    while (progress) {
        progress = unresolved = false;
        for (Function *function = functions; function; function = function->next) {
            if (function->nonrecursive)
                continue;
            function->nonrecursive = calls_only_nonrecursive(function, functions);
            progress |= function->nonrecursive;
            unresolved |= !function->nonrecursive;
        }
    }
    return unresolved;
}
