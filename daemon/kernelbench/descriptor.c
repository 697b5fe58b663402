#include "kernelbench/descriptor.h"

#include "kernelbench/values.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_GIVEN = -1, USUAL_BATCH = 2, MAX_LAYERS = 1000 };

// A descriptor's entry, such as "ic16".
typedef struct {
    const char *key;
    int64_t lowest;
    int64_t value;
} Entry;

static int64_t given_or(const Entry *entry, int64_t otherwise) {
    return entry->value == NOT_GIVEN ? otherwise : entry->value;
}

static Status require(const Entry *entry, Error *err) {
    return entry->value == NOT_GIVEN ? FAIL_USAGE(err, "it lacks %s", entry->key) : STATUS_OK;
}

static Status read_size(const char **at, const char *what, int64_t lowest, int64_t *size,
                        Error *err) {
    if (!isdigit((unsigned char)**at)) {
        return FAIL_USAGE(err, "%s needs a number where \"%s\" stands", what, *at);
    }
    char *end = NULL;
    *size = strtoll(*at, &end, 10);
    *at = end;
    if (*size > INT32_MAX) {
        return FAIL_USAGE(err, "%s is too large: the most is %d", what, INT32_MAX);
    }
    return *size < lowest ? FAIL_USAGE(err, "%s must be at least %" PRId64, what, lowest)
                          : STATUS_OK;
}

// An "n" starts the name, unless it is an entry that has yet to be given.
static Entry *entry_at(const char *at, Entry *entries, size_t count) {
    for (Entry *entry = entries; entry < entries + count; entry++) {
        size_t length = strlen(entry->key);
        if (strncmp(at, entry->key, length) == 0 && isdigit((unsigned char)at[length]) &&
            (*at != 'n' || entry->value == NOT_GIVEN)) {
            return entry;
        }
    }
    return NULL;
}

static Status read_entries(const char *at, Entry *entries, size_t count, const char **name,
                           Error *err) {
    for (size_t i = 0; i < count; i++) {
        entries[i].value = NOT_GIVEN;
    }
    for (at += strspn(at, "_"); *at; at += strspn(at, "_")) {
        Entry *entry = entry_at(at, entries, count);
        if (!entry && *at == 'n') {
            *name = at + 1;
            break;
        }
        if (!entry) {
            return FAIL_USAGE(err, "\"%s\" does not start with a known size and its number", at);
        }
        if (entry->value != NOT_GIVEN) {
            return FAIL_USAGE(err, "%s is given twice", entry->key);
        }
        at += strlen(entry->key);
        TRY(read_size(&at, entry->key, entry->lowest, &entry->value, err));
    }
    return STATUS_OK;
}

// --- Convolutions

enum { INPUT, OUTPUT, KERNEL, STRIDE, PAD, DILATION, AXIS_ENTRIES };

#define AXIS(letter)                                                                \
    {"i" letter, 1, 0}, {"o" letter, 1, 0}, {"k" letter, 1, 0}, {"s" letter, 1, 0}, \
        {"p" letter, 0, 0}, {                                                       \
        "d" letter, 0, 0                                                            \
    }

static bool axis_is_given(const Entry *axis) {
    return axis[INPUT].value > 0 || axis[OUTPUT].value > 0 || axis[KERNEL].value > 0 ||
           axis[STRIDE].value > 1 || axis[PAD].value > 0 || axis[DILATION].value > 0;
}

static Status read_axis(const Entry *given, WindowAxis *axis, Error *err) {
    TRY(require(&given[INPUT], err));
    TRY(require(&given[KERNEL], err));
    *axis = (WindowAxis){.input = given[INPUT].value,
                         .output = given[OUTPUT].value,
                         .kernel = given[KERNEL].value,
                         .stride = given_or(&given[STRIDE], 1),
                         .dilation = given_or(&given[DILATION], 0) + 1,
                         .pad_begin = given_or(&given[PAD], 0)};
    int64_t room = axis->input + 2 * axis->pad_begin - window_span(axis);
    if (axis->output == NOT_GIVEN && room < 0) {
        return FAIL_USAGE(err, "the kernel along %s is larger than its padded input",
                          given[INPUT].key);
    }
    axis->output = given_or(&given[OUTPUT], room / axis->stride + 1);
    if (axis->output > INT32_MAX || window_span(axis) > INT32_MAX) {
        return FAIL_USAGE(err, "the window along %s is too large", given[INPUT].key);
    }
    int64_t padding = (axis->output - 1) * axis->stride + window_span(axis) - axis->input;
    axis->pad_begin = given_or(&given[PAD], max_i64(padding / 2, 0));
    axis->pad_end = max_i64(padding - axis->pad_begin, 0);
    if (padding - axis->pad_begin <= -axis->stride || padding > INT32_MAX) {
        return FAIL_USAGE(err, "%s%" PRId64 " is too %s for that input, kernel, stride and padding",
                          given[OUTPUT].key, axis->output, padding > INT32_MAX ? "large" : "small");
    }
    return STATUS_OK;
}

