// The latest requests, numbered upwards from 1. The oldest make way for the newest, whether or not
// anyone has read them. Every call but the last is safe from any thread.
#ifndef OPGATE_TRACE_RING_H
#define OPGATE_TRACE_RING_H

#include "trace/entry.h"

enum { RING_ENTRIES = 8192, RING_BYTES = 8 << 20 };

// Start from zeros and an initialised lock.
typedef struct {
    pthread_mutex_t lock;
    uint64_t newest;  // the number of the last entry added
    uint64_t evicted; // and of the last one gone
    size_t bytes;
    TraceEntry *entries[RING_ENTRIES];
} TraceRing;

// Retains the entry. The outlines that entries keep alive count against RING_BYTES.
void ring_add(TraceRing *ring, TraceEntry *entry, const Outlines *outlines);

// It runs under the ring's lock, so it must be quick.
typedef struct EntryTest EntryTest;
struct EntryTest {
    bool (*passes)(EntryTest *test, const TraceEntry *entry);
};

// The number to read after, so as to get the latest `count` entries that pass.
uint64_t ring_rewind(TraceRing *ring, EntryTest *test, uint32_t count);

enum { RING_PAGE_ENTRIES = 128 };

typedef struct {
    TraceEntry *entries[RING_PAGE_ENTRIES]; // release each
    uint64_t numbers[RING_PAGE_ENTRIES];
    int count;
    uint64_t missed;   // gone before they could be tested
    uint64_t examined; // the number of the last entry tested
    uint64_t newest;
} RingPage;

// The first entries after number `after` that pass.
void ring_read(TraceRing *ring, EntryTest *test, uint64_t after, RingPage *page);

void ring_clear(TraceRing *ring);

#endif
