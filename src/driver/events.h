/* What the program does when the library reports an event. */
#ifndef DRIVER_EVENTS_H
#define DRIVER_EVENTS_H

#include <nestor/nestor.h>

/* `progress_file` is that of --progress, or NULL. */
void events_start(Nestor *nestor, const char *progress_file);

/* For NestorSetup.notify. */
void events_notify(void *user, NestorEvent event);

#endif
