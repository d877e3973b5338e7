#include "policy/net/proxy_messages.h"

#include "base/alloc.h"

void put_session_config(Buf *buf, const SessionConfig *config) {
    put_network(buf, &config->network);
    put_u8(buf, config->wants_authority);
    put_u8(buf, config->renews_token);
    put_string(buf, config->authority_key);
    put_string(buf, config->authority_certificate);
    put_string(buf, config->vault_address);
    put_string(buf, config->vault_namespace);
    put_string(buf, config->vault_ca_pem);
    put_u32(buf, (uint32_t)config->lease_count);
    for (size_t i = 0; i < config->lease_count; i++) {
        put_u16(buf, config->leases[i].credential);
        put_string(buf, config->leases[i].id);
    }
}

void get_session_config(Reader *reader, SessionConfig *config) {
    get_network(reader, &config->network);
    config->wants_authority = get_u8(reader);
    config->renews_token = get_u8(reader);
    config->authority_key = get_string(reader, LINK_TEXT_MAX);
    config->authority_certificate = get_string(reader, LINK_TEXT_MAX);
    config->vault_address = get_string(reader, LINK_CONFIG_MAX);
    config->vault_namespace = get_string(reader, LINK_CONFIG_MAX);
    config->vault_ca_pem = get_string(reader, LINK_CONFIG_MAX);
    for (uint32_t left = get_u32(reader); left > 0 && !reader->bad; left--) {
        LeaseId *lease = APPEND(config->leases, config->lease_count);
        lease->credential = get_u16(reader);
        reader->bad |= lease->credential >= config->network.credential_count;
        lease->id = get_string(reader, LINK_TEXT_MAX);
    }
}

void session_config_clear(SessionConfig *config) {
    network_clear(&config->network);
    free(config->authority_key);
    free(config->authority_certificate);
    free(config->vault_address);
    free(config->vault_namespace);
    free(config->vault_ca_pem);
    for (size_t i = 0; i < config->lease_count; i++)
        free(config->leases[i].id);
    free(config->leases);
    *config = (SessionConfig){0};
}

void put_report(Buf *buf, const Report *report) {
    put_u8(buf, report->verdict);
    put_endpoint(buf, &report->to);
    put_string(buf, report->method);
    put_string(buf, report->path);
    put_string(buf, report->address);
    put_string(buf, report->reason);
    put_u16(buf, report->rule);
    put_u64(buf, report->credentials);
}

void get_report(Reader *reader, Report *report) {
    report->verdict = get_u8(reader);
    reader->bad |= report->verdict >= NET_OUTCOMES;
    get_endpoint(reader, &report->to);
    report->method = get_string(reader, LINK_TEXT_MAX);
    report->path = get_string(reader, LINK_TEXT_MAX);
    report->address = get_string(reader, LINK_TEXT_MAX);
    report->reason = get_string(reader, LINK_TEXT_MAX);
    report->rule = get_u16(reader);
    report->credentials = get_u64(reader);
}

void report_clear(Report *report) {
    free((char *)report->method);
    free((char *)report->path);
    free((char *)report->address);
    free((char *)report->reason);
}
