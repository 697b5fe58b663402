#include "engine/load.h"

#include "base/log.h"
#include "base/spelling.h"
#include "cpu/running.h"
#include "engine/catalog.h"
#include "engine/node_lists.h"
#include "engine/rehearsal.h"
#include "engine/serving.h"
#include "onnx/import.h"
#include "passes/prepare.h"

#include <string.h>

// There is room for it: see reserve_entries.
static Status add_entry(Build *build, const char *name, int version, const char *path,
                        ServedModel **added) {
    Generation *next = build->next;
    ServedModel *entry = &next->models[next->model_count];
    *entry = (ServedModel){
        .generation = next,
        .info.name = arena_strdup(next->arena, name),
        .info.version = arena_printf(next->arena, "%d", version),
        .version = version,
        .path = arena_strdup(next->arena, path),
    };
    if (!entry->info.name || !entry->info.version || !entry->path) {
        return FAIL_NO_MEMORY(build->err);
    }
    next->model_count++;
    *added = entry;
    return STATUS_OK;
}

// Every entry is a file of the catalog or comes from the previous generation.
static Status reserve_entries(Build *build, int file_count) {
    int count = file_count + (build->previous ? build->previous->model_count : 0);
    build->next->models = ARENA_ARRAY(build->next->arena, ServedModel, count);
    return build->next->models ? STATUS_OK : FAIL_NO_MEMORY(build->err);
}

static Status set_error(Build *build, ServedModel *entry, const char *message) {
    entry->error = arena_strdup(build->next->arena, message);
    return entry->error ? STATUS_OK : FAIL_NO_MEMORY(build->err);
}

static Model *find_loaded(const Generation *generation, uint64_t digest) {
    for (int i = 0; generation && i < generation->model_count; i++) {
        Model *model = generation->models[i].model;
        if (model && model->content_digest == digest) {
            return model;
        }
    }
    return NULL;
}

static Status check_quarantine(const Build *build, ServedModel *entry, uint64_t digest,
                               Error *err) {
    Status status =
        quarantine_check_model(build->options->quarantine, entry->info.name, digest, err);
    entry->is_quarantined = status != STATUS_OK;
    return status;
}

// Whatever comes back, the caller releases `*model`.
static Status load_model(const Build *build, ServedModel *entry, Running *running, Model **model,
                         Error *err) {
    uint64_t digest = 0;
    TRY(check_quarantine(build, entry, digest, err));
    TRY(onnx_digest(entry->path, &digest, err));
    TRY(check_quarantine(build, entry, digest, err));
    running->model_digest = digest;
    Model *loaded = find_loaded(build->previous, digest);
    loaded = loaded ? loaded : find_loaded(build->next, digest);
    if (loaded) {
        *model = model_retain(loaded);
        return STATUS_OK;
    }
    if (build->options->is_trial) {
        TRY(rehearse_load(entry->path, build->options->stopping, err));
    }
    TRY(onnx_import(entry->path, model, err));
    TRY(signature_check_model(*model, err));
    return model_prepare(*model, err);
}

static Status check_against_block(const Config *config, const char *name, const Model *model,
                                  Error *err) {
    TRY(node_lists_check_model(config, name, model, err));
    return serving_check_model(config, name, model, err);
}

static Status load_entry(const Build *build, ServedModel *entry, Error *err) {
    Model *model = NULL;
    Running running = {.model = entry->info.name};
    running_enter(&running);
    Status status = load_model(build, entry, &running, &model, err);
    running_leave(&running);
    // A node missing from a new file is the file's fault; from the one in use, the config's.
    const ServedModel *in_use = generation_find(build->previous, entry->info.name, 0);
    if (status == STATUS_OK && entry->is_default && !(in_use && in_use->model == model)) {
        status = check_against_block(build->next->config, entry->info.name, model, err);
        entry->lacks_node = status != STATUS_OK;
    }
    if (status == STATUS_OK) {
        entry->model = model;
    } else {
        model_release(model);
    }
    return status;
}

static Status add_file(Build *build, const CatalogEntry *file) {
    if (file->is_bare_folder && !generation_find(build->previous, file->name, 0) &&
        !config_find_model(build->next->config, file->name)) {
        LOG_WARNING("%s is not served: %s", file->path, file->problem);
        return STATUS_OK;
    }
    ServedModel *entry = NULL;
    TRY(add_entry(build, file->name, file->version, file->path, &entry));
    entry->is_default = file->is_default;
    Error failure;
    if (!file->problem && load_entry(build, entry, &failure) == STATUS_OK) {
        return STATUS_OK;
    }
    Error placed;
    error_set(&placed, "%s: %s", file->path, file->problem ? file->problem : failure.message);
    TRY(set_error(build, entry, placed.message));
    LOG_ERROR("model %s version %d failed to load: %s", file->name, file->version, entry->error);
    const ServedModel *last_good = generation_find(build->previous, file->name, file->version);
    if (last_good && last_good->model) {
        entry->model = model_retain(last_good->model);
        entry->has_stand_in = true;
    }
    return STATUS_OK;
}

