// The matrix product and the depthwise convolution against their definitions, with every table of
// tile kernels that this CPU can run. Values are small integers, so every sum is exact.
#include "cpu/isa.h"
#include "cpu/parallel.h"
#include "native/conv.h"
#include "native/gemm.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

// AVX-512's tile geometry in instructions that any CPU has.
#pragma GCC diagnostic ignored "-Wpsabi"
extern const TileKernels tiles_wide;
#define TILE_KERNELS tiles_wide
#define TILE_NOT_UNROLLED
#define LANES 16
#define PANEL_VECTORS 4
#include "native/tiles_template.h"

static const float GUARD = 12345;

// Floats that end at an unreadable page, because sanitizers do not see masked loads and stores.
typedef struct {
    float *data;
    char *mapping;
    size_t bytes;
} Fenced;

static Fenced fenced_random(int64_t count) {
    static uint32_t state = 1;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t usable = ((size_t)count * sizeof(float) / page + 1) * page;
    char *mapping = mmap(NULL, usable + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(mapping != MAP_FAILED);
    assert_int_equal(mprotect(mapping, usable, PROT_READ | PROT_WRITE), 0);
    float *data = (float *)(mapping + usable) - count;
    for (int64_t i = 0; i < count; i++) {
        state = state * 1664525 + 1013904223;
        data[i] = (float)((state >> 16) % 7) - 3;
    }
    return (Fenced){data, mapping, usable + page};
}

static void release(const Fenced *buffers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        munmap(buffers[i].mapping, buffers[i].bytes);
    }
}

enum {
    TRANSPOSED_A = 1 << 0,
    TRANSPOSED_B = 1 << 1,
    PACKED = 1 << 2,
    SCALED = 1 << 3,
    BIASED = 1 << 4,
    ACCUMULATES = 1 << 5,
    POST_OPS = 1 << 6,
    ALL_FORMS = 1 << 7,
};

// Adds `residual`, clips to [-20, 30], then multiplies by `residual`.
static PostOps residual_post_ops(const float *residual, int64_t rows, int64_t columns) {
    Epilogue epilogue = {.post_op_count = 3,
                         .post_ops = {{.kind = POST_ADD},
                                      {POST_ACTIVATION, .activation = {ACTIVATION_CLIP, -20, 30}},
                                      {.kind = POST_MUL}}};
    Tensor operand = {.dtype = DTYPE_F32, .shape = SHAPE(rows, columns), .data = (void *)residual};
    PostOps post;
    post_ops_bind(&post, &epilogue, &operand, &operand.shape, LAYOUT_PLAIN);
    return post;
}

static float after_post_ops(float value, float residual) {
    return fminf(fmaxf(value + residual, -20), 30) * residual;
}

static float element(const Matrix *matrix, int64_t i, int64_t j) {
    return matrix->data[i * matrix->row_stride + j * matrix->column_stride];
}

static float expected_element(const Gemm *gemm, int64_t i, int64_t j) {
    float sum = 0;
    for (int64_t k = 0; k < gemm->k; k++) {
        sum += element(&gemm->a, i, k) * element(&gemm->b, k, j);
    }
    sum = sum * (gemm->scale ? gemm->scale[j] : 1) + (gemm->bias ? gemm->bias[j] : 0) +
          (gemm->accumulate ? GUARD : 0);
    return gemm->post ? after_post_ops(sum, gemm->post->steps[0].operand[i * gemm->n + j]) : sum;
}

static void check_product(int64_t m, int64_t n, int64_t k, unsigned form) {
    // Guards lie before every row of C.
    int64_t gap = 3;
    int64_t stride = gap + n;
    Fenced a = fenced_random(m * k);
    Fenced b = fenced_random(k * n);
    Fenced c = fenced_random(m * stride);
    Fenced scale = fenced_random(n);
    Fenced bias = fenced_random(n);
    Fenced residual = fenced_random(m * n);
    Fenced packed = fenced_random((int64_t)(gemm_packed_bytes(k, n) / sizeof(float)));
    for (int64_t i = 0; i < m * stride; i++) {
        c.data[i] = GUARD;
    }
    PostOps post = residual_post_ops(residual.data, m, n);
    Gemm gemm = {
        .m = m,
        .n = n,
        .k = k,
        .a = form & TRANSPOSED_A ? matrix_strided(a.data, 1, m) : matrix_strided(a.data, k, 1),
        .b = form & TRANSPOSED_B ? matrix_strided(b.data, 1, k) : matrix_strided(b.data, n, 1),
        .scale = form & SCALED ? scale.data : NULL,
        .bias = form & BIASED ? bias.data : NULL,
        .c = c.data + gap,
        .c_stride = stride,
        .accumulate = form & ACCUMULATES,
        .post = form & POST_OPS ? &post : NULL,
    };
    if (form & PACKED) {
        gemm_pack(k, n, &gemm.b, gemm.scale, packed.data);
        gemm.packed_b = packed.data;
    }
    gemm_f32(&gemm);
    for (int64_t i = 0; i < m * stride; i++) {
        int64_t column = i % stride - gap;
        float expected = column < 0 ? GUARD : expected_element(&gemm, i / stride, column);
        if (c.data[i] != expected) {
            fail_msg("%d x %d x %d, form %u: element %d is %g, not %g", (int)m, (int)n, (int)k,
                     form, (int)i, c.data[i], expected);
        }
    }
    release((Fenced[]){a, b, c, scale, bias, residual, packed}, 7);
}

