// Reads and parses the model file, and says what it is when it is not a model.
#include "onnx/files.h"

#include "base/wire_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

enum { HEAD_BYTES = 64, GRAPH_FIELD = 7, IR_VERSION_TAG = 0x08 };
static const size_t MAX_MODEL_FILE_BYTES = (size_t)2 << 30; // protobuf's own limit

// A subgraph is three messages deep, so the importer's limit on nesting is met before this one.
enum { MAX_MESSAGE_DEPTH = 128, MAX_MESSAGE_FIELDS = 50000000 };

static const struct {
    size_t offset;
    const char *magic;
    const char *what;
} other_formats[] = {
    {0, "version https://git-lfs", "a Git LFS pointer (fetch the file with `git lfs pull`)"},
    {0, "/annex/objects/", "a git-annex pointer (fetch the file with `git annex get`)"},
    {0, "PK\x03\x04", "a ZIP archive, such as a PyTorch or Keras checkpoint"},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch or PaddlePaddle checkpoint"},
    {0, "\x80\x03", "a Python pickle"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x80\x05", "a Python pickle"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x1f\x8b", "a gzip archive"},
    {0, "GGUF", "a GGUF model"},
    {0, "ir_version", "a model in protobuf's text form"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {4, "ORTM", "a model in onnxruntime's own format"},
};

Status source_read(const ByteSource *source, size_t from, void *target, size_t size, Error *err) {
    if (source->memory && size) {
        memcpy(target, (const char *)source->memory + from, size);
        return STATUS_OK;
    }
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(source->descriptor, (char *)target + done, size - done,
                            (off_t)(source->offset + from + done));
        if (got == 0 || (got < 0 && errno != EINTR)) {
            return FAIL(err, STATUS_UNAVAILABLE, "cannot read the file: %s",
                        got ? strerror(errno) : "it shrank meanwhile");
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

Status source_open(const char *path, ByteSource *source, struct stat *info, Error *err) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        Status status = errno == EACCES ? STATUS_PERMISSION_DENIED : STATUS_NOT_FOUND;
        return FAIL(err, status, "cannot open the file: %s", strerror(errno));
    }
    if (fstat(descriptor, info) != 0 || !S_ISREG(info->st_mode)) {
        close(descriptor);
        return FAIL(err, STATUS_INVALID_ARGUMENT, "it is not a regular file");
    }
    *source = (ByteSource){.descriptor = descriptor, .size = (size_t)info->st_size};
    return STATUS_OK;
}

// `head` is the file's start, padded with zeros.
static const char *other_format(const char head[HEAD_BYTES]) {
    for (size_t i = 0; i < COUNT_OF(other_formats); i++) {
        const char *magic = other_formats[i].magic;
        if (memcmp(head + other_formats[i].offset, magic, strlen(magic)) == 0) {
            return other_formats[i].what;
        }
    }
    if (memcmp(head + 4, "\0\0\0\0{\"", 6) == 0) {
        return "a safetensors checkpoint";
    }
    char first = head[strspn(head, "\xef\xbb\xbf \t\r\n")];
    if (first == '<') {
        return "an HTML or XML page (a failed download, or an OpenVINO model)";
    }
    return first == '{' ? "JSON text" : NULL;
}

static Status read_whole(Arena *arena, const ByteSource *source, WireBytes *bytes, Error *err) {
    if (source->size == 0) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "the file is empty");
    }
    char head[HEAD_BYTES] = {0};
    TRY(source_read(source, 0, head, source->size < HEAD_BYTES ? source->size : HEAD_BYTES - 1,
                    err));
    const char *what = other_format(head);
    if (what) {
        return FAIL(err, STATUS_INVALID_ARGUMENT, "the file is not an ONNX model but %s", what);
    }
    if (source->size > MAX_MODEL_FILE_BYTES) {
        return FAIL(err, STATUS_RESOURCE_EXHAUSTED,
                    "the file is over 2 GiB; save the model with its weights as external data");
    }
    uint8_t *data = arena_alloc(arena, source->size, 1);
    *bytes = (WireBytes){data, source->size};
    return data ? source_read(source, 0, data, source->size, err) : FAIL_NO_MEMORY(err);
}

// Looks at the outermost fields alone, which tells a damaged model from something else.
static Status check_outline(WireBytes whole, Error *err) {
    bool starts_like_a_model = whole.data[0] == IR_VERSION_TAG;
    bool has_graph = false;
    for (WireBytes rest = whole; rest.size;) {
        WireField field;
        if (wire_read_field(&rest, &field)) {
            has_graph |= field.number == GRAPH_FIELD && field.type == WIRE_DELIMITED;
        } else if (starts_like_a_model && (!rest.size || field.type == WIRE_DELIMITED)) {
            return FAIL(err, STATUS_INVALID_ARGUMENT, "the file is cut short, at %zu bytes",
                        whole.size);
        } else {
            return FAIL(err, STATUS_INVALID_ARGUMENT,
                        "the file is not an ONNX model, or is damaged: it is not valid protobuf");
        }
    }
    if (!has_graph) {
        return FAIL(err, STATUS_INVALID_ARGUMENT,
                    "the file holds no ONNX graph: it is cut short, or is another protobuf format, "
                    "such as TensorFlow's or PaddlePaddle's");
    }
    return STATUS_OK;
}

Status model_files_read(Arena *arena, const char *path, ModelFiles *files, Error *err) {
    ByteSource source;
    struct stat info;
    WireBytes bytes;
    TRY(source_open(path, &source, &info, err));
    Status status = read_whole(arena, &source, &bytes, err);
    close(source.descriptor);
    TRY(status);
    TRY(check_outline(bytes, err));
    WireLimits limits = {MAX_MESSAGE_DEPTH, MAX_MESSAGE_FIELDS, memory_budget(bytes.size)};
    ProtobufCMessage *message = NULL;
    status = wire_unpack(&onnx__model__descriptor, bytes, &limits, arena, &message, err);
    TRY(error_context(err, status, "the file is not a valid ONNX model"));
    *files = (ModelFiles){.proto = (Onnx__Model *)message,
                          .digest = XXH3_64bits(bytes.data, bytes.size),
                          .total_bytes = bytes.size};
    return external_survey(arena, path, files, err);
}
