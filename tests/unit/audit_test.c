/* The audit log's writer, at a scale and in states that runs cannot reach quickly. */
#include "unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "audit/audit.h"
#include "audit/read.h"
#include "audit/verify.h"
#include "base/path.h"

#define WRITERS 8
#define RECORDS_EACH 250

static char folder[PATH_MAX];

static int enter_new_folder(void **state) {
    memcpy(folder, "/tmp/hutch-audit-XXXXXX", sizeof "/tmp/hutch-audit-XXXXXX");
    return !mkdtemp(folder) || chdir(folder) < 0 || setenv("HUTCH_STATE_DIR", folder, 1) < 0;
}

static int remove_folder(void **state) {
    return chdir("/") < 0 || remove_tree(AT_FDCWD, folder) < 0;
}

static Audit *open_log(const char *text) {
    cleanup_json json_t *settings = json_loads(text, 0, NULL);
    Audit *audit = NULL;
    Error error;
    if (audit_open(settings, &audit, &error) < 0)
        fail_msg("%s", error.message);
    return audit;
}

static int append(Audit *audit, int count) {
    Error error;
    for (int i = 0; i < count; i++)
        TRY(audit_append(audit, "test", "abc", NULL, &error));
    return 0;
}

static void append_anew(const char *settings, int count) {
    Audit *audit = open_log(settings);
    assert_int_equal(append(audit, count), 0);
    audit_close(audit);
}

static AuditSummary verified(void) {
    AuditSummary summary;
    Error error;
    if (audit_verify(NULL, &summary, &error) < 0)
        fail_msg("%s", error.message);
    return summary;
}

typedef struct Tally {
    const char *who;
    uint64_t count;
} Tally;

static int count_record(void *arg, const AuditLine *line, Error *error) {
    Tally *tally = arg;
    cleanup_json json_t *record = audit_line_parse(line);
    tally->count += streq(json_text_at(record, "type"), "test") &&
                    streq(json_text_at(record, "who"), tally->who);
    return 0;
}

static uint64_t count_in(AuditReader *reader, const char *who) {
    Tally tally = {who};
    Error error;
    for (size_t i = 0; i < reader->count; i++)
        assert_int_equal(audit_reader_walk(reader, i, i % 2, count_record, &tally, &error), 0);
    return tally.count;
}

static uint64_t appended_by(const char *who) {
    cleanup(audit_reader_clear) AuditReader reader = {.dir = -1};
    Error error;
    assert_int_equal(audit_reader_open(&reader, &error), 0);
    return count_in(&reader, who);
}

static uint64_t appended(void) {
    return appended_by("");
}

static void append_as(const char *who, const char *settings, int count) {
    cleanup_json json_t *fields = json_pack("{ss}", "who", who);
    Audit *audit = open_log(settings);
    for (int i = 0; i < count; i++)
        assert_int_equal(audit_append(audit, "test", "abc", fields, NULL), 0);
    audit_close(audit);
}

static Kept kept_files(void) {
    Kept kept = {0};
    kept_load(AT_FDCWD, &(Strv){0}, &kept);
    return kept;
}

static off_t log_size(void) {
    struct stat status;
    assert_int_equal(stat(AUDIT_FILE, &status), 0);
    return status.st_size;
}

static Strv rotated_files(void) {
    Strv names = {0};
    Error error;
    assert_int_equal(audit_list_rotated(AT_FDCWD, &names, &error), 0);
    return names;
}

static void concurrent_writers_and_rotation_lose_nothing(void **state) {
    for (int i = 0; i < WRITERS; i++)
        if (fork() == 0)
            _exit(append(open_log("{\"rotate_mb\": 0.01, \"keep_files\": null}"), RECORDS_EACH) <
                  0);
    for (int i = 0, status; i < WRITERS; i++) {
        verified();
        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }
    cleanup_strv Strv names = rotated_files();
    assert_true(names.count > 10);
    assert_int_equal(appended(), WRITERS * RECORDS_EACH);
    assert_int_equal(verified().records, (size_t)WRITERS * RECORDS_EACH + names.count);
}

