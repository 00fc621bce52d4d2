/* Writes the library's notes, errors and progress to stderr. */
#ifndef DRIVER_CONSOLE_H
#define DRIVER_CONSOLE_H

#include <nestor/nestor.h>

/* The callbacks of NestorSetup. Progress is a bar on a terminal, and occasional lines in a log. */
void console_log(void *user, NestorLogLevel level, const char *message);
void console_progress(void *user, const NestorProgress *progress);

/* Prints a mistake in the command line, from the first rank, and returns NESTOR_BAD_INPUT. */
NestorStatus console_refuse(const Nestor *nestor, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
