#include "engine/generation.h"

#include <string.h>

Generation *generation_create(int64_t number, const Config *config) {
    Arena *arena = arena_create();
    Generation *generation = arena ? ARENA_NEW(arena, Generation) : NULL;
    if (!generation) {
        arena_destroy(arena);
        return NULL;
    }
    *generation = (Generation){.arena = arena,
                               .references = 1,
                               .number = number,
                               .config = config,
                               .shapes_lock = PTHREAD_MUTEX_INITIALIZER};
    return generation;
}

Generation *generation_retain(Generation *generation) {
    atomic_fetch_add(&generation->references, 1);
    return generation;
}

void generation_release(Generation *generation) {
    if (!generation || atomic_fetch_sub(&generation->references, 1) != 1) {
        return;
    }
    for (int i = 0; i < generation->model_count; i++) {
        program_release(generation->models[i].program);
        model_release(generation->models[i].model);
    }
    arena_destroy(generation->arena);
}

ServedModel *generation_find(const Generation *generation, const char *name, int version) {
    for (int i = 0; generation && i < generation->model_count; i++) {
        ServedModel *entry = &generation->models[i];
        if ((version ? entry->version == version : entry->is_default) &&
            strcmp(entry->info.name, name) == 0) {
            return entry;
        }
    }
    return NULL;
}

// Lists the versions of `name` if it is known, and else the models.
static Status fail_not_found(const Generation *generation, const char *name, const char *version,
                             Error *err) {
    bool name_is_known = generation_find(generation, name, 0);
    Text served = {0};
    for (int i = 0; i < generation->model_count && served.length < ERROR_CAPACITY; i++) {
        const ServedModel *entry = &generation->models[i];
        if (entry->model &&
            (name_is_known ? strcmp(entry->info.name, name) == 0 : entry->is_default)) {
            text_printf(&served, "%s%s", served.length ? ", " : "",
                        name_is_known ? entry->info.version : entry->info.name);
        }
    }
    const char *listing = served.length ? text_string(&served) : "none";
    if (name_is_known) {
        error_set(err, "model \"%s\" has no version \"%.200s\"; the versions served are: %s", name,
                  version, listing);
    } else {
        error_set(err, "unknown model \"%.200s\"; the models served are: %s", name, listing);
    }
    text_free(&served);
    return STATUS_NOT_FOUND;
}

Status generation_resolve(const Generation *generation, const char *name, const char *version,
                          ServedModel **model, Error *err) {
    version = version ? version : "";
    for (int i = 0; i < generation->model_count; i++) {
        ServedModel *entry = &generation->models[i];
        if (strcmp(entry->info.name, name) != 0 ||
            !(*version ? strcmp(entry->info.version, version) == 0 : entry->is_default)) {
            continue;
        }
        if (!entry->model) {
            return FAIL(err, STATUS_UNAVAILABLE, "model \"%s\" version %s failed to load: %s", name,
                        entry->info.version, entry->error);
        }
        *model = entry;
        return STATUS_OK;
    }
    return fail_not_found(generation, name, version, err);
}

void served_model_levels(const ServedModel *model, PolicyLevel levels[LEVEL_COUNT]) {
    const Config *config = model->generation->config;
    const ModelConfig *block = config_find_model(config, model->info.name);
    levels[0] = config->environment;
    levels[1] = config->onednn;
    levels[2] = block ? block->onednn : (PolicyLevel){0};
    levels[2].quarantined = model->quarantined;
    levels[2].quarantined_count = model->quarantined_count;
}

static void remember(LastInput *last, const Tensor *input) {
    bool keeps = dtype_in(input->dtype, TYPES_INTEGER | TYPES_BOOL) && tensor_count(input) > 0 &&
                 tensor_count(input) <= MAX_RANK;
    last->shape = tensor_present(input) ? input->shape : (Shape){.rank = UNKNOWN_RANK};
    last->kept = keeps ? input->dtype : DTYPE_NONE;
    if (keeps) {
        memcpy(last->values, input->data, tensor_bytes(input));
    }
}

void served_model_note_inputs(ServedModel *model, const Tensor *inputs) {
    pthread_mutex_lock(&model->generation->shapes_lock);
    for (int i = 0; i < model->signature.inputs.count; i++) {
        remember(&model->last_inputs[i], &inputs[i]);
    }
    model->was_served = true;
    pthread_mutex_unlock(&model->generation->shapes_lock);
}

bool served_model_last_inputs(const ServedModel *model, LastInput *last) {
    pthread_mutex_lock(&model->generation->shapes_lock);
    bool was_served = model->was_served;
    if (was_served) {
        memcpy(last, model->last_inputs, (size_t)model->signature.inputs.count * sizeof *last);
    }
    pthread_mutex_unlock(&model->generation->shapes_lock);
    return was_served;
}

const ModelInfo *served_model_info(const ServedModel *model) {
    return &model->info;
}

bool served_model_is_retired(const ServedModel *model) {
    return atomic_load(&model->generation->retired);
}

void served_model_release(ServedModel *model) {
    generation_release(model ? model->generation : NULL);
}
