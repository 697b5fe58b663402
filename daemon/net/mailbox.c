#include "net/mailbox.h"

// Wake-ups coalesce, so each one takes all that there is.
static void deliver_all(uv_async_t *bell) {
    Mailbox *mailbox = bell->data;
    pthread_mutex_lock(&mailbox->lock);
    Letter *letter = mailbox->first;
    mailbox->first = NULL;
    mailbox->end = &mailbox->first;
    pthread_mutex_unlock(&mailbox->lock);
    while (letter) {
        Letter *next = letter->next;
        letter->deliver(letter->context);
        letter = next;
    }
}

Status mailbox_open(Mailbox *mailbox, uv_loop_t *loop, Error *err) {
    *mailbox =
        (Mailbox){.bell.data = mailbox, .lock = PTHREAD_MUTEX_INITIALIZER, .end = &mailbox->first};
    int result = uv_async_init(loop, &mailbox->bell, deliver_all);
    return result == 0 ? STATUS_OK
                       : FAIL(err, STATUS_INTERNAL, "cannot set up the event loop: %s",
                              uv_strerror(result));
}

void mailbox_post(Mailbox *mailbox, Letter *letter) {
    letter->next = NULL;
    pthread_mutex_lock(&mailbox->lock);
    *mailbox->end = letter;
    mailbox->end = &letter->next;
    pthread_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->bell);
}

void mailbox_close(Mailbox *mailbox) {
    deliver_all(&mailbox->bell);
    uv_close((uv_handle_t *)&mailbox->bell, NULL);
}
