// Preloaded into the daemon: makes oneDNN fail to create, or to run, one kind of primitive.
// FAIL_PRIMITIVE is "create:KIND" or "execute:KIND", with the kind as oneDNN's log spells it.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dnnl.h>
#include <dnnl_debug.h>

static bool should_fail(const char *action, const_dnnl_primitive_desc_t pd) {
    dnnl_primitive_kind_t kind = dnnl_undefined_primitive;
    dnnl_primitive_desc_query(pd, dnnl_query_primitive_kind, 0, &kind);
    char event[64];
    snprintf(event, sizeof event, "%s:%s", action, dnnl_prim_kind2str(kind));
    const char *wanted = getenv("FAIL_PRIMITIVE");
    return wanted && strcmp(wanted, event) == 0;
}

dnnl_status_t dnnl_primitive_create(dnnl_primitive_t *primitive,
                                    const_dnnl_primitive_desc_t primitive_desc) {
    __typeof__(dnnl_primitive_create) *real = dlsym(RTLD_NEXT, __func__);
    return should_fail("create", primitive_desc) ? dnnl_runtime_error
                                                 : real(primitive, primitive_desc);
}

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream,
                                     int nargs, const dnnl_exec_arg_t *args) {
    __typeof__(dnnl_primitive_execute) *real = dlsym(RTLD_NEXT, __func__);
    const_dnnl_primitive_desc_t pd = NULL;
    dnnl_primitive_get_primitive_desc(primitive, &pd);
    return should_fail("execute", pd) ? dnnl_runtime_error : real(primitive, stream, nargs, args);
}
