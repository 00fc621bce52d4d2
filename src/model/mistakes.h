/* Refuses legal C that is nearly always a mistake in a model. docs/models.md lists the cases. */
#ifndef MODEL_MISTAKES_H
#define MODEL_MISTAKES_H

#include "model/build.h"

/* The recipe of the outline pass, which also makes these checks. Only a model that passes them is
 * cached, so they are made once. */
Recipe mistakes_recipe(Arena *arena, const ModelSource *source);

#endif
