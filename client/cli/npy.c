#include "cli/npy.h"

#include "base/checked.h"
#include "tensor/half.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "'=' and the protocol are taken as '<'");

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 1 << 20, HEADER_ALIGNMENT = 64, WORD_CAPACITY = 32 };

static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = "b1", [DTYPE_S8] = "i1",  [DTYPE_S16] = "i2", [DTYPE_S32] = "i4",
    [DTYPE_S64] = "i8",  [DTYPE_U8] = "u1",  [DTYPE_U16] = "u2", [DTYPE_U32] = "u4",
    [DTYPE_U64] = "u8",  [DTYPE_F16] = "f2", [DTYPE_F32] = "f4", [DTYPE_F64] = "f8",
    [DTYPE_BF16] = "V2",
};

// The header is a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
typedef struct {
    char descr[WORD_CAPACITY];
    bool fortran_order;
    Shape shape;
} Header;

size_t array_bytes(const Array *array) {
    return (size_t)shape_count(&array->shape) * dtype_size(array->dtype);
}

// Skips white space, and then `token` if it comes next.
static bool take(const char **cursor, const char *token) {
    *cursor += strspn(*cursor, " \t\r\n");
    bool found = strncmp(*cursor, token, strlen(token)) == 0;
    *cursor += found ? strlen(token) : 0;
    return found;
}

static bool take_quoted(const char **cursor, char word[WORD_CAPACITY]) {
    if (!take(cursor, "'") && !take(cursor, "\"")) {
        return false;
    }
    const char *end = strchr(*cursor, (*cursor)[-1]);
    if (!end || end - *cursor >= WORD_CAPACITY) {
        return false;
    }
    snprintf(word, WORD_CAPACITY, "%.*s", (int)(end - *cursor), *cursor);
    *cursor = end + 1;
    return true;
}

static Status malformed(Error *err) {
    return FAIL(err, STATUS_INVALID_ARGUMENT, "its .npy header is malformed");
}

static Status take_shape(const char **cursor, Shape *shape, Error *err) {
    if (!take(cursor, "(")) {
        return malformed(err);
    }
    for (bool more = true; !take(cursor, ")"); more = take(cursor, ",")) {
        if (!more || !isdigit((unsigned char)**cursor)) {
            return malformed(err);
        }
        if (shape->rank == MAX_RANK) {
            return FAIL(err, STATUS_INVALID_ARGUMENT, "it has more than %d dimensions", MAX_RANK);
        }
        char *end;
        shape->dims[shape->rank++] = strtoll(*cursor, &end, 10); // saturates, and is then invalid
        *cursor = end + (*end == 'L');                           // as Python 2 wrote it
    }
    return STATUS_OK;
}

// Sets the entry's bit in `*seen`.
static Status take_entry(const char **cursor, Header *header, unsigned *seen, Error *err) {
    char key[WORD_CAPACITY];
    if (!take_quoted(cursor, key) || !take(cursor, ":")) {
        return malformed(err);
    }
    if (strcmp(key, "descr") == 0 && !(*seen & 1)) {
        *seen |= 1;
        if (take(cursor, "[")) {
            return FAIL(err, STATUS_INVALID_ARGUMENT, "it holds records: save one field of them");
        }
        return take_quoted(cursor, header->descr) ? STATUS_OK : malformed(err);
    }
    if (strcmp(key, "fortran_order") == 0 && !(*seen & 2)) {
        *seen |= 2;
        header->fortran_order = take(cursor, "True");
        return header->fortran_order || take(cursor, "False") ? STATUS_OK : malformed(err);
    }
    if (strcmp(key, "shape") == 0 && !(*seen & 4)) {
        *seen |= 4;
        return take_shape(cursor, &header->shape, err);
    }
    return malformed(err);
}

static Status parse_header(const char *text, Header *header, Error *err) {
    unsigned seen = 0;
    if (!take(&text, "{")) {
        return malformed(err);
    }
    for (bool more = true; !take(&text, "}"); more = take(&text, ",")) {
        TRY(more ? take_entry(&text, header, &seen, err) : malformed(err));
    }
    return seen == 7 && take(&text, "") && !*text ? STATUS_OK : malformed(err);
}

static Status read_exactly(FILE *file, void *buffer, size_t size, Error *err) {
    if (fread(buffer, 1, size, file) == size) {
        return STATUS_OK;
    }
    return FAIL(err, STATUS_INVALID_ARGUMENT, "%s",
                ferror(file) ? strerror(errno) : "it is cut short");
}

