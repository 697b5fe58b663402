#include "diagnose/dump.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { NPY_PREFIX_BYTES = 10, NPY_ALIGNMENT = 64 };
static const char PLAIN_CHARACTERS[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.";

static char npy_kind(DType dtype) {
    if (dtype_in(dtype, TYPES_FLOAT)) {
        return dtype == DTYPE_BF16 ? 'V' : 'f';
    }
    return dtype == DTYPE_BOOL ? 'b' : dtype_in(dtype, TYPES_SIGNED) ? 'i' : 'u';
}

static bool write_npy(const Tensor *tensor, FILE *file) {
    Text header = {0};
    text_printf(&header, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (",
                npy_kind(tensor->dtype), dtype_size(tensor->dtype));
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        text_printf(&header, "%" PRId64 ",", tensor->shape.dims[axis]);
    }
    text_append(&header, ")}");
    int padding = NPY_ALIGNMENT - 1 - (int)((NPY_PREFIX_BYTES + header.length) % NPY_ALIGNMENT);
    text_printf(&header, "%*s\n", padding, "");
    bool written = !header.failed &&
                   fprintf(file, "\x93NUMPY%c%c%c%c%s", 1, 0, (int)(header.length & 0xFF),
                           (int)(header.length >> 8), header.data) > 0 &&
                   fwrite(tensor->data, 1, tensor_bytes(tensor), file) == tensor_bytes(tensor);
    text_free(&header);
    return written;
}

// So that the line may be pasted into a shell, whatever the model calls its inputs.
static void append_quoted(Text *text, const char *word) {
    text_append(text, "'");
    for (; *word; word++) {
        text_append_bytes(text, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    }
    text_append(text, "'");
}

static Status dump_one(const char *folder, int index, const char *name, const Tensor *tensor,
                       Text *arguments, Error *err) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/input%d.npy", folder, index);
    FILE *file = fopen(path, "wxe");
    bool written = file && write_npy(tensor, file);
    if ((file && fclose(file) != 0) || !written) {
        return FAIL(err, STATUS_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    }
    text_append(arguments, " --input ");
    append_quoted(arguments, name);
    text_append(arguments, "=");
    append_quoted(arguments, path);
    return STATUS_OK;
}

Status dump_inputs(const char *parent, const char *model_name, const Model *model,
                   const Tensor *inputs, Text *arguments, Error *err) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%.*s-XXXXXX", parent,
             (int)strspn(model_name, PLAIN_CHARACTERS), model_name);
    if ((mkdir(parent, 0700) != 0 && errno != EEXIST) || !mkdtemp(folder)) {
        return FAIL(err, STATUS_INTERNAL, "cannot make a folder in %s: %s", parent,
                    strerror(errno));
    }
    const Graph *graph = model->graphs[0];
    for (int i = 0; i < graph->input_count; i++) {
        if (tensor_present(&inputs[i])) {
            TRY(dump_one(folder, i, model->values[graph->inputs[i]].name, &inputs[i], arguments,
                         err));
        }
    }
    return STATUS_OK;
}
