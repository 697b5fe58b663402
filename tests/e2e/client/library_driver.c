// Makes one libopgate call for each line "ACTION NUMBER" that it reads, all through one client, and
// answers "STATUS detail". It leaves SIGPIPE fatal, as most programs do.
#include <opgate.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Sends 0, 1, 2... as the INT64 input x of model m, claiming `claimed` elements; prints y's sum.
static OpgateStatus infer(OpgateClient *client, size_t count, int64_t claimed) {
    int64_t *values = calloc(count + 1, sizeof *values);
    OpgateRequest *request = opgate_request_new("m");
    if (!values || !request) {
        abort();
    }
    opgate_request_add_input(request, "x", "INT64", &claimed, 1, values, count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = (int64_t)i;
    }
    OpgateReply *reply;
    OpgateStatus status = opgate_infer(client, request, &reply);
    opgate_request_free(request);
    free(values);
    if (status == OPGATE_OK) {
        const OpgateTensor *output = opgate_reply_find_output(reply, "y");
        const int64_t *results = opgate_tensor_data(output);
        int64_t sum = 0;
        for (int64_t i = 0; i < opgate_tensor_shape(output)[0]; i++) {
            sum += results[i];
        }
        printf("OK %" PRId64 "\n", sum);
    }
    opgate_reply_free(reply);
    return status;
}

// Prints the answer itself if it is OK.
static OpgateStatus act(OpgateClient *client, const char *action, size_t number) {
    OpgateStatus status = OPGATE_OK;
    bool ready = false;
    if (strcmp(action, "infer") == 0) {
        return infer(client, number, (int64_t)number);
    }
    if (strcmp(action, "misshape") == 0) {
        return infer(client, number, (int64_t)number + 1);
    }
    if (strcmp(action, "timeout") == 0) {
        opgate_client_set_timeout_ms(client, number);
    } else if (strcmp(action, "limit") == 0) {
        opgate_client_set_max_reply_bytes(client, number);
    } else if (strcmp(action, "reload") == 0) {
        OpgateReport *report;
        status = opgate_admin_reload(client, (unsigned)number, &report);
        opgate_report_free(report);
    } else {
        status = opgate_server_ready(client, &ready);
    }
    if (status == OPGATE_OK) {
        puts(ready ? "OK ready" : "OK");
    }
    return status;
}

int main(int argc, char **argv) {
    OpgateClient *client = opgate_client_new(argv[argc - 1]);
    for (char line[64]; client && fgets(line, sizeof line, stdin); fflush(stdout)) {
        size_t length = strcspn(line, " \n");
        size_t number = strtoull(line + length, NULL, 10);
        line[length] = '\0';
        OpgateStatus status = act(client, line, number);
        if (status != OPGATE_OK) {
            printf("%s %s\n", opgate_status_name(status), opgate_client_error(client));
        }
    }
    opgate_client_free(client);
    return 0;
}
