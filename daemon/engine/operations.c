#include "engine/operations_state.h"

#include "base/json_writer.h"
#include "base/log.h"
#include "engine/crash.h"
#include "engine/store.h"

static const char NO_QUARANTINES[] = "\"quarantines\":[],\"native_crashes\":[]";

static void close_quarantine(void *quarantine) {
    quarantine_close(quarantine);
}

// Serving without the folder is better than not serving. Each later write tries it again.
static Status open_folder(Operations *operations, Arena *arena, Error *err) {
    if (!operations->state_dir || store_create_folder(operations->state_dir, err) == STATUS_OK) {
        return STATUS_OK;
    }
    LOG_ERROR("%s; nothing will outlive the process", err->message);
    operations->state_dir_error = arena_strdup(arena, err->message);
    return operations->state_dir_error ? STATUS_OK : FAIL_NO_MEMORY(err);
}

Status engine_open_state(Engine *engine, Error *err) {
    const Config *config = engine->start_config;
    Arena *arena = config->arena; // the last thing that the engine frees
    Operations *operations = engine->operations = ARENA_NEW(arena, Operations);
    if (!operations || !arena_defer(arena, close_quarantine, &operations->quarantine)) {
        return FAIL_NO_MEMORY(err);
    }
    operations->state_dir = config->state_dir;
    operations->history.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    TRY(open_folder(operations, arena, err));
    TRY(quarantine_open(&operations->quarantine, config->state_dir, err));
    crash_notes_start(config->state_dir);
    return config->file ? watcher_start(engine, arena, &operations->watcher, err) : STATUS_OK;
}

void engine_stop_watching(Engine *engine) {
    if (engine && engine->operations) {
        watcher_stop(engine->operations->watcher);
    }
}

OperationsCounts engine_operations_counts(Engine *engine) {
    Generation *generation = NULL;
    Error ignored;
    bool is_ready = engine_acquire_generation(engine, &generation, &ignored) == STATUS_OK;
    const Config *live = is_ready ? generation->config : engine->start_config;
    OperationsCounts counts = history_counts(&engine->operations->history);
    counts.config_is_stand_in = live->stands_in_because;
    counts.config_file_differs = watcher_file_differs(engine->operations->watcher, live);
    generation_release(generation);
    return counts;
}

static void write_stand_in(const Config *live, Text *json) {
    if (!live->stands_in_because) {
        json_null(json, "stand_in_config");
        return;
    }
    json_begin_object(json, "stand_in_config");
    json_string(json, "error", live->stands_in_because);
    json_string(json, "accepted", live->accepted_time);
    json_end_object(json);
}

void operations_report(Engine *engine, const Generation *generation, Text *json) {
    Operations *operations = engine->operations;
    const Config *live = generation ? generation->config : engine->start_config;
    watcher_refresh(operations->watcher);
    json_bool(json, "config_file_differs", watcher_file_differs(operations->watcher, live));
    write_stand_in(live, json);
    json_bool(json, "watch", live->watch);
    json_string(json, "state_dir", operations->state_dir);
    json_optional_string(json, "state_dir_error", operations->state_dir_error);
    history_report(&operations->history, json);
    json_key(json, NULL);
    text_append(json, generation ? generation->quarantines : NO_QUARANTINES);
}
