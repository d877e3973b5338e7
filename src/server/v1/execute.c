/* POST /execute: the minimal API that other sandboxes share. */
#include "server/core/json_field.h"
#include "server/http/reading.h"
#include "server/v1/routes.h"

#define EXECUTE_CHARACTERS_MAX 100000
#define EXECUTE_TIMEOUT_MAX 120

static size_t count_characters(const Buf *text) {
    size_t count = 0;
    for (size_t i = 0; i < buf_size(text); i++)
        count += (buf_data(text)[i] & 0xc0) != 0x80;
    return count;
}

static int set_network(const Service *service, bool wanted, Policy **policy, Error *error) {
    Policy *copy = policy_copy(*policy);
    policy_unref(*policy);
    *policy = copy;
    if (!wanted) {
        network_clear_rules(&copy->network);
        return 0;
    }
    const Network *max = &service->config->ceiling->max->network;
    if (max->rule_count == 0)
        return fail_as(
            error, ERROR_DENIED,
            "allow_network cannot be true, since the server's max.network.allow is empty");
    TRY(network_allow_most(&copy->network, max, error));
    return policy_finish(copy, error);
}

static int read_policy(Reading *reading, Error *error) {
    json_t *env = NULL;
    double timeout = 0;
    TRY(json_field_number(reading->body, "timeout", 0.001, EXECUTE_TIMEOUT_MAX, &timeout, error));
    TRY(json_field_object(reading->body, "env_vars", &env, error));
    reading->asked =
        json_pack("{so* sO*}", "timeout_s", timeout > 0 ? json_real(timeout) : NULL, "env", env);
    return json_field_bool(reading->body, "allow_network", &(bool){false}, error);
}

static int read_execute(Reading *reading, Error *error) {
    const json_t *body = reading->body;
    RunRequest *out = &reading->request;
    const char *language = NULL;
    TRY(json_fields_check(body, "the body",
                          KEYS("code", "language", "timeout", "allow_network", "env_vars"), error));
    TRY(json_field_require(body, "code", error));
    TRY(json_field_bytes(body, "code", NULL, &out->code, error));
    if (count_characters(&out->code) > EXECUTE_CHARACTERS_MAX)
        return fail(error, EINVAL, "\"code\" is over %d characters; /v1/run takes more",
                    EXECUTE_CHARACTERS_MAX);
    TRY(json_field_string(body, "language", &language, error));
    TRY(request_language(reading->service, language, &out->language, error));
    return read_policy(reading, error);
}

static json_t *show_execution(const Result *result) {
    cleanup_buf Buf err = {0};
    const Buf *out = &result->out.kept;
    buf_add(&err, buf_data(&result->err.kept), buf_size(&result->err.kept));
    /* This shape has no other place to say why the code was stopped or never began. */
    if (buf_size(&err) == 0 && result->hint && result->status != STATUS_SUCCESS &&
        result->status != STATUS_ERROR)
        buf_printf(&err, "%s\n", result->hint);
    return json_pack("{sb si so so sf ss}", "success", result->status == STATUS_SUCCESS,
                     "exit_code", result->status == STATUS_TIMEOUT ? -1 : result->exit_code,
                     "output", json_from_bytes(buf_data(out), buf_size(out)), "error",
                     json_from_bytes(buf_data(&err), buf_size(&err)), "duration_ms",
                     (double)(int64_t)(result->duration_ms * 10) / 10, "execution_id", result->id);
}

static void execute(Call *call, Box *none, RunRequest *request) {
    const json_t *network = json_field_get(call->json, "allow_network");
    Error error;
    if (network && set_network(call->service, json_is_true(network), &request->policy, &error) < 0)
        call_fail(call, &error);
    else
        route_run_shown(call, request, show_execution);
}

void route_execute(Call *call) {
    static const RequestReader reader = {read_execute, execute, call_fail};
    call_read_request(call, NULL, &reader);
}
