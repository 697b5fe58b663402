#include "kernelbench/options.h"

#include "base/spelling.h"
#include "cpu/budget.h"
#include "kernelbench/cfg.h"
#include "kernelbench/descriptor.h"
#include "kernelbench/option_table.h"
#include "kernelbench/problem.h"
#include "kernelbench/values.h"

#include <string.h>

enum { USUAL_MS = 1000, MAX_JOBS = 100000 };

static Job default_job(BenchDriver driver) {
    static int threads;
    threads = threads ? threads : cpu_budget();
    Job job = {.bench = bench_case_defaults(),
               .cfg = "f32",
               .checks = true,
               .skipped_impls = "",
               .max_ms = USUAL_MS,
               .template = "def"};
    job.bench.driver = driver;
    job.bench.threads = threads;
    return job;
}

// benchdnn's files quote names and attributes, and no shell has seen them.
static char *without_quotes(Arena *arena, const char *text, size_t length) {
    char *copy = arena_alloc(arena, length + 1, 1);
    for (size_t from = 0, to = 0; copy && from < length; from++) {
        if (text[from] != '"' && text[from] != '\'') {
            copy[to++] = text[from];
        }
    }
    return copy;
}

// Applies the value at `*rest`, and moves on to the next of its list, or to NULL.
static Status apply_next(const Option *option, const char **rest, Arena *arena, Job *job,
                         Error *err) {
    const char *start = *rest;
    size_t length = option->flags & OPTION_LIST ? strcspn(start, ",") : strlen(start);
    char *value = option->flags & OPTION_VERBATIM ? arena_strndup(arena, start, length)
                                                  : without_quotes(arena, start, length);
    *rest = start[length] ? start + length + 1 : NULL;
    if (!value) {
        return FAIL_NO_MEMORY(err);
    }
    return option->set ? option->set(value, job, err)
                       : option->set_attribute(value, &job->bench, err);
}

// --- Options

// Drops the settings of `replaced`, or if that is NULL, those that --reset does.
static void drop_settings(Options *options, const Option *replaced) {
    int kept = 0;
    for (int i = 0; i < options->setting_count; i++) {
        const Option *option = options->settings[i].option;
        if (replaced ? option != replaced : option->flags & OPTION_KEPT) {
            options->settings[kept++] = options->settings[i];
        }
    }
    options->setting_count = kept;
}

static Status take_setting(Options *options, const Option *option, const char *value, Error *err) {
    for (const char *rest = value; rest;) {
        Job trial = default_job(options->driver);
        TRY(apply_next(option, &rest, options->arena, &trial, err));
    }
    drop_settings(options, option);
    options->settings[options->setting_count++] = (Setting){option, value};
    return STATUS_OK;
}

static Status take_named(Options *options, const char *name, const char *value, Error *err) {
    static const char *const others[] = {"conv", "matmul", "rnn", "reset", "batch", "help"};
    Spelling spelling = {.typed = name};
    for (const Option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (strcmp(name, option->name) == 0 || (option->alias && !strcmp(name, option->alias))) {
            return value ? take_setting(options, option, value, err)
                         : FAIL_USAGE(err, "it needs a value, as in --%s=VALUE", name);
        }
        spelling_offer(&spelling, option->name);
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        spelling_offer(&spelling, others[i]);
    }
    return FAIL_USAGE(err, "unknown option; the nearest is --%s", spelling.nearest);
}

static Status take(Options *options, const char *word, Error *err) {
    if (word[1] == 'v') {
        return take_named(options, "verbose", word[2] ? word + 2 : "1", err);
    }
    const char *start = word + (word[1] == '-' ? 2 : 1);
    int driver = find_name(start, BENCH_DRIVERS);
    if (driver >= 0) {
        options->driver = (BenchDriver)driver;
        return STATUS_OK;
    }
    if (strcmp(start, "reset") == 0) {
        drop_settings(options, NULL);
        return STATUS_OK;
    }
    const char *equals = strchr(start, '=');
    const char *name = arena_strndup(options->arena, start, strcspn(start, "="));
    return name ? take_named(options, name, equals ? equals + 1 : NULL, err) : FAIL_NO_MEMORY(err);
}

Status options_take(Options *options, const char *word, Error *err) {
    return error_context(err, take(options, word, err), "%.300s", word);
}

// --- Jobs

static Status check_job(Job *job, Error *err) {
    TRY(cfg_apply(job->cfg, &job->bench, err));
    job->bench.conv.has_bias &= job->bench.types[ARG_DST] != DTYPE_S32;
    if (job->native && job->checks) {
        return FAIL_USAGE(err, "--backend=native needs --mode=perf: a check runs both back ends");
    }
    return problem_check(&job->bench, err);
}

static Status add_job(Options *options, Job job, const char *descriptor, Error *err) {
    TRY(read_descriptor(descriptor, job.batch, &job.bench, err));
    TRY(error_context(err, check_job(&job, err), "cannot run \"%.300s\"", descriptor));
    if (options->job_count == MAX_JOBS) {
        return FAIL_USAGE(err, "there are more than %d cases", MAX_JOBS);
    }
    Job *jobs = arena_grow(options->arena, options->jobs, (size_t)options->job_count, sizeof job);
    if (!jobs) {
        return FAIL_NO_MEMORY(err);
    }
    options->jobs = jobs;
    jobs[options->job_count++] = job;
    return STATUS_OK;
}

// `job` has the settings before `index` applied.
static Status expand(Options *options, int index, const Job *job, const char *descriptor,
                     Error *err) {
    if (index == options->setting_count) {
        return add_job(options, *job, descriptor, err);
    }
    const Setting *setting = &options->settings[index];
    for (const char *rest = setting->value; rest;) {
        Job next = *job;
        TRY(apply_next(setting->option, &rest, options->arena, &next, err));
        TRY(expand(options, index + 1, &next, descriptor, err));
    }
    return STATUS_OK;
}

Status options_add_jobs(Options *options, const char *descriptor, Error *err) {
    Job job = default_job(options->driver);
    const char *bare = without_quotes(options->arena, descriptor, strlen(descriptor));
    return bare ? expand(options, 0, &job, bare, err) : FAIL_NO_MEMORY(err);
}

void job_write_command(const Job *job, Text *text) {
    text_append(text, "opgate-bench ");
    if (job->times) {
        text_append(text, job->checks ? "--mode=CP " : "--mode=perf ");
    }
    text_append(text, job->native ? "--backend=native " : "");
    if (*job->skipped_impls) {
        text_append(text, "--skip-impl=");
        write_shell_word(job->skipped_impls, text);
        text_append(text, " ");
    }
    bench_case_write(&job->bench, text);
}
