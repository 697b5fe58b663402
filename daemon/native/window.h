// The geometry of a window that slides over the spatial axes of [N, C, spatial...], shared by
// convolutions and pools on both back ends. Pure functions.
#ifndef OPGATE_NATIVE_WINDOW_H
#define OPGATE_NATIVE_WINDOW_H

#include "base/checked.h"

enum { MAX_WINDOW_RANK = 3 };

// Tap t of output o reads input o * stride - pad_begin + t * dilation. As ops/window.h makes it,
// that cannot overflow; products over several axes still can.
typedef struct {
    int64_t input;
    int64_t output;
    int64_t kernel;
    int64_t stride;
    int64_t dilation; // 1 means none
    int64_t pad_begin;
    int64_t pad_end; // as declared: under ceil_mode the last window may reach past it
} WindowAxis;

typedef struct {
    int rank;
    WindowAxis axes[MAX_WINDOW_RANK];
} Window;

// The distance from the first tap to just past the last.
static inline int64_t window_span(const WindowAxis *axis) {
    return (axis->kernel - 1) * axis->dilation + 1;
}

// Where tap 0 of that output lies; negative in the padding.
static inline int64_t window_start(const WindowAxis *axis, int64_t output) {
    return output * axis->stride - axis->pad_begin;
}

// How far the last window really reaches past the input, or 0.
static inline int64_t window_overhang(const WindowAxis *axis) {
    return max_i64(window_start(axis, axis->output - 1) + window_span(axis) - axis->input, 0);
}

typedef struct {
    int64_t begin;
    int64_t end; // never below `begin`
} TapRange;

// The taps of that output which fall inside the input.
static inline TapRange window_taps(const WindowAxis *axis, int64_t output) {
    int64_t start = window_start(axis, output);
    int64_t room = max_i64(axis->input - start, 0);
    int64_t begin = start < 0 ? ceil_div(-start, axis->dilation) : 0;
    int64_t end = room < window_span(axis) ? ceil_div(room, axis->dilation) : axis->kernel;
    return (TapRange){min_i64(begin, end), end};
}

// The same window with axes of size 1 in front, so that one loop nest serves every rank.
static inline Window window_as_3d(const Window *window) {
    Window full = {.rank = MAX_WINDOW_RANK};
    int added = MAX_WINDOW_RANK - window->rank;
    for (int i = 0; i < MAX_WINDOW_RANK; i++) {
        full.axes[i] = i < added ? (WindowAxis){1, 1, 1, 1, 1, 0, 0} : window->axes[i - added];
    }
    return full;
}

#endif
