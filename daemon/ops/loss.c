// NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which takes a log-softmax first.
#include "native/convert.h"
#include "ops/support.h"

#include <math.h>

enum { SCORES, LABELS, WEIGHTS };
enum { REDUCE_MEAN, REDUCE_SUM, REDUCE_NONE };

typedef struct {
    int reduction;
    int64_t classes;
    int64_t inner; // the stride between one sample's scores
} Loss;

static Status infer_loss(OpCall *call) {
    Loss *params = call->params;
    const Tensor *scores = &call->inputs[SCORES];
    TRY(op_check_rank(call, SCORES, 2, MAX_RANK));
    TRY(op_choice(call, "reduction", (const char *const[]){"mean", "sum", "none", NULL},
                  &params->reduction));
    params->classes = scores->shape.dims[1];
    params->inner = shape_product(&scores->shape, 2, scores->shape.rank);
    Shape samples = {.rank = scores->shape.rank - 1};
    for (int axis = 0; axis < samples.rank; axis++) {
        samples.dims[axis] = scores->shape.dims[axis + (axis > 0)];
    }
    TRY(op_check_type(call, LABELS, TYPES_INDEX));
    TRY(op_check_shape(call, LABELS, &samples));
    TRY(op_check_type(call, WEIGHTS, DTYPE_BIT(scores->dtype)));
    TRY(op_check_shape(call, WEIGHTS, &SHAPE(params->classes)));
    op_set_output(call, 0, scores->dtype,
                  params->reduction == REDUCE_NONE ? &samples : &(Shape){0});
    if (op_wants_output(call, 1)) {
        op_set_output(call, 1, scores->dtype, &scores->shape);
    }
    return STATUS_OK;
}

// A score's log-probability is (score - largest) - log_sum. Zeros leave it as it is.
typedef struct {
    double largest;
    double log_sum;
} Normaliser;

static double log_probability(const OpCall *call, Normaliser normaliser, int64_t at) {
    return tensor_real(&call->inputs[SCORES], at) - normaliser.largest - normaliser.log_sum;
}

// For the sample whose scores start at `first`. Writes log_prob too, if the node has it.
static Normaliser log_softmax(OpCall *call, int64_t first) {
    const Loss *params = call->params;
    const Tensor *scores = &call->inputs[SCORES];
    int64_t end = first + params->classes * params->inner;
    double largest = -INFINITY;
    double rest = 0; // the sum less the peak's 1, which would swamp it
    bool peak_seen = false;
    for (int64_t at = first; at < end; at += params->inner) {
        largest = fmax(largest, tensor_real(scores, at));
    }
    for (int64_t at = first; at < end; at += params->inner) {
        double gap = tensor_real(scores, at) - largest;
        bool is_peak = gap == 0 && !peak_seen;
        peak_seen |= is_peak;
        rest += is_peak ? 0 : exp(gap);
    }
    Normaliser normaliser = {largest, log1p(rest)};
    for (int64_t at = first; op_wants_output(call, 1) && at < end; at += params->inner) {
        store_real(scores->dtype, call->outputs[1].data, at, log_probability(call, normaliser, at));
    }
    return normaliser;
}

static Status run_loss(OpCall *call, bool normalises) {
    const Loss *params = call->params;
    const Tensor *weights = &call->inputs[WEIGHTS];
    const Tensor *output = &call->outputs[0];
    const Attribute *ignored = node_attribute(call->node, "ignore_index");
    double total = 0;
    double total_weight = 0;
    for (int64_t sample = 0; sample < tensor_count(&call->inputs[LABELS]); sample++) {
        int64_t first =
            sample / params->inner * params->classes * params->inner + sample % params->inner;
        Normaliser normaliser = normalises ? log_softmax(call, first) : (Normaliser){0};
        int64_t label = tensor_int(&call->inputs[LABELS], sample);
        double loss = 0;
        if (!ignored || label != ignored->ints[0]) {
            if (label < 0 || label >= params->classes) {
                return OP_INVALID(call,
                                  "label %" PRId64 " at position %" PRId64
                                  " is out of range for %" PRId64 " classes",
                                  label, sample, params->classes);
            }
            double weight = tensor_present(weights) ? tensor_real(weights, label) : 1;
            loss = -log_probability(call, normaliser, first + label * params->inner) * weight;
            total += loss;
            total_weight += weight;
        }
        if (params->reduction == REDUCE_NONE && output->data) {
            store_real(output->dtype, output->data, sample, loss);
        }
    }
    if (params->reduction != REDUCE_NONE && output->data) {
        store_real(output->dtype, output->data, 0,
                   params->reduction == REDUCE_MEAN ? total / total_weight : total);
    }
    return STATUS_OK;
}

static Status run_likelihood(OpCall *call) {
    return run_loss(call, false);
}

static Status run_cross_entropy(OpCall *call) {
    return run_loss(call, true);
}

#define LOSS_OP(op_name)                                                                    \
    .name = (op_name), .since = 12, .min_inputs = 2, .max_inputs = 3, .types = TYPES_FLOAT, \
    .attributes = "ignore_index:i reduction:s", .params_size = sizeof(Loss), .infer = infer_loss

static const Op LOSS_OPS[] = {
    {LOSS_OP("NegativeLogLikelihoodLoss"), .run = run_likelihood},
    {LOSS_OP("SoftmaxCrossEntropyLoss"), .max_outputs = 2, .run = run_cross_entropy},
};
REGISTER_OPS(LOSS_OPS);
