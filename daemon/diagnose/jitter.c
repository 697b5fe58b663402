#include "diagnose/jitter.h"

#include "diagnose/tensors.h"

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

Status jitter_operand(const Jitter *jitter, int value, bool computed, Tensor *tensor, Arena *arena,
                      Error *err) {
    uint64_t state = jitter->seed << 32 | (uint32_t)value;
    // A lone number is mostly an exponent, a bound or a scale, which kernels take as it is.
    if (tensor_count(tensor) < 2) {
        return STATUS_OK;
    }
    if (computed && dtype_in(tensor->dtype, TYPES_8_BITS)) {
        return flip_ties(state, tensor, arena, err);
    }
    if (tensor->dtype != DTYPE_F32) {
        return STATUS_OK;
    }
    if (computed || (tensor->constant && tensor->shape.rank < 2)) {
        return shake(state, jitter->rounding, 0, tensor, arena, err);
    }
    double absolute = jitter->step > 0 ? jitter->step * tensor_content(tensor).largest : 0;
    return shake(state, jitter->rounding + jitter->narrowing, absolute, tensor, arena, err);
}

Status jitter_approximation(const Jitter *jitter, Tensor *tensor, Arena *arena, Error *err) {
    return tensor->dtype == DTYPE_F32 ? shake(~jitter->seed, 0, APPROXIMATION, tensor, arena, err)
                                      : STATUS_OK;
}
