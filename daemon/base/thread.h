// Starts the daemon's own threads.
#ifndef OPGATE_BASE_THREAD_H
#define OPGATE_BASE_THREAD_H

#include "base/status.h"

#include <pthread.h>

// The thread has an 8 MiB stack whatever the process's limit, and blocks every signal but those
// that a fault raises. `name` shows in debuggers and has at most 15 characters.
MUST_USE Status thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                             void *argument, Error *err);

#endif
