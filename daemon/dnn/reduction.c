#include "dnn/reduction.h"

#include "dnn/builder.h"

Status dnn_reduction(DnnBuild *build, DnnReduction reduction, const Tensor *input,
                     const Tensor *totals) {
    static const dnnl_alg_kind_t algorithms[] = {
        [DNN_REDUCE_SUM] = dnnl_reduction_sum,
        [DNN_REDUCE_MEAN] = dnnl_reduction_mean,
        [DNN_REDUCE_PRODUCT] = dnnl_reduction_mul,
    };
    Walk walk = walk_over(input, totals, 1);
    int last = walk.shape.rank - 1;
    int64_t length = walk.shape.dims[last];
    if (last > 1 || walk.strides[0][last] != 0 || length == 1 || length > DNN_LONGEST_SUM) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    dnnl_primitive_attr_t attr = NULL;
    dnnl_memory_desc_t source = NULL;
    dnnl_memory_desc_t target = NULL;
    TRY(dnn_attr(build, NULL, NULL, &attr));
    TRY(dnn_describe_plain(build, &SHAPE(1, tensor_count(totals), length), &source));
    TRY(dnn_describe_plain(build, &SHAPE(1, tensor_count(totals), 1), &target));
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made = dnnl_reduction_primitive_desc_create(
        &pd, dnn_engine(), algorithms[reduction], source, target, 0, 0, attr);
    return dnn_add_unary_stage(build, made, pd);
}

Status dnn_softmax(DnnBuild *build, const Tensor *input, Lines lines) {
    if (lines.length > DNN_LONGEST_SUM) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    Shape shape = SHAPE(lines.outer, lines.length, lines.inner);
    shape.rank -= lines.inner == 1;
    dnnl_primitive_attr_t attr = NULL;
    dnnl_memory_desc_t data = NULL;
    TRY(dnn_attr(build, NULL, NULL, &attr));
    TRY(dnn_describe_like(build, input, &shape, &data));
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made = dnnl_softmax_forward_primitive_desc_create(
        &pd, dnn_engine(), dnnl_forward_inference, dnnl_softmax_accurate, data, data, 1, attr);
    return dnn_add_unary_stage(build, made, pd);
}
