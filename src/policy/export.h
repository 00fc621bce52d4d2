/* A policy as C source: exported.c.in and exported.h.in, with its numbers filled in. */
#ifndef POLICY_EXPORT_H
#define POLICY_EXPORT_H

#include "base/text.h"
#include "policy/policy.h"

#include <stdio.h>

typedef struct {
    const Policy *policy; /* of any kind but attention */
    const char *name;     /* a C identifier, with which the public names start */
    const char *header;   /* the header's file name */
    Names seen, actions;
} Export;

void export_source(FILE *file, const Export *exported);
void export_header(FILE *file, const Export *exported);

#endif
