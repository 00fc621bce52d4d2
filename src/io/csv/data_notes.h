/* Notes on data that are valid, but probably not what the user meant. */
#ifndef IO_CSV_DATA_NOTES_H
#define IO_CSV_DATA_NOTES_H

#include "model/model.h"
#include "model/time_series.h"

void data_notes_print(const Model *model, const TimeSeries *series);

#endif
