// NonMaxSuppression. Its loops are here and not in native/, whose fused multiply-adds would move an
// overlap that lies exactly on the threshold.
#include "base/checked.h"
#include "cpu/parallel.h"
#include "native/vectorised.h"
#include "ops/support.h"
#include "tensor/half.h"

enum { INPUT_BOXES, INPUT_SCORES, INPUT_MOST, INPUT_OVERLAP, INPUT_LEAST_SCORE };
enum { LOW_A, LOW_B, HIGH_A, HIGH_B, AREA, BOX_FIELDS };
enum { BOXES_A_ROUND = 64 };

typedef struct {
    const float *boxes;
    const float *scores;
    int64_t box_count; // below 2^32, as the boxes fit in one tensor
    int64_t classes;
    int64_t most;
    bool centred;
    float overlap;
    bool has_least_score;
    float least_score;

    uint64_t *heaps;   // [threads, box_count]
    float *kept_boxes; // [threads, BOX_FIELDS, most]
    uint32_t *kept;    // [batches * classes, most]
    int64_t *counts;   // [batches * classes]
} Selection;

// Orders by score, NaN last, and then by the lower index.
static uint64_t rank_of(float score, int64_t index) {
    uint32_t bits = f32_bits(score + 0.0F);
    uint32_t order = bits >> 31 ? ~bits : bits | 1U << 31;
    return (uint64_t)(isnan(score) ? 0 : order) << 32 | ~(uint32_t)index;
}

