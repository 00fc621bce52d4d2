/* The arithmetic that a run file may have in place of a number. */
#ifndef BASE_ARITHMETIC_H
#define BASE_ARITHMETIC_H

#include <stdbool.h>

/* Evaluates numbers and `pi`, joined by + - * / ^ and parentheses, with log, exp and sqrt. Returns
 * false for any other text, for a date, and if the value or any part of it is not finite. */
bool arithmetic_evaluate(const char *text, double *value);

#endif
