#include "lib/channel.h"

#include "base/checked.h"
#include "base/clock.h"
#include "lib/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <nghttp2/nghttp2.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_BYTES = 32 * 1024,
    // Replies go straight into their final buffer, so flow control has nothing to protect.
    WINDOW_BYTES = 1 << 30,
    // Room for a parting GOAWAY and what may come before it, but not for an endless stream.
    MAX_IDLE_READS = 8,
    MAX_TIMEOUT_VALUE = 99999999, // grpc-timeout has at most eight digits
};

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *channel) {
    (void)name_size, (void)value_size, (void)flags, (void)channel; // nghttp2 terminates both
    Call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (call) {
        call_take_header(call, (const char *)name, (const char *)value);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *channel) {
    (void)flags, (void)channel;
    Call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (call) {
        call_take_data(call, data, size);
    }
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *channel) {
    ((Channel *)channel)->greeted = true;
    Call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (call && frame->hd.flags & NGHTTP2_FLAG_END_STREAM) {
        call->finished = true;
    }
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t error, void *channel) {
    (void)channel;
    Call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (call) {
        call->finished = call->closed = true;
        call->http2_error = error;
    }
    return 0;
}

static ssize_t read_request(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *channel) {
    (void)session, (void)stream, (void)channel;
    Transfer *request = source->ptr;
    size_t size = request->size - request->done;
    if (size <= room) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    } else {
        size = room;
    }
    memcpy(buffer, request->data + request->done, size);
    request->done += size;
    return (ssize_t)size;
}

static bool start_session(Channel *channel) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES},
    };
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0) {
        return false;
    }
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session *session;
    int failure = nghttp2_session_client_new(&session, callbacks, channel);
    nghttp2_session_callbacks_del(callbacks);
    if (failure) {
        return false;
    }
    if (nghttp2_submit_settings(session, 0, settings, COUNT_OF(settings)) != 0 ||
        nghttp2_session_set_local_window_size(session, 0, 0, WINDOW_BYTES) != 0) {
        nghttp2_session_del(session);
        return false;
    }
    channel->session = session;
    return true;
}

void channel_close(Channel *channel) {
    if (channel->session) {
        nghttp2_session_del(channel->session);
        close(channel->fd);
    }
    *channel = (Channel){.address = channel->address};
}

// Sends what the socket will take. Returns 0 or an errno.
static int send_some(Channel *channel) {
    for (;;) {
        if (!channel->unsent_size) {
            ssize_t size = nghttp2_session_mem_send(channel->session, &channel->unsent);
            if (size <= 0) {
                return size < 0 ? EPROTO : 0;
            }
            channel->unsent_size = (size_t)size;
        }
        ssize_t sent = send(channel->fd, channel->unsent, channel->unsent_size, MSG_NOSIGNAL);
        if (sent < 0) {
            return errno == EAGAIN ? 0 : errno;
        }
        channel->unsent += sent;
        channel->unsent_size -= (size_t)sent;
    }
}

// Reads once. Returns 0 or an errno, which is EAGAIN if there was nothing to read.
static int receive_some(Channel *channel) {
    uint8_t buffer[READ_BYTES];
    ssize_t size = recv(channel->fd, buffer, sizeof buffer, 0);
    if (size <= 0) {
        return size < 0 ? errno : ECONNRESET;
    }
    return nghttp2_session_mem_recv(channel->session, buffer, (size_t)size) < 0 ? EPROTO : 0;
}

// While the connection lay idle the server may have closed it, or said that it will.
static bool is_still_good(Channel *channel) {
    int failure = 0;
    for (int i = 0; i < MAX_IDLE_READS && !failure; i++) {
        failure = receive_some(channel);
    }
    return failure == EAGAIN && nghttp2_session_check_request_allowed(channel->session);
}

OpgateStatus channel_open(Channel *channel, int64_t deadline, Error *err) {
    if (channel->session && is_still_good(channel)) {
        return OPGATE_OK;
    }
    channel_close(channel);
    OpgateStatus status = socket_connect(channel->address, deadline, &channel->fd, err);
    if (status == OPGATE_OK && !start_session(channel)) {
        close(channel->fd);
        return FAIL(err, OPGATE_RESOURCE_EXHAUSTED, "out of memory");
    }
    return status;
}

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static void format_timeout(int64_t deadline, char *text, size_t capacity) {
    int64_t ms = ceil_div(max_i64(deadline - clock_monotonic_ns(), 1), NS_PER_MS);
    if (ms <= MAX_TIMEOUT_VALUE) {
        snprintf(text, capacity, "%" PRId64 "m", ms);
    } else {
        snprintf(text, capacity, "%" PRId64 "S", min_i64(ceil_div(ms, 1000), MAX_TIMEOUT_VALUE));
    }
}

static bool submit(Channel *channel, Call *call) {
    char timeout[24];
    format_timeout(call->deadline, timeout, sizeof timeout);
    const nghttp2_nv headers[] = {
        header(":method", "POST"),
        header(":scheme", "http"),
        header(":path", call->path),
        header(":authority", socket_unix_path(channel->address) ? "localhost" : channel->address),
        header("content-type", "application/grpc"),
        header("te", "trailers"),
        header("user-agent", "libopgate"),
        header("grpc-timeout", timeout),
    };
    size_t count = COUNT_OF(headers) - (call->deadline == NO_DEADLINE);
    nghttp2_data_provider body = {.source.ptr = &call->request, .read_callback = read_request};
    return nghttp2_submit_request(channel->session, NULL, headers, count, &body, call) > 0;
}

// Returns 0 once the call has finished, or an errno.
static int exchange(Channel *channel, Call *call) {
    int failure = 0;
    while (!call->finished && (!failure || failure == EAGAIN)) {
        // A server that has stopped reading may yet have said why, so reading goes on.
        int send_failure = send_some(channel);
        if (call->finished) {
            break;
        }
        if (send_failure == EPROTO || !nghttp2_session_want_read(channel->session)) {
            return EPROTO;
        }
        short events = channel->unsent_size && !send_failure ? POLLIN | POLLOUT : POLLIN;
        failure = socket_wait(channel->fd, events, call->deadline) ? receive_some(channel) : errno;
    }
    return call->finished ? 0 : failure;
}

static OpgateStatus explain_failure(const Channel *channel, int failure, Error *err) {
    if (failure == ETIMEDOUT) {
        return FAIL(err, OPGATE_DEADLINE_EXCEEDED, "no reply from %s in time", channel->address);
    }
    if (!channel->greeted) {
        return FAIL(err, OPGATE_UNAVAILABLE, "%s does not answer in gRPC without TLS",
                    channel->address);
    }
    return socket_error(failure, "finish the call to", channel->address, err);
}

OpgateStatus channel_run(Channel *channel, Call *call) {
    OpgateStatus status = channel_open(channel, call->deadline, call->err);
    if (status != OPGATE_OK) {
        return status;
    }
    int failure = submit(channel, call) ? exchange(channel, call) : ENOMEM;
    status = failure ? explain_failure(channel, failure, call->err) : call_outcome(call);
    // A stream that is left open points at `call`. Closing also tells the server to stop its work.
    if (!call->closed) {
        channel_close(channel);
    }
    return status;
}
