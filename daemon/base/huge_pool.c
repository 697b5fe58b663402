#include "base/huge_pool.h"

#include "base/checked.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, MAPPING_BYTES = 64 << 20, SMALLEST_MAPPED = 32 << 10 };

// A small model would waste most of a huge page. AddressSanitizer watches only the heap.
static bool belongs_on_heap(const HugePool *pool, size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    (void)pool, (void)bytes;
    return true;
#else
    return bytes < SMALLEST_MAPPED || pool->taken < HUGE_PAGE;
#endif
}

static bool refill(HugePool *pool, size_t bytes) {
    size_t size = (bytes / MAPPING_BYTES + 1) * MAPPING_BYTES;
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) {
        return false;
    }
    madvise(mapping, size, MADV_HUGEPAGE);
    huge_pool_close(pool);
    pool->next = mapping;
    pool->left = size;
    return true;
}

HugeBlock huge_pool_take(HugePool *pool, size_t bytes) {
    HugeBlock block = {0};
    pool->taken += bytes;
    if (belongs_on_heap(pool, bytes)) {
        return posix_memalign(&block.data, BUFFER_ALIGNMENT, bytes + !bytes) ? (HugeBlock){0}
                                                                             : block;
    }
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = (bytes + page - 1) / page * page;
    if (size <= pool->left || refill(pool, size)) {
        block = (HugeBlock){pool->next, size};
        pool->next += size;
        pool->left -= size;
    }
    return block;
}

void huge_pool_close(HugePool *pool) {
    if (pool->left) {
        munmap(pool->next, pool->left);
    }
    pool->left = 0;
}

void huge_block_free(HugeBlock *block) {
    if (block->mapped_bytes) {
        munmap(block->data, block->mapped_bytes);
    } else {
        free(block->data);
    }
    *block = (HugeBlock){0};
}