static Status read_header(FILE *file, Arena *arena, Header *header, Error *err) {
    uint8_t start[MAGIC_BYTES + 2] = {0};
    Status status = read_exactly(file, start, sizeof start, err);
    if (!ferror(file) && memcmp(start, MAGIC, MAGIC_BYTES) != 0) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "it is %s: write one array with numpy.save",
                    memcmp(start, "PK", 2) == 0 ? "an archive such as .npz" : "not a .npy file");
    }
    TRY(status);
    int major = start[MAGIC_BYTES];
    int minor = start[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "it has .npy format %d.%d, not 1.0, 2.0 or 3.0",
                    major, minor);
    }
    uint32_t size = 0;
    TRY(read_exactly(file, &size, major == 1 ? 2 : 4, err));
    if (size > MAX_HEADER_BYTES) {
        return malformed(err);
    }
    char *text = arena_alloc(arena, size + 1, 1);
    if (!text) {
        return FAIL_NO_MEMORY(err);
    }
    TRY(read_exactly(file, text, size, err));
    return parse_header(text, header, err);
}

static DType dtype_of(const char *descr) {
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0) {
            return dtype;
        }
    }
    return DTYPE_NONE;
}

// Judges a header's claim before any memory is set aside for it.
static Status check_size(FILE *file, const Array *array, Error *err) {
    if (!shape_is_valid(&array->shape) || array_bytes(array) > UINT32_MAX) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "its shape %s is too large to send",
                    shape_text(&array->shape).text);
    }
    struct stat about;
    if (fstat(fileno(file), &about) == 0 && S_ISREG(about.st_mode) &&
        about.st_size - ftello(file) < (off_t)array_bytes(array)) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "it is cut short: its shape %s takes %zu bytes",
                    shape_text(&array->shape).text, array_bytes(array));
    }
    return STATUS_OK;
}

static void swap_bytes(uint8_t *data, size_t bytes, size_t element_size) {
    for (uint8_t *element = data; element < data + bytes; element += element_size) {
        for (size_t low = 0, high = element_size - 1; low < high; low++, high--) {
            uint8_t kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
    }
}

// `array` holds Fortran order, in which the first axis varies fastest.
static void copy_to_row_major(const Array *array, uint8_t *target) {
    const Shape *shape = &array->shape;
    size_t size = dtype_size(array->dtype);
    for (int64_t from = 0, count = shape_count(shape); from < count; from++) {
        int64_t to = 0;
        int64_t rest = from;
        for (int axis = 0; axis < shape->rank; axis++) {
            to = to * shape->dims[axis] + rest % shape->dims[axis];
            rest /= shape->dims[axis];
        }
        memcpy(target + (size_t)to * size, (const uint8_t *)array->data + (size_t)from * size,
               size);
    }
}

Status npy_read(FILE *file, Arena *arena, Array *array, Error *err) {
    Header header = {0};
    TRY(read_header(file, arena, &header, err));
    *array = (Array){.dtype = dtype_of(header.descr), .shape = header.shape};
    if (array->dtype == DTYPE_NONE) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "its type '%s' cannot be sent: use bool, an integer, or float16, 32 or 64",
                    header.descr);
    }
    TRY(check_size(file, array, err));
    size_t bytes = array_bytes(array);
    uint8_t *data = arena_alloc(arena, bytes, 1);
    uint8_t *row_major = header.fortran_order ? arena_alloc(arena, bytes, 1) : data;
    if (!data || !row_major) {
        return FAIL_NO_MEMORY(err);
    }
    TRY(read_exactly(file, data, bytes, err));
    if (fgetc(file) != EOF) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "it goes on after its array: save one to a file");
    }
    if (header.descr[0] == '>') {
        swap_bytes(data, bytes, dtype_size(array->dtype));
    }
    if (header.fortran_order) {
        copy_to_row_major(&(Array){array->dtype, array->shape, data}, row_major);
    }
    array->data = row_major;
    return STATUS_OK;
}

static void write_header(FILE *file, DType dtype, const Shape *shape) {
    char dims[MAX_RANK * 22 + 1] = "";
    for (int axis = 0, length = 0; axis < shape->rank; axis++) {
        length += snprintf(dims + length, sizeof dims - (size_t)length, "%s%" PRId64 "%s",
                           axis ? ", " : "", shape->dims[axis], shape->rank == 1 ? "," : "");
    }
    char dict[sizeof dims + 64];
    int length =
        snprintf(dict, sizeof dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s), }",
                 dtype_size(dtype) == 1 ? '|' : '<', type_codes[dtype], dims);
    // The version and the length come first, and spaces and a newline align the data.
    int before = MAGIC_BYTES + 4;
    int padded = (int)ceil_div(before + length + 1, HEADER_ALIGNMENT) * HEADER_ALIGNMENT - before;
    fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded & 0xFF, padded >> 8, padded - 1, dict);
}

bool npy_write(FILE *file, const Array *array) {
    if (array->dtype == DTYPE_BF16) {
        write_header(file, DTYPE_F32, &array->shape);
        const uint16_t *halves = array->data;
        for (int64_t i = 0, count = shape_count(&array->shape); i < count; i++) {
            fwrite(&(float){bf16_to_f32(halves[i])}, sizeof(float), 1, file);
        }
    } else {
        write_header(file, array->dtype, &array->shape);
        fwrite(array->data, 1, array_bytes(array), file);
    }
    return fflush(file) == 0 && !ferror(file);
}
