#include "engine/fingerprint.h"

#include "engine/catalog.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

uint64_t fingerprint_text(const char *text) {
    return text ? XXH64(text, strlen(text), 0) : 0;
}

// Of the first `length` bytes of `start`, then `rest`. Callers add these up, so order is no matter.
static uint64_t fingerprint_file(const char *start, size_t length, const char *rest) {
    char path[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof path, "%.*s%s", (int)length, start, rest);
    if (stat(path, &info) != 0 || !S_ISREG(info.st_mode)) {
        return 0;
    }
    const int64_t facts[] = {(int64_t)info.st_ino, info.st_size,        info.st_mtim.tv_sec,
                             info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
    return XXH64(facts, sizeof facts, fingerprint_text(path));
}

// `length` takes in the folder's last slash.
static uint64_t fingerprint_folder(const char *path, size_t length) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)length, path);
    DIR *listing = opendir(folder);
    if (!listing) {
        return 0;
    }
    uint64_t sum = 0;
    for (struct dirent *item; (item = readdir(listing));) {
        sum += fingerprint_file(path, length, item->d_name);
    }
    closedir(listing);
    return sum;
}

// A folder that is not the model's own may hold a log, which never stops changing.
static uint64_t fingerprint_model(const Config *config, const CatalogEntry *entry) {
    static const char *const weight_endings[] = {".onnx.data", ".onnx_data", ".data", ".bin"};
    const char *path = entry->path;
    const ModelConfig *block = config_find_model(config, entry->name);
    size_t folder_length = (size_t)(strrchr(path, '/') + 1 - path);
    if (!(block && block->path) && folder_length > strlen(config->model_repository) + 1) {
        return fingerprint_folder(path, folder_length);
    }
    const char *dot = strrchr(path + folder_length, '.');
    uint64_t sum = fingerprint_file(path, strlen(path), "");
    for (size_t i = 0; dot && i < COUNT_OF(weight_endings); i++) {
        sum += fingerprint_file(path, (size_t)(dot - path), weight_endings[i]);
    }
    return sum;
}

uint64_t fingerprint_models(const Config *config) {
    Arena *arena = arena_create();
    Catalog catalog;
    Error ignored;
    uint64_t sum = 0;
    if (arena && catalog_scan(config, arena, &catalog, &ignored) == STATUS_OK) {
        for (int i = 0; i < catalog.count; i++) {
            sum += fingerprint_model(config, &catalog.entries[i]);
        }
    }
    arena_destroy(arena);
    return sum;
}
