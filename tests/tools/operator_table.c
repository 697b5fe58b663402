// Prints docs/operators.md from the op table.
#include "ops/registry.h"
#include "policy/op_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char INTRODUCTION[] =
    "# Operators\n\n"
    "These are the operators of ONNX's default domain that opgate runs. `make docs` writes this\n"
    "page from the daemon's own table.\n\n"
    "- **Opsets** run from the one given to the newest that [a model](models.md) may have.\n"
    "- **Types** are those of the first input. `float` is f16, bf16, f32 and f64; `int` is every\n"
    "  signed and unsigned integer of 8 to 64 bits; `tensor` is both, and `pred` (bool). A type "
    "or\n"
    "  attribute that an operator lacks is refused by name.\n"
    "- **Back ends**: every operator has a native kernel. Where oneDNN is listed, it takes the\n"
    "  cases that it computes correctly, if the configuration allows it.\n"
    "- **PaddlePaddle names** stand for the operator in the configuration's op lists, as does its\n"
    "  own name in any case.\n\n"
    "Attention computes in f32 whatever its `softmax_precision`. DequantizePacked lacks the IQ1,\n"
    "IQ2 and IQ3 formats.\n\n"
    "| Operator | Opsets | Types | Back ends | PaddlePaddle names |\n"
    "|---|---|---|---|---|\n";

static void print_types(DTypeSet types) {
    static const struct {
        DTypeSet types;
        const char *name;
    } families[] = {{TYPES_TENSOR, "tensor"},
                    {TYPES_FLOAT, "float"},
                    {TYPES_INTEGER, "int"},
                    {DTYPE_BIT(DTYPE_SEQUENCE), "sequence"},
                    {DTYPE_BIT(DTYPE_EMPTY_OPTIONAL), "optional"}};
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if ((types & families[i].types) == families[i].types) {
            printf("%s %s", separator, families[i].name);
            types &= ~families[i].types;
            separator = ",";
        }
    }
    for (int dtype = DTYPE_F32; dtype < DTYPE_COUNT; dtype++) {
        if (dtype_in((DType)dtype, types)) {
            printf("%s %s", separator, dtype_name((DType)dtype));
            separator = ",";
        }
    }
}

static void print_paddle_names(const char *op_name) {
    const char *separator = "";
    for (size_t i = 0; i < PADDLE_NAME_COUNT; i++) {
        OpSet set = {0};
        if (op_set_add(&set, PADDLE_NAMES[i].name) && op_set_has(&set, op_name)) {
            printf("%s `%s`", separator, PADDLE_NAMES[i].name);
            separator = ",";
        }
    }
}

// One line for all the rows of that name.
static void print_operator(const char *name) {
    int since = op_find(name, INT32_MAX)->since;
    DTypeSet types = 0;
    bool onednn = false;
    for (size_t i = 0; op_at(i); i++) {
        const Op *op = op_at(i);
        if (strcmp(op->name, name) == 0) {
            since = op->since < since ? op->since : since;
            types |= op->max_inputs ? op->types : 0;
            onednn |= op->prepare_onednn != NULL;
        }
    }
    printf("| %s | %d+ |", name, since);
    print_types(types);
    printf(" | %s |", onednn ? "oneDNN, native" : "native");
    print_paddle_names(name);
    printf(" |\n");
}

// The first name after `previous` in byte order, or NULL.
static const char *next_name(const char *previous) {
    const char *next = NULL;
    for (size_t i = 0; op_at(i); i++) {
        const char *name = op_at(i)->name;
        if (strcmp(name, previous) > 0 && (!next || strcmp(name, next) < 0)) {
            next = name;
        }
    }
    return next;
}

int main(void) {
    printf("%s", INTRODUCTION);
    for (const char *name = next_name(""); name; name = next_name(name)) {
        print_operator(name);
    }
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
