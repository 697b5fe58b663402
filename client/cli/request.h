// The request that the command line describes.
#ifndef OPGATE_CLI_REQUEST_H
#define OPGATE_CLI_REQUEST_H

#include "cli/options.h"
#include "opgate.h"

// Reads the input files, and prints the cause of a failure. It lives in the options' arena.
MUST_USE ExitCode build_request(const Options *options, OpgateRequest **result);

#endif
