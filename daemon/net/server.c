#include "net/server.h"

#include "base/arena.h"
#include "base/log.h"
#include "net/sockets.h"

#include <unistd.h>

typedef struct Listener {
    union {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } socket;
    Endpoint endpoint;
    Server *server;
    struct Listener *next;
} Listener;

struct Server {
    Arena *arena;
    uv_loop_t *loop;
    Listener *listeners;
    uv_timer_t patience;
    void (*stopped)(void *);
    void *stopped_context;
    ConnectionSet connections;
};

Server *server_create(uv_loop_t *loop) {
    Arena *arena = arena_create();
    Server *server = arena ? ARENA_NEW(arena, Server) : NULL;
    if (!server) {
        arena_destroy(arena);
        return NULL;
    }
    server->arena = arena;
    server->loop = loop;
    uv_timer_init(loop, &server->patience);
    server->patience.data = server;
    return server;
}

void server_destroy(Server *server) {
    arena_destroy(server->arena);
}

static void on_connection(uv_stream_t *stream, int result) {
    Listener *listener = stream->data;
    if (result < 0) {
        LOG_WARNING("cannot accept a connection: %s", uv_strerror(result));
        return;
    }
    connections_accept(&listener->server->connections, stream, listener->endpoint.protocol,
                       listener->endpoint.context);
}

// Takes the descriptor.
static Status add_listener(Server *server, const Endpoint *endpoint, int descriptor, Error *err) {
    Listener *listener = ARENA_NEW(server->arena, Listener);
    if (!listener) {
        close(descriptor);
        return FAIL_NO_MEMORY(err);
    }
    *listener = (Listener){.endpoint = *endpoint, .server = server, .next = server->listeners};
    server->listeners = listener;
    int result = 0;
    if (endpoint->unix_path) {
        uv_pipe_init(server->loop, &listener->socket.pipe, 0);
        result = uv_pipe_open(&listener->socket.pipe, descriptor);
    } else {
        uv_tcp_init(server->loop, &listener->socket.tcp);
        result = uv_tcp_open(&listener->socket.tcp, descriptor);
    }
    listener->socket.handle.data = listener;
    if (result == 0) {
        result = uv_listen(&listener->socket.stream, SOMAXCONN, on_connection);
    } else {
        close(descriptor);
    }
    return result == 0 ? STATUS_OK : FAIL(err, STATUS_UNAVAILABLE, "%s", uv_strerror(result));
}

Status server_listen(Server *server, const Endpoint *endpoint, Error *err) {
    Sockets sockets = {0};
    Status status =
        endpoint->unix_path
            ? sockets_listen_unix(endpoint->unix_path, endpoint->restricted, &sockets, err)
            : sockets_listen_tcp(endpoint->host, endpoint->port, &sockets, err);
    for (int i = 0; i < sockets.count; i++) {
        if (status == STATUS_OK) {
            status = add_listener(server, endpoint, sockets.descriptors[i], err);
        } else {
            close(sockets.descriptors[i]);
        }
    }
    return status;
}

static void on_stopped(uv_handle_t *patience) {
    Server *server = patience->data;
    server->stopped(server->stopped_context);
}

static void on_emptied(void *context) {
    Server *server = context;
    uv_close((uv_handle_t *)&server->patience, on_stopped);
}

static void on_patience_spent(uv_timer_t *patience) {
    Server *server = patience->data;
    LOG_WARNING("closing the connections that did not finish in time");
    connections_abort(&server->connections);
}

void server_stop(Server *server, uint64_t patience_ms, void (*stopped)(void *), void *context) {
    server->stopped = stopped;
    server->stopped_context = context;
    for (Listener *listener = server->listeners; listener; listener = listener->next) {
        // While the socket still listens, no successor can have put its own file there.
        if (listener->endpoint.unix_path) {
            unlink(listener->endpoint.unix_path);
        }
        uv_close(&listener->socket.handle, NULL);
    }
    if (LIST_EMPTY(&server->connections.members)) {
        on_emptied(server);
        return;
    }
    server->connections.emptied = on_emptied;
    server->connections.context = server;
    uv_timer_start(&server->patience, on_patience_spent, patience_ms, 0);
    connections_drain(&server->connections);
}
