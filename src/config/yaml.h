/* Trees to and from text. */
#ifndef CONFIG_YAML_H
#define CONFIG_YAML_H

#include "base/files.h"
#include "config/tree.h"

/* Nodes are placed in `origin`'s file, and by line if its line is not 0. */
Status yaml_parse(Arena *arena, Bytes text, Place origin, Tree **tree);

const char *yaml_text(Arena *arena, const Tree *tree);
const char *json_text(Arena *arena, const Tree *tree);

#endif
