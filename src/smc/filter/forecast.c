/* The forecast step that the ensemble Kalman filter and the transport filter share. */
#include "smc/filter/shared_stages.h"

#include <stdio.h>

Status ensemble_forecast(const FilterBatch *filters, int time_index) {
    filter_batch_run(filters, KERNEL_ensemble_forecast, time_index, time_index + 1);
    Status status = filter_batch_gather_status(filters);
    if (status != STATUS_FAILED || time_index == 0)
        return status;
    char message[ERROR_CAPACITY];
    snprintf(message, sizeof message,
             "%.7000s. An ensemble's update can take a state out of its range: if one must be "
             "positive, make its logarithm the state",
             error_message());
    error_replace(message);
    return status;
}
