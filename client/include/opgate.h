// libopgate: a C client for opgated, and for any server of the Open Inference Protocol over gRPC.
//
// Every type is an opaque handle, and later versions only add functions, flags and status codes.
// The library has no global state, starts no thread, prints nothing and never raises SIGPIPE.
// A handle is used by one thread at a time, except that any number may read a const one.
//
// Pointer arguments must not be NULL unless their comment says so; the *_free functions accept
// NULL. Strings are copied. A pointer that a getter returns lives as long as its handle.
#ifndef OPGATE_H
#define OPGATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// gRPC's status codes.
typedef enum {
    OPGATE_OK = 0,
    OPGATE_CANCELLED = 1,
    OPGATE_UNKNOWN = 2,
    OPGATE_INVALID_ARGUMENT = 3,
    OPGATE_DEADLINE_EXCEEDED = 4,
    OPGATE_NOT_FOUND = 5,
    OPGATE_ALREADY_EXISTS = 6,
    OPGATE_PERMISSION_DENIED = 7,
    OPGATE_RESOURCE_EXHAUSTED = 8,
    OPGATE_FAILED_PRECONDITION = 9,
    OPGATE_ABORTED = 10,
    OPGATE_OUT_OF_RANGE = 11,
    OPGATE_UNIMPLEMENTED = 12,
    OPGATE_INTERNAL = 13,
    OPGATE_UNAVAILABLE = 14,
    OPGATE_DATA_LOSS = 15,
    OPGATE_UNAUTHENTICATED = 16
} OpgateStatus;

// Such as "NOT_FOUND". The string is static.
const char *opgate_status_name(OpgateStatus status);

// A client: one connection, opened by the first call and again after it is lost. Calls block, and
// none is ever sent twice.
typedef struct OpgateClient OpgateClient;

// `address` is "HOST:PORT", "[IPV6]:PORT" or "unix:PATH". NULL only if memory runs out: a malformed
// address makes calls fail with OPGATE_INVALID_ARGUMENT.
OpgateClient *opgate_client_new(const char *address);
void opgate_client_free(OpgateClient *client);

// The time that each later call may take, connecting included; the server is told of it too. 0, the
// default, is no limit. Looking up a host name is not cut short.
void opgate_client_set_timeout_ms(OpgateClient *client, uint64_t milliseconds);

// A larger reply fails with OPGATE_RESOURCE_EXHAUSTED. The default is 1 GiB.
void opgate_client_set_max_reply_bytes(OpgateClient *client, size_t bytes);

// Why the client's last call failed, or "". Valid until its next call. It can hold any bytes that
// the server chose, so escape it for a terminal or a log.
const char *opgate_client_error(const OpgateClient *client);

// Connects now rather than in the first call. OPGATE_PERMISSION_DENIED if the socket's permissions
// forbid it, OPGATE_UNAVAILABLE if nothing listens.
OpgateStatus opgate_client_connect(OpgateClient *client);

// Whether every model has loaded or failed.
OpgateStatus opgate_server_ready(OpgateClient *client, bool *ready);

// A request: a model and its inputs. It can be sent any number of times, through any client.
typedef struct OpgateRequest OpgateRequest;

// NULL if memory runs out.
OpgateRequest *opgate_request_new(const char *model);
void opgate_request_free(OpgateRequest *request);

// A request remembers the first of these calls that fails, and sending it fails with that status
// and a message. So it is enough to check the call that sends it.
OpgateStatus opgate_request_set_version(OpgateRequest *request, const char *version);

// The reply and the server's trace repeat the id.
OpgateStatus opgate_request_set_id(OpgateRequest *request, const char *id);

// `datatype` is the protocol's name: "FP32", "INT64", "BOOL" and so on. `data` is `bytes` bytes,
// row-major and little-endian. It is not copied but read each time that the request is sent, so it
// must outlive that, and may be refilled in between. `shape` and `data` may be NULL if empty.
OpgateStatus opgate_request_add_input(OpgateRequest *request, const char *name,
                                      const char *datatype, const int64_t *shape, size_t rank,
                                      const void *data, size_t bytes);

// Asks for this output. A request that asks for none gets all, in the model's order.
OpgateStatus opgate_request_add_output(OpgateRequest *request, const char *name);

// Whether the reply is to carry the request's own trace record; see opgate_reply_trace.
void opgate_request_set_trace(OpgateRequest *request, bool wanted);

// A reply and its tensors. It depends on neither the client nor the request.
typedef struct OpgateReply OpgateReply;
typedef struct OpgateTensor OpgateTensor;

