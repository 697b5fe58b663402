// The scan writes a slim copy of the message, in which each bytes field holds only its place in the
// source. protobuf-c unpacks that copy, and the places are then turned into pointers.
#include "base/wire_scan.h"

#include "base/text.h"

#include <string.h>

enum { MAX_FIELD_NUMBER = (1 << 29) - 1, PADDED_LENGTH_BYTES = 5 };

typedef struct {
    size_t offset;
    size_t size;
} Place;

typedef struct {
    WireBytes source;
    const WireLimits *limits;
    size_t fields;
    Text slim;
    Error *err;
} Scan;

typedef struct {
    Arena *arena;
    size_t left;
    bool exhausted;
} Budget;

static bool take_bytes(WireBytes *rest, uint64_t size, WireBytes *taken) {
    taken->data = rest->data;
    if (size > rest->size) {
        return false;
    }
    taken->size = size;
    *rest = (WireBytes){rest->data + size, rest->size - size};
    return true;
}

static bool take_varint(WireBytes *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return shift < 63 || byte <= 1;
        }
    }
    return false;
}

bool wire_read_field(WireBytes *rest, WireField *field) {
    *field = (WireField){0};
    uint64_t tag = 0;
    if (!take_varint(rest, &tag) || tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER) {
        return false;
    }
    field->number = (uint32_t)(tag >> 3);
    field->type = (WireType)(tag & 7);
    switch (field->type) {
    case WIRE_VARINT:
        return take_varint(rest, &field->value);
    case WIRE_FIXED64:
        return take_bytes(rest, 8, &field->payload);
    case WIRE_FIXED32:
        return take_bytes(rest, 4, &field->payload);
    case WIRE_DELIMITED:
        return take_varint(rest, &field->value) && take_bytes(rest, field->value, &field->payload);
    default:
        return false;
    }
}

static size_t write_varint(uint8_t *out, uint64_t value) {
    size_t length = 0;
    for (; value >= 0x80; value >>= 7) {
        out[length++] = (uint8_t)(value | 0x80);
    }
    out[length] = (uint8_t)value;
    return length + 1;
}

size_t wire_write_prefix(uint8_t out[WIRE_PREFIX_CAPACITY], uint32_t number, uint64_t length) {
    size_t tag_bytes = write_varint(out, (uint64_t)number << 3 | WIRE_DELIMITED);
    return tag_bytes + write_varint(out + tag_bytes, length);
}

static bool type_fits(const ProtobufCFieldDescriptor *known, WireType type) {
    if (type == WIRE_DELIMITED && known->label == PROTOBUF_C_LABEL_REPEATED) {
        return true; // an array of numbers may come packed
    }
    switch (known->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return type == WIRE_DELIMITED;
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_SFIXED32:
        return type == WIRE_FIXED32;
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return type == WIRE_FIXED64;
    default:
        return type == WIRE_VARINT;
    }
}

static Status emit(Scan *scan, const void *bytes, size_t size) {
    if (size > (size_t)INT32_MAX - scan->slim.length) {
        return FAIL(scan->err, STATUS_RESOURCE_EXHAUSTED,
                    "the message holds over 2 GiB outside its bytes fields");
    }
    text_append_bytes(&scan->slim, bytes, size);
    return scan->slim.failed ? FAIL_NO_MEMORY(scan->err) : STATUS_OK;
}

static Status emit_prefix(Scan *scan, uint32_t number, uint64_t length) {
    uint8_t prefix[WIRE_PREFIX_CAPACITY];
    return emit(scan, prefix, wire_write_prefix(prefix, number, length));
}

static Status scan_message(Scan *scan, const ProtobufCMessageDescriptor *descriptor, WireBytes rest,
                           int depth);

// The slim length is known only afterwards, so it is written over a length of the widest kind.
static Status scan_nested(Scan *scan, const ProtobufCFieldDescriptor *known, WireBytes payload,
                          int depth) {
    TRY(emit_prefix(scan, known->id, INT32_MAX));
    size_t start = scan->slim.length;
    TRY(scan_message(scan, known->descriptor, payload, depth + 1));
    size_t length = scan->slim.length - start;
    uint8_t *padded = (uint8_t *)scan->slim.data + start - PADDED_LENGTH_BYTES;
    for (int i = 0; i < PADDED_LENGTH_BYTES; i++) {
        padded[i] = (uint8_t)((padded[i] & 0x80) | ((length >> (7 * i)) & 0x7f));
    }
    return STATUS_OK;
}

static Status emit_place(Scan *scan, const WireField *field) {
    Place place = {(size_t)(field->payload.data - scan->source.data), field->payload.size};
    TRY(emit_prefix(scan, field->number, sizeof place));
    return emit(scan, &place, sizeof place);
}

