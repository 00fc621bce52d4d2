/* Rewrites a model so that GCC, which knows its types and control flow, reports mistakes that it
 * would otherwise accept. Only rewrite_mark_assignments gives code that is run. */
#ifndef MODEL_REWRITE_H
#define MODEL_REWRITE_H

#include "model/tokens.h"

/* For -fsyntax-only -Wconversion.
 * - An inexact division of integer constants becomes a constant of 70 bits. No double holds that,
 * so GCC warns if the quotient is used as a real number. Its type is unsigned __int128 if the
 * quotient was 0, and otherwise __int128.
 * - Every global and static variable becomes const, so that a write to one is an error. */
Bytes rewrite_for_types(Arena *arena, Tokens tokens);

/* For -Wmaybe-uninitialized, in a unit that has nk_opaque. Given `double k; if (c) k = 1;`, GCC
 * takes k to be 1 on every path, and does not warn. So where a local has only one assignment, its
 * value is wrapped in nk_opaque. The result is empty if there is no such local. */
Bytes rewrite_for_flow(Arena *arena, Tokens tokens);

/* Whether a PDE's block may read its f, which is any use but as the target of = += -= ++ --. */
bool rewrite_block_reads_f(Tokens tokens, const char *function);

/* For cpu/equation_unit.c: the assignments to f in INITIAL and BOUNDARY go through nk_marked. No
 * test of values could tell the Robin condition `f->u = f->u` from a field that is left alone. */
Bytes rewrite_mark_assignments(Arena *arena, Tokens tokens);

#endif
