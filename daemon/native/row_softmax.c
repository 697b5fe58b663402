// The portable form, and the choice between all three.
#include "cpu/isa.h"

#define ROW_SOFTMAX row_softmax_portable
#include "native/row_softmax_template.h"

void row_softmax(const ScoreRows *rows) {
    static void (*const by_isa[ISA_COUNT])(const ScoreRows *) = {
        row_softmax_portable,
#if defined(__x86_64__)
        row_softmax_avx2,
        row_softmax_avx512,
#endif
    };
    by_isa[cpu_isa()](rows);
}
