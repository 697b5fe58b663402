// Protobuf from strangers. protobuf-c alone recurses without limit, can take 149 times the wire
// size in memory, merges repeated sub-messages in quadratic time, copies every bytes field and
// stops at 2 GiB, so the wire format is scanned before it sees any. Safe from any thread.
#ifndef OPGATE_BASE_WIRE_SCAN_H
#define OPGATE_BASE_WIRE_SCAN_H

#include "base/arena.h"

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} WireBytes;

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_DELIMITED = 2, WIRE_FIXED32 = 5 } WireType;

typedef struct {
    uint32_t number;
    WireType type;
    uint64_t value;    // a varint's value, or the length of a delimited field
    WireBytes payload; // the bytes of a fixed or delimited field
} WireField;

// Takes one field off the front of `rest`. False if it is malformed or cut short. A length that
// overruns `rest` still leaves `number`, `type`, `value` and `payload.data` set.
MUST_USE bool wire_read_field(WireBytes *rest, WireField *field);

enum { WIRE_PREFIX_CAPACITY = 15 };

// Writes the tag and length that start a delimited field. Returns how many bytes they took.
size_t wire_write_prefix(uint8_t out[WIRE_PREFIX_CAPACITY], uint32_t number, uint64_t length);

typedef struct {
    int max_depth;     // of nested messages; the outermost is 1
    size_t max_fields; // in all messages together; a packed array counts once
    size_t max_memory; // taken from the arena, in bytes
} WireLimits;

// Unpacks `source` into `*message`, a struct of the descriptor's type that lives in `arena`.
//
// No `bytes` field is copied: each points into `source`, at any alignment, so `source` must outlive
// their use. Only the rest has to stay under 2 GiB. Fields that the descriptor lacks are dropped.
//
// INVALID_ARGUMENT: malformed, too deep, a singular sub-message given twice, or a NUL in a `string`
// (declare the field as `bytes` to accept those). RESOURCE_EXHAUSTED: over another limit.
MUST_USE Status wire_unpack(const ProtobufCMessageDescriptor *descriptor, WireBytes source,
                            const WireLimits *limits, Arena *arena, ProtobufCMessage **message,
                            Error *err);

#endif
