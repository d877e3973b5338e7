/* A small record is written at once if nothing is in the way, which is the usual case and costs no
 * thread. Otherwise it joins a queue. Large records are formatted there by threads, one for each
 * owner, and one more thread writes all that are ready under a single hold of the lock. So an owner
 * waits for its own large records, and for nobody else's. */
#include "audit/audit.h"

#include <sys/queue.h>

#include "audit/record.h"
#include "audit/writer.h"
#include "base/alloc.h"
#include "base/loop/worker.h"

/* For each owner. Only records that nobody waits for can pile up, such as refusals. */
#define QUEUED_MAX 4096
/* Records of leases and of traffic may follow the end of their sandbox. */
#define ENDED_IDS_MAX 4096

typedef struct AuditEntry {
    Audit *audit;
    const char *type;
    char *id, *who;
    json_t *fields;
    bool formatted;
    AuditDraft draft;
    Error outcome;
    AuditWaiter *waiter;
    TAILQ_ENTRY(AuditEntry) link;
} Entry;

typedef TAILQ_HEAD(EntryList, AuditEntry) EntryList;

/* What is written under one hold of the lock. With no entries, it is a check. */
typedef struct Batch {
    EntryList entries;
    uint64_t lost; /* records that failed, of which the log has yet to be told */
    Error outcome; /* the last failure */
} Batch;

struct Audit {
    AuditSettings settings;
    AuditWriter *writer;
    json_t *live_ids, *ended_ids; /* the owner of each */

    Workers *formatters, *writing; /* NULL unless it uses threads */
    EntryList queue;
    json_t *queued;  /* how many entries each owner has */
    Entry *appended; /* the latest record, if it was queued */
    bool busy;       /* a thread has `batch` and `writer` */
    Batch batch;

    uint64_t lost;
    bool failing;
    void (*changed)(void *arg, const Error *why);
    void *changed_arg;
};

static const char *owner_of(const Audit *audit, const char *id, const json_t *fields) {
    const json_t *who = json_object_get(fields, "who");
    if (!who && id)
        who = json_object_get(audit->live_ids, id) ?: json_object_get(audit->ended_ids, id);
    return json_string_value(who);
}

static bool begins_id(const Entry *entry) {
    return streq(entry->type, "start") || streq(entry->type, "sandbox");
}

static void retire_id(Audit *audit, const char *id) {
    json_t *who = json_object_get(audit->live_ids, id);
    if (!who)
        return;
    json_object_set(audit->ended_ids, id, who);
    json_object_del(audit->live_ids, id);
    if (json_object_size(audit->ended_ids) > ENDED_IDS_MAX)
        json_object_del(audit->ended_ids, json_object_iter_key(json_object_iter(audit->ended_ids)));
}

static Entry *entry_new(Audit *audit, const char *type, const char *id, const json_t *fields) {
    Entry *entry = NEW(Entry);
    *entry = (Entry){audit, type, xstrdup(id), xstrdup(owner_of(audit, id, fields)),
                     json_incref((json_t *)fields)};
    if (id && entry->who && begins_id(entry))
        json_object_set_new(audit->live_ids, id, json_from_text(entry->who));
    return entry;
}

static void entry_finish(Entry *entry) {
    bool failed = entry->outcome.code;
    entry->audit->lost += failed;
    if (entry->id && (streq(entry->type, "end") || (failed && begins_id(entry))))
        retire_id(entry->audit, entry->id);
    AuditWaiter *waiter = entry->waiter;
    if (waiter) {
        waiter->entry = NULL;
        waiter->done(waiter->arg, failed ? &entry->outcome : NULL);
    }
    buf_clear(&entry->draft.text);
    json_decref(entry->fields);
    free(entry->id);
    free(entry->who);
    free(entry);
}

static void format_entry(void *arg) {
    Entry *entry = arg;
    audit_record_format(&entry->audit->settings, entry->type, entry->id, entry->who, entry->fields,
                        &entry->draft);
}

static json_int_t count_queued(Audit *audit, const Entry *entry, int more) {
    const char *who = entry->who ?: "";
    json_int_t count = json_integer_value(json_object_get(audit->queued, who)) + more;
    json_object_set_new(audit->queued, who, json_integer(count));
    return count;
}

static int write_lost(AuditWriter *writer, Batch *batch, bool may_wait, Error *error) {
    cleanup_json json_t *fields = json_pack("{sI}", "records", (json_int_t)batch->lost);
    AuditDraft draft = {0};
    audit_record_format_own("lost", fields, &draft);
    int result = audit_writer_add(writer, &draft, may_wait, error);
    buf_clear(&draft.text);
    if (result == 0)
        batch->lost = 0;
    return result;
}

/* Returns false, having done nothing, if it would have had to wait. */
static bool write_batch(AuditWriter *writer, Batch *batch, bool may_wait) {
    Entry *entry;
    Error error;
    int result = audit_writer_begin(writer, may_wait, &error);
    if (result == AUDIT_WOULD_WAIT)
        return false;
    if (result == 0) {
        if (batch->lost > 0)
            write_lost(writer, batch, may_wait, &batch->outcome);
        TAILQ_FOREACH (entry, &batch->entries, link)
            if (audit_writer_add(writer, &entry->draft, may_wait, &error) < 0)
                batch->outcome = entry->outcome = error;
        result = audit_writer_end(writer, &error);
    }
    if (result < 0) {
        batch->outcome = error;
        TAILQ_FOREACH (entry, &batch->entries, link)
            entry->outcome = error;
    }
    return true;
}

static Batch *begin_batch(Audit *audit) {
    Batch *batch = &audit->batch;
    TAILQ_INIT(&batch->entries);
    batch->outcome.code = 0;
    batch->lost = audit->lost;
    audit->lost = 0;
    return batch;
}