// Runs the model. The caller frees `*reply`, which is NULL after a failure.
OpgateStatus opgate_infer(OpgateClient *client, const OpgateRequest *request, OpgateReply **reply);
void opgate_reply_free(OpgateReply *reply);

const char *opgate_reply_model(const OpgateReply *reply);
const char *opgate_reply_version(const OpgateReply *reply);
const char *opgate_reply_id(const OpgateReply *reply);

// The config that the request ran under: 0 and "" from a server that does not say.
int64_t opgate_reply_generation(const OpgateReply *reply);
const char *opgate_reply_config_digest(const OpgateReply *reply);

// The request's trace record, one JSON object; "" unless it was asked for and the server gave it.
const char *opgate_reply_trace(const OpgateReply *reply);

size_t opgate_reply_output_count(const OpgateReply *reply);

// Both give NULL if there is no such output.
const OpgateTensor *opgate_reply_output(const OpgateReply *reply, size_t index);
const OpgateTensor *opgate_reply_find_output(const OpgateReply *reply, const char *name);

const char *opgate_tensor_name(const OpgateTensor *tensor);
const char *opgate_tensor_datatype(const OpgateTensor *tensor);
size_t opgate_tensor_rank(const OpgateTensor *tensor);
const int64_t *opgate_tensor_shape(const OpgateTensor *tensor);

// Row-major, aligned for any element type, and never NULL. For the numeric types and BOOL, the
// library has checked that the size is what the shape says.
const void *opgate_tensor_data(const OpgateTensor *tensor);
size_t opgate_tensor_bytes(const OpgateTensor *tensor);

// Operator calls, which opgated answers on its admin socket. Each gives a report: one JSON object,
// whose fields docs/admin.md lists. The caller frees `*report`, which is NULL after a failure.
typedef struct OpgateReport OpgateReport;

const char *opgate_report_json(const OpgateReport *report);
void opgate_report_free(OpgateReport *report);

OpgateStatus opgate_admin_status(OpgateClient *client, OpgateReport **report);
OpgateStatus opgate_admin_models(OpgateClient *client, OpgateReport **report);

#define OPGATE_RELOAD_OPS_ONLY 1U // keep the models that are loaded, whatever their files hold now
#define OPGATE_RELOAD_DRY_RUN 2U  // report what would change, and change nothing

// Applies the config file and waits until it is in effect. A config with an error gets
// OPGATE_INVALID_ARGUMENT. Models that fail to load do not fail the call: the report names them.
OpgateStatus opgate_admin_reload(OpgateClient *client, unsigned flags, OpgateReport **report);

// The kernel of each node of the request's model: for its inputs if it has any, else for the shapes
// last served, else with 1 for each unknown dimension.
OpgateStatus opgate_admin_explain(OpgateClient *client, const OpgateRequest *request,
                                  OpgateReport **report);

// Both work on the request's model, with its inputs if it has any and else with made-up ones, and
// can take minutes. The first checks each oneDNN kernel against its native twin; the second times
// both back ends for each node. `threads` is 0 for as the model is served. A fault that they find
// does not fail the call: the report's "ok" is false.
OpgateStatus opgate_admin_verify(OpgateClient *client, const OpgateRequest *request,
                                 unsigned threads, OpgateReport **report);
OpgateStatus opgate_admin_tune(OpgateClient *client, const OpgateRequest *request, unsigned threads,
                               OpgateReport **report);

// Lifts the node's quarantine, or with NULL all of the model's. OPGATE_NOT_FOUND if there is none.
OpgateStatus opgate_admin_release(OpgateClient *client, const char *model, const char *node,
                                  OpgateReport **report);

#define OPGATE_PROFILE_COMPARE 1U // add the latest earlier generation that served a request

// Where the model's time has gone. `version` is NULL for the default.
OpgateStatus opgate_admin_profile(OpgateClient *client, const char *model, const char *version,
                                  unsigned flags, OpgateReport **report);

#define OPGATE_TRACE_TIMELINE 1U // add when each part of a request began

// A page of the latest requests' records. Any of the four filters may be NULL. To start, `cursor`
// is 0, and `recent` says how many past records come first; to go on, it is the last report's.
OpgateStatus opgate_admin_trace(OpgateClient *client, const char *model, const char *id,
                                const char *op, const char *backend, uint64_t cursor,
                                uint32_t recent, unsigned flags, OpgateReport **report);

#ifdef __cplusplus
}
#endif

#endif
