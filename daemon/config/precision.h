// The keys "precision" and "int8". Their target is a PolicyLevel. Private to config/.
#ifndef OPGATE_CONFIG_PRECISION_H
#define OPGATE_CONFIG_PRECISION_H

#include "config/reader.h"

MUST_USE Status read_precision(Reader *reader, const Field *field);
extern const Key INT8_KEYS[];

// Once all is read: int8 needs a scaling, from the same block or from the top level.
MUST_USE Status config_check_precision(const Config *config, Error *err);

#endif
