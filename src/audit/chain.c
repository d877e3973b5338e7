#include "audit/chain.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/clock.h"

#define LOCK_WAIT_S 5
#define LOCK_PAUSE_MAX_US 2000
#define HEX_SIZE (SHA256_HEX_SIZE - 1)
#define SEQ_DIGITS_MAX 18
#define HASH_MEMBER ",\"hash\":\""
#define HASH_PART_SIZE (sizeof HASH_MEMBER - 1 + HEX_SIZE + 2)

AuditLink audit_link_origin(void) {
    AuditLink link = {0};
    memset(link.hash, '0', HEX_SIZE);
    return link;
}

/* These take from the end of the `*size` bytes at `line`. */
static bool take_text(const char *line, size_t *size, const char *text) {
    size_t wanted = strlen(text);
    if (*size < wanted || memcmp(line + *size - wanted, text, wanted) != 0)
        return false;
    *size -= wanted;
    return true;
}

static bool take_hash(const char *line, size_t *size, char out[static SHA256_HEX_SIZE]) {
    if (*size < HEX_SIZE)
        return false;
    *size -= HEX_SIZE;
    memcpy(out, line + *size, HEX_SIZE);
    out[HEX_SIZE] = '\0';
    return strspn(out, "0123456789abcdef") == HEX_SIZE;
}

static bool take_number(const char *line, size_t *size, uint64_t *out) {
    size_t digits = 0;
    *out = 0;
    for (uint64_t scale = 1; *size > 0 && digits < SEQ_DIGITS_MAX; scale *= 10, digits++) {
        char digit = line[*size - 1];
        if (digit < '0' || digit > '9')
            break;
        *out += scale * (uint64_t)(digit - '0');
        --*size;
    }
    return digits > 0;
}

bool audit_link_parse(const char *line, size_t size, AuditLink *out) {
    AuditLink link;
    bool whole = take_text(line, &size, "\"}") && take_hash(line, &size, link.hash) &&
                 take_text(line, &size, "\"" HASH_MEMBER) && take_hash(line, &size, link.prev) &&
                 take_text(line, &size, ",\"prev\":\"") && take_number(line, &size, &link.seq) &&
                 take_text(line, &size, ",\"seq\":");
    if (whole)
        *out = link;
    return whole;
}

bool audit_link_matches(const char *line, size_t size, const AuditLink *link) {
    char hash[SHA256_HEX_SIZE];
    return streq(sha256_hex(line, size - HASH_PART_SIZE, hash), link->hash);
}

void audit_draft_hash(AuditDraft *draft) {
    SHA256Init(&draft->hashed);
    SHA256Update(&draft->hashed, (const uint8_t *)buf_data(&draft->text),
                 buf_size(&draft->text) - strlen("}"));
}

void audit_draft_link(AuditDraft *draft, AuditLink *link) {
    Buf *text = &draft->text;
    text->end -= strlen("}");
    size_t hashed = buf_size(text);
    link->seq++;
    memcpy(link->prev, link->hash, sizeof link->prev);
    buf_printf(text, ",\"seq\":%" PRIu64 ",\"prev\":\"%s\"", link->seq, link->prev);
    SHA256Update(&draft->hashed, (const uint8_t *)buf_data(text) + hashed, buf_size(text) - hashed);
    SHA256End(&draft->hashed, link->hash);
    buf_printf(text, HASH_MEMBER "%s\"}\n", link->hash);
}

/* These take from the start of what is left of a line. */
static bool get_text(Reader *line, const char *text) {
    size_t size = strlen(text);
    return line->left >= size && memcmp(line->next, text, size) == 0 && get_raw(line, size);
}

/* The strings of a head need no escapes. */
static bool get_member(Reader *line, const char *key, char out[static AUDIT_NAME_SIZE]) {
    out[0] = '\0';
    if (!get_text(line, key))
        return false;
    if (!get_text(line, "\""))
        return get_text(line, "null");
    const uint8_t *quote = memchr(line->next, '"', MIN(line->left, AUDIT_NAME_SIZE));
    if (!quote)
        return false;
    size_t size = (size_t)(quote - line->next);
    memcpy(out, line->next, size);
    out[size] = '\0';
    return get_raw(line, size + 1);
}

bool audit_head_parse(const char *line, size_t size, AuditHead *out) {
    Reader rest = reader_of(line, size);
    char time[AUDIT_NAME_SIZE];
    if (!get_member(&rest, "{\"v\":1,\"time\":", time) ||
        !get_member(&rest, ",\"type\":", out->type) || !get_member(&rest, ",\"id\":", out->id))
        return false;
    get_member(&rest, ",\"who\":", out->who);
    return true;
}

char *audit_rotated_name(uint64_t last_seq) {
    return xasprintf("audit-%0*" PRIu64 ".jsonl", SEQ_DIGITS_MAX, last_seq);
}

bool audit_rotated_seq(const char *name, uint64_t *last_seq) {
    size_t size = strlen(name);
    return take_text(name, &size, ".jsonl") && size == strlen("audit-") + SEQ_DIGITS_MAX &&
           take_number(name, &size, last_seq) && take_text(name, &size, "audit-");
}

int audit_list_rotated(int dir, Strv *names, Error *error) {
    cleanup_close int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_dir DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return fail_errno(error, "cannot list its folder");
    take_fd(&fd);
    uint64_t seq;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (audit_rotated_seq(entry->d_name, &seq))
            strv_add(names, entry->d_name);
    strv_sort(names);
    return 0;
}

/* A blocking flock() has no timeout, and the holder may have been stopped by Ctrl-Z. */
static int lock_before(int fd, int operation, double deadline, Error *error) {
    for (unsigned pause_us = 20; flock(fd, operation | LOCK_NB) < 0;
         pause_us = MIN(pause_us * 2, LOCK_PAUSE_MAX_US)) {
        if (errno != EWOULDBLOCK)
            return fail_errno(error, "cannot lock " AUDIT_LOCK_FILE);
        if (clock_ms() >= deadline)
            return fail(error, ETIMEDOUT,
                        "another process has held " AUDIT_LOCK_FILE " for %d seconds", LOCK_WAIT_S);
        usleep(pause_us);
    }
    return 0;
}

/* The file is what every version of hutch locks, and works where a folder cannot be locked, as on
 * NFS. The folder keeps writers apart if the file is removed while one of them holds it. */
int audit_lock(int dir, int file, int operation, bool patient, Error *error) {
    double deadline = patient ? clock_ms() + LOCK_WAIT_S * 1000 : 0;
    if (file >= 0)
        TRY(lock_before(file, operation, deadline, error));
    if (lock_before(dir, operation, deadline, error) != -ETIMEDOUT)
        return 0;
    audit_unlock(dir, file);
    return -ETIMEDOUT;
}

void audit_unlock(int dir, int file) {
    flock(dir, LOCK_UN);
    if (file >= 0)
        flock(file, LOCK_UN);
}
