/* Checks that a model's declarations and the run file's training settings are compatible. */
#ifndef SESSION_TRAINING_VALIDATION_H
#define SESSION_TRAINING_VALIDATION_H

#include "config/run.h"

Status training_validate(const Run *run);

#endif
