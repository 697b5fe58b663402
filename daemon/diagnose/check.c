#include "diagnose/check.h"

#include "cpu/running.h"
#include "diagnose/tensors.h"
#include "diagnose/twin.h"
#include "exec/program_parts.h"

#include <math.h>

// A kernel may be this many times as far off as the jitter moves its twin. One draw can be a lucky
// one, so there are more unless a large result is far out.
enum { JITTER_FACTOR = 3, MOST_DRAWS = 4, LARGE_RESULT = 1024, FAR_OUT = 8 };
// A check that allows more than this could hardly fail.
static const double MEANINGLESS_TOLERANCE = 0.5;

typedef struct {
    const StepRun *run;
    const Model *model;
    Arena *arena;
    Error *err;
    Scaling8 scaling;
    Verdict *verdict;
    StepRun preserved; // the same step, with inputs that the kernel has not overwritten
    OpCall preserved_call;
    Twin twin;
    bool has_live_inputs;
    bool has_extreme_inputs;
} Checker;

// A product of zeros tests nothing, whatever is added afterwards; any other kernel needs one input.
static void look_at_inputs(Checker *checker) {
    const OpCall *call = checker->run->call;
    bool is_product = call->node && call->node->op->flags & (OP_FUSES_CHANNELS | OP_FUSES_COLUMNS);
    bool has_dead_factor = false;
    for (int i = 0; i < checker->run->step->input_room; i++) {
        if (tensor_present(&call->inputs[i]) && !call->inputs[i].constant) {
            Content content = tensor_content(&call->inputs[i]);
            checker->has_live_inputs |= content.live;
            checker->has_extreme_inputs |= content.extreme;
            has_dead_factor |= is_product && i < 2 && !content.live;
        }
    }
    checker->has_live_inputs &= !has_dead_factor;
}

static Status preserve_inputs(Checker *checker) {
    const StepRun *run = checker->run;
    int room = run->step->input_room;
    Tensor *inputs = arena_copy(checker->arena, run->call->inputs, (size_t)room * sizeof *inputs);
    if (!inputs) {
        return FAIL_NO_MEMORY(checker->err);
    }
    for (int i = 0; i < room; i++) {
        if (tensor_present(&inputs[i]) && inputs[i].data == run->call->outputs[0].data) {
            TRY(copy_in_arena(&inputs[i], checker->arena, &inputs[i], checker->err));
        }
    }
    checker->preserved_call = *run->call;
    checker->preserved_call.inputs = inputs;
    checker->preserved = *run;
    checker->preserved.call = &checker->preserved_call;
    return STATUS_OK;
}

static void find_precision(Checker *checker) {
    const StepRun *run = checker->run;
    Verdict *verdict = checker->verdict;
    bool has_bf16 = verdict->dtype == DTYPE_BF16 || run->call->outputs[0].dtype == DTYPE_BF16;
    bool quantises = dtype_in(verdict->dtype, TYPES_8_BITS) && !checker->twin.saw_8_bits;
    verdict->lowered = run->step->node && (has_bf16 || quantises);
    verdict->dtype = has_bf16 && !quantises ? DTYPE_BF16 : verdict->dtype;
}

// The error that is allowed on any inputs, and the jitter that may show more to be due on these.
static double base_tolerance(const Checker *checker, Jitter *jitter) {
    double root = sqrt((double)checker->twin.sum_length);
    *jitter = (Jitter){.rounding = 0x1p-23 * (4 + root)};
    if (checker->verdict->dtype == DTYPE_BF16) {
        jitter->narrowing = 0x1p-8;
        return 0x1p-7;
    }
    if (checker->verdict->lowered) {
        jitter->scaling = checker->scaling ? checker->scaling : SCALING_COMMON;
        return 0x1p-7;
    }
    return 2e-5 + 1e-6 * root;
}

// `outputs` are the kernel's, or else a shaken twin's.
static Status gap_to_twin(const Checker *checker, const Tensor *outputs, Arena *arena, Gap *gap) {
    bool of_kernel = outputs == checker->run->call->outputs;
    // The back ends may differ on what overflows: see docs/numerics.md.
    bool lenient = !of_kernel || checker->has_extreme_inputs;
    for (int i = 0; i < checker->run->step->output_room; i++) {
        Tensor actual;
        if (!tensor_present(&outputs[i])) {
            continue;
        }
        TRY(plain_and_wide(&outputs[i], arena, &actual, checker->err));
        Gap own = gap_between(&actual, &checker->twin.outputs[i], lenient);
        // A requantised result may round a near tie the other way.
        if (!of_kernel || !dtype_in(actual.dtype, TYPES_8_BITS) || own.absolute > 1) {
            *gap = gap_join(*gap, own);
        }
    }
    return STATUS_OK;
}

