#include "kernelbench/template.h"

#include "kernelbench/values.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef enum {
    FIELD_NAME,
    FIELD_DESCRIPTOR,
    FIELD_TIME,
    FIELD_FLOPS,
    FIELD_OPERATIONS,
    FIELD_IMPL,
    FIELD_PROBLEM,
    FIELD_CFG,
    FIELD_DRIVER,
    FIELD_ENGINE,
    FIELD_THREADS,
    FIELD_RUNS,
    FIELD_PERCENT,
} FieldKind;

// By FieldKind. A field is "%name%", or its letter as in "%n".
static const struct {
    const char *name;
    char letter;
} FIELDS[] = {
    {"name", 'n'}, {"desc", 'd'}, {"time", 't'}, {"flops", 'p'}, {"ops", 'O'},   {"impl", 'i'},
    {"prb", 'D'},  {"cfg", 0},    {"driver", 0}, {"engine", 0},  {"threads", 0}, {"runs", 0},
};

typedef struct {
    FieldKind kind;
    char statistic; // '-' best, '0' mean, '+' worst
    double unit;
} Field;

static const char *spelled_out(const char *template) {
    if (strcmp(template, "def") == 0) {
        return "perf,%impl%,%name%,%prb%,%Gops%,%-time%,%-Gflops%,%0time%,%0Gflops%";
    }
    if (strcmp(template, "csv") == 0) {
        return "perf,%impl%,%name%,%driver%,%cfg%,%threads%,%desc%,%Gops%,%-time%,%-Gflops%,"
               "%0time%,%0Gflops%";
    }
    return template;
}

// `at` is just past the "%". Returns what follows the field, or NULL if there is no such field.
static const char *read_field(const char *at, Field *field) {
    static const char units[] = "KMG";
    *field = (Field){FIELD_PERCENT, '-', 1};
    if (*at == '%') {
        return at + 1;
    }
    if (*at && strchr("-0+", *at)) {
        field->statistic = *at++;
    }
    if (*at && strchr(units, *at)) {
        field->unit = pow(1000, (double)(strchr(units, *at++) - units + 1));
    }
    size_t length = strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ");
    // "%dir%" is a field that is not offered, and "%-tms" is a time with its unit after it.
    bool is_named = length > 2 && at[length] == '%';
    for (size_t i = 0; i < COUNT_OF(FIELDS); i++) {
        bool matches =
            is_named ? strlen(FIELDS[i].name) == length && strncmp(at, FIELDS[i].name, length) == 0
                     : *at && *at == FIELDS[i].letter;
        if (matches) {
            field->kind = (FieldKind)i;
            return at + (is_named ? length + 1 : 1);
        }
    }
    return NULL;
}

Status template_check(const char *template, Error *err) {
    for (const char *at = strchr(spelled_out(template), '%'); at;) {
        Field field;
        const char *next = read_field(at + 1, &field);
        if (!next) {
            return FAIL_USAGE(err,
                              "unknown field at \"%s\"; there are %%n (name), %%d (descriptor), "
                              "%%-t and %%0t (best and mean ms), %%-Gp (GFLOP/s) and %%i "
                              "(implementation), among others",
                              at);
        }
        at = strchr(next, '%');
    }
    return STATUS_OK;
}

static double nanoseconds(const Result *result, char statistic) {
    if (statistic == '0') {
        return (double)result->total_ns / (double)result->runs;
    }
    return (double)(statistic == '+' ? result->worst_ns : result->best_ns);
}

// Six digits, and never an exponent, which `sort -n` and spreadsheets' imports misread.
static void write_number(double value, Text *text) {
    int decimals = value > 0 ? 5 - (int)floor(log10(value)) : 0;
    text_printf(text, "%.*f", decimals > 0 ? decimals : 0, value);
}

static void write_field(const Field *field, const Job *job, const Result *result, Text *text) {
    const BenchCase *bench = &job->bench;
    double ns = nanoseconds(result, field->statistic);
    const char *words[FIELD_PERCENT + 1] = {
        [FIELD_NAME] = bench->name,
        [FIELD_IMPL] = result->impl,
        [FIELD_DRIVER] = BENCH_DRIVERS[bench->driver],
        [FIELD_ENGINE] = "cpu",
        [FIELD_PERCENT] = "%",
    };
    switch (field->kind) {
    case FIELD_DESCRIPTOR:
        bench_case_write_descriptor(bench, text);
        break;
    case FIELD_PROBLEM:
        bench_case_write(bench, text);
        break;
    case FIELD_CFG:
        bench_case_write_cfg(bench, text);
        break;
    case FIELD_TIME:
        write_number(ns / 1e6 / field->unit, text);
        break;
    case FIELD_FLOPS:
        write_number(result->operations / ns * 1e9 / field->unit, text);
        break;
    case FIELD_OPERATIONS:
        write_number(result->operations / field->unit, text);
        break;
    case FIELD_THREADS:
    case FIELD_RUNS:
        text_printf(text, "%" PRId64, field->kind == FIELD_RUNS ? result->runs : bench->threads);
        break;
    default:
        text_append_printable(text, words[field->kind]);
    }
}

void template_write(const Job *job, const Result *result, Text *text) {
    for (const char *at = spelled_out(job->template); at && *at;) {
        if (*at == '%') {
            Field field;
            at = read_field(at + 1, &field);
            write_field(&field, job, result, text);
        } else {
            text_append_bytes(text, at++, 1);
        }
    }
}
