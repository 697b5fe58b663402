#include "cpu/parallel.h"
#include "native/copy.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static int64_t below(int64_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((state >> 33) % (uint64_t)bound);
}

// Part of a buffer of `length` elements.
typedef struct {
    int64_t offset;
    int64_t length;
    int64_t strides[MAX_RANK];
} Side;

// Axes in any order, some with gaps; a source's may also run backwards or stand still.
static Side random_side(const Shape *shape, bool is_source) {
    int order[MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t place = below(2) ? axis : below(axis + 1);
        order[axis] = order[place];
        order[place] = axis;
    }
    Side side = {.length = 1};
    for (int position = shape->rank - 1; position >= 0; position--) {
        int axis = order[position];
        int64_t stride = side.length * (below(6) ? 1 : 2);
        side.length = stride * shape->dims[axis] + (below(6) ? 0 : 3);
        side.strides[axis] = is_source && below(4) == 0 ? -below(2) * stride : stride;
        side.offset += side.strides[axis] < 0 ? stride * (shape->dims[axis] - 1) : 0;
    }
    return side;
}

static size_t byte_offset(const Side *side, const Shape *shape, int64_t index, size_t size) {
    int64_t offset = side->offset;
    for (int axis = 0; axis < shape->rank; axis++) {
        offset += index % shape->dims[axis] * side->strides[axis];
        index /= shape->dims[axis];
    }
    return (size_t)offset * size;
}

static void check_copy(const Shape *shape, size_t size) {
    Side from = random_side(shape, true);
    Side to = random_side(shape, false);
    uint8_t *source = test_malloc((size_t)from.length * size);
    uint8_t *target = test_calloc((size_t)to.length, size);
    uint8_t *expected = test_calloc((size_t)to.length, size);
    for (size_t i = 0; i < (size_t)from.length * size; i++) {
        source[i] = (uint8_t)(1 + below(255));
    }
    for (int64_t i = 0; i < shape_count(shape); i++) {
        memcpy(expected + byte_offset(&to, shape, i, size),
               source + byte_offset(&from, shape, i, size), size);
    }
    copy_strided(shape, size, source + byte_offset(&from, shape, 0, size), from.strides, target,
                 to.strides);
    assert_int_equal(memcmp(target, expected, (size_t)to.length * size), 0);
    test_free(source);
    test_free(target);
    test_free(expected);
}

static void copies_match_an_element_by_element_loop(void **state) {
    (void)state;
    static const int64_t LONGEST_AXIS_BY_RANK[] = {1, 50000, 260, 50, 14, 7};
    for (int round = 0; round < 1200; round++) {
        Shape shape = {.rank = (int)below(COUNT_OF(LONGEST_AXIS_BY_RANK))};
        for (int axis = 0; axis < shape.rank; axis++) {
            shape.dims[axis] = 1 + below(below(4) ? LONGEST_AXIS_BY_RANK[shape.rank] : 3);
        }
        parallel_set_width(1 + round % 2);
        check_copy(&shape, below(2) ? sizeof(float) : (size_t)1 << below(4));
    }
}

static void planes_become_pixels(void **state) {
    (void)state;
    enum { PIXELS = 2500, MOST_BYTES = 5 * PIXELS * 8 };
    static uint8_t source[MOST_BYTES];
    static uint8_t target[MOST_BYTES];
    for (size_t i = 0; i < MOST_BYTES; i++) {
        source[i] = (uint8_t)below(256);
    }
    for (int64_t size = 1; size <= 8; size *= 2) {
        for (int64_t planes = 2; planes <= 5; planes++) {
            copy_strided(&SHAPE(planes, PIXELS), (size_t)size, source,
                         (int64_t[MAX_RANK]){PIXELS, 1}, target, (int64_t[MAX_RANK]){1, planes});
            for (int64_t i = 0; i < planes * PIXELS; i++) {
                assert_memory_equal(target + i * size,
                                    source + (i % planes * PIXELS + i / planes) * size, size);
            }
        }
    }
}

static void an_empty_copy_touches_nothing(void **state) {
    (void)state;
    int64_t strides[MAX_RANK] = {1, 1};
    uint8_t target[3] = {0};
    copy_strided(&SHAPE(3, 0), 1, "abc", strides, target, strides);
    assert_memory_equal(target, "\0\0", sizeof target);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_match_an_element_by_element_loop),
        cmocka_unit_test(planes_become_pixels),
        cmocka_unit_test(an_empty_copy_touches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
