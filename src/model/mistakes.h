/* Refuses legal C that is nearly always a mistake in a model. docs/models.md lists what. */
#ifndef MODEL_MISTAKES_H
#define MODEL_MISTAKES_H

#include "model/build.h"

/* The describing pass. Only a model that passes is cached, so the checks are made once. */
Recipe mistakes_recipe(Arena *arena, const ModelSource *source);

#endif
