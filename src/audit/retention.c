/* Removing the oldest file would let one token push out everyone's history. So each owner has a
 * share: the size of the rotated files that stay, divided by the number of owners. One who has less
 * than that in them has the records of the expiring files copied to kept files. A kept file goes
 * when its owner has a share's worth of newer records, or when it is too old.
 *
 * A `rotated` record says how many bytes each owner has in the file that it closes, so no file is
 * read more than twice in its life. */
#include "audit/retention.h"

#include <sys/stat.h>
#include <time.h>

#include "audit/kept.h"
#include "audit/lines.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"

#define DAY_S (24 * 60 * 60)
#define FLUSH_SIZE (256 * KIB)

typedef struct Retention {
    int dir;
    const AuditSettings *settings;
    Kept kept;
    json_t *newer; /* for every owner, the bytes in the rotated files that stay */
    uint64_t share;
    json_t *targets; /* by owner, the index of the kept file that is being added to */
    Buf *unwritten;  /* for each kept file */
    size_t unwritten_count;
    uint64_t source_time;
} Retention;

static void retention_clear(Retention *retention) {
    for (size_t i = 0; i < retention->unwritten_count; i++)
        buf_clear(&retention->unwritten[i]);
    free(retention->unwritten);
    kept_clear(&retention->kept);
    json_decref(retention->newer);
    json_decref(retention->targets);
}

static uint64_t bytes_of(const json_t *usage, const char *who) {
    return (uint64_t)json_integer_value(json_object_get(usage, who));
}

static void add_bytes(json_t *usage, const char *who, uint64_t bytes) {
    uint64_t sum = bytes_of(usage, who) + bytes;
    json_object_set_new(usage, who, json_integer((json_int_t)sum));
}

static bool has_owner(const AuditLine *line, AuditHead *head) {
    return audit_head_parse(line->text, line->size, head) && !streq(head->type, "rotated");
}

static int count_line(void *usage, const AuditLine *line, Error *error) {
    AuditHead head;
    if (has_owner(line, &head))
        add_bytes(usage, head.who, line->size + 1);
    return 0;
}

static int walk(int dir, const char *name, AuditVisit *visit, void *arg, Error *error) {
    AuditFile file;
    TRY(audit_lines_open(dir, name, &file, error));
    int result = audit_lines_forward(&file, visit, arg, error);
    close_fd(&file.fd);
    return result;
}

static struct stat status_of(int dir, const char *name) {
    struct stat status;
    return fstatat(dir, name, &status, 0) == 0 ? status : (struct stat){.st_mtime = time(NULL)};
}

static bool is_too_old(const AuditSettings *settings, double time) {
    return settings->keep_days > 0 && time < clock_unix() - settings->keep_days * DAY_S;
}

/* How many of the oldest files go. The newest always stays. */
static size_t count_expired(int dir, const AuditSettings *settings, const Strv *rotated) {
    size_t keep = (size_t)settings->keep_files;
    size_t expired = keep > 0 && rotated->count > keep ? rotated->count - keep : 0;
    while (expired + 1 < rotated->count &&
           is_too_old(settings, (double)status_of(dir, rotated->items[expired]).st_mtime))
        expired++;
    return expired;
}

/* Adds to `usage` what the file after `name` says of it. False if it says nothing. */
static bool recall_usage(int dir, const char *name, const char *next, json_t *usage) {
    cleanup_json json_t *record = audit_read_rotation(dir, next);
    json_t *bytes, *recorded = json_object_get(record, "bytes_by");
    const char *who;
    if (!recorded || !streq(json_text_at(record, "file"), name))
        return false;
    json_object_foreach (recorded, who, bytes)
        add_bytes(usage, who, (uint64_t)json_integer_value(bytes));
    return true;
}

/* `newer` comes with the newest file's bytes in it. */
static int find_share(Retention *retention, const Strv *rotated, size_t expired, Error *error) {
    cleanup_json json_t *expiring = json_object();
    uint64_t total = 0;
    for (size_t i = 0; i + 1 < rotated->count; i++) {
        const char *name = rotated->items[i];
        if (recall_usage(retention->dir, name, rotated->items[i + 1],
                         i < expired ? expiring : retention->newer))
            continue;
        /* Crediting a file to nobody can only keep more, and saves reading all of an older log. */
        if (i < expired)
            TRY(walk(retention->dir, name, count_line, expiring, error));
        else
            total += (uint64_t)status_of(retention->dir, name).st_size;
    }
    const char *who;
    json_t *bytes;
    json_object_foreach (retention->newer, who, bytes)
        total += (uint64_t)json_integer_value(bytes);
    json_object_foreach (expiring, who, bytes)
        add_bytes(retention->newer, who, 0);
    for (size_t i = 0; i < retention->kept.count; i++)
        add_bytes(retention->newer, retention->kept.files[i].who, 0);
    retention->share = total / MAX(json_object_size(retention->newer), 1);
    return 0;
}

static int flush(Retention *retention, size_t index, Error *error) {
    const KeptFile *file = &retention->kept.files[index];
    Buf *text = &retention->unwritten[index];
    cleanup_free char *name = kept_file_name(file);
    cleanup_close int fd =
        openat(retention->dir, name, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)(file->bytes - buf_size(text))) < 0)
        return fail_errno(error, "cannot write %s", name);
    int result = write_all(fd, buf_data(text), buf_size(text));
    if (result < 0)
        return fail(error, -result, "cannot write %s: %s", name, strerror(-result));
    buf_clear(text);
    return 0;
}

