/* What a model file declares: its fields and blocks, and what the compiler proves about them. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "kernel/model/model_args.h"
#include "model/cache.h"
#include "model/outline.h"

enum { MODEL_MAX_ELEMENTS = NK_MAX_ELEMENTS }; /* in one declaration */

/* The fields of one declaration, such as STATE(...). An array is one field and many elements. */
typedef struct {
    int line;          /* 0 if the model lacks the declaration */
    Names fields;      /* such as "level" */
    const int *offset; /* [fields.count + 1] each field's first element */
    Names elements;    /* such as "level[3]" */
} FieldGroup;

/* What OBSERVE may do with one element of the observation. The analysis is conservative: false is a
 * proof, and true means only that it was not ruled out. */
typedef struct {
    bool assigned; /* other than by `sample` */
    bool read;     /* before it is set, by a distribution, a `factor`, an index or a loop */
    bool controls; /* read before it is set, by an index or a loop */
} FieldFlow;

/* Which blocks may read one element of the action. As in FieldFlow, false is a proof. */
typedef struct {
    bool by_impulse;
    bool later; /* by RATE, TRANSITION or OBSERVE, for as long as the action is the latest */
} ActionReads;

typedef enum { PDE_INITIAL, PDE_BOUNDARY, PDE_FLUX, PDE_RATE, PDE_BLOCKS } PdeBlock;
extern const char *const pde_block_names[PDE_BLOCKS];

typedef struct {
    ModelSource source;
    Digest digest;
    bool may_crash;          /* some block does more than arithmetic on real numbers */
    void *checked_library;   /* the loaded library of checked_unit.c, or NULL */
    const char *watch_shape; /* what kernel/model/watched_blocks.h needs in model_shape.h */
    Names headers;           /* the user's headers; set only on the root */
    FieldGroup params, state, action, observation, input, counters, derived;
    void (*derive)(double *derived, const double *parameters); /* NULL without a DERIVE */
    int derive_line;
    const NkFunctionOutline **function; /* [params.fields.count] each field's GP, or NULL */
    int block_line[NK_BLOCK_COUNT];     /* 0 for a block that the model lacks */
    int factor_line;                    /* the line of the first `factor` in OBSERVE, or 0 */
    bool uses_dt, observe_uses_time;    /* whether TRANSITION uses dt, and OBSERVE uses t */
    bool transition_uses_time, rate_uses_time;
    Families families;       /* of its distributions */
    bool has_state_noise;    /* INITIAL or TRANSITION samples, draws or has a `factor` */
    bool observe_is_watched; /* OBSERVE may loop for ever, or index out of range */
    /* [observation.elements.count] NULL unless OBSERVE is watched, or has a `factor`. */
    const FieldFlow *field_flow;
    const ActionReads *action_reads; /* [action.elements.count] NULL unless there is an IMPULSE */
    bool is_pde; /* if so, `state` holds its FIELDS, and its blocks are in pde_line */
    int pde_line[PDE_BLOCKS];
    bool reads_fields[PDE_BOUNDARY + 1]; /* INITIAL and BOUNDARY may read the f that they set */
    /* Whether each block other than INITIAL uses t, and whether it uses x, y or z. */
    bool pde_uses_time[PDE_BLOCKS], pde_uses_position[PDE_BLOCKS];
} Model;

/* Collective. Runs the outline pass (model/outline_unit.c) to fill in `model`, and checks that its
 * declarations and blocks are consistent. */
Status model_describe(Arena *arena, ModelSource source, Model *model);

/* The fields that are observed: the observation if the model has OBSERVE, and otherwise the
 * state. */
const FieldGroup *model_observed(const Model *model);

/* The elements that `name` denotes: all of a field, or one such as "level[3]". The range is empty
 * if there is no such name. */
NkRange field_group_find(const FieldGroup *group, const char *name);

/* Whether a parameter element is a basis-function weight of some GP. */
bool model_is_gp_weight(const Model *model, int element);

/* Sets derived[derived.elements.count] by DERIVE. An element that it does not set is NaN. */
void model_derive(const Model *model, const double *parameters, double *derived);

/* Whether some distribution omits some real numbers. */
bool model_has_bounded_support(const Model *model);

/* Whether the state moves by RATE, with no TRANSITION. */
bool model_has_only_rate(const Model *model);

bool model_has_hidden_state(const Model *model);
Location model_location(const Model *model, int line);
const char *model_block_name(NkBlock block);

#endif
