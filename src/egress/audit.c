/* The audit log's records of the network. They name where a secret came from, never the secret. */
#include "egress/proxy_process.h"

static json_t *text_or_null(const char *text) {
    return json_from_text(text && text[0] ? text : NULL);
}

static json_t *source_of(const Credential *credential) {
    cleanup_free char *source = credential_source_name(credential);
    return json_from_text(source);
}

int audit_report(Audit *audit, const char *sandbox_id, const Network *network, const Report *report,
                 Error *error) {
    static const char *const verdicts[] = {
        [NET_ALLOWED] = "allowed", [NET_DENIED] = "denied", [NET_FAILED] = "failed"};
    json_t *credentials = json_array();
    for (size_t i = 0; i < network->credential_count; i++)
        if (report->credentials >> i & 1)
            json_array_append_new(credentials, source_of(&network->credentials[i]));
    bool allowed = report->verdict == NET_ALLOWED;
    cleanup_json json_t *record =
        json_pack("{ss so so? so so so so? so so}", "decision", verdicts[report->verdict], "host",
                  json_from_text(report->to.host), "port",
                  report->to.port ? json_integer(report->to.port) : NULL, "method",
                  text_or_null(report->method), "path", text_or_null(report->path), "address",
                  text_or_null(report->address), "rule",
                  allowed ? rule_to_json(&network->rules[report->rule]) : NULL, "credentials",
                  credentials, "reason", text_or_null(report->reason));
    return audit_append(audit, "network", sandbox_id, record, error);
}

int audit_lease(Audit *audit, const char *sandbox_id, const Credential *credential,
                LeaseEvent event, const char *lease_id, const char *reason, Error *error) {
    static const char *const events[] = {[LEASE_ISSUED] = "issued",
                                         [LEASE_REVOKED] = "revoked",
                                         [LEASE_NOT_REVOKED] = "not_revoked"};
    cleanup_json json_t *record =
        json_pack("{ss so so so}", "event", events[event], "from", source_of(credential), "lease",
                  json_from_text(lease_id), "reason", text_or_null(reason));
    return audit_append(audit, "lease", sandbox_id, record, error);
}
