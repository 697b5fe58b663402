// The options that are in force, and the jobs that they make of a descriptor.
#ifndef OPGATE_KERNELBENCH_OPTIONS_H
#define OPGATE_KERNELBENCH_OPTIONS_H

#include "base/arena.h"
#include "kernelbench/job.h"

enum { MAX_OPTIONS = 40 };

typedef struct Option Option;

typedef struct {
    const Option *option;
    const char *value;
} Setting;

// Start from zeros, with an arena, which holds the jobs and their strings.
typedef struct {
    Arena *arena;
    BenchDriver driver;
    Setting settings[MAX_OPTIONS]; // each option's last, in the order given
    int setting_count;
    Job *jobs;
    int job_count;
} Options;

extern const char options_usage[];

// `word` starts with "-", is not --batch, and lasts as long as the arena.
MUST_USE Status options_take(Options *options, const char *word, Error *err);

// Adds one job for each combination of the values in lists such as --cfg=f32,bf16.
MUST_USE Status options_add_jobs(Options *options, const char *descriptor, Error *err);

// Appends the command that repeats the job.
void job_write_command(const Job *job, Text *text);

#endif
