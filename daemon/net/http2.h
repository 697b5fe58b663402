// The server side of HTTP/2, as a Protocol whose context is an Http2Handler. Loop thread only.
#ifndef OPGATE_NET_HTTP2_H
#define OPGATE_NET_HTTP2_H

#include "base/wire_scan.h"
#include "net/connection.h"

typedef struct Http2Stream Http2Stream;

// Called in this order for each request. After `open`, only `close` is certain to come.
typedef struct Http2Handler Http2Handler;
struct Http2Handler {
    // Returns the exchange that the others get, or NULL to reset the stream.
    void *(*open)(const Http2Handler *handler, Http2Stream *stream);
    void (*header)(void *exchange, const char *name, const char *value);
    void (*headers_end)(void *exchange);
    void (*data)(void *exchange, WireBytes bytes);
    void (*request_end)(void *exchange);
    // The stream is gone: answered, reset, or lost with its connection.
    void (*close)(void *exchange);
    // A response body is sent from where it lies, perhaps after `close`. These bracket each use.
    void (*retain)(void *exchange);
    void (*release)(void *exchange);
};

typedef struct {
    const char *name;
    const char *value;
} Http2Header;

enum { HTTP2_MAX_HEADERS = 8 };

// Lists of headers end with a NULL name. The body and the trailers must last as long as the
// exchange; the headers are copied.
typedef struct {
    const Http2Header *headers;
    const WireBytes *body; // with no parts, the headers end the stream
    size_t body_parts;
    const Http2Header *trailers; // required with a body
} Http2Response;

// At most once a stream. If the request is still arriving, the peer is told to stop sending it.
void http2_respond(Http2Stream *stream, const Http2Response *response);

// Who opened the stream's connection. False for TCP.
bool http2_peer(const Http2Stream *stream, Peer *peer);

extern const Protocol http2_protocol;

#endif
