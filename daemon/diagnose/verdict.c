#include "diagnose/verdict.h"

#include <stdio.h>
#include <string.h>

InputShapes input_shapes(const Tensor *inputs, int count) {
    InputShapes shapes = {0};
    for (int i = 0; inputs && i < count && shapes.count < (int)COUNT_OF(shapes.tensors); i++) {
        if (tensor_present(&inputs[i])) {
            shapes.tensors[shapes.count++] = inputs[i];
        }
    }
    return shapes;
}

InputShapesText input_shapes_text(const InputShapes *shapes) {
    InputShapesText result = {""};
    for (int i = 0; i < shapes->count; i++) {
        const Tensor *tensor = &shapes->tensors[i];
        size_t used = strlen(result.text);
        snprintf(result.text + used, sizeof result.text - used, "%s%s%s", i ? ", " : "",
                 dtype_name(tensor->dtype), shape_text(&tensor->shape).text);
    }
    return result;
}
