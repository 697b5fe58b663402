// Headers that NumPy would not write. tests/e2e/client checks the files that it does write.
#include "cli/npy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define DICT(descr, order, shape) \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }\n"

typedef struct {
    uint8_t bytes[512];
    size_t size;
} File;

static File make_file(const char *dict, const void *data, size_t size) {
    File file = {.bytes = "\x93NUMPY\x01", .size = 10 + strlen(dict)};
    file.bytes[8] = (uint8_t)strlen(dict);
    snprintf((char *)file.bytes + 10, sizeof file.bytes - 10, "%s", dict);
    memcpy(file.bytes + file.size, data, size);
    file.size += size;
    return file;
}

static Status read_file(File file, Arena *arena, Array *array, Error *err) {
    FILE *stream = fmemopen(file.bytes, file.size, "rb");
    assert_non_null(stream);
    Status status = npy_read(stream, arena, array, err);
    fclose(stream);
    return status;
}

static void assert_refused(File file, Arena *arena, const char *cause) {
    Array array;
    Error err = {""};
    assert_int_equal(read_file(file, arena, &array, &err), STATUS_INVALID_ARGUMENT);
    if (!strstr(err.message, cause)) {
        fail_msg("expected \"%s\" in \"%s\" for %s", cause, err.message, (char *)file.bytes + 10);
    }
}

static void reads_other_spellings_of_a_header(void **arena) {
    static const char *const dicts[] = {
        DICT("'<i2'", "False", "(2L, 1L)"),
        DICT("'=i2'", "False", "( 2 , 1 , )"),
        "{\"shape\":(2,1),\"descr\":\"i2\",\"fortran_order\":False}",
    };
    const int16_t values[] = {258, -3};
    for (size_t i = 0; i < COUNT_OF(dicts); i++) {
        Array array = {0};
        Error err;
        assert_int_equal(read_file(make_file(dicts[i], values, 4), *arena, &array, &err), 0);
        assert_int_equal(array.dtype, DTYPE_S16);
        assert_true(shape_equal(&array.shape, &SHAPE(2, 1)));
        assert_memory_equal(array.data, values, sizeof values);
    }
}

static void reorders_axes_and_bytes(void **arena) {
    const uint8_t stored[] = {0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0};
    const uint16_t expected[] = {1, 2, 3, 4, 5, 256};
    File file = make_file(DICT("'>u2'", "True", "(2, 3)"), stored, sizeof stored);
    Array array = {0};
    Error err;
    assert_int_equal(read_file(file, *arena, &array, &err), STATUS_OK);
    assert_memory_equal(array.data, expected, sizeof expected);
}

static void refuses_bad_headers_by_cause(void **arena) {
    static const char *const rows[][2] = {
        {DICT("'<c8'", "False", "(1,)"), "'<c8' cannot be sent"},
        {DICT("''", "False", "(1,)"), "'' cannot be sent"},
        {DICT("[('a', '<f4')]", "False", "(1,)"), "records"},
        {DICT("'<f4'", "0", "(1,)"), "malformed"},
        {DICT("'<f4'", "False", "(-1,)"), "malformed"},
        {DICT("'<f4'", "False", "(1 1)"), "malformed"},
        {DICT("'<f4'", "False", "(1,), 'shape': (1,)"), "malformed"},
        {DICT("'<f4'", "False", "(1,)") "more", "malformed"},
        {"{'descr': '<f4', 'shape': (1,)}", "malformed"},
        {"{'descr': '<f4", "malformed"},
        {DICT("'<f4'", "False", "(1,1,1,1,1,1,1,1,1,1,1,1,1)"), "more than 12 dimensions"},
        {DICT("'<f4'", "False", "(4294967296, 4294967296)"), "too large"},
        {DICT("'<f4'", "False", "(99999999999999999999999,)"), "too large"},
        {DICT("'<f4'", "False", "(1073741824,)"), "too large"},
        {DICT("'<f4'", "False", "(2,)"), "cut short"},
        {DICT("'<f2'", "False", "(1,)"), "goes on after its array"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_refused(make_file(rows[i][0], "data", 4), *arena, rows[i][1]);
    }
}

static void refuses_a_file_cut_anywhere(void **arena) {
    File file = make_file(DICT("'<f4'", "False", "(1,)"), "data", 4);
    while (--file.size > 0) {
        assert_refused(file, *arena, file.size < 6 ? "not a .npy file" : "cut short");
    }
}

static void refuses_other_formats(void **arena) {
    assert_refused((File){"PK\x03\x04 and so on", 14}, *arena, ".npz");
    assert_refused((File){"\x93NUMPY\x04\x00", 10}, *arena, "format 4.0");
    assert_refused((File){"\x93NUMPY\x02\x00\xff\xff\xff\xff", 12}, *arena, "malformed");
}

static void writes_bf16_as_aligned_float32(void **state) {
    (void)state;
    const uint16_t halves[] = {0x3FC0, 0xC000};
    const float widened[] = {1.5F, -2.0F};
    const char dict[] = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
    char *bytes;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    assert_true(npy_write(stream, &(Array){DTYPE_BF16, SHAPE(2), halves}));
    fclose(stream);
    assert_int_equal(size, 128 + sizeof widened);
    assert_memory_equal(bytes, "\x93NUMPY\x01\x00\x76\x00", 10);
    assert_memory_equal(bytes + 10, dict, strlen(dict));
    assert_int_equal(bytes[127], '\n');
    assert_memory_equal(bytes + 128, widened, sizeof widened);
    free(bytes);
}

static int make_arena(void **state) {
    *state = arena_create();
    return !*state;
}

static int destroy_arena(void **state) {
    arena_destroy(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_other_spellings_of_a_header),
        cmocka_unit_test(reorders_axes_and_bytes),
        cmocka_unit_test(refuses_bad_headers_by_cause),
        cmocka_unit_test(refuses_a_file_cut_anywhere),
        cmocka_unit_test(refuses_other_formats),
        cmocka_unit_test(writes_bf16_as_aligned_float32),
    };
    return cmocka_run_group_tests(tests, make_arena, destroy_arena) != 0;
}
