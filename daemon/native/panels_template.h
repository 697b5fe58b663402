// The body of panels_multiply. A source file includes it once, after choosing an instruction set
// (see simd.h) and defining PANELS_MULTIPLY as the function's name.
#include "native/panels.h"
#include "native/simd.h"

enum {
    LINE_VECTORS = PANEL_WIDTH / LANES,
    MOST_SUMS = LANES == 16 ? 24 : 12, // three quarters of the registers
    TALLEST = LINE_VECTORS == 4 ? 3 : 6,
    WIDEST = 8, // in vectors; only one row needs so many sums under way
    BLOCK_ROWS = 24 * TALLEST,
};

typedef struct {
    DType dtype;
    int rows;
    int vectors;
} Form;

typedef struct {
    const PanelProduct *product;
    int64_t panel_bytes;
    int64_t row;
    int64_t panel;
    const char *ahead; // a panel to fetch meanwhile
} Place;

typedef struct {
    Vector real[TALLEST][WIDEST];
    IntVector whole[TALLEST][WIDEST]; // for s8
} Sums;

typedef uint32_t Word __attribute__((may_alias));

#define FOR_EACH_SUM(form)                             \
    UNROLLED for (int64_t i = 0; i < (form).rows; i++) \
        UNROLLED for (int64_t v = 0; v < (form).vectors; v++)

// Vector `v` of a line that runs on through adjacent panels.
ALWAYS_INLINED Vector line_part(const char *line, int64_t panel_bytes, int64_t v) {
    return ((const UnalignedVector *)(line + v / LINE_VECTORS * panel_bytes))[v % LINE_VECTORS];
}

// Adds the products of one word of each row. `upper` picks one of a bf16 line's two steps.
TILE_INLINE void add_step(Form form, const char *line, int64_t panel_bytes, bool upper,
                          const char *const *a, int64_t word, Sums *sums) {
    Vector weights[WIDEST];
    UNROLLED for (int64_t v = 0; v < form.vectors; v++) {
        weights[v] = line_part(line, panel_bytes, v);
        if (form.dtype == DTYPE_BF16) {
            BitVector pair = (BitVector)weights[v];
            weights[v] = (Vector)(upper ? pair & 0xFFFF0000U : pair << 16);
        }
    }
    FOR_EACH_SUM(form) {
        if (form.dtype == DTYPE_S8) {
            BitVector codes = ((const Word *)(a[i] + sizeof(CodedRow)))[word] + (BitVector){0};
            sums->whole[i][v] += BYTE_PRODUCTS(codes, (BitVector)weights[v]);
        } else {
            sums->real[i][v] += SPLAT(((const float *)a[i])[word]) * weights[v];
        }
    }
}

TILE_INLINE void store_tile(const Place *place, Form form, const char *panels, const char *const *a,
                            Sums *sums) {
    const PanelProduct *product = place->product;
    const int64_t bytes = place->panel_bytes;
    const int64_t addend_stride = product->addend_stride;
    const int64_t c_stride = product->c_stride;
    const float *addend = product->addend + place->row * addend_stride + place->panel * PANEL_WIDTH;
    float *c = product->c + place->row * c_stride + place->panel * PANEL_WIDTH;
    FOR_EACH_SUM(form) {
        Vector sum = sums->real[i][v];
        if (form.dtype == DTYPE_S8) {
            const CodedRow *row = (const CodedRow *)a[i];
            sum = __builtin_convertvector(sums->whole[i][v], Vector) * row->step +
                  line_part(panels + BUFFER_ALIGNMENT, bytes, v) * row->low;
            sum *= line_part(panels, bytes, v);
        }
        ((UnalignedVector *)(c + i * c_stride))[v] =
            sum + ((const UnalignedVector *)(addend + i * addend_stride))[v];
    }
}

TILE_INLINE void compute_tile(const Place *place, Form form) {
    const PanelProduct *product = place->product;
    const int64_t bytes = place->panel_bytes;
    const int64_t depth = product->depth;
    const char *panels = (const char *)product->panels + place->panel * bytes;
    const char *a[TALLEST];
    Sums sums;
    FOR_EACH_SUM(form) {
        a[i] = (const char *)product->a + (place->row + i) * product->a_row_bytes;
        sums.real[i][v] = (Vector){0};
        sums.whole[i][v] = (IntVector){0};
    }
    const char *first = panels + (form.dtype == DTYPE_S8 ? S8_HEADER_LINES * BUFFER_ALIGNMENT : 0);
    const char *ahead = place->ahead;
    const bool paired = form.dtype == DTYPE_BF16;
    const int64_t lines = paired ? depth / 2 : ceil_div(depth, panel_steps_a_line(form.dtype));
    for (int64_t k = 0; k < lines; k++) {
        const char *line = first + k * BUFFER_ALIGNMENT;
        if (form.rows == TALLEST) {
            __builtin_prefetch(ahead + k * BUFFER_ALIGNMENT, 0, 2);
        }
        add_step(form, line, bytes, false, a, paired ? 2 * k : k, &sums);
        if (paired) {
            add_step(form, line, bytes, true, a, 2 * k + 1, &sums);
        }
    }
    if (paired && depth % 2) {
        add_step(form, first + lines * BUFFER_ALIGNMENT, bytes, false, a, depth - 1, &sums);
    }
    store_tile(place, form, panels, a, &sums);
}

