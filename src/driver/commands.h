/* The commands, each defined in a command_*.c. All are collective. */
#ifndef DRIVER_COMMANDS_H
#define DRIVER_COMMANDS_H

#include "driver/options.h"

Status command_train(Arena *arena, const Options *options);
Status command_evaluate(Arena *arena, const Options *options);
Status command_simulate(Arena *arena, const Options *options);
Status command_filter(Arena *arena, const Options *options);
Status command_smooth(Arena *arena, const Options *options);
Status command_fit(Arena *arena, const Options *options);
Status command_solve(Arena *arena, const Options *options);
Status command_score(Arena *arena, const Options *options);
Status command_act(Arena *arena, const Options *options);
Status command_export(Arena *arena, const Options *options);
Status command_plot(Arena *arena, const Options *options);
Status command_check(Arena *arena, const Options *options);
Status command_doctor(Arena *arena, const Options *options);
Status command_example(Arena *arena, const Options *options);

#endif
