// The life of generations: the first one, each reload, and --check.
#include "engine/state.h"

#include "base/clock.h"
#include "base/json_writer.h"
#include "base/log.h"
#include "engine/build.h"
#include "engine/report.h"
#include "engine/summary.h"

#include <inttypes.h>

static void destroy_config(void *config) {
    config_destroy(config);
}

static void release_generation(void *generation) {
    generation_release(generation);
}

// An empty generation that lasts as long as `holder`, unless it is retained. It takes `owned`,
// which is `config` or NULL.
static Status begin_generation(Arena *holder, int64_t number, const Config *config, Config *owned,
                               Generation **generation, Error *err) {
    *generation = generation_create(number, config);
    if (!*generation) {
        config_destroy(owned);
        return FAIL_NO_MEMORY(err);
    }
    bool owns = arena_defer((*generation)->arena, destroy_config, owned);
    return arena_defer(holder, release_generation, *generation) && owns ? STATUS_OK
                                                                        : FAIL_NO_MEMORY(err);
}

static Status trace_file_context(const Config *config, Status status, Error *err) {
    return error_context(err, status, "%s: trace.file", config->file ? config->file : "");
}

// Everything short of warming and publishing.
static Status prepare(Generation *generation, const BuildOptions *options, const Config *running,
                      const Prober *prober, Error *err) {
    const Config *config = generation->config;
    TRY(trace_file_context(config, trace_file_check(config->trace_file, err), err));
    TRY(generation_build(generation, options, err));
    return generation_summarise(generation, running, prober, err);
}

// Plans each new program at both widths, which creates its primitives and packs its weights.
static void warm(const Generation *generation, const Generation *previous, const Prober *prober) {
    Prober one_core = *prober;
    one_core.threads = 1;
    for (int i = 0; i < generation->model_count; i++) {
        const ServedModel *entry = &generation->models[i];
        const ServedModel *old = generation_find(previous, entry->info.name, entry->version);
        if (entry->program && !(old && old->program == entry->program)) {
            probe_kernels(prober, entry, entry->program);
            if (prober->threads > 1) {
                probe_kernels(&one_core, entry, entry->program);
            }
        }
    }
}

static void log_new_models(const Generation *generation, const Generation *previous) {
    for (int i = 0; i < generation->model_count; i++) {
        const ServedModel *entry = &generation->models[i];
        const ServedModel *old = generation_find(previous, entry->info.name, entry->version);
        if (entry->model && !(old && old->model == entry->model)) {
            LOG_INFO("loaded model %s version %d from %s", entry->info.name, entry->version,
                     entry->path);
        }
    }
}

static Status publish(Task *task, Generation *generation, Error *err) {
    Engine *engine = task->engine;
    const Config *config = generation->config;
    Generation *previous = engine->current;
    warm(generation, previous, &task->prober);
    TRY(trace_file_context(config, trace_writer_open(engine->tracer, config->trace_file, err),
                           err));
    log_new_models(generation, previous);
    pthread_mutex_lock(&engine->lock);
    engine->current = generation_retain(generation);
    pthread_mutex_unlock(&engine->lock);
    LOG_INFO("generation %" PRId64 " is in use", generation->number);
    if (previous) {
        atomic_store(&previous->retired, true);
    }
    generation_release(previous);
    return STATUS_OK;
}

// Fails if none loaded or, with `need_all`, if any did not.
static Status check_loaded(const Generation *generation, bool need_all, Error *err) {
    const ServedModel *failed = NULL;
    bool any_loaded = false;
    for (int i = 0; i < generation->model_count; i++) {
        const ServedModel *entry = &generation->models[i];
        any_loaded |= entry->model != NULL;
        if (entry->error && (!failed || entry->lacks_node)) {
            failed = entry;
        }
    }
    if (failed && (need_all || !any_loaded)) {
        return FAIL(err, failed->lacks_node ? STATUS_INVALID_ARGUMENT : STATUS_FAILED_PRECONDITION,
                    "model %s failed to load: %s", failed->info.name, failed->error);
    }
    return any_loaded ? STATUS_OK
                      : FAIL(err, STATUS_FAILED_PRECONDITION,
                             "there is no model to serve: a repository holds NAME.onnx or "
                             "NAME/VERSION/model.onnx, and a model's block may give a path");
}

// --- Start-up

