// A product or a convolution as tiles: a band of A's rows times a panel of B's columns.
#include "dnn/int8_parts.h"

#include "cpu/parallel.h"
#include "native/saturation.h"

enum {
    BAND_CODE_BYTES = 256 << 10,
    TALLEST_BAND = 2048,
    SHORTEST_SHARED_BAND = 24, // below this, threads do better to share the panels
    MOST_PACKED_PANELS = 4096,
};

// Offsets in one thread's scratch.
typedef struct {
    size_t room, upper, aside, terms, row_sums, sums, upper_sums, total;
} Places;

typedef struct {
    DnnInt8 base;
    const DnnKernel *primitive;
    bool saturates;
    Panels panels;
    int64_t rows; // of a band; the last one moves back over the one before, to be as tall
    int64_t bands;
    Int8Weights weights; // zeros if B comes with each request
    size_t weights_offset;
    Places places;
} Tiled;

typedef struct {
    const Tiled *tiled;
    const IntegerRun *run;
    Int8Weights weights;
} Job;

// One thread's state.
typedef struct {
    const Job *job;
    Int8Thread *thread;
    char *scratch;
    int64_t item;
    int64_t first_row;
    int64_t repeated_rows; // at its top, which the band before has too
    const Survey *survey;
    Band band;
    BandGuard guard;
} Worker;

static void start_band(Worker *worker, int64_t index) {
    const Tiled *tiled = worker->job->tiled;
    const IntegerRun *run = worker->job->run;
    const int64_t wanted_row = index % tiled->bands * tiled->rows;
    worker->item = index / tiled->bands;
    worker->first_row = min_i64(wanted_row, run->product->m - tiled->rows);
    worker->repeated_rows = wanted_row - worker->first_row;
    size_t matrix = (size_t)integer_b_item(run->product, worker->item);
    worker->survey =
        (const Survey *)(worker->job->weights.surveys + matrix * survey_bytes(&tiled->panels));
    band_read(run, worker->item, worker->first_row, &worker->band);
    if (worker->survey->has_zeros) {
        band_row_sums(&worker->band, run->product->k,
                      (int32_t *)(worker->scratch + tiled->places.row_sums));
    }
    if (tiled->saturates) {
        guard_band(&tiled->panels, worker->survey, &worker->band, &worker->guard);
    }
}

static const int8_t *plain_panel(const Job *job, int64_t panel) {
    return job->weights.plain + (size_t)panel * panel_bytes(&job->tiled->panels);
}

static Status multiply(const Worker *worker, const uint8_t *codes, int64_t panel, int32_t *sums) {
    const Job *job = worker->job;
    const Tiled *tiled = job->tiled;
    const void *weights =
        job->weights.packed ? job->weights.packed[panel] : plain_panel(job, panel);
    TRY(int8_run_primitive(worker->thread, codes, weights, sums));
    if (worker->survey->may_be_wide) {
        redo_wide_rows(codes, tiled->rows, &tiled->panels, plain_panel(job, panel), sums);
    }
    return STATUS_OK;
}

static void finish(const Worker *worker, int64_t column) {
    const Tiled *tiled = worker->job->tiled;
    const IntegerRun *run = worker->job->run;
    const int64_t skipped = worker->repeated_rows;
    SumTile tile = integer_tile_at(run->product, worker->item, worker->first_row + skipped, column);
    tile.stride = tiled->panels.width;
    tile.sums = (int32_t *)(worker->scratch + tiled->places.sums) + skipped * tile.stride;
    tile.rows = tiled->rows - skipped;
    tile.columns = min_i64(tile.stride, run->product->n - column);
    tile.terms_by_row = worker->band.terms_by_row;
    tile.row_terms = worker->band.terms + (tile.terms_by_row ? skipped : 0);
    tile.column_sums = survey_column_sums(worker->survey) + column;
    if (worker->survey->has_zeros) {
        tile.b_zeros = survey_zeros(worker->survey, &tiled->panels) + column;
        tile.row_sums = (const int32_t *)(worker->scratch + tiled->places.row_sums) + skipped;
    }
    integer_finish(&run->result, &tile);
}

