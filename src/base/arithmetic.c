/* Precedence climbing. Every error makes the value NaN. */
#include "base/arithmetic.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64 };
enum { SUM, PRODUCT, SIGN, POWER };

static bool take(const char **text, const char *token) {
    *text += strspn(*text, " \t\n");
    bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

static double expression(const char **text, int precedence, int depth);

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static double bracketed(const char **text, int depth) {
    double value = take(text, "(") ? expression(text, SUM, depth + 1) : NAN;
    return take(text, ")") ? value : NAN;
}

// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static double operand(const char **text, int depth) {
    static const struct {
        const char *name;
        double (*apply)(double);
    } functions[] = {{"log", log}, {"exp", exp}, {"sqrt", sqrt}};
    if (take(text, "-"))
        return -expression(text, SIGN, depth + 1);
    if (take(text, "+"))
        return expression(text, SIGN, depth + 1);
    if (take(text, "pi"))
        return M_PI;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++)
        if (take(text, functions[i].name))
            return functions[i].apply(bracketed(text, depth));
    if (!isdigit((unsigned char)**text) && **text != '.')
        return bracketed(text, depth);
    const char *start = *text;
    double value = strtod(start, (char **)text);
    return *text > start ? value : NAN;
}

/* Reads an operand, and then the operators that bind at least as tightly as `precedence`. */
// NOLINTNEXTLINE(misc-no-recursion): at most MAX_DEPTH deep
static double expression(const char **text, int precedence, int depth) {
    double value = depth < MAX_DEPTH ? operand(text, depth) : NAN;
    while (isfinite(value)) {
        if (take(text, "^") || take(text, "**")) {
            double exponent = expression(text, POWER, depth + 1);
            value = isnan(exponent) ? NAN : pow(value, exponent);
        } else if (precedence <= PRODUCT && take(text, "*")) {
            value *= expression(text, SIGN, depth + 1);
        } else if (precedence <= PRODUCT && take(text, "/")) {
            value /= expression(text, SIGN, depth + 1);
        } else if (precedence == SUM && take(text, "+")) {
            value += expression(text, PRODUCT, depth + 1);
        } else if (precedence == SUM && take(text, "-")) {
            value -= expression(text, PRODUCT, depth + 1);
        } else {
            return value;
        }
    }
    return NAN;
}

/* Three whole numbers with - or / between them, of which the first or the last has four digits. */
static bool looks_like_date(const char *text) {
    char part[3][6];
    char separator[2];
    int end = 0;
    return sscanf(text, " %5[0-9]%c%2[0-9]%c%5[0-9] %n", part[0], separator, part[1], separator + 1,
                  part[2], &end) == 5 &&
           !text[end] && strchr("-/", separator[0]) && separator[0] == separator[1] &&
           (strlen(part[0]) == 4 || strlen(part[2]) == 4);
}

bool arithmetic_evaluate(const char *text, double *value) {
    *value = looks_like_date(text) ? NAN : expression(&text, SUM, 0);
    return !isnan(*value) && !text[strspn(text, " \t\n")];
}