static void a_write_may_be_torn_at_any_byte(void **state) {
    append_anew("{}", 1);
    off_t size = log_size();
    for (off_t kept = 1; kept < 2 * size; kept++) {
        assert_int_equal(unlink(AUDIT_FILE), 0);
        append_anew("{}", 2);
        assert_int_equal(truncate(AUDIT_FILE, kept), 0);
        verified();
        append_anew("{}", 1);
        uint64_t whole = (uint64_t)((kept + 1) / size);
        assert_int_equal(verified().torn, (kept + 1) % size > 1 || kept == 1);
        assert_int_equal(appended(), whole + 1);
    }
}

/* A limit on file size cuts writes short, as a full disk does. */
static void a_failed_write_fails_and_the_log_goes_on(void **state) {
    Audit *audit = open_log("{\"sync\": true}");
    struct rlimit usual;
    assert_int_equal(append(audit, 1), 0);
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    /* The second round tears the record that vouches for the first. */
    for (int round = 0; round < 2; round++) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)log_size() + 50, usual.rlim_max});
        int result = append(audit, 1);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_int_equal(result, -EFBIG);
    }
    assert_int_equal(append(audit, 1), 0);
    audit_close(audit);
    assert_int_equal(verified().torn, 1);
    assert_int_equal(appended(), 2);
}

static void a_crash_during_rotation_keeps_the_chain(void **state) {
    append_anew("{}", 3);
    cleanup_free char *name = audit_rotated_name(3);
    assert_int_equal(rename(AUDIT_FILE, name), 0);
    append_anew("{}", 1);
    assert_int_equal(verified().records, 4);
}

static void retention_is_on_record_and_other_removal_is_not(void **state) {
    append_anew("{\"rotate_mb\": 0.001, \"keep_files\": 2}", 50);
    cleanup_strv Strv names = rotated_files();
    assert_int_equal(names.count, 2);
    assert_true(verified().first_seq > 1);

    AuditSummary summary;
    Error error;
    assert_int_equal(unlink(names.items[0]), 0);
    assert_int_equal(audit_verify(NULL, &summary, &error), -EBADMSG);
    assert_contains(error.message, "retention did not remove");
}

static void old_files_expire(void **state) {
    const char *settings = "{\"rotate_mb\": 0.001, \"keep_days\": 1}";
    append_anew(settings, 20);
    cleanup_strv Strv names = rotated_files();
    assert_int_equal(utimensat(AT_FDCWD, names.items[0], (struct timespec[2]){0}, 0), 0);
    append_anew(settings, 10);
    assert_int_equal(access(names.items[0], F_OK), -1);
    assert_int_equal(access(names.items[1], F_OK), 0);
    assert_true(verified().first_seq > 1);
}

#define SMALL_LOG "{\"rotate_mb\": 0.01, \"keep_files\": 4}"

static void a_flood_takes_only_its_own_records(void **state) {
    append_as("quiet", SMALL_LOG, 10);
    append_as("flood", SMALL_LOG, 500);
    append_as("quiet", SMALL_LOG, 10);
    append_as("flood", SMALL_LOG, 500);
    assert_int_equal(appended_by("quiet"), 20);
    assert_true(appended_by("flood") < 250);
    assert_int_equal(verified().kept, 20);

    append_as("quiet", SMALL_LOG, 500);
    append_as("flood", SMALL_LOG, 500);
    /* A share is half of four files of about 40 records. */
    assert_in_range(appended_by("quiet"), 70, 130);
    verified();
}

static void one_owner_has_no_kept_files(void **state) {
    append_as("cli", SMALL_LOG, 500);
    assert_true(verified().first_seq > 1);
    assert_int_equal(verified().kept, 0);
}

