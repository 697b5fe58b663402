// The model files that a config asks for, found by looking at the repository as it is now.
#ifndef OPGATE_ENGINE_CATALOG_H
#define OPGATE_ENGINE_CATALOG_H

#include "config/config.h"

typedef struct {
    const char *name;
    int version;
    bool is_default; // true for exactly one version of each name
    const char *path;
    const char *problem; // if not NULL, why there is no one file to load
    bool is_bare_folder; // one that may never have been meant as a model
} CatalogEntry;

typedef struct {
    CatalogEntry *entries;
    int count;
} Catalog;

// Lives in `arena` and borrows from `config`. A model block that has no path and that the
// repository does not know gets no entry. Fails if the repository cannot be read.
MUST_USE Status catalog_scan(const Config *config, Arena *arena, Catalog *catalog, Error *err);

#endif
