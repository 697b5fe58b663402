#include "native/epilogue.h"

#include <string.h>

bool epilogue_is_empty(const Epilogue *epilogue) {
    return !epilogue->scale && !epilogue->shift && epilogue->post_op_count == 0;
}

bool epilogue_prepend(Epilogue *epilogue, PostOp op) {
    if (epilogue->post_op_count == MAX_POST_OPS) {
        return false;
    }
    memmove(epilogue->post_ops + 1, epilogue->post_ops,
            (size_t)epilogue->post_op_count++ * sizeof op);
    epilogue->post_ops[0] = op;
    return true;
}

void epilogue_fold_bias(const Epilogue *epilogue, const float *bias, int64_t stride, float factor,
                        int64_t channels, float *shift) {
    for (int64_t c = 0; c < channels; c++) {
        shift[c] = factor * bias[c * stride] * (epilogue->scale ? epilogue->scale[c] : 1) +
                   (epilogue->shift ? epilogue->shift[c] : 0);
    }
}
