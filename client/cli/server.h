// Finding the daemon, and telling the user what to do when a call to it fails.
#ifndef OPGATE_CLI_SERVER_H
#define OPGATE_CLI_SERVER_H

#include "cli/options.h"
#include "opgate.h"

typedef struct {
    const Options *options;
    bool admin;           // the command needs the admin socket
    OpgateClient *client; // lives in the options' arena
} Server;

// Connects to the address that was given, else to the first default that answers. The caller sets
// `options` and `admin`. Prints the cause of a failure.
MUST_USE ExitCode server_connect(Server *server);

// Prints why the last call failed, with `advice` if it is not NULL, else what usually helps.
void server_explain_failure(const Server *server, OpgateStatus status, const char *advice);

#endif
