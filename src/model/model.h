/* What a model file declares. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "kernel/model/model_args.h"
#include "model/cache.h"
#include "model/outline.h"

enum { MODEL_MAX_ELEMENTS = NK_MAX_ELEMENTS }; /* in one declaration */

/* One declaration. An array is one field and many elements. */
typedef struct {
    int line;          /* 0 if the model lacks it */
    Names fields;      /* "level" */
    const int *offset; /* [fields.count + 1] each field's first element */
    Names elements;    /* "level[3]" */
} Group;

/* What OBSERVE may do with one element of the observation. False is proved, and true is not. */
typedef struct {
    bool assigned; /* other than by `sample` */
    bool read;     /* before it is set, by a distribution, a `factor`, an index or a loop */
    bool steers;   /* read so by an index or a loop */
} FieldFlow;

typedef enum { PDE_INITIAL, PDE_BOUNDARY, PDE_FLUX, PDE_RATE, PDE_BLOCKS } PdeBlock;
extern const char *const pde_block_names[PDE_BLOCKS];

typedef struct {
    ModelSource source;
    Digest digest;
    Digest older_digest;     /* as in older checkpoints: without the headers in C_INCLUDE_PATH */
    bool may_crash;          /* some block does more than arithmetic on real numbers */
    void *checked;           /* the loaded library of checked_unit.c, or NULL */
    const char *watch_shape; /* what kernel/model/watched_blocks.h needs in model_shape.h */
    Names headers;           /* the user's own; known on the root */
    Group params, state, action, observation, input, counters;
    const NkFunctionOutline **function; /* [params.fields.count] the GP of each, or NULL */
    int block_line[NK_BLOCK_COUNT];     /* 0 for a block that the model lacks */
    int factor_line;                    /* of the first `factor` in OBSERVE, or 0 */
    bool uses_dt, observe_uses_time; /* whether TRANSITION and OBSERVE compute anything from them */
    bool transition_uses_time;
    bool moves_at_random; /* INITIAL or TRANSITION has a random word */
    /* [observation.elements.count] NULL if OBSERVE cannot loop for ever, or index out of range */
    const FieldFlow *field_flow;
    bool is_pde; /* then the state is its FIELDS, and these are its blocks */
    int pde_line[PDE_BLOCKS];
    bool reads_fields[PDE_BOUNDARY + 1]; /* INITIAL and BOUNDARY may read the f that they set */
    /* Whether each block after INITIAL computes anything from t, and from x, y or z. */
    bool pde_uses_time[PDE_BLOCKS], pde_uses_position[PDE_BLOCKS];
} Model;

/* Collective. Compiles the describing pass, and checks that the declarations and blocks fit. */
Status model_describe(Arena *arena, ModelSource source, Model *model);

/* The observation if there is one, and otherwise the state. */
const Group *model_seen(const Model *model);

/* The elements of a field, or the one element, of this name; none if there is no such. */
NkRange group_find(const Group *group, const char *name);

/* Whether a parameter element is a weight of some GP. */
bool model_is_weight(const Model *model, int element);

bool model_hides_state(const Model *model);
Place model_place(const Model *model, int line);
const char *model_block_name(NkBlock block);

#endif
