/* Whether a model's declarations and the run file's choices can be trained together. */
#ifndef SESSION_ADMISSION_H
#define SESSION_ADMISSION_H

#include "session/run.h"

Status admit_training(const Run *run);

#endif
