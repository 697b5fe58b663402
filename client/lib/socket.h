// Non-blocking stream sockets with deadlines. A deadline is a time of clock_monotonic_ns.
#ifndef OPGATE_LIB_SOCKET_H
#define OPGATE_LIB_SOCKET_H

#include "base/clock.h"
#include "base/status.h"
#include "opgate.h"

#define NO_DEADLINE INT64_MAX
// The path in "unix:PATH", or NULL for any other address.
const char *socket_unix_path(const char *address);

// On success the caller closes `*fd`.
MUST_USE OpgateStatus socket_connect(const char *address, int64_t deadline, int *fd, Error *err);

// Waits for any of poll's `events`. False, with errno ETIMEDOUT, once the deadline has passed.
bool socket_wait(int fd, short events, int64_t deadline);

// The error for a system call that failed with errno `number` while it did `action`.
MUST_USE OpgateStatus socket_error(int number, const char *action, const char *address, Error *err);

#endif
