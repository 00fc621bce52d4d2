// Multimodal: a sinusoid seen at a few uneven times, so that its frequency has aliases.
#include <nestor/model.h>

PARAMS(frequency, amplitude);
INPUT(when);
OBSERVATION(reading);

OBSERVE {
    sample(y->reading, normal(p->amplitude * sin(p->frequency * in->when), 0.5));
}
