// A narrow Lorentzian line, probed at a chosen frequency through heavy-tailed noise.
#include <nestor/model.h>

PARAMS(centre, width);
ACTION(frequency);
OBSERVATION(signal);

OBSERVE {
    double detuning = (u->frequency - p->centre) / p->width;
    sample(y->signal, student_t(3, 1 / (1 + detuning * detuning), 0.15));
}