// The outermost axis that is given sets the rank. Given alone, it stands for those inside it too.
static Status read_window(const Entry *entries, Window *window, Error *err) {
    const Entry *axes[] = {entries, entries + AXIS_ENTRIES, entries + AXIS_ENTRIES + AXIS_ENTRIES};
    int first = axis_is_given(axes[0])                              ? 0
                : axis_is_given(axes[1]) || !axis_is_given(axes[2]) ? 1
                                                                    : 2;
    bool is_alone = !axis_is_given(axes[2]) && (first == 1 || !axis_is_given(axes[1]));
    window->rank = MAX_WINDOW_RANK - first;
    for (int i = 0; i < window->rank; i++) {
        TRY(read_axis(axes[is_alone ? first : first + i], &window->axes[i], err));
    }
    return STATUS_OK;
}

static Status read_conv(const char *text, int batch, BenchCase *bench, Error *err) {
    enum { G, MB, IC, OC, AXES };
    Entry entries[] = {{"g", 1, 0}, {"mb", 1, 0}, {"ic", 1, 0}, {"oc", 1, 0},
                       AXIS("d"),   AXIS("h"),    AXIS("w")};
    BenchConv *conv = &bench->conv;
    TRY(read_entries(text, entries, COUNT_OF(entries), &bench->name, err));
    TRY(require(&entries[IC], err));
    TRY(require(&entries[OC], err));
    conv->groups = given_or(&entries[G], 1);
    conv->batch = batch ? batch : given_or(&entries[MB], USUAL_BATCH);
    conv->inputs = entries[IC].value;
    conv->outputs = entries[OC].value;
    if (conv->inputs % conv->groups || conv->outputs % conv->groups) {
        return FAIL_USAGE(err, "g must divide ic and oc");
    }
    return read_window(&entries[AXES], &conv->window, err);
}

// --- Products

static Status read_dims(const char **at, Shape *shape, Error *err) {
    for (*shape = (Shape){0}; shape->rank < MAX_RANK; ++*at) {
        TRY(read_size(at, "a dimension", 1, &shape->dims[shape->rank++], err));
        if (**at != 'x') {
            return shape->rank < 2 ? FAIL_USAGE(err, "expected MxK:KxN") : STATUS_OK;
        }
    }
    return FAIL_USAGE(err, "there are more than %d dimensions", MAX_RANK);
}

static Status check_product(const Shape *shapes, const Shape *stated, Error *err) {
    Shape src = shapes[ARG_SRC];
    Shape weights = shapes[ARG_WEI];
    int last = src.rank - 1;
    if (src.dims[last] != weights.dims[last - 1]) {
        return FAIL_USAGE(err, "K is %" PRId64 " on the left and %" PRId64 " on the right",
                          src.dims[last], weights.dims[last - 1]);
    }
    src.dims[last] = weights.dims[last - 1] = 1;
    if (!shape_broadcast(&src, &weights, &src)) {
        return FAIL_USAGE(err, "the batch dimensions must be equal, or 1 on one side");
    }
    return !stated->rank || shape_equal(stated, &src)
               ? STATUS_OK
               : FAIL_USAGE(err, "the result is %s", shape_text(&src).text);
}

static void raise_rank(Shape *shapes, int least) {
    int rank = (int)max_i64(least, max_i64(shapes[ARG_SRC].rank, shapes[ARG_WEI].rank));
    shapes[ARG_SRC] = shape_with_rank(&shapes[ARG_SRC], rank);
    shapes[ARG_WEI] = shape_with_rank(&shapes[ARG_WEI], rank);
}

