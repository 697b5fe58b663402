// Turns text into settings, the same way whether it came from the file, a flag or the environment.
// Private to config/. Results live in the config's arena. Messages do not give the place: callers
// add it.
#ifndef OPGATE_CONFIG_VALUES_H
#define OPGATE_CONFIG_VALUES_H

#include "config/config.h"

// `warning` may be NULL, which is taken for a failed allocation.
MUST_USE Status add_warning(Config *config, const char *warning, Error *err);

// `path` itself if it is absolute, else `path` under `folder`.
MUST_USE Status resolve_path(Config *config, const char *folder, const char *path,
                             const char **resolved, Error *err);

MUST_USE Status parse_address(Config *config, const char *folder, const char *text, bool unix_only,
                              ListenAddress *address, Error *err);

// Sets `config->http`. It also takes the word "off".
MUST_USE Status parse_http_address(Config *config, const char *folder, const char *text,
                                   Error *err);

// Adds the names in `text` to a list whose source and place are set. With `split`, commas part
// them.
MUST_USE Status add_entries(Config *config, NameList *list, ListKind kind, const char *text,
                            bool split, Error *err);

// A new, zeroed block at the end of `config->models`.
MUST_USE Status add_model(Config *config, const char *name, ModelConfig **model, Error *err);

#endif