static void records_that_cannot_be_kept_are_not_removed(void **state) {
    append_as("quiet", SMALL_LOG, 1);
    assert_int_equal(mkdir("audit.kept-000000000000000001.jsonl", 0700), 0);
    append_as("flood", SMALL_LOG, 400);
    assert_int_equal(verified().first_seq, 1);
    assert_int_equal(rmdir("audit.kept-000000000000000001.jsonl"), 0);
    append_as("flood", SMALL_LOG, 50);
    assert_int_equal(verified().kept, 1);
}

static void what_a_crash_left_in_a_kept_file_is_replaced(void **state) {
    append_as("quiet", SMALL_LOG, 1);
    append_as("flood", SMALL_LOG, 300);
    assert_int_equal(truncate("audit.kept-000000000000000001.jsonl", 5000), 0);
    assert_int_equal(verified().kept, 1);
    append_as("quiet", SMALL_LOG, 1);
    append_as("flood", SMALL_LOG, 300);
    assert_int_equal(verified().kept, 2);
}

static void kept_files_expire_by_age(void **state) {
    append_as("quiet", SMALL_LOG, 1);
    append_as("flood", SMALL_LOG, 60);
    cleanup_strv Strv names = rotated_files();
    assert_int_equal(utimensat(AT_FDCWD, names.items[0], (struct timespec[2]){0}, 0), 0);
    append_as("flood", SMALL_LOG, 300);
    assert_int_equal(appended_by("quiet"), 1);
    append_as("flood", "{\"rotate_mb\": 0.01, \"keep_days\": 1}", 60);
    cleanup(kept_clear) Kept kept = kept_files();
    assert_int_equal(kept.count, 0);
    assert_int_equal(access("audit.kept-000000000000000001.jsonl", F_OK), -1);
    verified();
}

static void a_reader_outlives_retention(void **state) {
    append_as("cli", SMALL_LOG, 150);
    cleanup(audit_reader_clear) AuditReader reader = {.dir = -1};
    Error error;
    assert_int_equal(audit_reader_open(&reader, &error), 0);
    append_as("cli", SMALL_LOG, 500);
    assert_int_equal(access(reader.parts[0].name, F_OK), -1);
    assert_int_equal(count_in(&reader, "cli"), 150);
}

static void the_lock_may_be_removed_while_writers_hold_it(void **state) {
    for (int i = 0; i < WRITERS; i++)
        if (fork() == 0)
            _exit(append(open_log("{}"), RECORDS_EACH) < 0);
    for (int ended = 0, status; ended < WRITERS;) {
        unlink(AUDIT_LOCK_FILE);
        usleep(100);
        if (waitpid(-1, &status, WNOHANG) > 0) {
            assert_int_equal(status, 0);
            ended++;
        }
    }
    assert_int_equal(verified().records, WRITERS * RECORDS_EACH);
}

#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(concurrent_writers_and_rotation_lose_nothing),
        IN_NEW_FOLDER(a_write_may_be_torn_at_any_byte),
        IN_NEW_FOLDER(a_failed_write_fails_and_the_log_goes_on),
        IN_NEW_FOLDER(a_crash_during_rotation_keeps_the_chain),
        IN_NEW_FOLDER(retention_is_on_record_and_other_removal_is_not),
        IN_NEW_FOLDER(old_files_expire),
        IN_NEW_FOLDER(a_flood_takes_only_its_own_records),
        IN_NEW_FOLDER(one_owner_has_no_kept_files),
        IN_NEW_FOLDER(records_that_cannot_be_kept_are_not_removed),
        IN_NEW_FOLDER(what_a_crash_left_in_a_kept_file_is_replaced),
        IN_NEW_FOLDER(kept_files_expire_by_age),
        IN_NEW_FOLDER(a_reader_outlives_retention),
        IN_NEW_FOLDER(the_lock_may_be_removed_while_writers_hold_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
