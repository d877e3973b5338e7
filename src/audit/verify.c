#include "audit/verify.h"

#include <inttypes.h>

#include "audit/read.h"

typedef struct Verifier {
    AuditSummary summary;
    const char *anchor; /* until it is found */
    uint64_t removed_through;
    Buf torn; /* the lines since the last record, each with a newline */
    uint64_t torn_lines;
} Verifier;

static void verifier_clear(Verifier *verifier) {
    buf_clear(&verifier->torn);
}

static bool has_text(const json_t *record, const char *key, const char *text) {
    const char *value = json_c_string(json_object_get(record, key));
    return value && streq(value, text);
}

static int check_torn_lines(Verifier *verifier, const json_t *record, Error *error) {
    char hash[SHA256_HEX_SIZE];
    Buf *torn = &verifier->torn;
    bool vouches = has_text(record, "type", "recovered");
    if (verifier->torn_lines == 0)
        return vouches ? fail(error, EBADMSG, "the torn line before it was removed") : 0;
    if (!vouches ||
        !has_text(record, "torn_sha256", sha256_hex(buf_data(torn), buf_size(torn) - 1, hash)))
        return fail(error, EBADMSG, "the line before it is no record: it was changed or inserted");
    verifier->summary.torn++;
    verifier->torn_lines = 0;
    buf_clear(torn);
    return 0;
}

static int check_link(AuditSummary *summary, const AuditLink *link, Error *error) {
    if (summary->records++ == 0)
        summary->first_seq = link->seq;
    /* The first record that retention left follows one that is gone. */
    bool follows_removed = summary->records == 1 && link->seq > 1;
    if (!follows_removed && link->seq != summary->last.seq + 1)
        return fail(error, EBADMSG,
                    "record %" PRIu64 " follows record %" PRIu64 ": records were removed or moved",
                    link->seq, summary->last.seq);
    if (!follows_removed && !streq(link->prev, summary->last.hash))
        return fail(error, EBADMSG, "the record before it was replaced");
    summary->last = *link;
    return 0;
}

static int verify_line(void *arg, const AuditLine *line, Error *error) {
    Verifier *verifier = arg;
    AuditLink link;
    if (!audit_link_parse(line->text, line->size, &link)) {
        if (buf_size(&verifier->torn) > AUDIT_LINE_MAX)
            return fail(error, EBADMSG, "it is no record");
        buf_add(&verifier->torn, line->text, line->size);
        buf_add_text(&verifier->torn, "\n");
        verifier->torn_lines++;
        return 0;
    }
    cleanup_json json_t *record = audit_line_parse(line);
    json_int_t format = json_integer_value(json_object_get(record, "v"));
    if (format > AUDIT_FORMAT)
        return fail(error, EBADMSG, "it is in format %lld, which needs a newer hutch", format);
    if (!record || !audit_link_matches(line->text, line->size, &link))
        return fail(error, EBADMSG, "the record was changed: it does not match its hash");
    TRY(check_torn_lines(verifier, record, error));
    TRY(check_link(&verifier->summary, &link, error));

    uint64_t removed = (uint64_t)json_integer_value(json_object_get(record, "removed_through"));
    if (has_text(record, "type", "rotated"))
        verifier->removed_through = MAX(verifier->removed_through, removed);
    if (verifier->anchor && streq(verifier->anchor, link.hash))
        verifier->anchor = NULL;
    return 0;
}

typedef struct KeptCheck {
    Verifier *verifier;
    KeptFile found;
} KeptCheck;

static int verify_kept_line(void *arg, const AuditLine *line, Error *error) {
    KeptCheck *check = arg;
    AuditLink link;
    if (!audit_link_parse(line->text, line->size, &link) ||
        !audit_link_matches(line->text, line->size, &link))
        return fail(error, EBADMSG, "the record was changed: it does not match its hash");
    kept_file_add(&check->found, line->size, &link);
    check->verifier->summary.kept++;
    return 0;
}

static int verify_part(Verifier *verifier, AuditReader *reader, size_t index, Error *error) {
    const AuditPart *part = &reader->parts[index];
    if (!part->kept)
        return audit_reader_walk(reader, index, false, verify_line, verifier, error);
    KeptCheck check = {verifier};
    int result = audit_reader_walk(reader, index, false, verify_kept_line, &check, error);
    if (result == -ENOENT || (result == 0 && !streq(check.found.digest, part->kept->digest)))
        return fail(error, EBADMSG, "%s: records were removed, moved or replaced", part->name);
    return result;
}

static int verify_parts(Verifier *verifier, Error *error) {
    cleanup(audit_reader_clear) AuditReader reader = {.dir = -1};
    TRY(audit_reader_open(&reader, error));
    for (size_t i = 0; i < reader.count; i++)
        TRY(verify_part(verifier, &reader, i, error));
    return 0;
}

int audit_verify(const char *anchor, AuditSummary *out, Error *error) {
    cleanup(verifier_clear)
        Verifier verifier = {.summary.last = audit_link_origin(), .anchor = anchor};
    TRY(verify_parts(&verifier, error));
    *out = verifier.summary;
    out->torn += verifier.torn_lines > 0;
    if (out->records == 0 && verifier.torn_lines > 1)
        return fail(error, EBADMSG, "no line of the audit log is a record as hutch writes them");
    if (out->first_seq > verifier.removed_through + 1)
        return fail(error, EBADMSG,
                    "the audit log begins at record %" PRIu64
                    ", and retention did not remove those before it",
                    out->first_seq);
    if (verifier.anchor)
        return fail(error, EBADMSG,
                    "no record has the hash %.64s: the audit log was cut short or rewritten",
                    anchor);
    return 0;
}
