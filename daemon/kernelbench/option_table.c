#include "kernelbench/option_table.h"

#include "kernelbench/attributes.h"
#include "kernelbench/cfg.h"
#include "kernelbench/template.h"
#include "kernelbench/values.h"

#include <string.h>
#include <strings.h>

enum { MAX_THREADS = 1024 };

const char options_usage[] =
    "usage: opgate-bench --conv|--matmul|--rnn [OPTION | DESCRIPTOR]...\n"
    "Checks one oneDNN kernel against opgate's native one, or times it. An option holds for the\n"
    "descriptors after it, until --reset. The first value is the default.\n"
    "\n"
    "  --mode=check|perf        --batch=FILE         -vN, --verbose=N     --reset\n"
    "  --cfg=f32|bf16|...       --mb=N               --threads=N          --skip-impl=TEXT\n"
    "  --attr=\"oscale=per_oc:0.5;post_ops='sum;relu'\"     --allow-unimpl=false|true\n"
    "  --attr-post-ops=sum+relu --attr-scales=wei:per_oc  --attr-zero-points=src:common:3\n"
    "perf:\n"
    "  --perf-template=%n,%d,%-t,%0t,%-Gp,%i              --backend=onednn|native\n"
    "  --max-ms-per-prb=1000    --fix-times-per-prb=N\n"
    "--conv mb1ic64ih56oc64kh3ph1nNAME\n"
    "  --cfg=bf16bf16f32|u8s8u8|u8s8f32|...  --dir=FWD_B|FWD_I  --weights=constant|input\n"
    "--matmul 8x128x64:8x64x128_nNAME\n"
    "  as --conv, and --cfg=f32s8f32  --bia_dt=undef|f32  --bia_mask=N  --stag=acb  --wtag=acb\n"
    "--rnn l2t100mb1sic256slc80nNAME\n"
    "  --alg=VANILLA_RNN|VANILLA_LSTM|VANILLA_GRU|LBR_GRU  --activation=RELU|TANH|LOGISTIC\n"
    "  --direction=left2right|right2left|concat|sum        --prop=FWD_I|FWD_D\n"
    "  --cfg=f32|bf16|u8u8u8u8|f32u8f32f32                 --scaling=none|common|per_oc\n"
    "  --with-peephole=false|true\n"
    "\n"
    "Exits 0 if no case failed, 1 if one did, and 2 for wrong usage.\n";

// A setter's type is fixed by the table, whether or not it takes its value apart.
// NOLINTBEGIN(readability-non-const-parameter)

#define NAME_SETTER(function, field, names)                     \
    static Status function(char *value, Job *job, Error *err) { \
        int index = 0;                                          \
        TRY(read_name(value, names, &index, err));              \
        job->field = (__typeof__(job->field))index;             \
        return STATUS_OK;                                       \
    }
#define INTEGER_SETTER(function, field, lowest, highest)               \
    static Status function(char *value, Job *job, Error *err) {        \
        return read_integer(value, lowest, highest, &job->field, err); \
    }

static const char *const BACKENDS[] = {"onednn", "native", NULL};
static const char *const WEIGHTS[] = {"constant", "input", NULL};
static const char *const BIAS_TYPES[] = {"undef", "f32", NULL};

NAME_SETTER(set_backend, native, BACKENDS)
NAME_SETTER(set_weights, bench.weights_vary, WEIGHTS)
NAME_SETTER(set_bias_type, bench.matmul.has_bias, BIAS_TYPES)
NAME_SETTER(set_scaling, bench.scaling, BENCH_SCALINGS)
NAME_SETTER(set_alg, bench.rnn.alg, BENCH_ALGS)
NAME_SETTER(set_direction, bench.rnn.direction, BENCH_DIRECTIONS)
NAME_SETTER(set_activation, bench.rnn.function, BENCH_CELL_FUNCTIONS)
INTEGER_SETTER(set_batch, batch, 0, INT32_MAX)
INTEGER_SETTER(set_threads, bench.threads, 1, MAX_THREADS)
INTEGER_SETTER(set_verbosity, verbosity, 0, INT32_MAX)
INTEGER_SETTER(set_max_ms, max_ms, 1, INT32_MAX)
INTEGER_SETTER(set_fixed_runs, fixed_runs, 0, INT32_MAX)
INTEGER_SETTER(set_bias_mask, bench.matmul.bias_mask, 0, (1 << MAX_RANK) - 1)

static Status set_mode(char *value, Job *job, Error *err) {
    static const char *const modes[] = {"check", "perf", "C", "P", "CP", NULL};
    int index = 0;
    TRY(read_name(value, modes, &index, err));
    job->checks = index % 2 == 0;
    job->times = !job->checks || strcmp(modes[index], "CP") == 0;
    return STATUS_OK;
}

