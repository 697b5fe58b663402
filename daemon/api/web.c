#include "api/web_route.h"

#include "base/log.h"
#include "engine/reports.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Longer than the minute after which Prometheus and most proxies use or drop a connection.
    IDLE_MS = 75000,
    PATIENCE_MS = 30000,
    UNUSED_BODY_BYTES = 64 << 10,
};

// --- Answers

Status web_reply(Http1Call *call, const char *content_type, Text *text, Error *err) {
    if (!arena_defer(call->arena, free, text->data) || text->failed) {
        return FAIL_NO_MEMORY(err);
    }
    WireBytes body = {(const uint8_t *)text->data, text->length};
    http1_respond(call, &(Http1Response){200, content_type, NULL, &body, 1});
    return STATUS_OK;
}

static Status reply_json(Http1Call *call, int status, const char *literal) {
    WireBytes body = {(const uint8_t *)literal, strlen(literal)};
    http1_respond(call, &(Http1Response){status, "application/json", NULL, &body, 1});
    return STATUS_OK;
}

static int http_status(Status status) {
    static const int statuses[] = {
        [STATUS_INVALID_ARGUMENT] = 400,   [STATUS_NOT_FOUND] = 404,   [STATUS_UNIMPLEMENTED] = 501,
        [STATUS_RESOURCE_EXHAUSTED] = 503, [STATUS_UNAVAILABLE] = 503,
    };
    return status < COUNT_OF(statuses) && statuses[status] ? statuses[status] : 500;
}

// --- Routes

static Status web_metrics(Http1Call *call, const Api *api, Error *err) {
    Text text = {0};
    engine_write_metrics(api->engine, &text);
    return web_reply(call, "text/plain; version=0.0.4; charset=utf-8", &text, err);
}

static Status web_live(Http1Call *call, const Api *api, Error *err) {
    (void)api, (void)err;
    return reply_json(call, 200, "{\"live\":true}\n");
}

static Status web_ready(Http1Call *call, const Api *api, Error *err) {
    (void)err;
    return engine_is_ready(api->engine) ? reply_json(call, 200, "{\"ready\":true}\n")
                                        : reply_json(call, 503, "{\"ready\":false}\n");
}

typedef struct {
    const char *method; // GET also answers HEAD
    const char *path;   // a "*" at the end stands for anything; the first match decides
    WebHandler *handler;
    size_t body_limit;
} Route;

static const Route ROUTES[] = {
    {"GET", "/v2/health/live", web_live, UNUSED_BODY_BYTES},
    {"GET", "/v2/health/ready", web_ready, UNUSED_BODY_BYTES},
    {"GET", "/metrics", web_metrics, UNUSED_BODY_BYTES},
    {"GET", "/", web_page_file, UNUSED_BODY_BYTES},
    {"GET", "/page/status", web_page_status, UNUSED_BODY_BYTES},
    {"GET", "/page/profile", web_page_profile, UNUSED_BODY_BYTES},
    {"GET", "/page/*", web_page_file, UNUSED_BODY_BYTES},
};

static const Route *find_route(const char *path) {
    for (const Route *route = ROUTES; route < ROUTES + COUNT_OF(ROUTES); route++) {
        size_t length = strcspn(route->path, "*");
        if (strncmp(route->path, path, length) == 0 && (route->path[length] || !path[length])) {
            return route;
        }
    }
    return NULL;
}

static void refuse_path(Http1Call *call) {
    const char *path = call->request->path;
    Error err;
    error_set(&err, "there is no %.200s here; %s", path,
              strncmp(path, "/v2", 3) == 0
                  ? "inference and metadata are served over gRPC, on an address of its own"
                  : "there are /, /metrics, /v2/health/live and /v2/health/ready");
    http1_fail(call, 404, NULL, err.message);
}

static void refuse_method(Http1Call *call, const Route *route) {
    const char *allowed = strcmp(route->method, "GET") == 0 ? "GET, HEAD" : route->method;
    Error err;
    error_set(&err, "%.200s does not take %s, only %s", call->request->path, call->request->method,
              allowed);
    http1_fail(call, 405, arena_printf(call->arena, "Allow: %s\r\n", allowed), err.message);
}

static void open_call(Http1Call *call) {
    Http1Request *request = call->request;
    const Route *route = find_route(request->path);
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    if (!route) {
        refuse_path(call);
    } else if (strcmp(route->method, method) != 0) {
        refuse_method(call, route);
    } else {
        call->route = route;
        request->body_limit = route->body_limit;
    }
}

static void run_call(Http1Call *call) {
    const Route *route = call->route;
    Error err;
    Status status = route->handler(call, call->context, &err);
    if (status != STATUS_OK) {
        http1_fail(call, http_status(status), NULL, err.message);
    }
}

// --- Listening

Status web_listen(Web *web, Server *server, Api *api, const Config *config, Error *err) {
    const ListenAddress *address = &config->http;
    if (!address->text) {
        return STATUS_OK;
    }
    web->endpoint = (Http1Endpoint){open_call, run_call, api, IDLE_MS, PATIENCE_MS};
    Endpoint endpoint = {.unix_path = address->unix_path,
                         .host = address->host,
                         .port = address->port,
                         .protocol = &http1_protocol,
                         .context = &web->endpoint};
    Status status = error_context(err, server_listen(server, &endpoint, err),
                                  "cannot listen for HTTP on %s", address->text);
    if (status == STATUS_OK) {
        LOG_INFO("listening for HTTP on %s", address->text);
    } else if (config->http_is_default) {
        LOG_WARNING("%s. This daemon has no /metrics or status page, and whatever answers there is "
                    "another program; --http or listen.http chooses another address, or \"off\"",
                    err->message);
        return STATUS_OK;
    }
    return status;
}
