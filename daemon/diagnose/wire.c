#include "diagnose/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { BATCH_BYTES = 64 << 10 };

void wire_give_up(const char *why) {
    fprintf(stderr, "%s\n", why);
    _Exit(EXIT_FAILURE);
}

static void send_all(Wire *wire, const char *data, size_t bytes) {
    while (bytes && !wire->failed) {
        ssize_t sent = send(wire->socket, data, bytes, MSG_NOSIGNAL);
        wire->failed =
            atomic_load(wire->stopping) || (sent < 0 && errno != EAGAIN && errno != EINTR);
        data += sent > 0 ? sent : 0;
        bytes -= sent > 0 ? (size_t)sent : 0;
    }
}

static void flush(Wire *wire) {
    wire->failed |= wire->waiting.failed;
    send_all(wire, wire->waiting.data, wire->waiting.length);
    text_clear(&wire->waiting);
}

void wire_bytes(Wire *wire, void *data, size_t bytes) {
    if (wire_receives(wire)) {
        if (fread(data, 1, bytes, wire->stream) != bytes) {
            wire_give_up("the daemon stopped sending");
        }
        return;
    }
    if (wire->waiting.length + bytes > BATCH_BYTES) {
        flush(wire);
    }
    if (bytes > BATCH_BYTES) {
        send_all(wire, data, bytes);
    } else {
        text_append_bytes(&wire->waiting, data, bytes);
    }
}

void *wire_room(Wire *wire, size_t count, size_t item_size) {
    void *room = wire->arena ? arena_alloc(wire->arena, count, item_size) : NULL;
    if (!room) {
        wire_give_up("out of memory");
    }
    return room;
}

void wire_block(Wire *wire, void *pointer_address, size_t bytes) {
    void *pointer = NULL;
    memcpy((void *)&pointer, pointer_address, sizeof pointer);
    if (pointer && wire_receives(wire)) {
        pointer = wire_room(wire, bytes, 1);
        memcpy(pointer_address, (void *)&pointer, sizeof pointer);
    }
    if (pointer) {
        wire_bytes(wire, pointer, bytes);
    }
}

void wire_string(Wire *wire, const char *const *string) {
    size_t bytes = *string && !wire_receives(wire) ? strlen(*string) + 1 : 0;
    wire_bytes(wire, &bytes, sizeof bytes);
    wire_block(wire, (void *)string, bytes);
}

void wire_finish(Wire *wire) {
    flush(wire);
    text_free(&wire->waiting);
}