// What is wrong with the field, or NULL. `seen` has a bit for each sub-message met so far; none of
// the daemon's message types has more than 64 fields.
static const char *field_fault(const ProtobufCMessageDescriptor *descriptor,
                               const ProtobufCFieldDescriptor *known, const WireField *field,
                               uint64_t *seen) {
    if (!type_fits(known, field->type)) {
        return "has the wrong wire type";
    }
    if (known->type == PROTOBUF_C_TYPE_STRING && field->payload.size &&
        memchr(field->payload.data, 0, field->payload.size)) {
        return "holds a NUL character";
    }
    if (known->type == PROTOBUF_C_TYPE_MESSAGE && known->label != PROTOBUF_C_LABEL_REPEATED) {
        uint64_t bit = (uint64_t)1 << ((known - descriptor->fields) % 64);
        if (*seen & bit) {
            return "is given more than once";
        }
        *seen |= bit;
    }
    return NULL;
}

static Status scan_message(Scan *scan, const ProtobufCMessageDescriptor *descriptor, WireBytes rest,
                           int depth) {
    if (depth > scan->limits->max_depth) {
        return FAIL(scan->err, STATUS_INVALID_ARGUMENT, "messages are nested more than %d deep",
                    scan->limits->max_depth);
    }
    uint64_t seen = 0;
    while (rest.size) {
        const uint8_t *start = rest.data;
        WireField field;
        if (!wire_read_field(&rest, &field)) {
            return FAIL(scan->err, STATUS_INVALID_ARGUMENT,
                        "%s is malformed or cut short at byte %td", descriptor->short_name,
                        start - scan->source.data);
        }
        if (++scan->fields > scan->limits->max_fields) {
            return FAIL(scan->err, STATUS_RESOURCE_EXHAUSTED, "the message has over %zu fields",
                        scan->limits->max_fields);
        }
        const ProtobufCFieldDescriptor *known =
            protobuf_c_message_descriptor_get_field(descriptor, field.number);
        if (!known) {
            continue;
        }
        const char *fault = field_fault(descriptor, known, &field, &seen);
        if (fault) {
            return FAIL(scan->err, STATUS_INVALID_ARGUMENT, "%s.%s %s", descriptor->short_name,
                        known->name, fault);
        }
        if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
            TRY(scan_nested(scan, known, field.payload, depth));
        } else if (known->type == PROTOBUF_C_TYPE_BYTES) {
            TRY(emit_place(scan, &field));
        } else {
            TRY(emit(scan, start, (size_t)(rest.data - start)));
        }
    }
    return STATUS_OK;
}

// Where the field's values are in the struct, and how many there are.
static void *field_values(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                          size_t *count) {
    void *member = (char *)message + field->offset;
    const void *quantifier = (char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        *count = *(const size_t *)quantifier;
        return *(void **)member;
    }
    bool in_oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
    *count = !in_oneof || *(const uint32_t *)quantifier == field->id;
    return member;
}

static void resolve_place(ProtobufCBinaryData *bytes, WireBytes source) {
    if (bytes->len == sizeof(Place)) {
        Place place;
        memcpy(&place, bytes->data, sizeof place);
        *bytes = (ProtobufCBinaryData){place.size, (uint8_t *)source.data + place.offset};
    }
}

static void resolve_places(ProtobufCMessage *message, WireBytes source) {
    for (unsigned i = 0; message && i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        size_t count = 0;
        void *values = field_values(message, field, &count);
        for (size_t k = 0; field->type == PROTOBUF_C_TYPE_MESSAGE && k < count; k++) {
            resolve_places(((ProtobufCMessage **)values)[k], source);
        }
        for (size_t k = 0; field->type == PROTOBUF_C_TYPE_BYTES && k < count; k++) {
            resolve_place((ProtobufCBinaryData *)values + k, source);
        }
    }
}

static void *budget_alloc(void *context, size_t size) {
    Budget *budget = context;
    void *memory = size <= budget->left ? arena_alloc(budget->arena, size, 1) : NULL;
    budget->left -= memory ? size : 0;
    budget->exhausted |= !memory;
    return memory;
}

static void budget_free(void *context, void *memory) {
    (void)context;
    (void)memory;
}

static Status unpack_slim(const Scan *scan, const ProtobufCMessageDescriptor *descriptor,
                          Arena *arena, ProtobufCMessage **message) {
    Budget budget = {.arena = arena, .left = scan->limits->max_memory};
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &budget};
    *message = protobuf_c_message_unpack(descriptor, &allocator, scan->slim.length,
                                         (const uint8_t *)text_string(&scan->slim));
    if (budget.exhausted) {
        return FAIL(scan->err, STATUS_RESOURCE_EXHAUSTED,
                    "the message cannot be unpacked in %zu bytes of memory",
                    scan->limits->max_memory);
    }
    if (!*message) {
        return FAIL(scan->err, STATUS_INVALID_ARGUMENT, "%s is malformed", descriptor->short_name);
    }
    resolve_places(*message, scan->source);
    return STATUS_OK;
}

Status wire_unpack(const ProtobufCMessageDescriptor *descriptor, WireBytes source,
                   const WireLimits *limits, Arena *arena, ProtobufCMessage **message, Error *err) {
    Scan scan = {.source = source, .limits = limits, .err = err};
    Status status = scan_message(&scan, descriptor, source, 1);
    if (status == STATUS_OK) {
        status = unpack_slim(&scan, descriptor, arena, message);
    }
    text_free(&scan.slim);
    return status;
}
