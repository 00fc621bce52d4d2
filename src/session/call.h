/* The context as the public functions see it, and the way that each of them enters the engine. */
#ifndef SESSION_CALL_H
#define SESSION_CALL_H

#include "base/arena.h"
#include "base/context.h"
#include "config/tree.h"

#include <locale.h>

struct Nestor {
    Context context; /* first, so that the current Context is also the current Nestor */
    Arena arena;
    locale_t locale; /* "C", since the caller's may write a decimal comma */
    Arena summary_arena;
    const char *summary_table, *summary_json;
    const Tree *summary;
    char suggestion[1024];
    /* A copy of the context's, since a call that succeeds may record errors on its way. */
    char error[ERROR_CAPACITY];
};

static inline const NestorOptions *call_options(const NestorOptions *given) {
    static const NestorOptions defaults = {0};
    return given ? given : &defaults;
}

/* Runs `work` with the context bound to this thread. `command` names it in messages. */
NestorStatus call_engine(Nestor *nestor, const char *command, Status (*work)(void *argument),
                         void *argument);

/* Releases an arena whose resources may need the context or the other ranks, and returns `status`
 * unless that fails. After NESTOR_FATAL on one of several ranks, the arena is left alone. */
NestorStatus call_release(Nestor *nestor, Arena *arena, NestorStatus status);

/* Collective. As call_engine, for work that reads options and files. It first checks the launch,
 * restarts the clock, and sets up HDF5 and BLAS until it returns. A NULL `argument` means that the
 * caller had no memory for it. */
NestorStatus call_open(Nestor *nestor, const char *command, const NestorOptions *options,
                       Status (*work)(void *argument), void *argument);

#endif
