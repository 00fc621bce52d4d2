/* The commands, each in a file of its name. All are collective, and fill in a summary that the
 * caller has started. */
#ifndef SESSION_COMMANDS_COMMANDS_H
#define SESSION_COMMANDS_COMMANDS_H

#include "session/summary.h"

Status command_train(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_evaluate(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_simulate(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_filter(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_smooth(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_fit(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_solve(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_score(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_export(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_plot(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_check(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_doctor(Arena *arena, const NestorOptions *options, Summary *summary);
Status command_example(Arena *arena, const NestorOptions *options, Summary *summary);

#endif
