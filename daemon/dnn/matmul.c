#include "dnn/matmul.h"

#include "base/checked.h"
#include "dnn/builder.h"

enum { A, B, MOST_INPUTS = 3 + MAX_POST_OPS };

// The product as oneDNN gets it.
typedef struct {
    Shape result;
    Factor a;
    Factor b;
    Epilogue epilogue;
    const Tensor *inputs; // for their types; known weights are packed in A's
    const Tensor *output;
    Tensor operands[MOST_INPUTS]; // of the post-ops, at the result's rank
} Problem;

// Makes the batch part of the rows, so that one packing of B serves every batch size. False if A or
// an operand of the epilogue would then not have one stride between its rows.
static bool flatten(const Product *product, Problem *problem) {
    int last = product->shape.rank - 1;
    int64_t m = shape_product(&product->shape, 0, last);
    Grid rows = grid_of_axes(&product->shape, product->a.strides, 0, last);
    Problem flat = *problem;
    flat.result = SHAPE(m, product->n);
    flat.a = (Factor){SHAPE(m, product->k), {rows.strides[0], product->a.strides[last]}};
    flat.b = (Factor){SHAPE(product->k, product->n),
                      {product->b.strides[last - 1], product->b.strides[last]}};
    bool possible = rows.rank < 2;
    for (int i = 0; i < MOST_INPUTS; i++) {
        Shape *shape = &flat.operands[i].shape;
        if (tensor_present(&flat.operands[i])) {
            *shape = SHAPE(shape_product(shape, 0, last), shape->dims[last]);
            possible = possible && (shape->dims[0] == 1 || shape->dims[0] == m);
        }
    }
    if (possible) {
        *problem = flat;
    }
    return possible;
}

// oneDNN recognises a layout by all its strides, so an axis of size 1 gets the one it would have
// if it lay just outside the next axis.
static Status describe_factor(DnnBuild *build, const Factor *factor, DType dtype,
                              dnnl_memory_desc_t *desc) {
    const Shape *shape = &factor->shape;
    int last = shape->rank - 1;
    int64_t strides[MAX_RANK] = {0};
    int64_t extent = 1;
    for (int axis = last; axis >= 0; axis--) {
        strides[axis] = shape->dims[axis] == 1 ? extent : factor->strides[axis];
        extent = max_i64(extent, strides[axis] * shape->dims[axis]);
    }
    return dnn_describe_strided(build, dtype, shape, strides, desc);
}

static bool is_uniform(const float *values, int64_t count) {
    bool uniform = true;
    for (int64_t i = 1; values && uniform && i < count; i++) {
        uniform = values[i] == values[0];
    }
    return uniform;
}

// With no packed weights to fold it into, a scale must be one number, which a post-op applies.
static bool scale_by_post_op(Epilogue *epilogue, int64_t columns) {
    if (!epilogue->scale) {
        return true;
    }
    bool uniform = is_uniform(epilogue->scale, columns) && is_uniform(epilogue->shift, columns);
    Activation linear = {ACTIVATION_LINEAR, epilogue->scale[0],
                         epilogue->shift ? epilogue->shift[0] : 0};
    epilogue->scale = epilogue->shift = NULL;
    return uniform && epilogue_prepend(epilogue, (PostOp){POST_ACTIVATION, .activation = linear});
}

typedef struct {
    const Problem *problem;
    const float *weights;
} Scaling;

static void scale_weights(void *context, void *values) {
    const Scaling *job = context;
    const Factor *b = &job->problem->b;
    for (int64_t k = 0; k < b->shape.dims[0]; k++) {
        for (int64_t j = 0; j < b->shape.dims[1]; j++) {
            int64_t at = k * b->strides[0] + j * b->strides[1];
            ((float *)values)[at] = job->weights[at] * job->problem->epilogue.scale[j];
        }
    }
}

static Status bind_known_weights(DnnBuild *build, const Problem *problem, const float *data,
                                 const_dnnl_memory_desc_t desc) {
    Scaling scaling = {problem, data};
    DnnWeights weights = {.source = data, .desc = desc};
    if (problem->epilogue.scale) {
        weights.transform = scale_weights;
        weights.context = &scaling;
        weights.recipe = weight_recipe(0, problem->epilogue.scale,
                                       (size_t)problem->b.shape.dims[1] * sizeof(float));
    }
    return dnn_bind_weights(build, DNNL_ARG_WEIGHTS, &weights);
}

