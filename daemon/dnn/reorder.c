#include "dnn/reorder.h"

#include "dnn/builder.h"

Status dnn_reorder(DnnBuild *build, const Tensor *from, const Tensor *to) {
    dnnl_memory_desc_t from_desc = NULL;
    dnnl_memory_desc_t to_desc = NULL;
    TRY(dnn_describe(build, from, &from_desc));
    TRY(dnn_describe(build, to, &to_desc));
    return dnn_add_reorder(build, from_desc, dnn_input(0), to_desc, dnn_output(0));
}
