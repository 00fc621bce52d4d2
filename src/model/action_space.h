/* The actions that a problem or a stored policy allows, on the host. */
#ifndef MODEL_ACTION_SPACE_H
#define MODEL_ACTION_SPACE_H

#include "base/text.h"
#include "kernel/network/action_space.h"

enum { ACTION_MAX_OPTIONS = 4096 /* of all actions together */, ACTION_MAX_NAME_BYTES = 60 };

typedef struct {
    NkActionSpace table;
    const char *const *name; /* [table.options] of a choice, and empty for a value */
} ActionSpace;

/* One action as it is given. For a list, the range has only its kind and its number of options. */
typedef struct {
    NkActionRange range;
    const double *value;       /* for NK_VALUES, in increasing order */
    const char *const *choice; /* for NK_CHOICES */
} ActionEntry;

/* False if there are more than ACTION_MAX_OPTIONS. */
bool action_space_create(Arena *arena, const ActionEntry *entries, int size, ActionSpace *space);

/* Whether a name can stand unquoted in a CSV cell, and be told from a missing value. */
bool action_is_choice_name(const char *name);

/* Empty unless the action has choices. */
Names action_choices(const ActionSpace *space, int action);

/* NULL unless the value is the number of one of the action's choices. */
const char *action_choice_name(const ActionSpace *space, int action, double value);

bool action_is_allowed(const ActionSpace *space, int action, double value);

/* The name of a choice, or else the number. */
const char *action_text(Arena *arena, const ActionSpace *space, int action, double value);

/* Such as "in [0, 1] on a log scale". Two actions are alike if they have the same description. */
const char *action_description(Arena *arena, const ActionSpace *space, int action);

#endif
