#include "net/connection.h"

#include "base/log.h"
#include "base/text.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

enum {
    MAX_PIECES = 256,
    FULL_BYTES = 1 << 20,
    SMALLEST_LOAN = 2048, // less is cheaper to copy than to gather
    LINGER_MS = 500,
    LONGEST_LINGER_MS = 30000,
    KEEPALIVE_SECONDS = 60,
};

typedef struct {
    const void *lent; // NULL for the next `size` bytes of `copies`
    size_t size;
    void (*release)(void *);
    void *owner;
} Piece;

// What one call of `produce` wrote.
typedef struct {
    Piece pieces[MAX_PIECES];
    unsigned count;
    size_t bytes;
    Text copies;
} Batch;

struct Connection {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    uv_prepare_t flusher;
    uv_timer_t timer;
    uv_write_t write;
    int open_handles;
    LIST_ENTRY(Connection) link;
    ConnectionSet *set;
    const Protocol *protocol;
    void *session;
    Batch batch;
    int lingered_ms;
    bool input_ended;
    bool writing;
    bool finishing;
    bool closing;
};

static void batch_clear(Batch *batch) {
    for (unsigned i = 0; i < batch->count; i++) {
        if (batch->pieces[i].lent) {
            batch->pieces[i].release(batch->pieces[i].owner);
        }
    }
    batch->count = 0;
    batch->bytes = 0;
    text_clear(&batch->copies);
}

static void on_handle_closed(uv_handle_t *handle) {
    Connection *connection = handle->data;
    if (--connection->open_handles > 0) {
        return;
    }
    if (connection->session) {
        connection->protocol->close(connection->session);
    }
    batch_clear(&connection->batch);
    text_free(&connection->batch.copies);
    ConnectionSet *set = connection->set;
    LIST_REMOVE(connection, link);
    free(connection);
    if (LIST_EMPTY(&set->members) && set->emptied) {
        set->emptied(set->context);
    }
}

void connection_abort(Connection *connection) {
    if (!connection->closing) {
        connection->closing = true;
        connection->open_handles = 3;
        uv_close(&connection->socket.handle, on_handle_closed);
        uv_close((uv_handle_t *)&connection->flusher, on_handle_closed);
        uv_close((uv_handle_t *)&connection->timer, on_handle_closed);
    }
}

void connection_finish(Connection *connection) {
    connection->finishing = true;
    // Unread input would turn the close into a reset.
    connection_hold_input(connection, false);
}

bool connection_peer(const Connection *connection, Peer *peer) {
    int descriptor = -1;
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (connection->socket.handle.type != UV_NAMED_PIPE ||
        uv_fileno(&connection->socket.handle, &descriptor) != 0 ||
        getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
        return false;
    }
    *peer = (Peer){credentials.uid, credentials.pid};
    return true;
}

static void on_linger(uv_timer_t *timer) {
    Connection *connection = timer->data;
    int descriptor = -1;
    int unsent = 0;
    uv_fileno(&connection->socket.handle, &descriptor);
    connection->lingered_ms += LINGER_MS;
    // What is written to a Unix socket is with the peer already.
    if (connection->socket.handle.type != UV_TCP || ioctl(descriptor, SIOCOUTQ, &unsent) != 0 ||
        unsent == 0 || connection->lingered_ms >= LONGEST_LINGER_MS) {
        connection_abort(connection);
    }
}

// Closing while the peer still sends would reset the connection, and could cost it the last reply.
static void linger(Connection *connection) {
    // Then nothing can cause a reset, and one from the peer would go unseen.
    if (connection->input_ended) {
        connection_abort(connection);
        return;
    }
    int descriptor = -1;
    uv_fileno(&connection->socket.handle, &descriptor);
    shutdown(descriptor, SHUT_WR);
    uv_timer_start(&connection->timer, on_linger, LINGER_MS, LINGER_MS);
}

static void on_written(uv_write_t *write, int result) {
    Connection *connection = write->handle->data;
    connection->writing = false;
    batch_clear(&connection->batch);
    if (result < 0) {
        connection_abort(connection);
    }
    connection_wake(connection);
}

static void send_batch(Connection *connection) {
    Batch *batch = &connection->batch;
    uv_buf_t buffers[MAX_PIECES];
    char *copied = batch->copies.data;
    for (unsigned i = 0; i < batch->count; i++) {
        const Piece *piece = &batch->pieces[i];
        buffers[i] = (uv_buf_t){piece->lent ? (char *)piece->lent : copied, piece->size};
        copied += piece->lent ? 0 : piece->size;
    }
    connection->writing = true;
    if (uv_write(&connection->write, &connection->socket.stream, buffers, batch->count,
                 on_written) != 0) {
        connection_abort(connection);
    }
}

