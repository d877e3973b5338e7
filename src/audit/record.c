/* A member that is too large keeps its type and its beginning, and the record's `cut` has the size
 * and the hash of the whole. The members of a policy are bounded one by one, so that a huge `env`
 * cannot push the mounts or the network rules out of the record. */
#include "audit/record.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop/worker.h"
#include "base/text.h"

#define MEMBER_MAX (32 * KIB)
/* What an element of a list or an object costs besides its text, so that empty ones count too. */
#define ELEMENT_COST 4

static bool spend(size_t *room, size_t cost) {
    bool enough = cost <= *room;
    *room -= MIN(cost, *room);
    return enough;
}

/* NOLINTBEGIN(misc-no-recursion): a record is as deep as hutch's own code makes it. */
static bool fits(const json_t *value, size_t *room) {
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)value, key, member)
        if (!spend(room, ELEMENT_COST + strlen(key)) || !fits(member, room))
            return false;
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!spend(room, ELEMENT_COST) || !fits(json_array_get(value, i), room))
            return false;
    return spend(room, json_string_length(value));
}

/* A copy of as much as fits, with its strings repaired. */
static json_t *beginning_of(const json_t *value, size_t *room) {
    if (json_is_string(value)) {
        const char *text = json_string_value(value);
        size_t size = json_string_length(value), before = *room;
        return json_from_bytes(text, spend(room, size) ? size : utf8_whole(text, before));
    }
    if (json_is_array(value)) {
        json_t *list = json_array();
        for (size_t i = 0; i < json_array_size(value) && spend(room, ELEMENT_COST); i++)
            json_array_append_new(list, beginning_of(json_array_get(value, i), room));
        return list;
    }
    if (!json_is_object(value))
        return json_copy((json_t *)value);
    const char *key;
    json_t *member, *object = json_object();
    json_object_foreach ((json_t *)value, key, member)
        if (spend(room, ELEMENT_COST + strlen(key)))
            json_object_set_new(object, key, beginning_of(member, room));
    return object;
}

static json_t *fingerprint(const void *data, size_t size) {
    char hash[SHA256_HEX_SIZE];
    return json_pack("{sI ss}", "bytes", (json_int_t)size, "sha256", sha256_hex(data, size, hash));
}

static json_t *bounded(const json_t *value, const char *path, json_t *cuts) {
    if (json_is_object(value) && (streq(path, "policy") || streq(path, "policy.network"))) {
        const char *key;
        json_t *member, *object = json_object();
        json_object_foreach ((json_t *)value, key, member) {
            cleanup_free char *inner = xasprintf("%s.%s", path, key);
            json_object_set_new(object, key, bounded(member, inner, cuts));
        }
        return object;
    }
    if (!fits(value, &(size_t){MEMBER_MAX})) {
        cleanup_buf Buf text = {0};
        json_append(&text, value, 0);
        json_object_set_new(cuts, path, fingerprint(buf_data(&text), buf_size(&text)));
    }
    return beginning_of(value, &(size_t){MEMBER_MAX});
}
/* NOLINTEND(misc-no-recursion) */

/* Of a string, or of a list with a NUL after each word. */
static json_t *fingerprint_code(const json_t *code) {
    if (json_is_string(code))
        return fingerprint(json_string_value(code), json_string_length(code));
    cleanup_buf Buf words = {0};
    for (size_t i = 0; i < json_array_size(code); i++) {
        const json_t *word = json_array_get(code, i);
        buf_add(&words, json_string_value(word), json_string_length(word) + 1);
    }
    return fingerprint(buf_data(&words), buf_size(&words));
}

static void put_code(const AuditSettings *settings, json_t *record, const char *key,
                     const json_t *code, json_t *cuts) {
    cleanup_json json_t *whole = fingerprint_code(code);
    cleanup_free char *hash_key = xasprintf("%s_sha256", key);
    json_object_set(record, hash_key, json_object_get(whole, "sha256"));
    if (!settings->keep_code)
        return;
    json_object_set_new(record, key, beginning_of(code, &(size_t){settings->code_bytes}));
    if (!fits(code, &(size_t){settings->code_bytes}))
        json_object_set(cuts, key, whole);
}

bool audit_record_is_small(const json_t *fields) {
    return fits(fields, &(size_t){LOOP_BYTES_MAX});
}

static void finish(const json_t *record, AuditDraft *out) {
    json_append(&out->text, record, 0);
    audit_draft_hash(out);
}

static json_t *record_new(const char *type, const char *id) {
    char time[TIMESTAMP_SIZE];
    return json_pack("{si ss ss so}", "v", AUDIT_FORMAT, "time",
                     timestamp_format(clock_unix(), time), "type", type, "id", json_from_text(id));
}

void audit_record_format(const AuditSettings *settings, const char *type, const char *id,
                         const char *who, const json_t *fields, AuditDraft *out) {
    cleanup_json json_t *record = record_new(type, id), *cuts = json_object();
    if (who)
        json_object_set_new(record, "who", json_from_text(who));
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)fields, key, value) {
        if (streq(key, "code") || streq(key, "args") || streq(key, "command"))
            put_code(settings, record, key, value, cuts);
        else if (streq(type, "output")) /* its writer has kept to the settings */
            json_object_set_new(record, key, beginning_of(value, &(size_t){SIZE_MAX}));
        else if (!json_object_get(record, key))
            json_object_set_new(record, key, bounded(value, key, cuts));
    }
    if (json_object_size(cuts) > 0)
        json_object_set(record, "cut", cuts);
    finish(record, out);
}

void audit_record_format_own(const char *type, json_t *fields, AuditDraft *out) {
    cleanup_json json_t *record = record_new(type, NULL);
    json_object_update(record, fields);
    finish(record, out);
}
