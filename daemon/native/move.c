#include "native/move.h"

#include "native/copy.h"

void moves_run(const MoveList *moves, const Tensor *inputs, const Tensor *outputs) {
    for (int i = 0; i < moves->count; i++) {
        const Move *move = &moves->items[i];
        const Tensor *target = &outputs[move->to.index];
        int64_t size = (int64_t)dtype_size(target->dtype);
        const Tensor *sources = move->from.kind == REGION_OF_INPUT ? inputs : outputs;
        const char *source = move->from.kind == REGION_OF_FILL ? (const void *)&moves->fill
                                                               : sources[move->from.index].data;
        copy_strided(&move->shape, (size_t)size, source + move->from.offset * size,
                     move->from.strides, (char *)target->data + move->to.offset * size,
                     move->to.strides);
    }
}
