#include "lib/socket.h"

#include "base/checked.h"
#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { FULL_BACKLOG_PAUSE_MS = 10 };

const char *socket_unix_path(const char *address) {
    static const char scheme[] = "unix:";
    return strncmp(address, scheme, strlen(scheme)) == 0 ? address + strlen(scheme) : NULL;
}

bool socket_wait(int fd, short events, int64_t deadline) {
    for (int64_t left; (left = deadline - clock_monotonic_ns()) > 0;) {
        struct pollfd watched = {.fd = fd, .events = events};
        int ready = poll(&watched, 1, (int)min_i64(ceil_div(left, NS_PER_MS), INT_MAX));
        if (ready > 0 || (ready < 0 && errno != EINTR)) {
            return ready > 0;
        }
    }
    errno = ETIMEDOUT;
    return false;
}

OpgateStatus socket_error(int number, const char *action, const char *address, Error *err) {
    char buffer[128];
    error_set(err, "cannot %s %s: %s", action, address, strerror_r(number, buffer, sizeof buffer));
    if (number == ETIMEDOUT) {
        return OPGATE_DEADLINE_EXCEEDED;
    }
    return number == EACCES ? OPGATE_PERMISSION_DENIED : OPGATE_UNAVAILABLE;
}

// Returns 0 or an errno.
static int finish_connecting(int fd, const struct sockaddr *peer, socklen_t size,
                             int64_t deadline) {
    int failure;
    // A Unix socket whose backlog is full says EAGAIN, and cannot be polled for room.
    while ((failure = connect(fd, peer, size) == 0 ? 0 : errno) == EAGAIN) {
        if (clock_monotonic_ns() >= deadline) {
            return ETIMEDOUT;
        }
        poll(NULL, 0, FULL_BACKLOG_PAUSE_MS);
    }
    if (failure != EINPROGRESS) {
        return failure;
    }
    socklen_t length = sizeof failure;
    bool known = socket_wait(fd, POLLOUT, deadline) &&
                 getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &length) == 0;
    return known ? failure : errno;
}

// Returns 0 or an errno.
static int open_socket(const struct sockaddr *peer, socklen_t size, int64_t deadline, int *fd) {
    int opened = socket(peer->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (opened < 0) {
        return errno;
    }
    int failure = finish_connecting(opened, peer, size, deadline);
    if (failure) {
        close(opened);
    } else {
        *fd = opened;
    }
    return failure;
}

static OpgateStatus connect_unix(const char *address, int64_t deadline, int *fd, Error *err) {
    const char *path = socket_unix_path(address);
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof peer.sun_path) {
        return FAIL(err, OPGATE_INVALID_ARGUMENT, "the path in '%s' must have 1 to %zu bytes",
                    address, sizeof peer.sun_path - 1);
    }
    memcpy(peer.sun_path, path, strlen(path) + 1);
    int failure = open_socket((struct sockaddr *)&peer, sizeof peer, deadline, fd);
    return failure ? socket_error(failure, "connect to", address, err) : OPGATE_OK;
}

static bool is_port(const char *text) {
    long number = strtol(text, NULL, 10);
    return text[strspn(text, "0123456789")] == '\0' && number > 0 && number <= UINT16_MAX;
}

// Returns the port, or NULL if the address is malformed.
static const char *split_address(const char *address, char host[NI_MAXHOST]) {
    const char *colon = strrchr(address, ':');
    if (!colon || !is_port(colon + 1)) {
        return NULL;
    }
    bool bracketed = address[0] == '[' && colon[-1] == ']';
    const char *begin = address + bracketed;
    size_t length = (size_t)(colon - bracketed - begin);
    if (length == 0 || length >= NI_MAXHOST) {
        return NULL;
    }
    memcpy(host, begin, length);
    host[length] = '\0';
    return strpbrk(host, bracketed ? "/" : "/:") ? NULL : colon + 1;
}

static OpgateStatus connect_tcp(const char *address, int64_t deadline, int *fd, Error *err) {
    char host[NI_MAXHOST];
    const char *port = split_address(address, host);
    if (!port) {
        return FAIL(err, OPGATE_INVALID_ARGUMENT,
                    "'%s' is not an address: write HOST:PORT, [IPV6]:PORT or unix:PATH", address);
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *peers;
    int lookup = getaddrinfo(host, port, &hints, &peers);
    if (lookup != 0) {
        return FAIL(err, OPGATE_UNAVAILABLE, "cannot find %s: %s", host, gai_strerror(lookup));
    }
    int failure = EADDRNOTAVAIL;
    for (const struct addrinfo *peer = peers; peer && failure; peer = peer->ai_next) {
        failure = open_socket(peer->ai_addr, peer->ai_addrlen, deadline, fd);
    }
    freeaddrinfo(peers);
    if (failure) {
        return socket_error(failure, "connect to", address, err);
    }
    setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return OPGATE_OK;
}

OpgateStatus socket_connect(const char *address, int64_t deadline, int *fd, Error *err) {
    return socket_unix_path(address) ? connect_unix(address, deadline, fd, err)
                                     : connect_tcp(address, deadline, fd, err);
}
