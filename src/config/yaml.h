/* Parses YAML into a Tree, and writes a Tree as YAML or JSON. */
#ifndef CONFIG_YAML_H
#define CONFIG_YAML_H

#include "config/tree.h"

/* Each node's location is in the file of `origin`. It has a line number unless origin.line is 0. */
Status yaml_parse(Arena *arena, Bytes text, Location origin, Tree **tree);

const char *yaml_text(Arena *arena, const Tree *tree);
const char *json_text(Arena *arena, const Tree *tree);

/* JSON with no line break. */
const char *json_line(Arena *arena, const Tree *tree);

#endif
