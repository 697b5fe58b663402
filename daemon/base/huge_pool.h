// Long-lived memory on transparent huge pages. Weights are streamed once a request, and small pages
// make that a tenth slower. A block goes back to the system the moment it is freed.
#ifndef OPGATE_BASE_HUGE_POOL_H
#define OPGATE_BASE_HUGE_POOL_H

#include <stddef.h>

// Starts as zeros. Used by one thread at a time.
typedef struct {
    char *next; // the part of the newest mapping that is not yet taken
    size_t left;
    size_t taken;
} HugePool;

// It may outlive its pool, and be freed on any thread.
typedef struct {
    void *data;          // 64-byte aligned; NULL if memory ran out
    size_t mapped_bytes; // 0 if it is from the heap
} HugeBlock;

HugeBlock huge_pool_take(HugePool *pool, size_t bytes);
void huge_pool_close(HugePool *pool);
void huge_block_free(HugeBlock *block);

#endif
