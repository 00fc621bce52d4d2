/* Compiles a unit that includes the user's model, in a folder that holds all of its sources. */
#ifndef MODEL_BUILD_H
#define MODEL_BUILD_H

#include "base/error.h"
#include "base/text.h"
#include "model/digest.h"

/* Where a copy of the model is compiled. A library's records of lines name this copy. */
#define MODEL_COPY "/src/nestor_model/nestor_model.h"

/* The digests are known on the root. Every build of a model is of the headers that they describe.
 */
typedef struct {
    const char *path; /* as the user sees it */
    Bytes text;
    Digest found;     /* what headers_search found when the model was read */
    Digest described; /* the model's digest, once the describing pass has given it */
    Digest toolchain; /* the C compiler and the C library, and then the system's headers too */
} ModelSource;

typedef struct {
    Bytes library;        /* a shared object, or a GPU's binary */
    Names headers;        /* the user's own, relative to the model's folder or absolute */
    Names system_headers; /* the rest, from the describing pass */
    /* From here on there are no pointers, so this part is stored and sent as it is. */
    bool fresh;            /* it did not come from the cache */
    bool vectorised;       /* on the CPU: whether the loop that scores the model is */
    bool computes_indices; /* from the describing pass */
    bool makes_integers;   /* from the describing pass: it turns some real number into an integer */
    bool initial_reads_f, boundary_reads_f; /* from the describing pass, for a PDE */
    int spilled;   /* on a GPU: bytes of registers that the functions store in memory, or -1 */
    Digest model;  /* of the text and of `headers` */
    Digest system; /* of `system_headers` */
} Build;

enum { BUILD_PLAIN_BYTES = sizeof(Build) - offsetof(Build, fresh) };

typedef struct {
    const char *sources; /* embedded_sources, with the shape and the model under src/ */
    const char *model;   /* where the user's headers are */
} Folders;

typedef struct Recipe Recipe;
struct Recipe {
    const ModelSource *source;
    const char *unit;     /* one of embedded_sources */
    const char *shape;    /* the text of model_shape.h */
    const char *compiler; /* tells it from others in the cache */
    Status (*compile)(Arena *, const Recipe *, Folders, Build *);
    const char *const *flags; /* ends with NULL */
    Names headers;            /* for a compiler that cannot list them */
    Digest toolchain;         /* empty if `compiler` says it all */
    bool unlabelled; /* the copy has no #line, which would turn off some of GCC's warnings */
    void *checked;   /* the loaded checked copy of the blocks, if the library calls it */
};

/* Fails if a header is no longer what it was when the model was read. */
Status build_recipe(Arena *arena, const Recipe *recipe, Build *build);

/* Identifies a model by its text and that of its headers. Empty if one cannot be read. */
Digest build_model_digest(const ModelSource *source, Names headers);

/* Whether a path, or a message that starts with one, is of Nestor's own sources and not the
 * model's. */
bool build_owns(const char *sources, const char *path);

/* A private folder, which is removed with the arena. */
Status build_folder(Arena *arena, const char **folder);

#endif