static Status start(Task *task, Text *report, Error *err) {
    const Config *config = task->engine->start_config;
    BuildOptions options = {.stopping = task->prober.stopping};
    Generation *generation = NULL;
    TRY(begin_generation(task->prober.arena, 1, config, NULL, &generation, err));
    TRY(prepare(generation, &options, config, &task->prober, err));
    TRY(check_loaded(generation, config->require_all_models, err));
    TRY(publish(task, generation, err));
    engine_report_status(task->engine, report);
    return STATUS_OK;
}

void engine_start(Engine *engine, EngineDone done, void *context) {
    Task *task = task_create(engine, done, context);
    if (task) {
        task->perform = start;
        task_submit(task);
    }
}

static Status check(Config *config, Arena *arena, Error *err) {
    const atomic_bool stopping = false;
    Prober prober = {.arena = arena,
                     .threads = 1,
                     .max_input_bytes = (size_t)config->max_message_bytes,
                     .stopping = &stopping};
    Generation *generation = NULL;
    TRY(begin_generation(arena, 1, config, config, &generation, err));
    TRY(prober_add_runner(&prober, err));
    TRY(prepare(generation, &(BuildOptions){.stopping = &stopping}, config, &prober, err));
    log_new_models(generation, NULL);
    return check_loaded(generation, true, err);
}

Status engine_check(Config *config, Error *err) {
    Arena *arena = arena_create();
    if (!arena) {
        config_destroy(config);
        return FAIL_NO_MEMORY(err);
    }
    Status status = check(config, arena, err);
    arena_destroy(arena);
    return status;
}

// --- Reload

static Status apply(Task *task, const ReloadOptions *options, Text *report, Error *err) {
    Engine *engine = task->engine;
    const Generation *previous = engine->current; // no lock: only this thread changes it
    if (!previous) {
        return FAIL(err, STATUS_UNAVAILABLE, "the daemon has not started serving");
    }
    Config *config = NULL;
    Generation *next = NULL;
    BuildOptions build = {previous, options->ops_only, task->prober.stopping};
    TRY(config_load(engine->source, &config, err));
    TRY(begin_generation(task->prober.arena, previous->number + 1, config, config, &next, err));
    TRY(prepare(next, &build, engine->start_config, &task->prober, err));

    json_begin_object(report, NULL);
    json_int(report, "generation", options->dry_run ? previous->number : next->number);
    json_bool(report, "dry_run", options->dry_run);
    json_bool(report, "ops_only", options->ops_only);
    report_differences(previous, next, &task->prober, report);
    report_failed(options->ops_only ? NULL : next, report);
    json_key(report, NULL);
    text_append(report, next->summary);
    json_end_object(report);
    if (report->failed) {
        return FAIL_NO_MEMORY(err);
    }
    return options->dry_run ? STATUS_OK : publish(task, next, err);
}

static void record_outcome(Engine *engine, const ReloadOptions *options, Status status,
                           const Error *err) {
    ReloadOutcome outcome = {.wall_ns = clock_wall_ns(), .ok = status == STATUS_OK};
    if (!outcome.ok) {
        outcome.error = *err;
        LOG_ERROR("reload refused, and nothing has changed: %s", err->message);
    }
    for (int i = 0; outcome.ok && !options->ops_only && i < engine->current->model_count; i++) {
        const ServedModel *entry = &engine->current->models[i];
        if (entry->error) {
            outcome.ok = false;
            error_set(&outcome.error, "model %s failed to load: %s", entry->info.name,
                      entry->error);
        }
    }
    pthread_mutex_lock(&engine->lock);
    engine->last_reload = outcome;
    pthread_mutex_unlock(&engine->lock);
}

static Status reload(Task *task, Text *report, Error *err) {
    const ReloadOptions *options = task->argument;
    if (options->dry_run) {
        LOG_INFO("trying a reload without applying it");
        return apply(task, options, report, err);
    }
    Status status = apply(task, options, report, err);
    record_outcome(task->engine, options, status, err);
    return status;
}

// A reload that nobody waits for and that never ran, as with a full queue, would pass unseen.
static void log_if_not_run(void *context, Status status, const char *text) {
    (void)context;
    if (status == STATUS_RESOURCE_EXHAUSTED) {
        LOG_ERROR("a reload was not carried out: %s", text);
    }
}

void engine_reload(Engine *engine, ReloadOptions options, EngineDone done, void *context) {
    Task *task = task_create(engine, done ? done : log_if_not_run, context);
    if (!task) {
        return;
    }
    task->perform = reload;
    task->argument = arena_copy(task->prober.arena, &options, sizeof options);
    if (task->argument) {
        task_submit(task);
    } else {
        task_fail(task, FAIL_NO_MEMORY(&task->error));
    }
}