static Status compute_tile(const Worker *worker, int64_t across) {
    const Job *job = worker->job;
    const Tiled *tiled = job->tiled;
    const Panels *panels = &tiled->panels;
    const int64_t panel = integer_b_item(job->run->product, worker->item) * panels->count + across;
    int32_t *sums = (int32_t *)(worker->scratch + tiled->places.sums);
    TRY(multiply(worker, worker->band.codes, panel, sums));
    if (worker->guard.is_split) {
        int32_t *upper_sums = (int32_t *)(worker->scratch + tiled->places.upper_sums);
        TRY(multiply(worker, worker->guard.upper, panel, upper_sums));
        sums_add(upper_sums, sums, tiled->rows * panels->width);
    } else if (worker->guard.aside_count) {
        guard_add_aside(&worker->guard, panels, plain_panel(job, panel), sums);
    }
    finish(worker, across * panels->width);
    return STATUS_OK;
}

static Status compute_tiles(const void *context, int64_t begin, int64_t end, Int8Thread *thread) {
    const Job *job = context;
    const Tiled *tiled = job->tiled;
    const Places *places = &tiled->places;
    char *scratch = int8_scratch(thread);
    Worker worker = {
        .job = job,
        .thread = thread,
        .scratch = scratch,
        .band = {.rows = tiled->rows,
                 .depth = tiled->panels.depth,
                 .room = (uint8_t *)scratch + places->room,
                 .terms = (RowTerms *)(scratch + places->terms)},
        .guard = {.aside = (AsideCode *)(scratch + places->aside),
                  .upper = (uint8_t *)scratch + places->upper},
    };
    for (int64_t index = begin; index < end; index++) {
        if (index == begin || index % tiled->panels.count == 0) {
            start_band(&worker, index / tiled->panels.count);
        }
        TRY(compute_tile(&worker, index % tiled->panels.count));
    }
    return STATUS_OK;
}

static Status run_tiled(const DnnInt8 *kernel, const IntegerRun *run, Error *err) {
    const Tiled *tiled = (const Tiled *)kernel;
    Job job = {tiled, run, tiled->weights};
    if (!job.weights.packed) {
        job.weights = int8_weights_write(run->product, &tiled->panels, &run->b,
                                         (char *)run->scratch + tiled->weights_offset);
    }
    Int8Tiles tiles = {.primitive = tiled->primitive,
                       .count = run->product->items * tiled->bands * tiled->panels.count,
                       .products = tiled->rows * (int64_t)panel_bytes(&tiled->panels),
                       .compute = compute_tiles,
                       .context = &job,
                       .scratch = run->scratch,
                       .thread_bytes = tiled->places.total};
    return int8_compute_tiles(&tiles, err);
}

// As tall as the cache allows, and then as many as the threads share evenly. Threads that share a
// band both lay it out, and threads that share a panel both fetch it, so the smaller is shared.
static void choose_bands(Tiled *tiled, const IntegerProduct *product) {
    const Panels *panels = &tiled->panels;
    const int64_t threads = parallel_width();
    const int64_t tallest =
        min_i64(min_i64(TILE_SUM_BYTES / (int64_t)sizeof(int32_t) / panels->width, TALLEST_BAND),
                BAND_CODE_BYTES / panels->depth);
    const int64_t across = product->items * (product->n > 4 * product->m ? panels->count : 1);
    int64_t bands = ceil_div(product->m, tallest);
    while (bands * across % threads != 0 && product->m / (bands + 1) >= SHORTEST_SHARED_BAND) {
        bands++;
    }
    tiled->rows = ceil_div(product->m, bands);
    tiled->bands = ceil_div(product->m, tiled->rows);
}

