/* What a model file declares. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "kernel/model_args.h"
#include "model/cache.h"

enum { MODEL_MOST_ELEMENTS = 4096 }; /* in one declaration */

/* One declaration. An array is one field and many elements. */
typedef struct {
    int line;          /* 0 if the model lacks it */
    Names fields;      /* "level" */
    const int *offset; /* [fields.count + 1] each field's first element */
    Names elements;    /* "level[3]" */
} Group;

typedef enum { PDE_INITIAL, PDE_BOUNDARY, PDE_FLUX, PDE_RATE, PDE_BLOCKS } PdeBlock;
extern const char *const pde_block_names[PDE_BLOCKS];

typedef struct {
    ModelSource source;
    Digest digest;
    Names headers; /* the user's own; known on the root */
    Group params, state, action, observation, input, counters;
    int block_line[NK_BLOCK_COUNT]; /* 0 for a block that the model lacks */
    bool is_pde;                    /* then the state is its FIELDS, and these are its blocks */
    int pde_line[PDE_BLOCKS];
} Model;

/* Collective. Compiles the describing pass, and checks that the declarations and blocks fit. */
Status model_describe(Arena *arena, ModelSource source, Model *model);

/* The observation if there is one, and otherwise the state. */
const Group *model_seen(const Model *model);

bool model_hides_state(const Model *model);
Place model_place(const Model *model, int line);
const char *model_block_name(NkBlock block);

#endif
