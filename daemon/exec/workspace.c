#include "exec/workspace.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

enum { REQUESTS_A_REVIEW = 64, WASTE_FACTOR = 4, GRANULE = 64 << 10, HUGE_PAGE = 2 << 20 };
static const size_t ALWAYS_KEPT = (size_t)16 << 20;
static const size_t NEVER_KEPT = (size_t)1 << 30;

void workspace_free(Workspace *workspace) {
    if (workspace->data) {
        ASAN_UNPOISON_MEMORY_REGION(workspace->data, workspace->capacity);
        munmap(workspace->data, workspace->capacity);
    }
    *workspace = (Workspace){0};
}

Status workspace_reserve(Workspace *workspace, size_t bytes, Error *err) {
    if (!workspace->data || bytes > workspace->capacity) {
        workspace_free(workspace);
        size_t granule = bytes >= HUGE_PAGE ? HUGE_PAGE : GRANULE;
        size_t capacity = (bytes / granule + 1) * granule;
        void *data =
            mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (data == MAP_FAILED) {
            return FAIL_NO_MEMORY(err);
        }
        madvise(data, capacity, MADV_HUGEPAGE);
        *workspace = (Workspace){.data = data, .capacity = capacity};
    }
    workspace->recent_peak = bytes > workspace->recent_peak ? bytes : workspace->recent_peak;
    return STATUS_OK;
}

void workspace_review(Workspace *workspace) {
    if (++workspace->requests < REQUESTS_A_REVIEW && workspace->capacity < NEVER_KEPT) {
        return;
    }
    if (workspace->capacity >= NEVER_KEPT ||
        (workspace->capacity > ALWAYS_KEPT &&
         workspace->capacity / WASTE_FACTOR > workspace->recent_peak)) {
        workspace_free(workspace);
    }
    workspace->recent_peak = 0;
    workspace->requests = 0;
}
