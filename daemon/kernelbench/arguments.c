#include "kernelbench/arguments.h"

#include "kernelbench/values.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_BATCH_BYTES = 16 << 20, MAX_BATCH_DEPTH = 32 };

// A batch file that is being read.
typedef struct Batch {
    const struct Batch *outer;
    int depth;
    const char *path;
    struct stat identity;
    const char *at;
    int line;
} Batch;

static Status take_word(const char *word, const Batch *from, Options *options, Error *err);

static Status read_text(FILE *file, Text *text, Error *err) {
    char block[4096];
    while (text->length <= MAX_BATCH_BYTES && !feof(file) && !ferror(file)) {
        text_append_bytes(text, block, fread(block, 1, sizeof block, file));
        TRY(text->failed ? FAIL_NO_MEMORY(err) : STATUS_OK);
    }
    if (ferror(file)) {
        return FAIL_USAGE(err, "%s", strerror(errno));
    }
    if (strlen(text_string(text)) < text->length) {
        return FAIL_USAGE(err, "it is UTF-16 or binary; save it as UTF-8");
    }
    return text->length > MAX_BATCH_BYTES
               ? FAIL_USAGE(err, "it is larger than %d MiB", MAX_BATCH_BYTES >> 20)
               : STATUS_OK;
}

static Status check_nesting(const Batch *batch, Error *err) {
    for (const Batch *outer = batch->outer; outer; outer = outer->outer) {
        if (outer->identity.st_dev == batch->identity.st_dev &&
            outer->identity.st_ino == batch->identity.st_ino) {
            return FAIL_USAGE(err, "it includes itself, in a loop");
        }
    }
    return batch->depth > MAX_BATCH_DEPTH
               ? FAIL_USAGE(err, "batch files nest more than %d deep", MAX_BATCH_DEPTH)
               : STATUS_OK;
}

static Status load(Batch *batch, Text *text, Error *err) {
    FILE *file = fopen(batch->path, "re");
    if (!file) {
        return FAIL_USAGE(err, "%s", strerror(errno));
    }
    Status status = fstat(fileno(file), &batch->identity) == 0
                        ? check_nesting(batch, err)
                        : FAIL_USAGE(err, "%s", strerror(errno));
    status = status == STATUS_OK ? read_text(file, text, err) : status;
    fclose(file);
    return status;
}

// --- Words

static bool ends_line(const char *at) {
    return !*at || *at == '\n' || *at == '\r';
}

// The length of the white space at `at`. Editors add byte order marks, and web pages no-break
// spaces.
static size_t blank_length(const char *at) {
    static const char *const blanks[] = {" ",  "\t", "\r\n",         "\r",      "\n",
                                         "\f", "\v", "\xEF\xBB\xBF", "\xC2\xA0"};
    for (size_t i = 0; i < COUNT_OF(blanks); i++) {
        if (strncmp(at, blanks[i], strlen(blanks[i])) == 0) {
            return strlen(blanks[i]);
        }
    }
    return 0;
}

static void skip_blanks(Batch *batch) {
    for (;;) {
        size_t length = *batch->at == '#' ? strcspn(batch->at, "\r\n") : blank_length(batch->at);
        if (*batch->at == '\\' && ends_line(batch->at + 1)) {
            length = 1;
        }
        if (!length) {
            return;
        }
        batch->line += ends_line(batch->at);
        batch->at += length;
    }
}

// Quotes hold a word together and are dropped. A backslash at a line's end joins the next word on.
static Status read_word(Batch *batch, Text *word, Error *err) {
    while (*batch->at && !blank_length(batch->at)) {
        const char *at = batch->at;
        if (*at == '\\' && ends_line(at + 1)) {
            skip_blanks(batch);
        } else if (*at == '"' || *at == '\'') {
            size_t length = strcspn(at + 1, *at == '"' ? "\"\r\n" : "'\r\n");
            if (at[1 + length] != *at) {
                return FAIL_USAGE(err, "the quote %c is not closed", *at);
            }
            text_append_bytes(word, at + 1, length);
            batch->at += length + 2;
        } else {
            text_append_bytes(word, batch->at++, 1);
        }
    }
    return word->failed ? FAIL_NO_MEMORY(err) : STATUS_OK;
}

static Status take_next(Batch *batch, Options *options, Error *err) {
    Text word = {0};
    Status status = read_word(batch, &word, err);
    const char *kept = arena_strdup(options->arena, text_string(&word));
    text_free(&word);
    TRY(status);
    return kept ? take_word(kept, batch, options, err) : FAIL_NO_MEMORY(err);
}

static Status take_all(Batch *batch, Options *options, Error *err) {
    for (skip_blanks(batch); *batch->at; skip_blanks(batch)) {
        int line = batch->line;
        TRY(error_context(err, take_next(batch, options, err), "%s:%d", batch->path, line));
    }
    return STATUS_OK;
}

static Status take_batch(const char *path, const Batch *from, Options *options, Error *err) {
    const char *slash = from && *path != '/' ? strrchr(from->path, '/') : NULL;
    if (slash) {
        path = arena_printf(options->arena, "%.*s/%s", (int)(slash - from->path), from->path, path);
        TRY(path ? STATUS_OK : FAIL_NO_MEMORY(err));
    }
    Batch batch = {from, from ? from->depth + 1 : 1, path, .line = 1};
    Text text = {0};
    Status status =
        error_context(err, load(&batch, &text, err), "cannot read the batch file \"%s\"", path);
    batch.at = text_string(&text);
    status = status == STATUS_OK ? take_all(&batch, options, err) : status;
    text_free(&text);
    return status;
}

static Status take_word(const char *word, const Batch *from, Options *options, Error *err) {
    static const char batch[] = "--batch=";
    if (strncmp(word, batch, strlen(batch)) == 0) {
        return take_batch(word + strlen(batch), from, options, err);
    }
    if (strcmp(word, "--batch") == 0) {
        return FAIL_USAGE(err, "--batch needs a value, as in --batch=FILE");
    }
    return *word == '-' ? options_take(options, word, err) : options_add_jobs(options, word, err);
}

Status arguments_read(int count, char **words, Options *options, Error *err) {
    for (int i = 0; i < count; i++) {
        TRY(take_word(words[i], NULL, options, err));
    }
    return options->job_count ? STATUS_OK
                              : FAIL_USAGE(err, "no problem descriptor was given; see --help");
}