static void sift_down(uint64_t *heap, int64_t count, int64_t at) {
    uint64_t moving = heap[at];
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (heap[child] < moving) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

// A heap, because only the best few of many candidates are usually looked at.
static int64_t heap_candidates(const Selection *job, const float *scores, uint64_t *heap) {
    int64_t count = 0;
    for (int64_t i = 0; i < job->box_count; i++) {
        if (!job->has_least_score || scores[i] > job->least_score) {
            heap[count++] = rank_of(scores[i], i);
        }
    }
    for (int64_t at = count / 2 - 1; at >= 0; at--) {
        sift_down(heap, count, at);
    }
    return count;
}

static void read_box(const Selection *job, const float *given, float box[BOX_FIELDS]) {
    for (int axis = 0; axis < 2; axis++) {
        float first = given[axis];
        float second = given[2 + axis];
        box[LOW_A + axis] = job->centred ? first - second / 2 : LESSER_OF(first, second);
        box[HIGH_A + axis] = job->centred ? first + second / 2 : GREATER_OF(first, second);
    }
    box[AREA] = (box[HIGH_A] - box[LOW_A]) * (box[HIGH_B] - box[LOW_B]);
}

INLINED float shared_length(const float *box, const float *other, int64_t stride, int axis) {
    float length = LESSER_OF(box[HIGH_A + axis], other[(HIGH_A + axis) * stride]) -
                   GREATER_OF(box[LOW_A + axis], other[(LOW_A + axis) * stride]);
    return (length + fabsf(length)) / 2; // never negative, and with no branch
}

static bool is_suppressed(const Selection *job, const float *box, const float *kept,
                          int64_t count) {
    int hits = 0;
    for (int64_t first = 0; first < count && !hits; first += BOXES_A_ROUND) {
        int64_t end = min_i64(first + BOXES_A_ROUND, count);
#pragma omp simd reduction(| : hits)
        for (int64_t i = first; i < end; i++) {
            float shared = shared_length(box, kept + i, job->most, 0) *
                           shared_length(box, kept + i, job->most, 1);
            hits |= shared / (box[AREA] + kept[AREA * job->most + i] - shared) > job->overlap;
        }
    }
    return hits;
}

static void select_boxes(void *context, int64_t begin, int64_t end, int thread) {
    const Selection *job = context;
    uint64_t *heap = job->heaps + thread * job->box_count;
    float *kept_boxes = job->kept_boxes + thread * job->most * BOX_FIELDS;
    for (int64_t item = begin; item < end; item++) {
        const float *boxes = job->boxes + item / job->classes * job->box_count * 4;
        int64_t waiting = heap_candidates(job, job->scores + item * job->box_count, heap);
        int64_t count = 0;
        while (waiting > 0 && count < job->most) {
            uint32_t index = ~(uint32_t)heap[0];
            heap[0] = heap[--waiting];
            sift_down(heap, waiting, 0);
            float box[BOX_FIELDS];
            read_box(job, boxes + (int64_t)index * 4, box);
            if (is_suppressed(job, box, kept_boxes, count)) {
                continue;
            }
            for (int field = 0; field < BOX_FIELDS; field++) {
                kept_boxes[field * job->most + count] = box[field];
            }
            job->kept[item * job->most + count++] = index;
        }
        job->counts[item] = count;
    }
}

// Leaves `value` as it is if the input is absent or empty.
static Status read_scalar(OpCall *call, int input, DTypeSet types, double *value) {
    const Tensor *tensor = &call->inputs[input];
    TRY(op_check_type(call, input, types));
    int64_t count = tensor_present(tensor) ? tensor_count(tensor) : 0;
    if (count > 1) {
        return OP_INVALID(call, "input %d has shape %s; expected one value", input,
                          shape_text(&tensor->shape).text);
    }
    *value = count ? tensor_real(tensor, 0) : *value;
    return STATUS_OK;
}

static Status read_selection(OpCall *call, Selection *job) {
    const Tensor *scores = &call->inputs[INPUT_SCORES];
    const Tensor *least = &call->inputs[INPUT_LEAST_SCORE];
    double most = 0;
    double overlap = 0;
    double least_score = 0;
    TRY(op_check_same_type(call, INPUT_BOXES, INPUT_SCORES));
    TRY(op_check_rank(call, INPUT_SCORES, 3, 3));
    TRY(op_check_shape(call, INPUT_BOXES, &SHAPE(scores->shape.dims[0], scores->shape.dims[2], 4)));
    TRY(read_scalar(call, INPUT_MOST, TYPES_INTEGER, &most));
    TRY(read_scalar(call, INPUT_OVERLAP, TYPES_FLOAT, &overlap));
    TRY(read_scalar(call, INPUT_LEAST_SCORE, TYPES_FLOAT, &least_score));
    if (!(overlap >= 0 && overlap <= 1)) {
        return OP_INVALID(call, "iou_threshold is %g; expected 0 to 1", overlap);
    }
    int64_t format = attribute_int(call->node, "center_point_box", 0);
    if (format != 0 && format != 1) {
        return OP_INVALID(call, "center_point_box is %" PRId64 "; expected 0 or 1", format);
    }
    *job = (Selection){
        .boxes = call->inputs[INPUT_BOXES].data,
        .scores = scores->data,
        .box_count = scores->shape.dims[2],
        .classes = scores->shape.dims[1],
        .most = (int64_t)fmin(fmax(most, 0), (double)scores->shape.dims[2]),
        .centred = format == 1,
        .overlap = (float)overlap,
        .has_least_score = tensor_present(least) && tensor_count(least) > 0,
        .least_score = (float)least_score,
    };
    return STATUS_OK;
}

static Status write_selection(OpCall *call, const Selection *job, int64_t items) {
    int64_t total = 0;
    for (int64_t item = 0; item < items; item++) {
        total += job->counts[item];
    }
    TRY(tensor_allocate(&call->outputs[0], DTYPE_S64, &SHAPE(total, 3), call->err));
    int64_t *row = call->outputs[0].data;
    for (int64_t item = 0; item < items; item++) {
        for (int64_t i = 0; i < job->counts[item]; i++, row += 3) {
            row[0] = item / job->classes;
            row[1] = item % job->classes;
            row[2] = job->kept[item * job->most + i];
        }
    }
    return STATUS_OK;
}

static Status run_suppression(OpCall *call) {
    Selection job;
    TRY(read_selection(call, &job));
    int64_t items = job.most ? shape_product(&call->inputs[INPUT_SCORES].shape, 0, 2) : 0;
    if (items > 0) {
        int64_t threads = parallel_width();
        TRY(OP_ALLOCATE(call, job.heaps, threads * job.box_count));
        TRY(OP_ALLOCATE(call, job.kept_boxes, threads * job.most * BOX_FIELDS));
        TRY(OP_ALLOCATE(call, job.kept, items * job.most));
        TRY(OP_ALLOCATE(call, job.counts, items));
        parallel_for(items, parallel_grain(4 * job.box_count), select_boxes, &job);
    }
    return write_selection(call, &job, items);
}

static const Op suppression_ops[] = {
    {.name = "NonMaxSuppression",
     .since = 10,
     .min_inputs = 2,
     .max_inputs = 5,
     .types = TYPES_F32,
     .attributes = "center_point_box:i",
     .run_dynamic = run_suppression},
};
REGISTER_OPS(suppression_ops);
