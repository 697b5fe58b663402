#include "dnn/stages.h"

#include "base/checked.h"
#include "base/name_map.h"
#include "cpu/running.h"

#include <pthread.h>
#include <string.h>

// Implementation names outlive their primitives, because traces do. oneDNN has a few hundred.
static const char *lasting_name(const char *name) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static NameMap places;
    static const char **names;
    const char *result = NULL;
    pthread_mutex_lock(&lock);
    places.arena = places.arena ? places.arena : arena_create();
    const int *place = name_map_find(&places, name);
    if (place && names) {
        result = names[*place];
    } else if (places.arena) {
        const char *copy = arena_strdup(places.arena, name);
        const char **grown =
            (const char **)arena_grow(places.arena, (void *)names, places.count, sizeof *names);
        if (copy && grown) {
            names = grown;
            names[places.count] = copy;
            result = name_map_put(&places, copy, (int)places.count) ? copy : NULL;
        }
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static void destroy_primitive(void *primitive) {
    dnnl_primitive_destroy(primitive);
}

static const char *impl_of(const_dnnl_primitive_desc_t pd) {
    const char *impl = "";
    dnnl_primitive_desc_query(pd, dnnl_query_impl_info_str, 0, (void *)&impl);
    return impl;
}

static dnnl_primitive_kind_t kind_of(const_dnnl_primitive_desc_t pd) {
    dnnl_primitive_kind_t kind = dnnl_undefined_primitive;
    dnnl_primitive_desc_query(pd, dnnl_query_primitive_kind, 0, &kind);
    return kind;
}

// oneDNN silently picks its reference loops, which are hundreds of times slower than ours. Its
// recurrent primitives are called "ref" too, but are fast.
static bool is_slow_reference(const_dnnl_primitive_desc_t pd) {
    const char *impl = impl_of(pd);
    return kind_of(pd) != dnnl_rnn && (strncmp(impl, "ref", 3) == 0 || strstr(impl, "+ref"));
}

// Moves `pd` on to the first implementation that may be used.
static Decline find_usable_impl(DnnBuild *build, dnnl_primitive_desc_t pd) {
    const ImplFilter *impls = &build->impls;
    Decline why = DECLINE_UNSUPPORTED;
    do {
        if (is_slow_reference(pd) ||
            (build->inexact_impl && strstr(impl_of(pd), build->inexact_impl))) {
            continue;
        }
        if (!impls->is_off || !impls->is_off(impls->context, impl_of(pd))) {
            return DECLINE_NONE;
        }
        why = DECLINE_IMPLS_OFF;
        build->passed_over = build->passed_over ? build->passed_over : lasting_name(impl_of(pd));
    } while (dnnl_primitive_desc_next_impl(pd) == dnnl_success);
    return why;
}

static Status ensure_kernel(DnnBuild *build) {
    build->kernel = build->kernel ? build->kernel : ARENA_NEW(build->arena, DnnKernel);
    return build->kernel ? STATUS_OK : FAIL_NO_MEMORY(build->err);
}

static Status name_kernel(DnnBuild *build, const_dnnl_primitive_desc_t pd) {
    DnnKernel *kernel = build->kernel;
    bool is_reorder = kind_of(pd) == dnnl_reorder;
    if (!kernel->impl || (kernel->named_by_reorder && !is_reorder)) {
        kernel->impl = lasting_name(impl_of(pd));
        kernel->named_by_reorder = is_reorder;
    }
    return kernel->impl ? STATUS_OK : FAIL_NO_MEMORY(build->err);
}

static Status append_stage(DnnBuild *build, const_dnnl_primitive_desc_t pd) {
    TRY(ensure_kernel(build));
    Stage stage = {0};
    running_set_impl(lasting_name(impl_of(pd)));
    TRY(dnn_check(dnnl_primitive_create(&stage.primitive, pd), "create its primitive", build->err));
    if (!arena_defer(build->arena, destroy_primitive, stage.primitive)) {
        return FAIL_NO_MEMORY(build->err);
    }
    TRY(dnn_check(dnnl_primitive_get_primitive_desc(stage.primitive, &stage.pd),
                  "describe its primitive", build->err));
    const_dnnl_memory_desc_t scratchpad =
        dnnl_primitive_desc_query_md(stage.pd, dnnl_query_scratchpad_md, 0);
    size_t scratchpad_bytes = scratchpad ? dnnl_memory_desc_get_size(scratchpad) : 0;
    stage.scratchpad = scratchpad_bytes ? scratchpad : NULL;

    DnnKernel *kernel = build->kernel;
    Stage *stages =
        arena_grow(build->arena, kernel->stages, (size_t)kernel->stage_count, sizeof *stages);
    if (!stages) {
        return FAIL_NO_MEMORY(build->err);
    }
    kernel->stages = stages;
    stages[kernel->stage_count++] = stage;
    if (scratchpad_bytes > kernel->scratchpad_bytes) {
        kernel->scratchpad_bytes = scratchpad_bytes;
    }
    return name_kernel(build, stage.pd);
}

Status dnn_add_stage(DnnBuild *build, dnnl_status_t made, dnnl_primitive_desc_t pd) {
    if (made != dnnl_success) {
        if (!build->declined && made == dnnl_unimplemented) {
            build->declined = DECLINE_UNSUPPORTED;
        }
        return build->declined ? STATUS_OK : dnn_check(made, "set up its primitive", build->err);
    }
    if (!build->declined) {
        build->declined = find_usable_impl(build, pd);
    }
    Status status = build->declined ? STATUS_OK : append_stage(build, pd);
    dnnl_primitive_desc_destroy(pd);
    return status;
}

Status dnn_add_unary_stage(DnnBuild *build, dnnl_status_t made, dnnl_primitive_desc_t pd) {
    TRY(dnn_add_stage(build, made, pd));
    dnn_bind(build, DNNL_ARG_SRC, dnn_input(0));
    dnn_bind(build, DNNL_ARG_DST, dnn_output(0));
    return STATUS_OK;
}

Status dnn_add_reorder(DnnBuild *build, const_dnnl_memory_desc_t from_desc, DnnPlace from,
                       const_dnnl_memory_desc_t to_desc, DnnPlace to) {
    if (build->declined) {
        return STATUS_OK;
    }
    dnnl_primitive_attr_t attr = NULL;
    TRY(dnn_attr(build, NULL, NULL, &attr));
    dnnl_primitive_desc_t pd = NULL;
    dnnl_status_t made = dnnl_reorder_primitive_desc_create(&pd, from_desc, dnn_engine(), to_desc,
                                                            dnn_engine(), attr);
    TRY(dnn_add_stage(build, made, pd));
    dnn_bind(build, DNNL_ARG_FROM, from);
    dnn_bind(build, DNNL_ARG_TO, to);
    return STATUS_OK;
}

static Stage *newest_stage(const DnnBuild *build) {
    return &build->kernel->stages[build->kernel->stage_count - 1];
}

const_dnnl_memory_desc_t dnn_argument_desc(const DnnBuild *build, int argument) {
    return dnnl_primitive_desc_query_md(newest_stage(build)->pd, dnnl_query_exec_arg_md, argument);
}

void dnn_bind(DnnBuild *build, int argument, DnnPlace place) {
    if (build->declined) {
        return;
    }
    Stage *stage = newest_stage(build);
    Binding *bindings =
        arena_grow(build->arena, stage->bindings, (size_t)stage->binding_count, sizeof *bindings);
    if (!bindings || stage->binding_count == MAX_BINDINGS) {
        build->kernel->incomplete = true;
        return;
    }
    stage->bindings = bindings;
    bindings[stage->binding_count++] =
        (Binding){argument, dnn_argument_desc(build, argument), place};
}

void dnn_bind_post_ops(DnnBuild *build, const Epilogue *epilogue) {
    for (int i = 0; epilogue && i < epilogue->post_op_count; i++) {
        const PostOp *op = &epilogue->post_ops[i];
        if (op->kind == POST_ACTIVATION || build->declined) {
            continue;
        }
        if (op->input == build->summed_input) {
            build->kernel->summed_input = op->input;
        } else {
            dnn_bind(build, DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1,
                     dnn_input(op->input));
        }
    }
}

Status dnn_temporary(DnnBuild *build, size_t bytes, DnnPlace *place) {
    TRY(ensure_kernel(build));
    *place = (DnnPlace){.kind = DNN_AT_SCRATCH, .offset = build->kernel->temporary_bytes};
    if (bytes > MAX_TENSOR_BYTES) {
        build->declined = DECLINE_UNSUPPORTED;
        return STATUS_OK;
    }
    build->kernel->temporary_bytes += align_up(bytes);
    return STATUS_OK;
}
