#include "native/byte_rows.h"

#include "native/rounding.h"

#include <float.h>

typedef struct {
    const IntegerRun *run;
    int64_t item;
    int64_t first_row;
    Band *band;
} Reading;

INLINED void flip_signs(const uint8_t *source, uint8_t *target, int64_t count) {
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        target[i] = source[i] ^ 0x80;
    }
}

// Runs as short as those of an image's few colours are not worth a call.
INLINED void copy_run(uint8_t *target, const uint8_t *source, int64_t count) {
    enum { PIECE = 16 };
    if (count >= PIECE && count <= 2 * PIECE) {
        memcpy(target, source, PIECE);
        memcpy(target + count - PIECE, source + count - PIECE, PIECE);
    } else if (count >= PIECE / 2 && count < PIECE) {
        memcpy(target, source, PIECE / 2);
        memcpy(target + count - PIECE / 2, source + count - PIECE / 2, PIECE / 2);
    } else {
        memcpy(target, source, (size_t)count);
    }
}

// The windows of some adjacent pixels in one line of a convolution's output.
typedef struct {
    const uint8_t *codes; // of the group's first channel
    int64_t channels;     // of the group
    int64_t pixel_bytes;
    uint8_t padding;
    Window window;
    int64_t first, count; // along the line
    int64_t depth;
} Segment;

// Writes the taps that each window has in one line of the input, which is NULL in the padding.
INLINED void read_line(const Segment *segment, const uint8_t *line, uint8_t *target) {
    const WindowAxis axis = segment->window.axes[2];
    const int64_t channels = segment->channels;
    const int64_t pixel_bytes = segment->pixel_bytes;
    const int64_t depth = segment->depth;
    const int64_t end = segment->first + segment->count;
    const bool adjacent = line && axis.dilation == 1 && channels == pixel_bytes;
    for (int64_t pixel = segment->first; pixel < end; pixel++, target += depth) {
        const int64_t start = window_start(&axis, pixel);
        if (adjacent && start >= 0 && start + axis.kernel <= axis.input) {
            copy_run(target, line + start * channels, axis.kernel * channels);
            continue;
        }
        for (int64_t tap = 0; tap < axis.kernel; tap++) {
            const int64_t source = start + tap * axis.dilation;
            if (line && source >= 0 && source < axis.input) {
                copy_run(target + tap * channels, line + source * pixel_bytes, channels);
            } else {
                memset(target + tap * channels, segment->padding, (size_t)channels);
            }
        }
    }
}

// `index` counts the lines of all the output.
INLINED void read_segment(const Segment *segment, int64_t index, uint8_t *target) {
    const WindowAxis *axes = segment->window.axes;
    const int64_t image = index / axes[1].output / axes[0].output;
    const int64_t front = window_start(&axes[0], index / axes[1].output % axes[0].output);
    const int64_t top = window_start(&axes[1], index % axes[1].output);
    for (int64_t d = 0; d < axes[0].kernel; d++) {
        for (int64_t h = 0; h < axes[1].kernel; h++) {
            const int64_t z = front + d * axes[0].dilation;
            const int64_t y = top + h * axes[1].dilation;
            const uint8_t *line = NULL;
            if (z >= 0 && z < axes[0].input && y >= 0 && y < axes[1].input) {
                line = segment->codes + ((image * axes[0].input + z) * axes[1].input + y) *
                                            axes[2].input * segment->pixel_bytes;
            }
            read_line(segment, line, target);
            target += axes[2].kernel * segment->channels;
        }
    }
}

// The codes past k meet weights of 0. They are cleared so that no result rests on stale memory.
INLINED void clear_ends(const Band *band, int64_t k) {
    for (int64_t i = 1; band->depth > k && i <= band->rows; i++) {
        memset(band->room + i * band->depth - 4, 0, 4);
    }
}

PER_ISA(read_windows, Reading) {
    const IntegerProduct *product = job->run->product;
    const Tensor *values = job->run->a.values;
    const Band *band = job->band;
    const int64_t channels = product->conv->group_inputs;
    Segment segment = {.codes = (const uint8_t *)values->data + job->item * channels,
                       .channels = channels,
                       .pixel_bytes = channels * product->items,
                       .padding = (uint8_t)integer_zero_at(&job->run->a, 0),
                       .window = window_as_3d(&product->conv->window),
                       .depth = band->depth};
    const int64_t pixels = segment.window.axes[2].output;
    clear_ends(band, product->k);
    for (int64_t i = 0; i < band->rows; i += segment.count) {
        segment.first = (job->first_row + i) % pixels;
        segment.count = min_i64(pixels - segment.first, band->rows - i);
        read_segment(&segment, (job->first_row + i) / pixels, band->room + i * band->depth);
    }
    if (values->dtype == DTYPE_S8) {
        flip_signs(band->room, band->room, band->rows * band->depth);
    }
}

