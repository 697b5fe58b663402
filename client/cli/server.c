#include "cli/server.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_MS = 10000, MAX_CANDIDATES = 4 };

static const char *usual_advice(const Server *server, OpgateStatus status) {
    switch (status) {
    case OPGATE_UNAVAILABLE:
        return "check that opgated is running there; its log names the addresses that it serves";
    case OPGATE_DEADLINE_EXCEEDED:
        return "allow more time with --timeout SECONDS";
    case OPGATE_NOT_FOUND:
    case OPGATE_INVALID_ARGUMENT:
        return "'opgate models' lists the models, with their inputs and outputs";
    case OPGATE_PERMISSION_DENIED:
        return server->admin
                   ? "this command needs the admin socket: run it on the daemon's "
                     "machine, without --server and OPGATE_SERVER or with --server unix:PATH"
                   : NULL;
    default:
        return NULL;
    }
}

static void explain(const Server *server, OpgateStatus status, const char *message,
                    const char *advice) {
    if (server->options->given & OPTION_JSON) {
        Text error = {0};
        text_append_json(&error, message);
        say("{\"status\":\"%s\",\"error\":%s}", opgate_status_name(status), text_or_exit(&error));
        text_free(&error);
    }
    complain("%s (%s)", message, opgate_status_name(status));
    if (advice) {
        complain("%s", advice);
    }
}

void server_explain_failure(const Server *server, OpgateStatus status, const char *advice) {
    explain(server, status, opgate_client_error(server->client),
            advice ? advice : usual_advice(server, status));
}

// Anyone can make a folder in /tmp, and put a socket in it that poses as the daemon.
static bool is_own_folder(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 && S_ISDIR(about.st_mode) && about.st_uid == geteuid() &&
           !(about.st_mode & (S_IWGRP | S_IWOTH));
}

static size_t list_defaults(const Server *server, const char *addresses[MAX_CANDIDATES]) {
    Arena *arena = server->options->arena;
    size_t count = 0;
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (runtime && runtime[0] == '/') {
        addresses[count++] = FORMAT(arena, "unix:%s/opgate/admin.sock", runtime);
    }
    const char *temporary = FORMAT(arena, "/tmp/opgate-%u", (unsigned)geteuid());
    if (is_own_folder(temporary)) {
        addresses[count++] = FORMAT(arena, "unix:%s/admin.sock", temporary);
    }
    addresses[count++] = "unix:/run/opgate/admin.sock";
    if (!server->admin) {
        addresses[count++] = "127.0.0.1:8001";
    }
    return count;
}

static void free_client(void *client) {
    opgate_client_free(client);
}

static OpgateStatus try_address(Server *server, const char *address) {
    const Options *options = server->options;
    server->client = or_exit(opgate_client_new(address));
    defer_or_exit(options->arena, free_client, server->client);
    opgate_client_set_max_reply_bytes(server->client, SIZE_MAX);
    opgate_client_set_timeout_ms(server->client,
                                 options->timeout_ms ? options->timeout_ms : CONNECT_TIMEOUT_MS);
    OpgateStatus status = opgate_client_connect(server->client);
    opgate_client_set_timeout_ms(server->client, options->timeout_ms);
    return status;
}

static const char *connect_advice(OpgateStatus status) {
    if (status == OPGATE_PERMISSION_DENIED) {
        return "run this as the user that opgated runs as, or with sudo";
    }
    return "start opgated, or say where it is with --server HOST:PORT|unix:PATH or OPGATE_SERVER";
}

static ExitCode connect_to_default(Server *server) {
    const char *addresses[MAX_CANDIDATES];
    const char *message = "found no daemon";
    OpgateStatus outcome = OPGATE_UNAVAILABLE;
    for (size_t i = 0, count = list_defaults(server, addresses); i < count; i++) {
        OpgateStatus status = try_address(server, addresses[i]);
        if (status == OPGATE_OK) {
            return EXIT_DONE;
        }
        outcome = status == OPGATE_PERMISSION_DENIED ? status : outcome;
        message =
            FORMAT(server->options->arena, "%s; %s", message, opgate_client_error(server->client));
    }
    explain(server, outcome, message, connect_advice(outcome));
    return EXIT_FAILED;
}

ExitCode server_connect(Server *server) {
    const char *address = server->options->server;
    address = address ? address : getenv("OPGATE_SERVER");
    if (!address || !*address) {
        return connect_to_default(server);
    }
    OpgateStatus status = try_address(server, address);
    if (status == OPGATE_OK) {
        return EXIT_DONE;
    }
    bool malformed = status == OPGATE_INVALID_ARGUMENT;
    explain(server, status, opgate_client_error(server->client),
            malformed ? NULL : connect_advice(status));
    return malformed ? EXIT_USAGE : EXIT_FAILED;
}
