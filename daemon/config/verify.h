// The `verify` blocks: shadow checks of live requests, and the patience of diagnosis.
#ifndef OPGATE_CONFIG_VERIFY_H
#define OPGATE_CONFIG_VERIFY_H

#include <stdbool.h>

// A block as it was written; all zeros if there is none. A model's has only the first two keys.
typedef struct {
    double sample;
    bool quarantine;
    bool has_sample;
    bool has_quarantine;
    double cpu; // the share of one core that shadow checks may use
    const char *dump_dir;
    int hang_seconds;
} VerifyConfig;

// What holds for a model, defaults included. `model` is NULL if it has no block.
VerifyConfig verify_config_resolve(const VerifyConfig *top, const VerifyConfig *model);

#endif
