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

/* The first member of the state of a command, or of a handle that outlives the call. */
typedef struct {
    Nestor *nestor;
    NestorOptions options; /* what they point to is valid only during call_open */
    Arena arena;
    const char *abstention; /* why this rank runs no command, or NULL */
} Call;

/* `options` may be NULL. */
static inline Call call_of(Nestor *nestor, const NestorOptions *options) {
    return (Call){nestor, options ? *options : (NestorOptions){0}, {0}, NULL};
}

/* Runs `work` with the context bound to this thread. `command` names it in messages. */
NestorStatus call_engine(Nestor *nestor, const char *command, Status (*work)(void *argument),
                         void *argument);

/* Releases an arena whose resources may need the context or the other ranks, and returns `status`
 * unless that fails. After NESTOR_FATAL on one of several ranks, the arena is left alone. */
NestorStatus call_release(Nestor *nestor, Arena *arena, NestorStatus status);

/* Collective. As call_engine, for work that reads options and files, and takes `call` as its
 * argument. It first checks the launch, restarts the clock, and sets up HDF5 and BLAS until it
 * returns. */
NestorStatus call_open(Call *call, const char *command, Status (*work)(void *call));

/* Collective. Copies the `size` bytes that start with `initial` to the heap, and calls call_open on
 * them. Returns that handle, or NULL unless *status is NESTOR_OK. */
void *call_open_handle(const Call *initial, size_t size, const char *command,
                       Status (*open)(void *handle), NestorStatus *status);

/* `handle` may be NULL. */
void call_close_handle(void *handle);

#endif
