#include "dnn/concat.h"

#include "dnn/stages.h"

enum { MAX_SOURCES = MAX_BINDINGS - 1 };

Status dnn_concat(DnnBuild *build, const Tensor *inputs, int count, int axis,
                  const Tensor *output) {
    if (count > MAX_SOURCES) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    const_dnnl_memory_desc_t sources[MAX_SOURCES];
    int input_of[MAX_SOURCES];
    int used = 0;
    dnnl_memory_desc_t desc = NULL;
    for (int i = 0; i < count; i++) {
        if (tensor_count(&inputs[i]) > 0) {
            TRY(dnn_describe(build, &inputs[i], &desc));
            sources[used] = desc;
            input_of[used++] = i;
        }
    }
    dnnl_primitive_attr_t attr = NULL;
    TRY(dnn_attr(build, NULL, NULL, &attr));
    TRY(dnn_describe(build, output, &desc));
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made =
        dnnl_concat_primitive_desc_create(&pd, dnn_engine(), desc, used, axis, sources, attr);
    TRY(dnn_add_stage(build, made, pd));
    for (int i = 0; i < used; i++) {
        dnn_bind(build, DNNL_ARG_MULTIPLE_SRC + i, dnn_input(input_of[i]));
    }
    dnn_bind(build, DNNL_ARG_DST, dnn_output(0));
    return STATUS_OK;
}