static Status set_cfg(char *value, Job *job, Error *err) {
    job->cfg = value;
    return cfg_check_name(value, err);
}

static Status set_template(char *value, Job *job, Error *err) {
    job->template = value;
    return template_check(value, err);
}

static Status set_allows_unimplemented(char *value, Job *job, Error *err) {
    return read_truth(value, &job->allows_unimplemented, err);
}

static Status set_peepholes(char *value, Job *job, Error *err) {
    return read_truth(value, &job->bench.rnn.has_peepholes, err);
}

static Status set_skipped_impls(char *value, Job *job, Error *err) {
    (void)err;
    job->skipped_impls = value;
    return STATUS_OK;
}

static Status set_propagation(char *value, Job *job, Error *err) {
    static const char *const kinds[] = {
        "FWD_B", "FWD_D", "FWD_I", "forward", "forward_inference", "forward_training", NULL};
    if (strncasecmp(value, "BWD", 3) == 0 || strncasecmp(value, "backward", 8) == 0) {
        return FAIL_USAGE(err, "there are no backward kernels: opgate only runs forward");
    }
    int index = 0;
    TRY(read_name(value, kinds, &index, err));
    job->bench.conv.has_bias = index == 0;
    return STATUS_OK;
}

static Status read_tag(const char *value, const char **tag, Error *err) {
    bool is_plain = strcmp(value, "any") == 0 || strcmp(value, "abx") == 0;
    size_t rank = strlen(value);
    for (size_t axis = 0; !is_plain && axis < rank; axis++) {
        if (axis == MAX_RANK || !strchr(value, 'a' + (int)axis)) {
            return FAIL_USAGE(err, "expected the axes in their order in memory, such as ba or acb");
        }
    }
    *tag = is_plain || !rank ? NULL : value;
    return STATUS_OK;
}

static Status set_source_tag(char *value, Job *job, Error *err) {
    return read_tag(value, &job->bench.matmul.tags[ARG_SRC], err);
}

static Status set_weights_tag(char *value, Job *job, Error *err) {
    return read_tag(value, &job->bench.matmul.tags[ARG_WEI], err);
}

// NOLINTEND(readability-non-const-parameter)

const Option OPTIONS[] = {
    {"mode", .flags = OPTION_KEPT, .set = set_mode},
    {"verbose", .flags = OPTION_KEPT, .set = set_verbosity},
    {"perf-template", .flags = OPTION_KEPT | OPTION_VERBATIM, .set = set_template},
    {"allow-unimpl", .set = set_allows_unimplemented},
    {"skip-impl", .set = set_skipped_impls},
    {"max-ms-per-prb", .set = set_max_ms},
    {"fix-times-per-prb", .set = set_fixed_runs},
    {"backend", .flags = OPTION_LIST, .set = set_backend},
    {"threads", .flags = OPTION_LIST, .set = set_threads},
    {"cfg", "dt", OPTION_LIST, .set = set_cfg},
    {"mb", .flags = OPTION_LIST, .set = set_batch},
    {"prop", "dir", OPTION_LIST, .set = set_propagation},
    {"scaling", .flags = OPTION_LIST, .set = set_scaling},
    {"weights", .flags = OPTION_LIST, .set = set_weights},
    {"attr", .set_attribute = read_attributes},
    {"attr-post-ops", .flags = OPTION_LIST, .set_attribute = read_post_ops},
    {"attr-scales", .flags = OPTION_LIST, .set_attribute = read_scales},
    {"attr-oscale", .flags = OPTION_LIST, .set_attribute = read_output_scale},
    {"attr-zero-points", .flags = OPTION_LIST, .set_attribute = read_zero_points},
    {"bia_dt", "bia-dt", OPTION_LIST, .set = set_bias_type},
    {"bia_mask", "bia-mask", OPTION_LIST, .set = set_bias_mask},
    {"stag", .flags = OPTION_LIST, .set = set_source_tag},
    {"wtag", .flags = OPTION_LIST, .set = set_weights_tag},
    {"alg", .flags = OPTION_LIST, .set = set_alg},
    {"direction", .flags = OPTION_LIST, .set = set_direction},
    {"activation", .flags = OPTION_LIST, .set = set_activation},
    {"with-peephole", .flags = OPTION_LIST, .set = set_peepholes},
};
const size_t OPTION_COUNT = COUNT_OF(OPTIONS);
_Static_assert(COUNT_OF(OPTIONS) <= MAX_OPTIONS, "each option needs room for its setting");