static Status read_product_by_dims(const char *at, BenchCase *bench, Error *err) {
    Shape *shapes = bench->matmul.shapes;
    Shape stated = {0};
    TRY(read_dims(&at, &shapes[ARG_SRC], err));
    TRY(*at++ == ':' ? read_dims(&at, &shapes[ARG_WEI], err) : FAIL_USAGE(err, "expected MxK:KxN"));
    if (*at == ':') {
        at++;
        TRY(read_dims(&at, &stated, err));
    }
    TRY(read_entries(at, NULL, 0, &bench->name, err));
    raise_rank(shapes, 2);
    return check_product(shapes, &stated, err);
}

static Status read_product_by_entries(const char *text, int batch, BenchCase *bench, Error *err) {
    enum { MB, M, N, K };
    Entry entries[] = {{"mb", 0, 0}, {"m", 1, 0}, {"n", 1, 0}, {"k", 1, 0}};
    TRY(read_entries(text, entries, COUNT_OF(entries), &bench->name, err));
    for (int i = M; i <= K; i++) {
        TRY(require(&entries[i], err));
    }
    Shape *shapes = bench->matmul.shapes;
    shapes[ARG_SRC] = SHAPE(entries[M].value, entries[K].value);
    shapes[ARG_WEI] = SHAPE(entries[K].value, entries[N].value);
    if (entries[MB].value > 0) {
        raise_rank(shapes, 3);
        shapes[ARG_SRC].dims[0] = shapes[ARG_WEI].dims[0] = batch ? batch : entries[MB].value;
    }
    return STATUS_OK;
}

static Status read_matmul(const char *text, int batch, BenchCase *bench, Error *err) {
    TRY(isdigit((unsigned char)*text) ? read_product_by_dims(text, bench, err)
                                      : read_product_by_entries(text, batch, bench, err));
    if (batch) { // what is broadcast stays so
        raise_rank(bench->matmul.shapes, 3);
        int64_t *of_src = &bench->matmul.shapes[ARG_SRC].dims[0];
        int64_t *of_weights = &bench->matmul.shapes[ARG_WEI].dims[0];
        *of_src = *of_src > 1 || *of_weights == 1 ? batch : 1;
        *of_weights = *of_weights > 1 ? batch : 1;
    }
    return STATUS_OK;
}

// --- Recurrent layers

static Status read_rnn(const char *text, int batch, BenchCase *bench, Error *err) {
    enum { L, T, MB, SIC, SLC, OTHER_WIDTHS };
    Entry entries[] = {{"l", 1, 0},   {"t", 1, 0},   {"mb", 1, 0},  {"sic", 1, 0},
                       {"slc", 1, 0}, {"dhc", 1, 0}, {"dic", 1, 0}, {"dlc", 1, 0}};
    BenchRnn *rnn = &bench->rnn;
    TRY(read_entries(text, entries, COUNT_OF(entries), &bench->name, err));
    TRY(require(&entries[SIC], err));
    rnn->layers = given_or(&entries[L], 1);
    rnn->steps = given_or(&entries[T], 1);
    rnn->batch = batch ? batch : given_or(&entries[MB], USUAL_BATCH);
    rnn->state = entries[SIC].value;
    rnn->input = given_or(&entries[SLC], rnn->state);
    for (size_t i = OTHER_WIDTHS; i < COUNT_OF(entries); i++) {
        if (given_or(&entries[i], rnn->state) != rnn->state) {
            return FAIL_USAGE(err, "%s must equal sic: ONNX's cells have one state width",
                              entries[i].key);
        }
    }
    return rnn->layers > MAX_LAYERS ? FAIL_USAGE(err, "l is too large: the most is %d", MAX_LAYERS)
                                    : STATUS_OK;
}

Status read_descriptor(const char *text, int batch, BenchCase *bench, Error *err) {
    static Status (*const readers[])(const char *, int, BenchCase *,
                                     Error *) = {read_conv, read_matmul, read_rnn};
    return error_context(err, readers[bench->driver](text, batch, bench, err),
                         "cannot read the --%s descriptor \"%.300s\"", BENCH_DRIVERS[bench->driver],
                         text);
}
