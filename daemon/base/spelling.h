// Finds the candidate that a mistyped name most likely meant. Start from
// `Spelling spelling = {.typed = name}` and offer each candidate; `nearest` borrows the best.
#ifndef OPGATE_BASE_SPELLING_H
#define OPGATE_BASE_SPELLING_H

typedef struct {
    const char *typed;
    const char *nearest; // NULL until something is offered
    int distance;        // in edits; case does not count, and a swap of neighbours is one
} Spelling;

void spelling_offer(Spelling *spelling, const char *candidate);

#endif