INLINED RowTerms quantise_row(const float *x, int64_t count, uint8_t *codes) {
    float lows[LANES] = {0};
    float highs[LANES] = {0};
    float poison[LANES] = {0}; // NaN once a value is not finite
    FOR_LANES(count, lows[lane] = LESSER_OF(x[i], lows[lane]);
              highs[lane] = GREATER_OF(x[i], highs[lane]); poison[lane] += x[i] * 0);
    JOIN_LANES(lows, LESSER_OF)
    JOIN_LANES(highs, GREATER_OF)
    JOIN_LANES(poison, PLUS)
    const float scale = GREATER_OF(highs[0] / UINT8_MAX - lows[0] / UINT8_MAX, FLT_MIN);
    const float inverse = 1 / scale;
    const float low = round_small(clamp_real(lows[0] * inverse, -UINT8_MAX, 0));
    const int32_t zero = (int32_t)-low;
    INDEPENDENT
    for (int64_t i = 0; i < count; i++) {
        codes[i] = round_to_byte(x[i] * inverse, low, low + UINT8_MAX, zero);
    }
    return (RowTerms){scale + poison[0], zero};
}

PER_ISA(read_rows, Reading) {
    const Tensor *values = job->run->a.values;
    const Band *band = job->band;
    const int64_t k = job->run->product->k;
    clear_ends(band, k);
    for (int64_t i = 0; i < band->rows; i++) {
        uint8_t *row = band->room + i * band->depth;
        const int64_t start = (job->first_row + i) * k;
        if (values->dtype == DTYPE_F32) {
            band->terms[i] = quantise_row((const float *)values->data + start, k, row);
        } else if (values->dtype == DTYPE_S8) {
            flip_signs((const uint8_t *)values->data + start, row, k);
        } else {
            memcpy(row, (const uint8_t *)values->data + start, (size_t)k);
        }
    }
}

void band_read(const IntegerRun *run, int64_t item, int64_t first_row, Band *band) {
    const IntegerProduct *product = run->product;
    const Tensor *values = run->a.values;
    Reading job = {run, item, integer_a_item(product, item) * product->m + first_row, band};
    band->terms_by_row = values->dtype == DTYPE_F32 ||
                         integer_row_terms(&run->a, job.first_row, band->rows, band->terms);
    band->codes = band->room;
    if (product->conv && !conv_is_pointwise(product->conv)) {
        read_windows(&job);
    } else if (values->dtype == DTYPE_U8 && band->depth == product->k) {
        band->codes = (const uint8_t *)values->data + job.first_row * product->k;
    } else {
        read_rows(&job);
    }
}

typedef struct {
    const Band *band;
    int64_t k;
    int32_t *sums;
} Summing;

PER_ISA(sum_rows, Summing) {
    for (int64_t i = 0; i < job->band->rows; i++) {
        const uint8_t *row = job->band->codes + i * job->band->depth;
        int32_t sum = 0;
        for (int64_t j = 0; j < job->k; j++) {
            sum += row[j];
        }
        job->sums[i] = sum;
    }
}

void band_row_sums(const Band *band, int64_t k, int32_t *sums) {
    Summing job = {band, .k = k};
    job.sums = sums;
    sum_rows(&job);
}

typedef struct {
    uint8_t *codes;
    int64_t count;
} Codes;

PER_ISA(flip_in_place, Codes) {
    flip_signs(job->codes, job->codes, job->count);
}

void image_read(const IntegerRun *run, int64_t image, int64_t first_line, int64_t lines,
                int64_t pixels, uint8_t *target) {
    const Window window = window_as_3d(&run->product->conv->window);
    const WindowAxis *down = &window.axes[1];
    const WindowAxis *across = &window.axes[2];
    const int64_t channels = run->a.values->shape.dims[1];
    const int padding = (uint8_t)integer_zero_at(&run->a, 0);
    for (int64_t i = 0; i < lines; i++) {
        uint8_t *line = target + i * pixels * channels;
        const int64_t source = first_line + i - down->pad_begin;
        const bool inside = source >= 0 && source < down->input;
        const int64_t begin = inside ? min_i64(across->pad_begin, pixels) : pixels;
        const int64_t end = min_i64(begin + across->input, pixels);
        memset(line, padding, (size_t)(begin * channels));
        memset(line + end * channels, padding, (size_t)((pixels - end) * channels));
        if (end > begin) {
            const int64_t start = (image * down->input + source) * across->input * channels;
            memcpy(line + begin * channels, (const uint8_t *)run->a.values->data + start,
                   (size_t)((end - begin) * channels));
        }
    }
    if (run->a.values->dtype == DTYPE_S8) {
        flip_in_place(&(Codes){target, lines * pixels * channels});
    }
}
