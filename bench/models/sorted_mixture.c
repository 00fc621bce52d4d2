// Sorted rows: the first all come from one component, and can favour the wrong labelling.
#include <nestor/model.h>

PARAMS(rare, common);
OBSERVATION(reading);

OBSERVE {
    double a = (y->reading - p->rare) / 0.5, b = (y->reading - p->common) / 0.5;
    double sum = 0.3 * exp(-0.5 * a * a) + 0.7 * exp(-0.5 * b * b);
    factor(log(sum / (0.5 * sqrt(2 * M_PI))));
}
