#include "base/arithmetic.h"
#include "support.h"

#include <string.h>

Test(arithmetic, operators_have_the_precedence_of_mathematics) {
    const struct {
        const char *text;
        double value;
    } cases[] = {{"2e-3", 2e-3},
                 {" .5 ", 0.5},
                 {"1/365.25", 1 / 365.25},
                 {"1/-4", -0.25},
                 {"10 - 4 - 3", 3},
                 {"24 / 4 / 2", 3},
                 {"1 / 2 * 6", 3},
                 {"1 + 2 * 3", 7},
                 {"(1 + 2) * 3", 9},
                 {"-2^2", -4},
                 {"2^3^2", 512},
                 {"2^-1 * 6", 3},
                 {"3 * 2**10", 3072},
                 {"-pi/2", -M_PI_2},
                 {"log (2) / 4", M_LN2 / 4},
                 {"exp(2 * log(sqrt(7)))", 7}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double value = NAN;
        cr_expect(arithmetic_evaluate(cases[i].text, &value), "%s", cases[i].text);
        EXPECT_NEAR(value, cases[i].value, 1e-15 * fabs(cases[i].value));
    }
}

Test(arithmetic, anything_else_is_refused) {
    static const char *const cases[] = {
        "",     ".",          "1 2",        "2pi",      "pie",    "1 +",       "(1",
        "1)",   "log 2",      "log10(5)",   "sin(1)",   "1,5",    "inf",       "nan",
        "1/0",  "1/(1/0)",    "1^(0/0)",    "log(-1)",  "1e999",  "exp(-1/0)", "normal(0, 1)",
        "1/2/", "2020-01-05", "05/01/2020", "2020/1/5", "1 * * 2"};
    double value = 0;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        cr_expect_not(arithmetic_evaluate(cases[i], &value), "'%s' gives %g", cases[i], value);
    static char deep[1 << 20];
    memset(deep, '(', sizeof deep - 1);
    cr_expect_not(arithmetic_evaluate(deep, &value));
}
