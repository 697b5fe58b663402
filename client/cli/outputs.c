#include "cli/outputs.h"

#include "cli/console.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Leaves room for a number and ".npy" in a file name's 255 bytes.
enum { MAX_STEM_BYTES = 230 };

static Status make_folder(Arena *arena, const char *folder, Error *err) {
    char *path = or_exit(arena_printf(arena, "%s/.", folder));
    // The final "/." makes mkdir fail for a folder that is really a file.
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST) {
            return FAIL(err, STATUS_FAILED_PRECONDITION, "cannot make the folder %s: %s", folder,
                        strerror(errno));
        }
        *end = kept;
    }
    return STATUS_OK;
}

// The name without what would leave the folder, hide the file or upset a terminal.
static const char *file_stem(Arena *arena, const char *name) {
    size_t length = strnlen(name, MAX_STEM_BYTES);
    while (length && (name[length] & 0xC0) == 0x80) {
        length--;
    }
    char *stem = or_exit(arena_strndup(arena, name, length));
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)stem[i];
        if (byte < ' ' || byte == 0x7F || byte == '/' || (i == 0 && byte == '.')) {
            stem[i] = '_';
        }
    }
    return length ? stem : "_";
}

static bool is_taken(const Output *outputs, size_t count, const char *path) {
    for (size_t i = 0; i < count; i++) {
        if (outputs[i].path && strcmp(outputs[i].path, path) == 0) {
            return true;
        }
    }
    return false;
}

// Names that can stay as they are choose first, so that NAME.npy is always the output NAME.
static void choose_paths(Arena *arena, const char *folder, Output *outputs, size_t count) {
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < count; i++) {
            const char *stem = file_stem(arena, outputs[i].name);
            if (outputs[i].path || (round == 0 && strcmp(stem, outputs[i].name) != 0)) {
                continue;
            }
            const char *path = FORMAT(arena, "%s/%s.npy", folder, stem);
            for (size_t number = i + 1; is_taken(outputs, count, path); number++) {
                path = FORMAT(arena, "%s/%s-%zu.npy", folder, stem, number);
            }
            outputs[i].path = path;
        }
    }
}

static Status save(const Output *output, Error *err) {
    // The server chose the name, so a link by that name is not followed.
    int fd = open(output->path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd >= 0) {
        FILE *file = or_exit(fdopen(fd, "wb"));
        bool written = npy_write(file, &output->array);
        if (fclose(file) == 0 && written) {
            return STATUS_OK;
        }
    }
    return FAIL(err, STATUS_FAILED_PRECONDITION, "cannot write %s: %s", output->path,
                errno == ELOOP ? "it is a symbolic link" : strerror(errno));
}

static Status describe(const OpgateTensor *tensor, Output *output, Error *err) {
    output->name = opgate_tensor_name(tensor);
    output->array = (Array){
        .dtype = dtype_from_protocol_name(opgate_tensor_datatype(tensor)),
        .shape.rank = (int)opgate_tensor_rank(tensor),
        .data = opgate_tensor_data(tensor),
    };
    memcpy(output->array.shape.dims, opgate_tensor_shape(tensor),
           opgate_tensor_rank(tensor) * sizeof(int64_t));
    if (output->array.dtype == DTYPE_NONE) {
        return FAIL(err, STATUS_UNIMPLEMENTED,
                    "output '%s' has the type %s, which cannot be saved; name others with --output",
                    output->name, opgate_tensor_datatype(tensor));
    }
    return STATUS_OK;
}

Status outputs_save(Arena *arena, const OpgateReply *reply, const char *folder, Output **outputs,
                    Error *err) {
    size_t count = opgate_reply_output_count(reply);
    *outputs = or_exit(ARENA_ARRAY(arena, Output, count));
    for (size_t i = 0; i < count; i++) {
        TRY(describe(opgate_reply_output(reply, i), &(*outputs)[i], err));
    }
    TRY(make_folder(arena, folder, err));
    choose_paths(arena, folder, *outputs, count);
    for (size_t i = 0; i < count; i++) {
        TRY(save(&(*outputs)[i], err));
    }
    return STATUS_OK;
}