// A tile is a matrix product, or a 1x1 convolution over one line of pixels.
static Status describe_matrix(DnnBuild *build, bool as_image, DType dtype, int64_t rows,
                              int64_t columns, dnnl_memory_desc_t *desc) {
    Tensor matrix = {.dtype = dtype, .shape = SHAPE(rows, columns)};
    Tensor image = {dtype, layout_channels_last(4), .shape = SHAPE(1, columns, 1, rows)};
    return dnn_describe(build, as_image ? &image : &matrix, desc);
}

static Status add_primitive(DnnBuild *build, const Tiled *tiled, bool as_image, bool packs,
                            dnnl_memory_desc_t *plain) {
    const int64_t depth = tiled->panels.depth;
    const int64_t width = tiled->panels.width;
    const Shape shape = as_image ? SHAPE(width, depth, 1, 1) : SHAPE(depth, width);
    const int64_t strides[2][4] = {{width, 1}, {1, width, depth * width, depth * width}};
    Int8Primitive primitive = {.is_convolution = as_image, .strides = {1, 1}};
    TRY(describe_matrix(build, as_image, DTYPE_U8, tiled->rows, depth, &primitive.codes));
    TRY(describe_matrix(build, as_image, DTYPE_S32, tiled->rows, width, &primitive.sums));
    TRY(dnn_describe_strided(build, DTYPE_S8, &shape, strides[as_image], plain));
    primitive.weights = *plain;
    if (packs) {
        TRY(dnn_describe_strided(build, DTYPE_S8, &shape, NULL, &primitive.weights));
    }
    return int8_add_primitive(build, &primitive);
}

static void lay_out_scratch(Tiled *tiled, const IntegerProduct *product) {
    Places *at = &tiled->places;
    const size_t rows = (size_t)tiled->rows;
    const size_t codes = rows * (size_t)tiled->panels.depth;
    const size_t sums = rows * (size_t)tiled->panels.width * sizeof(int32_t);
    const size_t aside = (size_t)guard_capacity(&tiled->panels, tiled->rows);
    int8_reserve(&at->total, dnn_kernel_scratch_bytes(tiled->primitive));
    at->room = int8_reserve(&at->total, codes);
    at->sums = int8_reserve(&at->total, sums);
    at->terms = int8_reserve(&at->total, rows * sizeof(RowTerms));
    at->row_sums = int8_reserve(&at->total, rows * sizeof(int32_t));
    at->aside = int8_reserve(&at->total, aside * sizeof(AsideCode));
    at->upper = int8_reserve(&at->total, codes);
    at->upper_sums = int8_reserve(&at->total, sums);
    tiled->weights_offset = at->total * (size_t)parallel_width();
    tiled->base.scratch_bytes =
        tiled->weights_offset +
        (tiled->weights.packed ? 0 : int8_weights_bytes(product, &tiled->panels));
}

Status int8_tiled(DnnBuild *build, const IntegerProduct *product, const Quantised *b,
                  const DnnInt8 **kernel) {
    // Deeper sums can pass 32 bits, and oneDNN does not wrap them as ONNX's other kernels do.
    if (product->k > DEEPEST_BAND) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    Tiled *tiled = ARENA_NEW(build->arena, Tiled);
    if (!tiled) {
        return FAIL_NO_MEMORY(build->err);
    }
    *tiled = (Tiled){.base.run = run_tiled, .panels = panels_for(product)};
    *kernel = &tiled->base;
    choose_bands(tiled, product);
    bool packs = int8_is_known(b) && product->b_items <= MOST_PACKED_PANELS;
    // For AVX2 only the convolution takes packed weights.
    bool as_image = packs && (product->conv || !dnn_has_isa(dnnl_cpu_isa_avx512_core));
    dnnl_memory_desc_t plain = NULL;
    TRY(add_primitive(build, tiled, as_image, packs, &plain));
    if (build->declined) {
        return STATUS_OK;
    }
    tiled->primitive = build->kernel;
    tiled->saturates = !int8_has_vnni(build->kernel);
    if (packs) {
        TRY(int8_weights_pack(build, product, &tiled->panels, b, plain, &tiled->weights));
    }
    lay_out_scratch(tiled, product);
    return STATUS_OK;
}