/* A short record may still fit in the file's last block, so a recovery needs room as well. */
static void note_outcome(Audit *audit, bool checks_room) {
    Error why = audit->batch.outcome;
    if (!why.code && (checks_room || audit->failing))
        audit_writer_check_room(audit->writer, &why);
    bool changed = audit->failing != (why.code != 0);
    audit->failing = why.code;
    if (changed && audit->changed)
        audit->changed(audit->changed_arg, why.code ? &why : NULL);
}

/* `entry` is NULL for a check. Returns false if it must be left to a thread. */
static bool write_at_once(Audit *audit, Entry *entry) {
    Batch *batch = begin_batch(audit);
    if (entry)
        TAILQ_INSERT_TAIL(&batch->entries, entry, link);
    bool done = write_batch(audit->writer, batch, !audit->writing);
    audit->lost += batch->lost;
    if (done)
        note_outcome(audit, !entry);
    return done;
}

static void write_on_thread(void *arg) {
    Audit *audit = arg;
    write_batch(audit->writer, &audit->batch, true);
}

static void dispatch(Audit *audit, bool even_if_empty);

static void on_written(void *arg, bool cancelled) {
    Audit *audit = arg;
    EntryList *entries = &audit->batch.entries;
    audit->lost += audit->batch.lost;
    note_outcome(audit, TAILQ_EMPTY(entries));
    for (Entry *entry = TAILQ_FIRST(entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        count_queued(audit, entry, -1);
        entry_finish(entry);
    }
    audit->busy = false;
    dispatch(audit, false);
}

static void dispatch(Audit *audit, bool even_if_empty) {
    if (audit->busy)
        return;
    Batch *batch = begin_batch(audit);
    cleanup_json json_t *held_up = json_object();
    for (Entry *entry = TAILQ_FIRST(&audit->queue), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (!entry->formatted)
            json_object_set_new(held_up, entry->who ?: "", json_true());
        if (json_object_get(held_up, entry->who ?: ""))
            continue;
        TAILQ_REMOVE(&audit->queue, entry, link);
        TAILQ_INSERT_TAIL(&batch->entries, entry, link);
    }
    audit->busy = even_if_empty || !TAILQ_EMPTY(&batch->entries);
    if (audit->busy)
        task_submit(audit->writing, "", write_on_thread, on_written, audit);
    else
        audit->lost += batch->lost;
}

static void on_formatted(void *arg, bool cancelled) {
    Entry *entry = arg;
    entry->formatted = true;
    json_decref(TAKE(entry->fields));
    dispatch(entry->audit, false);
}

static void enqueue(Audit *audit, Entry *entry) {
    TAILQ_INSERT_TAIL(&audit->queue, entry, link);
    count_queued(audit, entry, 1);
    audit->appended = entry;
    if (entry->formatted)
        dispatch(audit, false);
    else
        task_submit(audit->formatters, entry->who ?: "", format_entry, on_formatted, entry);
}

int audit_append(Audit *audit, const char *type, const char *id, const json_t *fields,
                 Error *error) {
    Entry *entry = entry_new(audit, type, id, fields);
    json_int_t ahead = count_queued(audit, entry, 0);
    audit->appended = NULL;
    if (!audit->writing || audit_record_is_small(fields)) {
        format_entry(entry);
        json_decref(TAKE(entry->fields));
        entry->formatted = true;
    }
    if (ahead >= QUEUED_MAX) {
        error_set_kind(&entry->outcome, ERROR_OVERLOADED,
                       "%d records of this token are waiting for the audit log", QUEUED_MAX);
    } else if (!entry->formatted || ahead > 0 || audit->busy || !write_at_once(audit, entry)) {
        enqueue(audit, entry);
        return 0;
    }
    int result = -entry->outcome.code;
    if (result < 0 && error)
        *error = entry->outcome;
    entry_finish(entry);
    return result;
}

bool audit_wait(Audit *audit, AuditWaiter *waiter) {
    waiter->entry = TAKE(audit->appended);
    if (waiter->entry)
        waiter->entry->waiter = waiter;
    return waiter->entry;
}

void audit_unwait(AuditWaiter *waiter) {
    if (waiter->entry)
        TAKE(waiter->entry)->waiter = NULL;
}

void audit_watch(Audit *audit, void (*changed)(void *arg, const Error *why), void *arg) {
    audit->changed = changed;
    audit->changed_arg = arg;
}

void audit_check(Audit *audit) {
    if (!audit->busy && !write_at_once(audit, NULL))
        dispatch(audit, true);
}

DEFINE_CLEANUP(Audit, audit_close)

int audit_open(const json_t *settings, Audit **out, Error *error) {
    cleanup(audit_close_p) Audit *audit = NEW(Audit);
    *audit =
        (Audit){.live_ids = json_object(), .ended_ids = json_object(), .queued = json_object()};
    TAILQ_INIT(&audit->queue);
    TRY(audit_settings_load(settings, &audit->settings, error));
    TRY(audit_writer_open(&audit->settings, &audit->writer, error));
    *out = TAKE(audit);
    return 0;
}

const AuditSettings *audit_settings(const Audit *audit) {
    return &audit->settings;
}

/* Threads of its own, so that a record never waits behind other slow work. */
int audit_use_threads(Audit *audit, struct event_base *base, Error *error) {
    TRY(workers_new(base, &audit->formatters, error));
    return workers_new(base, &audit->writing, error);
}

void audit_close(Audit *audit) {
    if (!audit)
        return;
    workers_free(audit->formatters);
    workers_free(audit->writing);
    audit_writer_close(audit->writer);
    json_decref(audit->live_ids);
    json_decref(audit->ended_ids);
    json_decref(audit->queued);
    free(audit);
}
