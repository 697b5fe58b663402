// Finds the state folder, even when the config file that names it is broken.
#ifndef OPGATE_CONFIG_STATE_DIR_H
#define OPGATE_CONFIG_STATE_DIR_H

#include "config/config.h"

// Settles `config->state_dir`: --state-dir, else what the file gave, else systemd's
// STATE_DIRECTORY. Relative flags start at `folder`. Private to config/.
MUST_USE Status config_choose_state_dir(Config *config, const ConfigSource *source,
                                        const char *folder, Error *err);

// The value of the first "state_dir" key outside a comment in `text`, which need not be JSON; or
// NULL. Private to config/.
const char *config_scan_state_dir(const char *text, Arena *arena);

#endif
