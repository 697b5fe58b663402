#include "config/verify.h"

#include "config/verify_keys.h"

static const double DEFAULT_CPU = 0.05;
enum { DEFAULT_HANG_SECONDS = 60, MAX_HANG_SECONDS = 3600 };

static Status read_sample(Reader *reader, const Field *field) {
    VerifyConfig *verify = field->target;
    verify->has_sample = true;
    return read_share(reader, &(Field){.json = field->json, .target = &verify->sample});
}

static Status read_quarantine(Reader *reader, const Field *field) {
    VerifyConfig *verify = field->target;
    verify->has_quarantine = true;
    return read_bool(reader, &(Field){.json = field->json, .target = &verify->quarantine});
}

static Status read_cpu(Reader *reader, const Field *field) {
    TRY(read_share(reader, field));
    return *(const double *)field->target > 0
               ? STATUS_OK
               : wrong_value(reader, field->json, "a share of one core, above 0");
}

const Key VERIFY_KEYS[] = {
    {"sample", read_sample, 0, {0}},
    {"quarantine", read_quarantine, 0, {0}},
    {"cpu", read_cpu, offsetof(VerifyConfig, cpu), {0}},
    {"dump_dir", read_path, offsetof(VerifyConfig, dump_dir), {0}},
    {"hang_seconds", read_count, offsetof(VerifyConfig, hang_seconds), .maximum = MAX_HANG_SECONDS},
    {0},
};

const Key MODEL_VERIFY_KEYS[] = {
    {"sample", read_sample, 0, {0}},
    {"quarantine", read_quarantine, 0, {0}},
    {0},
};

VerifyConfig verify_config_resolve(const VerifyConfig *top, const VerifyConfig *model) {
    VerifyConfig resolved = *top;
    resolved.sample = model && model->has_sample ? model->sample : top->sample;
    resolved.quarantine = model && model->has_quarantine ? model->quarantine : top->quarantine;
    resolved.cpu = top->cpu > 0 ? top->cpu : DEFAULT_CPU;
    resolved.hang_seconds = top->hang_seconds ? top->hang_seconds : DEFAULT_HANG_SECONDS;
    return resolved;
}