// When a new default version fails to load, the previous default stays the default.
static Status keep_last_default(Build *build, ServedModel *failed) {
    const ServedModel *last_good = generation_find(build->previous, failed->info.name, 0);
    if (!last_good || !last_good->model) {
        return STATUS_OK;
    }
    ServedModel *entry = generation_find(build->next, failed->info.name, last_good->version);
    if (!entry) {
        TRY(add_entry(build, failed->info.name, last_good->version, last_good->path, &entry));
        entry->model = model_retain(last_good->model);
    }
    entry->is_default = true;
    failed->is_default = false;
    failed->has_stand_in = true;
    return STATUS_OK;
}

static Status fail_unknown_model(const Build *build, const Catalog *catalog,
                                 const ModelConfig *block) {
    Spelling spelling = {.typed = block->name};
    for (int i = 0; i < catalog->count; i++) {
        spelling_offer(&spelling, catalog->entries[i].name);
    }
    const char *nearest = spelling.nearest;
    return FAIL(build->err, STATUS_INVALID_ARGUMENT,
                "%s: this model has no path, and the repository has none of that name%s%s%s",
                block->place, nearest ? "; did you mean \"" : "", nearest ? nearest : "",
                nearest ? "\"?" : "");
}

// A block whose model is nowhere is a typing slip, unless that model was there before.
static Status add_vanished_models(Build *build, const Catalog *catalog) {
    const Config *config = build->next->config;
    for (const ModelConfig *block = config->models; block < config->models + config->model_count;
         block++) {
        if (generation_find(build->next, block->name, 0)) {
            continue;
        }
        const ServedModel *last = generation_find(build->previous, block->name, 0);
        if (!last) {
            return fail_unknown_model(build, catalog, block);
        }
        TRY(add_file(build, &(CatalogEntry){block->name, last->version, true, last->path,
                                            "it is no longer in the repository", false}));
    }
    return STATUS_OK;
}

Status load_models(Build *build) {
    Generation *next = build->next;
    Catalog catalog;
    TRY(catalog_scan(next->config, next->arena, &catalog, build->err));
    TRY(reserve_entries(build, catalog.count));
    for (int i = 0; i < catalog.count; i++) {
        if (atomic_load(build->options->stopping)) {
            return FAIL(build->err, STATUS_UNAVAILABLE, "the daemon is stopping");
        }
        TRY(add_file(build, &catalog.entries[i]));
    }
    for (int i = 0; i < next->model_count; i++) {
        if (next->models[i].is_default && !next->models[i].model) {
            TRY(keep_last_default(build, &next->models[i]));
        }
    }
    return add_vanished_models(build, &catalog);
}

// The repository is read only to tell a model that is not loaded yet from a mistyped one.
static Status check_unloaded_block(Build *build, const ModelConfig *block) {
    Catalog catalog;
    TRY(catalog_scan(build->next->config, build->next->arena, &catalog, build->err));
    for (int i = 0; i < catalog.count; i++) {
        if (strcmp(catalog.entries[i].name, block->name) == 0) {
            LOG_WARNING("%s: --ops-only does not load this model", block->place);
            return STATUS_OK;
        }
    }
    return fail_unknown_model(build, &catalog, block);
}

static Status keep_entry(Build *build, const ServedModel *old) {
    const char *released = build->options->released_model;
    if (old->is_quarantined && released && strcmp(released, old->info.name) == 0) {
        return add_file(build, &(CatalogEntry){old->info.name, old->version, old->is_default,
                                               old->path, NULL, false});
    }
    ServedModel *entry = NULL;
    TRY(add_entry(build, old->info.name, old->version, old->path, &entry));
    entry->is_default = old->is_default;
    entry->has_stand_in = old->has_stand_in;
    entry->is_quarantined = old->is_quarantined;
    entry->model = old->model ? model_retain(old->model) : NULL;
    return old->error ? set_error(build, entry, old->error) : STATUS_OK;
}

Status keep_models(Build *build) {
    TRY(reserve_entries(build, 0));
    for (int i = 0; i < build->previous->model_count; i++) {
        TRY(keep_entry(build, &build->previous->models[i]));
    }
    const Config *config = build->next->config;
    if (config == build->previous->config) {
        return STATUS_OK;
    }
    for (int i = 0; i < config->model_count; i++) {
        if (!generation_find(build->next, config->models[i].name, 0)) {
            TRY(check_unloaded_block(build, &config->models[i]));
        }
    }
    return STATUS_OK;
}
