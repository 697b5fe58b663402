#include "engine/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char EXTENSION[] = ".onnx";

typedef struct {
    const Config *config;
    Arena *arena;
    Catalog *catalog;
    Error *err;
} Scan;

// A model as the repository has it: NAME.onnx, NAME/model.onnx or NAME/VERSION/model.onnx.
typedef struct {
    const char *name;
    CatalogEntry *versions;
    int version_count;
    int highest;
} Found;

static Status append(Scan *scan, CatalogEntry **entries, int *count, CatalogEntry entry) {
    CatalogEntry *grown = arena_grow(scan->arena, *entries, (size_t)*count, sizeof entry);
    if (!grown || !entry.path) {
        return FAIL_NO_MEMORY(scan->err);
    }
    grown[(*count)++] = entry;
    *entries = grown;
    return STATUS_OK;
}

// Symbolic links are followed: model hubs and Kubernetes volumes are made of them.
static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

// A file that is there but out of reach counts, so that loading it says what is wrong.
static bool may_exist(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

// 0 unless `name` is a whole number from 1 up.
static int parse_version(const char *name) {
    long long version = name[strspn(name, "0123456789")] ? 0 : strtoll(name, NULL, 10);
    return version <= INT_MAX ? (int)version : 0;
}

static Status note_version(Scan *scan, Found *found, int version, const char *path) {
    if (path && !may_exist(path)) {
        return STATUS_OK;
    }
    found->highest = version > found->highest ? version : found->highest;
    CatalogEntry entry = {.name = found->name, .version = version, .path = path};
    return append(scan, &found->versions, &found->version_count, entry);
}

static Status find_versions(Scan *scan, Found *found) {
    const char *folder =
        arena_printf(scan->arena, "%s/%s", scan->config->model_repository, found->name);
    if (!folder) {
        return FAIL_NO_MEMORY(scan->err);
    }
    TRY(note_version(scan, found, 1, arena_printf(scan->arena, "%s%s", folder, EXTENSION)));
    TRY(note_version(scan, found, 1, arena_printf(scan->arena, "%s/model.onnx", folder)));
    DIR *listing = opendir(folder);
    if (!listing) {
        return STATUS_OK;
    }
    Status status = STATUS_OK;
    for (struct dirent *item; status == STATUS_OK && (item = readdir(listing));) {
        int version = parse_version(item->d_name);
        if (version) {
            const char *path = arena_printf(scan->arena, "%s/%s/model.onnx", folder, item->d_name);
            status = note_version(scan, found, version, path);
        }
    }
    closedir(listing);
    return status;
}

static bool is_listed(const Catalog *catalog, const char *name, int version) {
    for (int i = 0; i < catalog->count; i++) {
        const CatalogEntry *entry = &catalog->entries[i];
        if ((!version || entry->version == version) && strcmp(entry->name, name) == 0) {
            return true;
        }
    }
    return false;
}

static Status add_version(Scan *scan, const Found *found, int version, bool is_default) {
    if (is_listed(scan->catalog, found->name, version)) {
        return STATUS_OK;
    }
    CatalogEntry entry = {.name = found->name, .version = version, .is_default = is_default};
    int files = 0;
    for (int i = 0; i < found->version_count; i++) {
        const char *path = found->versions[i].path;
        if (found->versions[i].version != version) {
            continue;
        }
        if (files++) {
            entry.problem = arena_printf(scan->arena, "both %s and %s are version %d; remove one",
                                         entry.path, path, version);
        }
        entry.path = path;
    }
    if (!files) {
        entry.path = arena_printf(scan->arena, "%s/%s/%d/model.onnx",
                                  scan->config->model_repository, found->name, version);
        entry.problem =
            arena_printf(scan->arena, "the repository has no version %d; its highest is %d",
                         version, found->highest);
    }
    if (files != 1 && !entry.problem) {
        return FAIL_NO_MEMORY(scan->err);
    }
    return append(scan, &scan->catalog->entries, &scan->catalog->count, entry);
}

// `file` is a name in the repository's folder.
static Status add_repository_item(Scan *scan, const char *file) {
    const char *path = arena_printf(scan->arena, "%s/%s", scan->config->model_repository, file);
    const char *dot = strrchr(file, '.');
    bool is_model_folder = path && is_folder(path);
    if (path && !is_model_folder && !(dot && strcmp(dot, EXTENSION) == 0)) {
        return STATUS_OK;
    }
    size_t length = is_model_folder || !dot ? strlen(file) : (size_t)(dot - file);
    Found found = {.name = arena_strndup(scan->arena, file, length)};
    if (!path || !found.name) {
        return FAIL_NO_MEMORY(scan->err);
    }
    if (is_listed(scan->catalog, found.name, 0)) {
        return STATUS_OK;
    }
    TRY(find_versions(scan, &found));
    if (!found.version_count) {
        CatalogEntry entry = {found.name, 1, true, path, "it holds no VERSION/model.onnx", true};
        return append(scan, &scan->catalog->entries, &scan->catalog->count, entry);
    }
    const ModelConfig *block = config_find_model(scan->config, found.name);
    TRY(add_version(scan, &found, block && block->version ? block->version : found.highest, true));
    for (int i = 0; block && i < block->extra_version_count; i++) {
        TRY(add_version(scan, &found, block->extra_versions[i], false));
    }
    return STATUS_OK;
}

static Status add_repository(Scan *scan) {
    DIR *listing = opendir(scan->config->model_repository);
    if (!listing) {
        return FAIL(scan->err, STATUS_INVALID_ARGUMENT, "cannot read the model_repository %s: %s",
                    scan->config->model_repository, strerror(errno));
    }
    Status status = STATUS_OK;
    for (struct dirent *item; status == STATUS_OK && (item = readdir(listing));) {
        if (item->d_name[0] != '.' && strcmp(item->d_name, "lost+found") != 0) {
            status = add_repository_item(scan, item->d_name);
        }
    }
    closedir(listing);
    return status;
}

Status catalog_scan(const Config *config, Arena *arena, Catalog *catalog, Error *err) {
    *catalog = (Catalog){0};
    Scan scan = {config, arena, catalog, err};
    // These go first: a block with a path hides the repository's model of that name.
    for (int i = 0; i < config->model_count; i++) {
        const ModelConfig *block = &config->models[i];
        if (block->path) {
            CatalogEntry entry = {.name = block->name,
                                  .version = block->version ? block->version : 1,
                                  .is_default = true,
                                  .path = block->path};
            TRY(append(&scan, &catalog->entries, &catalog->count, entry));
        }
    }
    return config->model_repository ? add_repository(&scan) : STATUS_OK;
}
