/* The audit log's readers, and its writer's recovery, on a file of any bytes. A line that ends in
 * `@` is given its true link, so that mutations get past the hashes. Whatever state a log that
 * verifies is in, it still verifies once the writer has added to it, and rotated it
 * until retention has copied its records to kept files. */
#include "audit/audit.h"
#include "audit/runs.h"
#include "audit/verify.h"
#include "base/io.h"
#include "fuzz.h"

static void write_log(int dir, const uint8_t *data, size_t size) {
    cleanup_buf Buf log = {0};
    AuditDraft line = {0};
    AuditLink link = audit_link_origin();
    for (size_t i = 0; i < size; i++) {
        put_u8(&line.text, data[i] == '@' ? '}' : data[i]);
        if (data[i] == '@') {
            audit_draft_hash(&line);
            audit_draft_link(&line, &link);
        }
        if (data[i] == '@' || data[i] == '\n' || i + 1 == size) {
            buf_add(&log, buf_data(&line.text), buf_size(&line.text));
            buf_clear(&line.text);
        }
    }
    CHECK(write_new_file(dir, AUDIT_FILE, 0600, buf_data(&log), buf_size(&log), NULL) == 0);
}

static json_t *make_row(const json_t *start, const json_t *end) {
    CHECK(json_is_object(start) && (!end || json_is_object(end)));
    return json_null();
}

static void see_record(void *arg, const json_t *record) {
    CHECK(json_is_object(record));
}

static void search(void) {
    Error error = {0};
    uint64_t unreadable = 0;
    cleanup_json json_t *rows = json_array();
    accepted(audit_list_latest(2, make_row, rows, &unreadable, &error), &error);
    CHECK(json_array_size(rows) <= 2);
    accepted(audit_find("a", see_record, NULL, &unreadable, &error), &error);

    cleanup(run_filter_clear) RunFilter filter = {0};
    cleanup(run_records_clear) RunRecords records = {0};
    strv_add(&filter.words, "a");
    accepted(audit_list_runs(&filter, 2, make_row, &(RunPage){rows}, &error), &error);
    CHECK(json_array_size(rows) <= 4);
    accepted(audit_read_run("a", NULL, &records, &error), &error);
}

/* Each record fills a file. They fail if the log's numbers would give two files one name. */
static void rotate(const uint8_t *data, size_t size) {
    Error error;
    Audit *audit;
    cleanup_json json_t *settings =
        json_pack("{sf si si}", "rotate_mb", 0.001, "keep_files", 1, "code_kb", 1);
    cleanup_json json_t *fields = json_pack("{ss so so}", "who", "flood", "code",
                                            json_stringn_nocheck((const char *)data, size),
                                            "padding", json_sprintf("%1100s", ""));
    CHECK(audit_open(settings, &audit, &error) == 0);
    for (int i = 0; i < 3; i++)
        audit_append(audit, "start", "id", fields, &error);
    audit_close(audit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path;
    cleanup_close int dir = scratch_folder(&path);
    setenv("HUTCH_STATE_DIR", path, 1);
    write_log(dir, data, size);

    Error error = {0};
    AuditSummary before, after;
    search();
    bool sound = accepted(audit_verify(NULL, &before, &error), &error);

    cleanup_json json_t *nothing = json_object();
    Audit *audit;
    CHECK(audit_open(nothing, &audit, &error) == 0);
    CHECK(audit_append(audit, "start", "id", nothing, &error) == 0);
    audit_close(audit);
    if (sound) {
        CHECK(audit_verify(before.records ? before.last.hash : NULL, &after, &error) == 0);
        CHECK(after.records > before.records);
    }
    rotate(data, size);
    search();
    CHECK(!sound || audit_verify(NULL, &after, &error) == 0);
    return 0;
}
