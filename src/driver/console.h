/* Writes the library's notes, errors and progress, and what the program says without a command. */
#ifndef DRIVER_CONSOLE_H
#define DRIVER_CONSOLE_H

#include <nestor/nestor.h>

/* The callbacks of NestorSetup. Progress is a bar on a terminal, and occasional lines in a log. */
void console_log(void *user, NestorLogLevel level, const char *message);
void console_progress(void *user, const NestorProgress *progress);

/* A rank calls one of these two in place of a command, and both are collective. The first rank
 * prints the text to stdout, or the mistake in its command line to stderr. */
NestorStatus console_answer(Nestor *nestor, const char *text);
NestorStatus console_refuse(Nestor *nestor, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
