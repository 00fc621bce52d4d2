/* Compiles a unit that includes the user's model, in a temporary folder that holds all of its
 * sources. The units are the files named *_unit.c, which the program carries inside it. */
#ifndef MODEL_BUILD_H
#define MODEL_BUILD_H

#include "base/error.h"
#include "base/text.h"
#include "model/digest.h"
#include "model/tokens.h"

#include <stdint.h>

/* The path of the model's copy within that folder. A library's debug line table names this copy. */
#define MODEL_COPY "/src/nestor_model/nestor_model.h"

/* A model's text. Its digests are set only on the root, and every build of the model must be of the
 * headers that they describe. */
typedef struct {
    const char *path; /* as the user sees it */
    Bytes text;
    Digest includes;  /* of what headers_search found when the model was read */
    Digest digest;    /* of the text and its headers; set by the outline pass */
    Digest toolchain; /* of the compiler and libc; the outline pass adds the system's headers */
} ModelSource;

/* Bit masks of NestorFamily: those in use, and those among them that are censored or truncated. */
typedef struct {
    uint64_t used, limited;
} Families;

typedef struct {
    Bytes library;        /* a shared object, or a GPU's binary */
    Names headers;        /* the user's, absolute or relative to the model's folder */
    Names system_headers; /* set by the outline pass */
    /* The remaining fields hold no pointers, so they are cached and broadcast as raw bytes. */
    bool just_compiled;    /* false if it came from the cache */
    bool vectorised;       /* on the CPU: whether the model's hot loops were vectorised */
    bool computes_indices; /* set by the outline pass */
    bool converts_to_int;  /* set by the outline pass: the model converts a real to an integer */
    Families families;     /* set by the outline pass */
    bool initial_reads_f, boundary_reads_f; /* set by the outline pass, for a PDE */
    int spill_bytes;      /* on a GPU: bytes of registers that are spilled to memory, or -1 */
    Digest model_digest;  /* of the text and of `headers` */
    Digest system_digest; /* of `system_headers` */
} Build;

enum { BUILD_POD_BYTES = sizeof(Build) - offsetof(Build, just_compiled) };

typedef struct {
    const char *sources; /* holds embedded_sources, with model_shape.h and the model under src/ */
    const char *model;   /* the model's own folder, where the user's headers are */
} BuildFolders;

/* How to build one unit. The cache's key is made from it. */
typedef struct Recipe Recipe;
struct Recipe {
    const ModelSource *source;
    const char *unit;     /* one of embedded_sources */
    const char *shape;    /* the text of model_shape.h */
    const char *compiler; /* the compiler's name, as part of the cache's key */
    Status (*compile)(Arena *, const Recipe *, BuildFolders, Build *);
    const char *const *flags; /* ends with NULL */
    Names headers;            /* for a compiler that cannot list them */
    Digest toolchain;         /* empty if `compiler` is enough to identify the toolchain */
    bool no_line_directive;   /* omit the #line, since it turns off some of GCC's warnings */
    void *checked_library;    /* the loaded bounds-checked blocks, if this library calls them */
    /* For the CPU's kernels: changes the model after it has been preprocessed. May be NULL. */
    Bytes (*rewrite)(Arena *, Tokens, void *context);
    void *rewrite_context;
};

/* Compiles without the cache. Fails if a header has changed since the model was read. */
Status build_compile(Arena *arena, const Recipe *recipe, Build *build);

/* Identifies a model by its text and that of its headers. Empty if a header cannot be read. */
Digest build_model_digest(const ModelSource *source, Names headers);

/* Whether a path, or a message that starts with one, names one of Nestor's own files in the folder
 * `sources`, as against the model or its headers. */
bool build_is_internal_path(const char *sources, const char *path);

/* Creates a private temporary folder, which is removed when the arena is released. */
Status build_temp_folder(Arena *arena, const char **folder);

#endif
