// Numbers that change when files do. These read the disk, so not for the event loop.
#ifndef OPGATE_ENGINE_FINGERPRINT_H
#define OPGATE_ENGINE_FINGERPRINT_H

#include "config/config.h"

// Of a config file's contents. NULL, for a file that cannot be read, gives 0. Reads no disk.
uint64_t fingerprint_text(const char *text);

// Of the names, sizes and times of the model files that the config asks for, and of the files
// beside them that may hold their weights.
uint64_t fingerprint_models(const Config *config);

#endif