// `known_b` is B's data if it is to be packed, and `packing` the layout to ask for.
static Status add_product(DnnBuild *build, const Problem *problem, const float *known_b,
                          dnnl_format_tag_t packing) {
    const Shape *shape = &problem->result;
    dnnl_memory_desc_t a = NULL;
    dnnl_memory_desc_t b = NULL;
    dnnl_memory_desc_t packed_b = NULL;
    dnnl_memory_desc_t bias = NULL;
    dnnl_memory_desc_t result = NULL;
    dnnl_primitive_attr_t attr = NULL;
    TRY(describe_factor(build, &problem->a, problem->inputs[A].dtype, &a));
    TRY(describe_factor(build, &problem->b, problem->inputs[B].dtype, &b));
    TRY(dnn_describe_like(build, problem->output, shape, &result));
    TRY(dnn_attr(build, &problem->epilogue, problem->operands, &attr));
    if (known_b) {
        TRY(packing == dnnl_format_tag_any
                ? dnn_describe_strided(build, problem->inputs[A].dtype, &problem->b.shape, NULL,
                                       &packed_b)
                : dnn_describe_tagged(build, &problem->b.shape, packing, &packed_b));
    }
    if (problem->epilogue.shift) {
        Shape row = shape_with_rank(&SHAPE(shape->dims[shape->rank - 1]), shape->rank);
        TRY(dnn_describe(build, &(Tensor){.dtype = DTYPE_F32, .shape = row}, &bias));
    }
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made = dnnl_matmul_primitive_desc_create(
        &pd, dnn_engine(), a, known_b ? packed_b : b, bias, result, attr);
    TRY(dnn_add_stage(build, made, pd));
    dnn_bind(build, DNNL_ARG_SRC, dnn_input(A));
    dnn_bind(build, DNNL_ARG_DST, dnn_output(0));
    if (bias) {
        dnn_bind(build, DNNL_ARG_BIAS, dnn_fixed(problem->epilogue.shift));
    }
    dnn_bind_post_ops(build, &problem->epilogue);
    if (known_b) {
        return bind_known_weights(build, problem, known_b, b);
    }
    dnn_bind(build, DNNL_ARG_WEIGHTS, dnn_input(B));
    return STATUS_OK;
}

// Each matrix must have adjacent elements along its rows or its columns.
static bool has_unit_stride(const Factor *factor) {
    Matrix matrix = factor_matrix(factor, NULL);
    return matrix.row_stride == 1 || matrix.column_stride <= 1;
}

Status dnn_matmul(DnnBuild *build, const Product *product, const Tensor *inputs,
                  const Tensor *output, const Epilogue *epilogue) {
    Problem problem = {product->shape, product->a, product->b, *epilogue, inputs, .output = output};
    for (int i = 0; i < epilogue->post_op_count; i++) {
        if (epilogue->post_ops[i].kind != POST_ACTIVATION) {
            int input = epilogue->post_ops[i].input;
            problem.operands[input] = (Tensor){
                .dtype = inputs[input].dtype,
                .shape = shape_with_rank(&inputs[input].shape, product->shape.rank),
            };
        }
    }
    bool packs = product_shares_b(product) && inputs[B].data;
    bool flat = product_shares_b(product) && flatten(product, &problem);
    bool suits = (packs ? flat : scale_by_post_op(&problem.epilogue, product->n)) &&
                 has_unit_stride(&problem.a) && has_unit_stride(&problem.b);
    if (!suits) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    dnn_sum_in_place(build, &problem.epilogue, inputs, output);
    // For AVX2 oneDNN picks panels of 64 columns, four times what its tiles read at once. Panels
    // of 16 stay in the first-level cache, and measure 13% to 25% faster.
    if (packs && inputs[A].dtype == DTYPE_F32 && !dnn_has_isa(dnnl_cpu_isa_avx512_core)) {
        DnnBuild narrow = *build;
        TRY(add_product(&narrow, &problem, inputs[B].data, dnnl_BA16a16b));
        if (!narrow.declined) {
            *build = narrow;
            return STATUS_OK;
        }
    }
    return add_product(build, &problem, packs ? inputs[B].data : NULL, dnnl_format_tag_any);
}
