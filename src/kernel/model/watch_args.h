/* What the program and a compiled model share, so that a crash or an endless loop can be traced to
 * its block. Only the CPU has this. */
#ifndef NK_MODEL_WATCH_ARGS_H
#define NK_MODEL_WATCH_ARGS_H

#include <nestor/detail/distributions.h>

#define NK_EXPORTED __attribute__((__visibility__("default")))

typedef enum { NK_NO_MISHAP, NK_BAD_INDEX, NK_BAD_POINTER, NK_ASSERTION, NK_EXIT } NkMishapKind;

/* What a model did, recorded just before it traps. */
typedef struct {
    NkMishapKind kind;
    const char *file; /* NULL if it is not known */
    int line;
    const char *text; /* the array's type, or the assertion */
    long number;      /* the index, or the exit status */
} NkMishap;

/* One thread's. Its signal handlers read this. */
typedef struct {
    const char *volatile block;   /* the name of the watched block that is running, or NULL */
    volatile int line;            /* where that block starts */
    volatile unsigned long calls; /* of watched blocks, so far */
    unsigned long offered[2];     /* calls that could have been checked: untraced, and traced */
    NkMishap mishap;
} NkWatch;

/* Exported as nk_host, and filled in when the model is loaded. */
typedef struct {
    NkWatch *(*watch)(void);
    double (*draw)(NestorDistribution); /* from a stream that no result depends on */
} NkHost;

#endif
