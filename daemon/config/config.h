// The settings of one generation: a config file or the command line, plus the environment, checked
// and turned into one struct that never changes. Any thread may read it.
#ifndef OPGATE_CONFIG_CONFIG_H
#define OPGATE_CONFIG_CONFIG_H

#include "base/arena.h"
#include "policy/level.h"

// Where settings come from: either `file`, or the rest. NULL for what is not given.
typedef struct {
    const char *file;
    const char *const *model_paths; // MODEL.onnx files, or one repository folder
    int model_path_count;
    const char *grpc;
    const char *admin;
    const char *ops_on;
    const char *ops_off;
} ConfigSource;

typedef struct {
    const char *text;      // "127.0.0.1:8001", "[::1]:8001" or "unix:/absolute/path"
    const char *unix_path; // NULL for TCP; else short enough for a sockaddr_un
    const char *host;      // for TCP; without brackets, and not yet resolved
    int port;
} ListenAddress;

typedef struct {
    const char *name;
    const char *place;   // where the block is, for messages
    const char *path;    // NULL if the model comes from the repository
    int version;         // the one that is served by default; 0 for the highest
    int *extra_versions; // served beside it, to requests that name them
    int extra_version_count;
    PolicyLevel onednn;
} ModelConfig;

typedef struct {
    Arena *arena;
    const char *file; // NULL if the settings came from the command line

    // These hold until the daemon restarts.
    ListenAddress grpc;
    ListenAddress admin; // always a Unix socket
    bool admin_is_default;
    int threads; // 0 for every CPU that the process may use
    int max_message_bytes;
    int max_queued_requests;

    const char *model_repository; // NULL for none
    bool require_all_models;
    const char *trace_file; // NULL for none
    double trace_sample;
    PolicyLevel environment;
    PolicyLevel onednn;
    ModelConfig *models;
    int model_count;

    const char **warnings; // the engine logs them
    int warning_count;
} Config;

// Fails with INVALID_ARGUMENT and a message that gives the place. One thread at a time.
MUST_USE Status config_load(const ConfigSource *source, Config **config, Error *err);
void config_destroy(Config *config); // accepts NULL

// The block for that model, or NULL.
const ModelConfig *config_find_model(const Config *config, const char *name);

// Call it before binding the admin socket. If that is the default one, creates its folder with
// mode 0700, and fails if the folder is there but not private to this user.
MUST_USE Status config_make_admin_folder(const Config *config, Error *err);

#endif
