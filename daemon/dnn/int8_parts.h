// What the int8 files of this folder share.
#ifndef OPGATE_DNN_INT8_PARTS_H
#define OPGATE_DNN_INT8_PARTS_H

#include "dnn/builder.h"
#include "dnn/int8.h"
#include "native/byte_panels.h"

// A tile's sums should stay in the second-level cache, beside its codes and weights.
enum { TILE_SUM_BYTES = 128 << 10 };

static inline bool int8_is_known(const Quantised *b) {
    return b->values->data && (!tensor_present(b->zero) || b->zero->data);
}

// Takes `bytes` from the end of a scratch layout, and returns their offset.
static inline size_t int8_reserve(size_t *total, size_t bytes) {
    size_t offset = *total;
    *total += align_up(bytes);
    return offset;
}

// int8.c

// The operands of a one-thread primitive; `strides` and `gaps` are a convolution's.
typedef struct {
    bool is_convolution;
    dnnl_memory_desc_t codes, weights, sums;
    dnnl_dims_t strides, gaps;
} Int8Primitive;

// Adds it as the build's stage, which only int8_compute_tiles can run.
MUST_USE Status int8_add_primitive(DnnBuild *build, const Int8Primitive *primitive);

// One thread's hold on a primitive. oneDNN's memory objects take as long to make as a small tile
// does to compute, so they last for all of the thread's tiles.
typedef struct Int8Thread Int8Thread;

// Its share of the run's scratch.
char *int8_scratch(const Int8Thread *thread);

MUST_USE Status int8_run_primitive(Int8Thread *thread, const uint8_t *codes, const void *weights,
                                   int32_t *sums);

// Whether the implementation adds products straight into 32 bits. The CPU having VNNI is not
// enough: `impls_off` can lead to an implementation that does not use it.
bool int8_has_vnni(const DnnKernel *primitive);

typedef struct {
    const DnnKernel *primitive;
    int64_t count;
    int64_t products; // in each tile, roughly
    Status (*compute)(const void *context, int64_t begin, int64_t end, Int8Thread *thread);
    const void *context;
    char *scratch;
    size_t thread_bytes; // of it; each thread's part starts with the primitive's own
} Int8Tiles;

// Shares the tiles among the team.
MUST_USE Status int8_compute_tiles(const Int8Tiles *tiles, Error *err);

// int8_weights.c

typedef struct {
    const char *surveys; // one for each of B's matrices
    const int8_t *plain; // all the panels; NULL if no sum can need mending
    const void **packed; // by panel; NULL if the primitive reads the plain ones
} Int8Weights;

// Packs a known B for the build's stage. `plain_desc` describes a plain panel.
MUST_USE Status int8_weights_pack(DnnBuild *build, const IntegerProduct *product,
                                  const Panels *panels, const Quantised *b,
                                  const_dnnl_memory_desc_t plain_desc, Int8Weights *weights);

// For a B that comes with each request: the room that it needs, and writing it there.
size_t int8_weights_bytes(const IntegerProduct *product, const Panels *panels);
Int8Weights int8_weights_write(const IntegerProduct *product, const Panels *panels,
                               const Quantised *b, void *room);

// int8_tiles.c and int8_depthwise.c: the two kinds of dnn_int8.

MUST_USE Status int8_tiled(DnnBuild *build, const IntegerProduct *product, const Quantised *b,
                           const DnnInt8 **kernel);
MUST_USE Status int8_depthwise(DnnBuild *build, const IntegerProduct *product, const Quantised *b,
                               const DnnInt8 **kernel);

#endif
