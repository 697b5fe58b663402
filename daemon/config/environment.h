// PaddlePaddle's FLAGS_ variables. Private to config/.
#ifndef OPGATE_CONFIG_ENVIRONMENT_H
#define OPGATE_CONFIG_ENVIRONMENT_H

#include "config/config.h"

// Fills in `config->environment`.
MUST_USE Status config_read_environment(Config *config, Error *err);

#endif
