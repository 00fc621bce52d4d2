#include "smc/filter/hooks.h"

#include <stdio.h>

Status ensemble_forecast(const Swarms *swarms, int row) {
    swarms_run(swarms, KERNEL_ensemble_forecast, row, row + 1);
    Status status = swarms_confer(swarms);
    if (status != STATUS_FAILED || row == 0)
        return status;
    char message[ERROR_CAPACITY];
    snprintf(message, sizeof message,
             "%.7000s. An ensemble's update can take a state out of its range: if one must be "
             "positive, make its logarithm the state",
             error_message());
    error_replace(message);
    return status;
}
