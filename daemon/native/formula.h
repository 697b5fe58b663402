// A function of one element of each of a few operands, as loops over dense spans. native/map.h
// applies it to tensors of any type, shape and layout.
#ifndef OPGATE_NATIVE_FORMULA_H
#define OPGATE_NATIVE_FORMULA_H

#include "native/vectorised.h"

#include <stdbool.h>
#include <stdint.h>

enum { MAX_OPERANDS = 4 };

typedef struct {
    const void *operands[MAX_OPERANDS];
    void *result; // may be one of the operands
    int64_t count;
    float alpha;
    float beta;
} Span;

typedef void (*SpanLoop)(const Span *span);

// Other types are widened to one of these four. Where a loop is missing, u64 takes that of s64,
// and all else that of f64.
typedef struct {
    SpanLoop f32; // vectorised
    SpanLoop f64;
    SpanLoop s64;
    SpanLoop u64;
    bool is_slow;      // costs tens of simple operations an element
    bool gives_bool;   // the result is bool, whatever the operands are
    bool is_selection; // operand 0 is bool, whatever the others are
} Formula;

// Defines a SpanLoop that computes `expression` from alpha, beta and the operands' elements: x
// for the first, OPERAND(1) and so on for the others. FORM is PER_ISA or PORTABLE.
#define SPAN_LOOP(FORM, name, In, Out, expression)              \
    FORM(name, Span) {                                          \
        typedef In Operand;                                     \
        typedef Out Result;                                     \
        const Span span = *job;                                 \
        __attribute__((unused)) const float alpha = span.alpha; \
        __attribute__((unused)) const float beta = span.beta;   \
        INDEPENDENT                                             \
        for (int64_t i = 0; i < span.count; i++) {              \
            const Operand x = OPERAND(0);                       \
            ((Result *)span.result)[i] = (Result)(expression);  \
        }                                                       \
    }
#define OPERAND(index) (((const Operand *)span.operands[index])[i])

#define F32_LOOP(name, expression) SPAN_LOOP(PER_ISA, name##_f32, float, float, expression)
#define F64_LOOP(name, expression) SPAN_LOOP(PORTABLE, name##_f64, double, double, expression)
#define S64_LOOP(name, expression) SPAN_LOOP(PORTABLE, name##_s64, int64_t, int64_t, expression)
#define U64_LOOP(name, expression) SPAN_LOOP(PORTABLE, name##_u64, uint64_t, uint64_t, expression)
#define FLOAT_LOOPS(name, expression) F32_LOOP(name, expression) F64_LOOP(name, expression)

#endif