static Status measure_jitter(const Checker *checker, const Jitter *jitter, Gap *moved) {
    Arena *arena = arena_create();
    Twin shaken;
    Status status = arena ? twin_compute(&checker->preserved, checker->model, jitter, arena,
                                         &shaken, checker->err)
                          : FAIL_NO_MEMORY(checker->err);
    if (status == STATUS_OK) {
        status = gap_to_twin(checker, shaken.outputs, arena, moved);
    }
    arena_destroy(arena);
    return status;
}

// Gives the verdict whichever figure comes nearer to its tolerance.
static bool is_within(Gap gap, Gap moved, double base, Verdict *verdict) {
    double worst = base + JITTER_FACTOR * moved.worst;
    double overall = base + JITTER_FACTOR * moved.overall;
    bool by_worst = gap.worst / worst >= gap.overall / overall;
    verdict->error = by_worst ? gap.worst : gap.overall;
    verdict->tolerance = by_worst ? worst : overall;
    verdict->overall = gap.overall;
    return verdict->error <= verdict->tolerance;
}

static const char *why_untested(const Checker *checker, Gap moved) {
    bool has_live_result = false;
    for (int i = 0; !has_live_result && i < checker->run->step->output_room; i++) {
        const Tensor *output = &checker->twin.outputs[i];
        has_live_result = tensor_present(output) && tensor_content(output).live;
    }
    if (!checker->has_live_inputs) {
        return "it saw only zeros or non-finite values";
    }
    if (!has_live_result) {
        return "its result is only zeros or non-finite values";
    }
    return JITTER_FACTOR * moved.overall > MEANINGLESS_TOLERANCE
               ? "on these inputs, rounding alone decides its result"
               : NULL;
}

static Status judge(Checker *checker) {
    const Tensor *outputs = checker->run->call->outputs;
    Verdict *verdict = checker->verdict;
    Jitter jitter;
    Gap gap = {0};
    Gap moved = {0};
    find_precision(checker);
    double base = base_tolerance(checker, &jitter);
    TRY(gap_to_twin(checker, outputs, checker->arena, &gap));
    while (!is_within(gap, moved, base, verdict)) {
        bool is_plain = jitter.seed > 0 && tensor_count(outputs) >= LARGE_RESULT &&
                        verdict->error > FAR_OUT * verdict->tolerance;
        if (is_plain || jitter.seed++ == MOST_DRAWS) {
            verdict->outcome = OUTCOME_WRONG;
            return STATUS_OK;
        }
        TRY(measure_jitter(checker, &jitter, &moved));
    }
    verdict->why_untested = why_untested(checker, moved);
    verdict->outcome = verdict->why_untested ? OUTCOME_UNTESTED : OUTCOME_PASSED;
    return STATUS_OK;
}

static Status check(Checker *checker) {
    look_at_inputs(checker);
    TRY(preserve_inputs(checker));
    Twin twin;
    Status status = twin_compute(&checker->preserved, checker->model, NULL, checker->arena, &twin,
                                 checker->err);
    checker->twin = twin;
    if (status == STATUS_RESOURCE_EXHAUSTED) {
        return status;
    }
    TRY(step_run_kernel(checker->run));
    if (status != STATUS_OK) {
        checker->verdict->outcome = OUTCOME_UNTESTED;
        checker->verdict->why_untested = "its native twin refused these inputs";
        return STATUS_OK;
    }
    TRY(judge(checker));
    return twin_replace_outputs(&checker->twin, checker->run, checker->arena, checker->err);
}

Status check_step(const StepRun *run, const Program *program, Verdict *verdict) {
    DType computed = run->step->kernel.dtype;
    *verdict = (Verdict){.dtype = computed ? computed : run->call->inputs[0].dtype};
    Checker checker = {run,
                       program->model,
                       arena_create(),
                       run->call->err,
                       policy_scaling(program->policy),
                       .verdict = verdict};
    Running running = {.model = program->name, .model_digest = program->model->content_digest};
    running_enter(&running);
    Status status = checker.arena ? check(&checker) : FAIL_NO_MEMORY(checker.err);
    running_leave(&running);
    arena_destroy(checker.arena);
    return status;
}