static void on_flush(uv_prepare_t *flusher) {
    Connection *connection = flusher->data;
    if (!connection->finishing) {
        connection->protocol->produce(connection->session);
    }
    uv_prepare_stop(flusher);
    if (connection->closing || connection->batch.copies.failed) {
        connection_abort(connection);
    } else if (connection->batch.count) {
        send_batch(connection);
    } else if (connection->finishing) {
        linger(connection);
    }
}

void connection_wake(Connection *connection) {
    if (!connection->writing && !connection->closing) {
        uv_prepare_start(&connection->flusher, on_flush);
    }
}

static void on_alarm(uv_timer_t *timer) {
    Connection *connection = timer->data;
    if (!connection->finishing) {
        connection->protocol->alarm(connection->session);
    }
}

void connection_set_alarm(Connection *connection, uint64_t milliseconds) {
    if (!connection->closing && !connection->finishing) {
        uv_timer_start(&connection->timer, on_alarm, milliseconds, 0);
    }
}

bool connection_is_full(const Connection *connection) {
    return connection->batch.bytes >= FULL_BYTES;
}

void connection_write(Connection *connection, const void *bytes, size_t size) {
    Batch *batch = &connection->batch;
    if (!batch->count || batch->pieces[batch->count - 1].lent) {
        batch->pieces[batch->count++] = (Piece){0};
    }
    text_append_bytes(&batch->copies, bytes, size);
    batch->pieces[batch->count - 1].size += size;
    batch->bytes += size;
}

void connection_lend(Connection *connection, const void *bytes, size_t size,
                     void (*release)(void *), void *owner) {
    Batch *batch = &connection->batch;
    // The last piece is kept for copies, so that there is always room.
    if (size < SMALLEST_LOAN || batch->count >= MAX_PIECES - 1) {
        connection_write(connection, bytes, size);
        release(owner);
        return;
    }
    batch->pieces[batch->count++] = (Piece){bytes, size, release, owner};
    batch->bytes += size;
}

static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    ConnectionSet *set = ((Connection *)handle->data)->set;
    *buffer = (uv_buf_t){set->input, sizeof set->input};
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *buffer) {
    Connection *connection = stream->data;
    if (size == UV_EOF && connection->protocol->input_ended && !connection->finishing) {
        connection->input_ended = true;
        connection->protocol->input_ended(connection->session);
        connection_wake(connection);
    } else if (size < 0) {
        connection_abort(connection);
    } else if (size > 0 && !connection->finishing) {
        connection->protocol->receive(connection->session, (const uint8_t *)buffer->base,
                                      (size_t)size);
        connection_wake(connection);
    }
}

void connection_hold_input(Connection *connection, bool held) {
    if (connection->closing || connection->input_ended) {
        return;
    }
    if (held) {
        uv_read_stop(&connection->socket.stream);
    } else {
        uv_read_start(&connection->socket.stream, on_allocate, on_read); // fine if it is reading
    }
}

void connections_accept(ConnectionSet *set, uv_stream_t *listener, const Protocol *protocol,
                        const void *context) {
    Connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        // libuv would never poll this listener again; a restart is better than going deaf.
        LOG_ERROR("out of memory while accepting a connection");
        _Exit(1);
    }
    connection->set = set;
    connection->protocol = protocol;
    LIST_INSERT_HEAD(&set->members, connection, link);
    if (listener->type == UV_TCP) {
        uv_tcp_init(listener->loop, &connection->socket.tcp);
    } else {
        uv_pipe_init(listener->loop, &connection->socket.pipe, 0);
    }
    uv_prepare_init(listener->loop, &connection->flusher);
    uv_timer_init(listener->loop, &connection->timer);
    connection->socket.handle.data = connection->flusher.data = connection->timer.data = connection;
    if (uv_accept(listener, &connection->socket.stream) == 0) {
        connection->session = protocol->open(context, connection);
    }
    if (!connection->session ||
        uv_read_start(&connection->socket.stream, on_allocate, on_read) != 0) {
        connection_abort(connection);
    } else if (listener->type == UV_TCP) {
        uv_tcp_nodelay(&connection->socket.tcp, 1);
        uv_tcp_keepalive(&connection->socket.tcp, 1, KEEPALIVE_SECONDS);
    }
    connection_wake(connection);
}

void connections_drain(ConnectionSet *set) {
    for (Connection *each = LIST_FIRST(&set->members); each; each = LIST_NEXT(each, link)) {
        if (!each->closing && !each->finishing) {
            each->protocol->drain(each->session);
        }
    }
}

void connections_abort(ConnectionSet *set) {
    for (Connection *each = LIST_FIRST(&set->members); each; each = LIST_NEXT(each, link)) {
        connection_abort(each);
    }
}
