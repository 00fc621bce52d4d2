/* Checks that a model's declarations and the run file's training settings are compatible. */
#ifndef SESSION_ADMISSION_H
#define SESSION_ADMISSION_H

#include "session/run.h"

Status admit_training(const Run *run);

#endif
