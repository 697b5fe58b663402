// Copies structs and what they point to from the daemon to its child, over a socket. Both run the
// same program, so a struct travels as its bytes, and one function serves for both directions:
// the original is only read, and at the other end each pointer is replaced as its target arrives.
#ifndef OPGATE_DIAGNOSE_WIRE_H
#define OPGATE_DIAGNOSE_WIRE_H

#include "base/arena.h"
#include "base/text.h"

#include <stdatomic.h>
#include <stdio.h>

typedef struct {
    // The sender. Its socket has a timeout, so that it sees `stopping`.
    int socket;
    const atomic_bool *stopping;
    Text waiting;
    bool failed; // then nothing more is sent

    // The receiver, which exits if it cannot go on.
    FILE *stream;
    Arena *arena;
} Wire;

static inline bool wire_receives(const Wire *wire) {
    return wire->stream != NULL;
}

void wire_bytes(Wire *wire, void *data, size_t bytes);

// For a pointer in a struct that has already travelled; NULL stays NULL.
#define WIRE_ARRAY(wire, pointer, count) \
    wire_block((wire), (void *)&(pointer), (size_t)(count) * sizeof *(pointer))
void wire_block(Wire *wire, void *pointer_address, size_t bytes);
void wire_string(Wire *wire, const char *const *string);

// Zeroed room at the receiver.
void *wire_room(Wire *wire, size_t count, size_t item_size) __attribute__((returns_nonnull));

// Ends the receiver.
_Noreturn void wire_give_up(const char *why);

// Sends what is waiting, and frees it.
void wire_finish(Wire *wire);

#endif
