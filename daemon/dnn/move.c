#include "dnn/move.h"

#include "dnn/builder.h"

// Each axis has to end before the next larger stride begins.
static bool strides_nest(const Shape *shape, const int64_t *strides) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (strides[axis] <= 0) {
            return false;
        }
        for (int outer = 0; outer < shape->rank; outer++) {
            if (outer != axis && strides[outer] >= strides[axis] &&
                strides[outer] < strides[axis] * shape->dims[axis]) {
                return false;
            }
        }
    }
    return true;
}

bool dnn_can_move(const MoveList *moves) {
    for (int i = 0; i < moves->count; i++) {
        const Move *move = &moves->items[i];
        if (!strides_nest(&move->shape, move->from.strides) ||
            !strides_nest(&move->shape, move->to.strides)) {
            return false;
        }
    }
    return true;
}

Status dnn_move(DnnBuild *build, DType dtype, const MoveList *moves) {
    for (int i = 0; i < moves->count; i++) {
        const Move *move = &moves->items[i];
        dnnl_memory_desc_t from_desc = NULL;
        dnnl_memory_desc_t to_desc = NULL;
        TRY(dnn_describe_strided(build, dtype, &move->shape, move->from.strides, &from_desc));
        TRY(dnn_describe_strided(build, dtype, &move->shape, move->to.strides, &to_desc));
        DnnPlace from = dnn_input(move->from.index);
        DnnPlace to = dnn_output(move->to.index);
        from.offset = (size_t)move->from.offset * dtype_size(dtype);
        to.offset = (size_t)move->to.offset * dtype_size(dtype);
        TRY(dnn_add_reorder(build, from_desc, from, to_desc, to));
    }
    return STATUS_OK;
}
