/* The state that the program shares with a compiled model, so that a crash or an endless loop can
 * be traced to its block. CPU only. */
#ifndef NK_MODEL_WATCH_ARGS_H
#define NK_MODEL_WATCH_ARGS_H

#include <nestor/detail/distributions.h>

#define NK_EXPORTED __attribute__((__visibility__("default")))

typedef enum { NK_NO_TRAP, NK_BAD_INDEX, NK_BAD_POINTER, NK_ASSERTION, NK_EXIT } NkTrapKind;

/* What a model did, recorded just before it traps. */
typedef struct {
    NkTrapKind kind;
    const char *file; /* NULL if it is not known */
    int line;
    const char *text; /* the array's type, or the assertion */
    long number;      /* the index, or the exit status */
} NkTrap;

/* The block that one thread is running. The thread's signal handlers read it. */
typedef struct {
    const char *volatile block;   /* the name of the watched block that is running, or NULL */
    volatile int line;            /* where that block starts */
    volatile unsigned long calls; /* of watched blocks, so far */
    unsigned long checkable[2];   /* calls eligible for a bounds check: untraced, and traced */
    NkTrap trap;
} NkWatch;

/* The program's callbacks. The model exports them as nk_host, which is filled in when it is
 * loaded. */
typedef struct {
    NkWatch *(*watch)(void);
    double (*draw)(NestorDistribution); /* from a stream that no result depends on */
} NkHost;

#endif