static void test_every_tile_size(void **state) {
    (void)state;
    unsigned form = 0;
    for (int64_t m = 0; m <= 14; m++) {
        for (int64_t n = 0; n <= 132; n++) {
            check_product(m, n, 5, form++ % ALL_FORMS);
        }
    }
}

static void test_every_form(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{1, 300, 9}, {2, 141, 6},  {7, 19, 0},
                                       {2, 9, 93},  {150, 1, 85}, {13, 35, 390}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (unsigned form = 0; form < ALL_FORMS; form++) {
            check_product(sizes[i][0], sizes[i][1], sizes[i][2], form);
        }
    }
}

static void test_blocks_and_threads(void **state) {
    (void)state;
    static const int64_t sizes[][3] = {{301, 21, 40}, {1, 530, 800}, {150, 270, 20}, {9, 70, 801}};
    for (int threads = 1; threads <= 4; threads++) {
        parallel_set_width(threads);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            check_product(sizes[i][0], sizes[i][1], sizes[i][2], PACKED | BIASED | POST_OPS);
            check_product(sizes[i][0], sizes[i][1], sizes[i][2], ACCUMULATES);
        }
    }
    parallel_set_width(1);
}

static void test_clamp_keeps_nan(void **state) {
    (void)state;
    float residual = 1;
    float c = 0;
    PostOps post = residual_post_ops(&residual, 1, 1);
    gemm_f32(
        &(Gemm){1, 1, 1, .a.data = &(float){NAN}, .b.data = &residual, .c = &c, .post = &post});
    assert_true(isnan(c));
}

// Three taps over a line that is padded by one at each end.
static void check_depthwise(int64_t pixels, int64_t channels) {
    Convolution conv = {false, 1, channels, 1, 1, {1, {{pixels, pixels, 3, 1, 1, 1, 1}}}};
    Fenced x = fenced_random(pixels * channels);
    Fenced y = fenced_random(pixels * channels);
    Fenced weights = fenced_random(channels * 3);
    Fenced bias = fenced_random(channels);
    Fenced packed = fenced_random((int64_t)(conv_depthwise.packed_bytes(&conv) / sizeof(float)));
    PostOps post = residual_post_ops(x.data, pixels, channels);
    conv_depthwise.pack(&conv, weights.data, NULL, packed.data);
    conv_depthwise.run(
        &(ConvRun){&conv, &(Tensor){.data = x.data}, packed.data, bias.data, &post, y.data, NULL});
    for (int64_t i = 0; i < pixels * channels; i++) {
        float sum = bias.data[i % channels];
        for (int64_t tap = 0; tap < 3; tap++) {
            int64_t at = i + (tap - 1) * channels;
            if (at >= 0 && at < pixels * channels) {
                sum += x.data[at] * weights.data[i % channels * 3 + tap];
            }
        }
        assert_true(y.data[i] == after_post_ops(sum, x.data[i]));
    }
    release((Fenced[]){x, y, weights, bias, packed}, 5);
}

static void test_depthwise(void **state) {
    (void)state;
    for (int64_t channels = 2; channels <= 132; channels++) {
        for (int64_t pixels = 1; pixels <= 9; pixels++) {
            check_depthwise(pixels, channels);
        }
    }
    check_depthwise(205, 19);
}

static int run_with(const char *name, const TileKernels *kernels) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_tile_size),    cmocka_unit_test(test_every_form),
        cmocka_unit_test(test_blocks_and_threads), cmocka_unit_test(test_clamp_keeps_nan),
        cmocka_unit_test(test_depthwise),
    };
    tile_kernels_replace(kernels);
    return cmocka_run_group_tests_name(name, tests, NULL, NULL);
}

int main(void) {
    parallel_set_width(1);
    int failed = run_with("portable", &tiles_portable) + run_with("wide", &tiles_wide);
#if defined(__x86_64__)
    failed += cpu_isa() >= ISA_AVX2 ? run_with("avx2", &tiles_avx2) : 0;
    failed += cpu_isa() >= ISA_AVX512 ? run_with("avx512", &tiles_avx512) : 0;
#endif
    return failed != 0;
}