/* The originals are about to be removed, so the copies must be on the disk whatever `sync` says. */
static int flush_all(Retention *retention, Error *error) {
    for (size_t i = 0; i < retention->unwritten_count; i++) {
        if (buf_size(&retention->unwritten[i]) == 0)
            continue;
        TRY(flush(retention, i, error));
        cleanup_free char *name = kept_file_name(&retention->kept.files[i]);
        cleanup_close int fd = openat(retention->dir, name, AUDIT_READ_FLAGS);
        if (fd < 0 || fdatasync(fd) < 0 || fsync(retention->dir) < 0)
            return fail_errno(error, "cannot sync %s", name);
    }
    return 0;
}

/* A file goes as a whole, so it spans no more than a share, nor a day if age matters. */
static bool has_room(const Retention *retention, const KeptFile *file) {
    return file->bytes < MIN(retention->share, retention->settings->rotate_bytes) &&
           (retention->settings->keep_days == 0 || retention->source_time < file->since + DAY_S);
}

static size_t target_for(Retention *retention, const AuditHead *head, const AuditLink *link) {
    Kept *kept = &retention->kept;
    const json_t *target = json_object_get(retention->targets, head->who);
    if (target && has_room(retention, &kept->files[json_integer_value(target)]))
        return (size_t)json_integer_value(target);
    KeptFile *file = APPEND(kept->files, kept->count);
    *file = (KeptFile){.first_seq = link->seq, .since = retention->source_time};
    memcpy(file->who, head->who, sizeof file->who);
    APPEND(retention->unwritten, retention->unwritten_count);
    json_object_set_new(retention->targets, head->who, json_integer((json_int_t)kept->count - 1));
    return kept->count - 1;
}

static int keep_line(void *arg, const AuditLine *line, Error *error) {
    Retention *retention = arg;
    AuditHead head;
    AuditLink link;
    if (!has_owner(line, &head) || bytes_of(retention->newer, head.who) >= retention->share ||
        !audit_link_parse(line->text, line->size, &link) || link.seq <= retention->kept.through)
        return 0;
    size_t index = target_for(retention, &head, &link);
    Buf *text = &retention->unwritten[index];
    if (buf_size(text) >= FLUSH_SIZE)
        TRY(flush(retention, index, error));
    buf_add(text, line->text, line->size);
    buf_add_text(text, "\n");
    kept_file_add(&retention->kept.files[index], line->size, &link);
    retention->kept.files[index].until = retention->source_time;
    return 0;
}

static int keep_records(Retention *retention, const Strv *rotated, size_t expired, Error *error) {
    for (size_t i = 0; i < retention->kept.count; i++) {
        const KeptFile *file = &retention->kept.files[i];
        cleanup_free char *name = kept_file_name(file);
        APPEND(retention->unwritten, retention->unwritten_count);
        /* One that has lost bytes is left as it is, for `verify` to find. */
        if ((uint64_t)status_of(retention->dir, name).st_size >= file->bytes)
            json_object_set_new(retention->targets, file->who, json_integer((json_int_t)i));
        else
            json_object_del(retention->targets, file->who);
    }
    for (size_t i = 0; i < expired; i++) {
        retention->source_time = (uint64_t)status_of(retention->dir, rotated->items[i]).st_mtime;
        if (!is_too_old(retention->settings, (double)retention->source_time))
            TRY(walk(retention->dir, rotated->items[i], keep_line, retention, error));
    }
    return flush_all(retention, error);
}

static void drop_kept_files(Retention *retention, bool by_share, Strv *doomed) {
    Kept *kept = &retention->kept;
    for (size_t i = kept->count; i-- > 0;) {
        KeptFile *file = &kept->files[i];
        if (!is_too_old(retention->settings, (double)file->until) &&
            (!by_share || bytes_of(retention->newer, file->who) < retention->share)) {
            add_bytes(retention->newer, file->who, file->bytes);
            continue;
        }
        strv_take(doomed, kept_file_name(file));
        memmove(file, file + 1, (--kept->count - i) * sizeof *file);
    }
}

static int expire(Retention *retention, const Strv *rotated, json_t *record, Strv *doomed,
                  Error *error) {
    TRY(walk(retention->dir, rotated->items[rotated->count - 1], count_line, retention->newer,
             error));
    json_object_set_new(record, "bytes_by", json_deep_copy(retention->newer));
    size_t expired = count_expired(retention->dir, retention->settings, rotated);
    if (expired > 0) {
        uint64_t through = 0;
        TRY(find_share(retention, rotated, expired, error));
        TRY(keep_records(retention, rotated, expired, error));
        audit_rotated_seq(rotated->items[expired - 1], &through);
        retention->kept.through = through;
        json_object_set_new(record, "removed_through", json_integer((json_int_t)through));
    }
    for (size_t i = 0; i < expired; i++)
        strv_add(doomed, rotated->items[i]);
    drop_kept_files(retention, expired > 0, doomed);
    json_object_set_new(record, "kept", kept_to_json(&retention->kept));
    return 0;
}

json_t *audit_retain(int dir, const AuditSettings *settings, const Strv *rotated, Strv *doomed) {
    cleanup(retention_clear) Retention retention = {
        .dir = dir, .settings = settings, .newer = json_object(), .targets = json_object()};
    kept_load(dir, rotated, &retention.kept);
    json_t *record = json_pack("{ss si so}", "file", rotated->items[rotated->count - 1],
                               "removed_through", 0, "kept", kept_to_json(&retention.kept));
    Error error;
    if (expire(&retention, rotated, record, doomed, &error) < 0)
        json_object_set_new(record, "error", json_from_text(error.message));
    return record;
}
