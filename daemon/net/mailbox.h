// Carries work from any thread to the event loop's thread, in order and without allocating.
#ifndef OPGATE_NET_MAILBOX_H
#define OPGATE_NET_MAILBOX_H

#include "base/status.h"

#include <pthread.h>
#include <uv.h>

// The sender's memory. It must last until `deliver` is called, which may free it.
typedef struct Letter {
    void (*deliver)(void *context);
    void *context;
    struct Letter *next;
} Letter;

typedef struct {
    uv_async_t bell;
    pthread_mutex_t lock;
    Letter *first;
    Letter **end;
} Mailbox;

// An open mailbox keeps the loop running.
MUST_USE Status mailbox_open(Mailbox *mailbox, uv_loop_t *loop, Error *err);

// Safe from any thread. Never delivers before it returns to a caller on the loop's thread.
void mailbox_post(Mailbox *mailbox, Letter *letter);

// Delivers what is left. Every post must have returned, and the memory must outlast the loop.
void mailbox_close(Mailbox *mailbox);

#endif
