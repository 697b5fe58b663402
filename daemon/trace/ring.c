#include "trace/ring.h"

static TraceEntry **slot(TraceRing *ring, uint64_t number) {
    return &ring->entries[number % RING_ENTRIES];
}

static void evict_oldest(TraceRing *ring) {
    TraceEntry *oldest = *slot(ring, ++ring->evicted);
    ring->bytes -= trace_entry_bytes(oldest);
    trace_entry_release(oldest);
}

static bool is_full(const TraceRing *ring, const Outlines *outlines) {
    return ring->newest - ring->evicted == RING_ENTRIES ||
           ring->bytes + atomic_load(&outlines->bytes) > RING_BYTES;
}

void ring_add(TraceRing *ring, TraceEntry *entry, const Outlines *outlines) {
    pthread_mutex_lock(&ring->lock);
    ring->bytes += trace_entry_bytes(entry);
    while (ring->evicted < ring->newest && is_full(ring, outlines)) {
        evict_oldest(ring);
    }
    *slot(ring, ++ring->newest) = trace_entry_retain(entry);
    pthread_mutex_unlock(&ring->lock);
}

uint64_t ring_rewind(TraceRing *ring, EntryTest *test, uint32_t count) {
    pthread_mutex_lock(&ring->lock);
    uint64_t after = ring->newest;
    for (uint64_t number = ring->newest; count && number > ring->evicted; number--) {
        if (test->passes(test, *slot(ring, number))) {
            after = number - 1;
            count--;
        }
    }
    pthread_mutex_unlock(&ring->lock);
    return after;
}

void ring_read(TraceRing *ring, EntryTest *test, uint64_t after, RingPage *page) {
    pthread_mutex_lock(&ring->lock);
    after = after > ring->newest ? 0 : after; // the reader was following an earlier process
    page->missed = after < ring->evicted ? ring->evicted - after : 0;
    page->examined = after + page->missed;
    page->newest = ring->newest;
    page->count = 0;
    while (page->examined < ring->newest && page->count < RING_PAGE_ENTRIES) {
        TraceEntry *entry = *slot(ring, ++page->examined);
        if (test->passes(test, entry)) {
            page->numbers[page->count] = page->examined;
            page->entries[page->count++] = trace_entry_retain(entry);
        }
    }
    pthread_mutex_unlock(&ring->lock);
}

void ring_clear(TraceRing *ring) {
    while (ring->evicted < ring->newest) {
        evict_oldest(ring);
    }
}
