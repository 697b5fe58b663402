#include "onnx/weight_store.h"

#include "base/checked.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Tensors share mappings, of which a process may have only so many. A window is a whole number of
// pages of any size.
enum { SMALLEST_MAPPED = 64 << 10, WINDOW_BYTES = 64 << 20, COPY_CHUNK_BYTES = 64 << 10 };

typedef struct {
    void *start;
    size_t size;
} Mapping;

static void unmap(void *handle) {
    const Mapping *mapping = handle;
    munmap(mapping->start, mapping->size);
}

static bool open_unlinked(WeightStore *store, const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/opgate-weights-XXXXXX", folder);
    store->descriptor = mkostemp(path, O_CLOEXEC);
    if (store->descriptor < 0) {
        return false;
    }
    unlink(path);
    store->state = STORE_OPEN;
    return true;
}

// /var/tmp comes before /tmp, which is often memory itself.
static bool open_file(WeightStore *store) {
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen) {
        return open_unlinked(store, chosen);
    }
    return open_unlinked(store, "/var/tmp") || open_unlinked(store, "/tmp");
}

static bool make_room(WeightStore *store, size_t size) {
    if (store->state == STORE_UNOPENED && !open_file(store)) {
        return false;
    }
    if (size <= store->window_size - store->window_used) {
        return true;
    }
    Mapping *mapping = ARENA_NEW(store->arena, Mapping);
    if (!mapping) {
        return false;
    }
    store->window_offset += store->window_size;
    store->window_size = mapping->size = (size / WINDOW_BYTES + 1) * WINDOW_BYTES;
    store->window_used = 0;
    store->window = mapping->start = mmap(NULL, mapping->size, PROT_READ, MAP_SHARED,
                                          store->descriptor, (off_t)store->window_offset);
    return mapping->start != MAP_FAILED && arena_defer(store->arena, unmap, mapping);
}

// Leaves `data` NULL if the temporary file cannot take the tensor. It is filled by writing, not
// through the mapping, so that a full disk is an error and not a signal.
static Status add_mapped(WeightStore *store, const ByteSource *source, void **data, Error *err) {
    if (!make_room(store, align_up(source->size))) {
        return STATUS_OK;
    }
    size_t start = store->window_offset + store->window_used;
    char chunk[COPY_CHUNK_BYTES];
    for (size_t done = 0; done < source->size;) {
        size_t size = source->size - done < sizeof chunk ? source->size - done : sizeof chunk;
        TRY(source_read(source, done, chunk, size, err));
        ssize_t written = pwrite(store->descriptor, chunk, size, (off_t)(start + done));
        if (written <= 0) {
            return STATUS_OK;
        }
        done += (size_t)written;
    }
    *data = store->window + store->window_used;
    store->window_used += align_up(source->size);
    store->mapped_bytes += source->size;
    return STATUS_OK;
}

Status weight_store_add(WeightStore *store, const ByteSource *source, void **data, Error *err) {
    *data = NULL;
    if (source->size >= SMALLEST_MAPPED && store->state != STORE_CLOSED) {
        TRY(add_mapped(store, source, data, err));
        if (*data) {
            return STATUS_OK;
        }
        LOG_WARNING("cannot keep a model's weights in a temporary file (%s), so they stay in "
                    "memory; TMPDIR chooses the folder",
                    strerror(errno));
        weight_store_finish(store);
    }
    return weight_store_add_writable(store, source, data, err);
}

Status weight_store_add_writable(WeightStore *store, const ByteSource *source, void **data,
                                 Error *err) {
    *data = arena_alloc(store->arena, source->size, 1);
    return *data ? source_read(source, 0, *data, source->size, err) : FAIL_NO_MEMORY(err);
}

void weight_store_finish(WeightStore *store) {
    if (store->state == STORE_OPEN) {
        close(store->descriptor);
    }
    store->state = STORE_CLOSED;
}
