/* Whether a model's declarations and the run file's choices can be trained together. */
#ifndef DRIVER_ADMISSION_H
#define DRIVER_ADMISSION_H

#include "driver/job.h"

Status admit_training(const Job *job);

#endif
