#include "policy/op_names.h"

#include "base/spelling.h"
#include "base/status.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

// Every op of every standard domain and opset, and Reorder; sorted without regard to case.
// clang-format off
static const char *const OP_NAMES[] = {
    "Abs", "Acos", "Acosh", "Adagrad", "Adam", "Add", "AffineGrid", "And", "ArgMax", "ArgMin",
    "ArrayFeatureExtractor", "Asin", "Asinh", "Atan", "Atanh", "Attention", "AveragePool",
    "BatchNormalization", "Bernoulli", "Binarizer", "BitCast", "BitShift", "BitwiseAnd",
    "BitwiseNot", "BitwiseOr", "BitwiseXor", "BlackmanWindow", "Cast", "CastLike", "CastMap",
    "CategoryMapper", "CausalConvWithState", "Ceil", "Celu", "CenterCropPad", "Clip", "Col2Im",
    "Compress", "Concat", "ConcatFromSequence", "Constant", "ConstantOfShape", "Conv",
    "ConvInteger", "ConvTranspose", "Cos", "Cosh", "CumProd", "CumSum", "DeformConv",
    "DepthToSpace", "DequantizeLinear", "DequantizePacked", "Det", "DFT", "DictVectorizer", "Div",
    "Dropout", "DynamicQuantizeLinear", "Einsum", "Elu", "Equal", "Erf", "Exp", "Expand", "Expm1",
    "EyeLike", "FeatureVectorizer", "Flatten", "FlexAttention", "Floor", "Gather", "GatherElements",
    "GatherND", "GeGLU", "Gelu", "Gemm", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool",
    "Gradient", "Greater", "GreaterOrEqual", "GridSample", "GroupedMatMul", "GroupNormalization",
    "GRU", "HammingWindow", "HannWindow", "Hardmax", "HardSigmoid", "HardSwish", "Identity", "If",
    "ImageDecoder", "Imputer", "InstanceNormalization", "IsInf", "IsNaN", "LabelEncoder",
    "LayerNormalization", "LeakyRelu", "Less", "LessOrEqual", "LinearAttention", "LinearClassifier",
    "LinearRegressor", "Log", "Log1p", "LogCumSumExp", "LogSoftmax", "Loop", "LpNormalization",
    "LpPool", "LRN", "LSTM", "MatMul", "MatMulInteger", "Max", "MaxPool", "MaxRoiPool", "MaxUnpool",
    "Mean", "MeanVarianceNormalization", "MelWeightMatrix", "Min", "Mish", "Mod", "Momentum", "Mul",
    "Multinomial", "Neg", "NegativeLogLikelihoodLoss", "NonMaxSuppression", "NonZero", "Normalizer",
    "Not", "OneHot", "OneHotEncoder", "Optional", "OptionalGetElement", "OptionalHasElement", "Or",
    "Pack", "Pad", "Pow", "PRelu", "QLinearConv", "QLinearMatMul", "QuantizeLinear", "RandomNormal",
    "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Range", "Reciprocal", "ReduceL1",
    "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin",
    "ReduceProd", "ReduceSum", "ReduceSumSquare", "RegexFullMatch", "Relu", "Reorder", "Reshape",
    "Resize", "ReverseSequence", "RMSNormalization", "RNN", "RoiAlign", "RotaryEmbedding", "Round",
    "Scaler", "Scan", "Scatter", "ScatterElements", "ScatterND", "Selu", "SequenceAt",
    "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength",
    "SequenceMap", "Shape", "Shrink", "Sigmoid", "Sign", "Sin", "Sinh", "Size", "Slice", "Softmax",
    "SoftmaxCrossEntropyLoss", "Softplus", "Softsign", "SpaceToDepth", "Split", "SplitToSequence",
    "Sqrt", "Squeeze", "STFT", "StringConcat", "StringNormalizer", "StringSplit", "Sub", "Sum",
    "SVMClassifier", "SVMRegressor", "SwiGLU", "Swish", "Tan", "Tanh", "TensorScatter",
    "TfIdfVectorizer", "ThresholdedRelu", "Tile", "TopK", "Transpose", "TreeEnsemble",
    "TreeEnsembleClassifier", "TreeEnsembleRegressor", "Trilu", "Unique", "Unpack", "Unsqueeze",
    "Upsample", "Where", "Xor", "ZipMap",
};
// clang-format on

_Static_assert(COUNT_OF(OP_NAMES) <= sizeof(OpSet) * 8, "OP_SET_WORDS is too small");

static int compare_to_name(const void *key, const void *row) {
    return strcasecmp(key, *(const char *const *)row);
}

// Its place in OP_NAMES, or -1.
static int op_index(const char *name) {
    const char *const *row = (const char *const *)bsearch(
        name, (const void *)OP_NAMES, COUNT_OF(OP_NAMES), sizeof *OP_NAMES, compare_to_name);
    return row ? (int)(row - OP_NAMES) : -1;
}

static bool add_onnx_op(OpSet *set, const char *name) {
    int index = op_index(name);
    if (index >= 0) {
        set->words[index / 64] |= (uint64_t)1 << (index % 64);
    }
    return index >= 0;
}

bool op_set_add(OpSet *set, const char *name) {
    if (add_onnx_op(set, name)) {
        return true;
    }
    for (size_t i = 0; i < PADDLE_NAME_COUNT; i++) {
        const PaddleName *row = &PADDLE_NAMES[i];
        if (strcasecmp(row->name, name) == 0) {
            for (int k = 0; k < MAX_OPS_PER_NAME && row->ops[k]; k++) {
                add_onnx_op(set, row->ops[k]);
            }
            return true;
        }
    }
    return false;
}

bool op_set_has(const OpSet *set, const char *op_type) {
    int index = op_index(op_type);
    return index >= 0 && (set->words[index / 64] >> (index % 64) & 1);
}

bool op_name_is_known(const char *name) {
    OpSet ignored = {0};
    return op_set_add(&ignored, name);
}

bool op_name_is_gradient(const char *name) {
    const char *suffix = strrchr(name, '_');
    return suffix && suffix != name && strcasecmp(suffix, "_grad") == 0;
}

const char *op_name_nearest(const char *name) {
    Spelling spelling = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(OP_NAMES); i++) {
        spelling_offer(&spelling, OP_NAMES[i]);
    }
    for (size_t i = 0; i < PADDLE_NAME_COUNT; i++) {
        spelling_offer(&spelling, PADDLE_NAMES[i].name);
    }
    return spelling.nearest;
}
