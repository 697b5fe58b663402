#include "diagnose/jitter.h"

#include "diagnose/tensors.h"

#include <math.h>

// oneDNN's activations are off by up to this much, however near 0 the result is.
static const double APPROXIMATION = 2e-6;
enum { ONE_TIE_IN = 32 };

// SplitMix64.
uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

// Every element moves by half to all of the amount, so that a small tensor moves too.
static Status shake(uint64_t state, double relative, double absolute, Tensor *tensor, Arena *arena,
                    Error *err) {
    TRY(copy_in_arena(tensor, arena, tensor, err));
    float *elements = tensor->data;
    uint64_t bits = 0;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        bits = i % 8 ? bits >> 8 : next_random(&state);
        double share = (bits & 128 ? 1 : -1) * (double)(128 + (bits & 127)) / 256;
        elements[i] = (float)(elements[i] + share * (elements[i] * relative + absolute));
    }
    return STATUS_OK;
}

// Quantisation that the file asks for may round a near tie the other way.
static Status flip_ties(uint64_t state, Tensor *tensor, Arena *arena, Error *err) {
    TRY(copy_in_arena(tensor, arena, tensor, err));
    uint8_t *elements = tensor->data;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        elements[i] ^= i == 0 || next_random(&state) % ONE_TIE_IN == 0;
    }
    return STATUS_OK;
}

// Each seed gives a slightly wider step, and so other errors of the same size.
static void round_to_step(float *element, double step, uint64_t seed) {
    step *= 1 + 0.013 * (double)seed;
    *element = step > 0 ? (float)(rint(*element / step) * step) : *element;
}

// One scale for all, over a range that takes in zero.
static Status quantise_activations(uint64_t seed, Tensor *tensor, Arena *arena, Error *err) {
    TRY(copy_in_arena(tensor, arena, tensor, err));
    float *elements = tensor->data;
    int64_t count = tensor_count(tensor);
    double lowest = 0;
    double highest = 0;
    for (int64_t i = 0; i < count; i++) {
        lowest = fmin(lowest, elements[i]);
        highest = fmax(highest, elements[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        round_to_step(&elements[i], (highest - lowest) / UINT8_MAX, seed);
    }
    return STATUS_OK;
}

// An output channel is a row or a column, and the coarser of the two scales covers both.
static Status quantise_weights(const Jitter *jitter, double levels, Tensor *tensor, Arena *arena,
                               Error *err) {
    int64_t count = tensor_count(tensor);
    int64_t width =
        jitter->scaling == SCALING_PER_OC ? tensor->shape.dims[tensor->shape.rank - 1] : count;
    float *row_tops = ARENA_ARRAY(arena, float, count / width);
    float *column_tops = ARENA_ARRAY(arena, float, width);
    TRY(row_tops && column_tops ? copy_in_arena(tensor, arena, tensor, err) : FAIL_NO_MEMORY(err));
    float *elements = tensor->data;
    for (int64_t i = 0; i < count; i++) {
        row_tops[i / width] = fmaxf(row_tops[i / width], fabsf(elements[i]));
        column_tops[i % width] = fmaxf(column_tops[i % width], fabsf(elements[i]));
    }
    for (int64_t i = 0; i < count; i++) {
        round_to_step(&elements[i], fmaxf(row_tops[i / width], column_tops[i % width]) / levels,
                      jitter->seed);
    }
    return STATUS_OK;
}

Status jitter_operand(const Jitter *jitter, OperandUse use, Tensor *tensor, Arena *arena,
                      Error *err) {
    uint64_t state = jitter->seed << 32 | (uint32_t)use.value;
    // A lone number is mostly an exponent, a bound or a scale, which kernels take as it is.
    if (tensor_count(tensor) < 2) {
        return STATUS_OK;
    }
    if (use.computed && dtype_in(tensor->dtype, TYPES_8_BITS)) {
        return flip_ties(state, tensor, arena, err);
    }
    if (tensor->dtype != DTYPE_F32) {
        return STATUS_OK;
    }
    if (jitter->scaling && use.factor == FACTOR_ACTIVATIONS) {
        return quantise_activations(jitter->seed, tensor, arena, err);
    }
    if (jitter->scaling && use.factor) {
        // Recurrent weights have seven bits without VNNI.
        double levels = use.factor == FACTOR_RECURRENT_WEIGHTS ? INT8_MAX / 2.0 : INT8_MAX;
        return quantise_weights(jitter, levels, tensor, arena, err);
    }
    bool stays_f32 = use.computed || (tensor->constant && tensor->shape.rank < 2);
    return shake(state, jitter->rounding + (stays_f32 ? 0 : jitter->narrowing), 0, tensor, arena,
                 err);
}

Status jitter_result(const Jitter *jitter, const Node *node, Tensor *tensor, Arena *arena,
                     Error *err) {
    if (tensor->dtype != DTYPE_F32 || !rounding_is_approximated(node)) {
        return STATUS_OK;
    }
    // A recurrent layer in int8 keeps its state in 8 bits, over a range of 2 or more.
    bool is_state = jitter->scaling && rounding_factor(node, 1) == FACTOR_RECURRENT_WEIGHTS;
    return shake(~jitter->seed, 0, is_state ? 1.0 / UINT8_MAX : APPROXIMATION, tensor, arena, err);
}
