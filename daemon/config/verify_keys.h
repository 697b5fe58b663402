// The keys of the `verify` blocks. Private to config/. The target of both is a VerifyConfig.
#ifndef OPGATE_CONFIG_VERIFY_KEYS_H
#define OPGATE_CONFIG_VERIFY_KEYS_H

#include "config/reader.h"

extern const Key VERIFY_KEYS[];
extern const Key MODEL_VERIFY_KEYS[];

#endif