ALWAYS_INLINED bool fits_registers(int64_t rows, int64_t panels) {
    int64_t vectors = panels * LINE_VECTORS;
    return rows <= TALLEST && vectors <= (rows == 1 ? WIDEST : 4) && rows * vectors <= MOST_SUMS;
}

// A function of its own for each form keeps its pointers in registers.
#define DEFINE_TILE(type, rows, panels)                                             \
    SIMD_TARGET static void tile_##type##_##rows##_##panels(const Place *place) {   \
        if (fits_registers(rows, panels)) {                                         \
            compute_tile(place, (Form){DTYPE_##type, rows, (panels)*LINE_VECTORS}); \
        }                                                                           \
    }
#define NAME_TILE(type, rows, panels) tile_##type##_##rows##_##panels,
#define EACH_WIDTH(DO, type, rows) \
    DO(type, rows, 1) DO(type, rows, 2) DO(type, rows, 4) DO(type, rows, 8)
// clang-format off
#define EACH_FORM(DO, type)                                                 \
    EACH_WIDTH(DO, type, 1) EACH_WIDTH(DO, type, 2) EACH_WIDTH(DO, type, 3) \
    EACH_WIDTH(DO, type, 4) EACH_WIDTH(DO, type, 5) EACH_WIDTH(DO, type, 6)
// clang-format on
enum { WIDTH_COUNT = 4 };

EACH_FORM(DEFINE_TILE, F32)
EACH_FORM(DEFINE_TILE, BF16)
EACH_FORM(DEFINE_TILE, S8)

typedef void (*TileFunction)(const Place *place);

static TileFunction tile_function(DType dtype, int64_t rows, int width_log2) {
    static const TileFunction f32[] = {EACH_FORM(NAME_TILE, F32)};
    static const TileFunction bf16[] = {EACH_FORM(NAME_TILE, BF16)};
    static const TileFunction s8[] = {EACH_FORM(NAME_TILE, S8)};
    const TileFunction *forms = dtype == DTYPE_S8 ? s8 : (dtype == DTYPE_BF16 ? bf16 : f32);
    return forms[(rows - 1) * WIDTH_COUNT + width_log2];
}

// Takes rows up to `end` through one group of panels. The first tiles fetch a panel each of the
// next group. The last two share their rows evenly, as a short one would wait on its own sums.
SIMD_TARGET static void multiply_group(Place place, int64_t end, int width_log2) {
    const PanelProduct *product = place.product;
    int64_t width = (int64_t)1 << width_log2;
    for (int64_t tile = 0; place.row < end; tile++) {
        int64_t left = end - place.row;
        int64_t rows = left <= TALLEST ? left : (left < 2 * TALLEST - 2 ? left / 2 : TALLEST);
        int64_t next = place.panel + (product->backwards ? -width : width) + tile;
        bool wanted = tile < width && next >= 0 && next < product->panel_count;
        place.ahead =
            (const char *)product->panels + (wanted ? next : place.panel) * place.panel_bytes;
        tile_function(product->dtype, rows, width_log2)(&place);
        place.row += rows;
    }
}

SIMD_TARGET void PANELS_MULTIPLY(const PanelProduct *product) {
    Place place = {product, .panel_bytes = panel_bytes(product->dtype, product->depth)};
    for (; place.row < product->rows; place.row += BLOCK_ROWS) {
        int64_t rows = min_i64(product->rows - place.row, BLOCK_ROWS);
        int width_log2 = WIDTH_COUNT - 1;
        for (int64_t left = product->panel_count; left > 0; left -= 1 << width_log2) {
            while (left < 1 << width_log2 ||
                   !fits_registers(min_i64(rows, TALLEST), 1 << width_log2)) {
                width_log2--;
            }
            place.panel =
                product->backwards ? left - (1 << width_log2) : product->panel_count - left;
            multiply_group(place, place.row + rows, width_log2);
        }
    }
}
