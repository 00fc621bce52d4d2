/* Writes a policy as C source, by filling in the $PLACEHOLDERS of exported.c.in and
 * exported.h.in. */
#ifndef POLICY_EXPORT_H
#define POLICY_EXPORT_H

#include "base/text.h"
#include "policy/policy.h"

#include <stdio.h>

typedef struct {
    const Policy *policy; /* of any kind but attention */
    const char *name;     /* a C identifier, the prefix of the public names */
    const char *header;   /* the header's file name */
    Names observations, actions;
} PolicyExport;

void export_source(FILE *file, const PolicyExport *exported);
void export_header(FILE *file, const PolicyExport *exported);

#endif
