#include "run/session/saving.h"

#include "backend/level.h"
#include "base/alloc.h"
#include "base/loop/timer.h"
#include "base/path.h"
#include "confine/overlay.h"
#include "run/session/context_saving.h"
#include "wire/places.h"
#include "wire/tree.h"

/* The sandbox has this long, and a millisecond more for each so many bytes that it sends, up to
 * the limit. */
#define PATIENCE_MS 60000
#define LIMIT_MS (30 * 60000)
#define BYTES_PER_MS 1000.0
#define NO_CHUNK UINT64_MAX

struct Saving {
    Session *session;
    Saved *done;
    void *arg;
    Snapshot *draft;
    json_t *record;
    TreePipe *pipe;
    SandboxWatcher watcher;
    struct event *step, *timer;
    double due_ms, limit_ms;
    bool is_over, has_asked_for_files, has_thawed;
    Error failure;

    json_t *contexts; /* the record's */
    size_t next;      /* of those */
    ContextSaver saver;
    uint64_t chunk; /* the last of the one that is being saved, or NO_CHUNK */
    Stream *files;
};

static void end_saving(Saving *saving, const Error *why) {
    if (saving->is_over)
        return;
    saving->is_over = true;
    saving->failure = why ? *why : (Error){0};
    event_soon(saving->step);
}

static bool pass_on(Saving *saving, const void *data, size_t size) {
    if (saving->is_over)
        return true;
    saving->due_ms = MIN(saving->due_ms + (double)size / BYTES_PER_MS, saving->limit_ms);
    return tree_pipe_write(saving->pipe, data, size);
}

static char *memory_path(const json_t *entry) {
    return xasprintf(SNAPSHOT_INTERPRETERS "/%s", json_text_at(entry, "memory"));
}

static bool on_piece(void *arg, uint64_t address, const void *data, size_t size) {
    Saving *saving = arg;
    cleanup_buf Buf records = {0};
    if (saving->chunk != address / MEMORY_CHUNK) {
        saving->chunk = address / MEMORY_CHUNK;
        cleanup_free char *folder = memory_path(json_array_get(saving->contexts, saving->next - 1));
        cleanup_free char *path = xasprintf("%s/%ju", folder, (uintmax_t)saving->chunk);
        tree_put_entry(&records, &(TreeEntry){TREE_FILE, path, .size = MEMORY_CHUNK});
    }
    tree_put_data(&records, address % MEMORY_CHUNK, data, size);
    return pass_on(saving, buf_data(&records), buf_size(&records));
}

static void on_context_saved(void *arg, const char *reason) {
    Saving *saving = arg;
    json_t *entry = json_array_get(saving->contexts, saving->next - 1);
    if (reason || saving->chunk == NO_CHUNK) {
        json_object_set_new(entry, "lost", json_from_text(reason ?: "it sent nothing"));
        json_object_set_new(entry, "memory", json_null());
    }
    event_soon(saving->step);
}

/* Returns whether there is one to wait for. */
static bool save_next_context(Saving *saving) {
    while (saving->next < json_array_size(saving->contexts)) {
        cleanup_buf Buf record = {0};
        json_t *entry = json_array_get(saving->contexts, saving->next++);
        Context *context = context_find(saving->session->contexts, json_text_at(entry, "id"));
        if (context) {
            cleanup_json json_t *now = context_describe(context);
            json_object_update(entry, now);
        }
        if (context && context_can_save(context)) {
            json_object_set(entry, "memory", json_object_get(entry, "id"));
            saving->chunk = NO_CHUNK;
            context_save(context, &saving->saver);
            return true;
        }
        cleanup_free char *path = memory_path(entry);
        if (json_text_at(entry, "memory")[0])
            tree_put_entry(&record, &(TreeEntry){TREE_UNCHANGED, path});
        pass_on(saving, buf_data(&record), buf_size(&record));
    }
    return false;
}

static void on_files(void *arg, unsigned lane, const void *data, size_t size) {
    Saving *saving = arg;
    if (!pass_on(saving, data, size))
        stream_pause(saving->files, true);
}

static void thaw(Saving *saving) {
    stream_close(TAKE(saving->files), NULL);
    if (!saving->has_thawed)
        sandbox_hold(saving->session->sandbox, HOLD_NOTHING);
    saving->has_thawed = true;
}

static void judge_variables(const Saving *saving) {
    json_t *reason = json_null();
    for (size_t i = json_array_size(saving->contexts); i-- > 0;) {
        const json_t *entry = json_array_get(saving->contexts, i);
        if (!json_text_at(entry, "lost")[0])
            continue;
        json_decref(reason);
        reason = json_sprintf("a %s interpreter was not saved, since %s",
                              json_text_at(entry, "language"), json_text_at(entry, "lost"));
    }
    json_object_set_new(saving->record, "variables", json_boolean(json_is_null(reason)));
    json_object_set_new(saving->record, "reason", reason);
}

static void on_files_end(void *arg, unsigned lane) {
    Saving *saving = arg;
    event_del(saving->timer);
    judge_variables(saving);
    /* hutch-snapshot has yet to read a project's changes. */
    if (!saving->session->changes.path)
        thaw(saving);
    if (!saving->is_over)
        tree_pipe_finish(saving->pipe, saving->record);
}

static void on_files_closed(void *arg, const Error *why) {
    Saving *saving = arg;
    saving->files = NULL;
    end_saving(saving,
               why->code ? why : &(Error){EPROTO, "the sandbox did not send all its files"});
}

static void ask_for_files(Saving *saving) {
    static const StreamHandler handler = {on_files, on_files_end, .closed = on_files_closed};
    Sandbox *sandbox = saving->session->sandbox;
    cleanup_buf Buf request = {0};
    Error error;
    saving->has_asked_for_files = true;
    put_save_request(&request, &saving->session->origin.files);
    saving->files = sandbox_open(sandbox, STREAM_SAVE, &request, &handler, saving, &error);
    if (saving->files)
        sandbox_hold(sandbox, HOLD_STREAMS);
    else
        end_saving(saving, &error);
}

static void conclude(Saving *saving) {
    Session *session = saving->session;
    Error *failure = &saving->failure;
    tree_pipe_free(saving->pipe);
    sandbox_unwatch(session->sandbox, &saving->watcher);
    thaw(saving);
    /* hutch-snapshot may have given it its name just before it was stopped. */
    if (snapshot_is_linked(saving->draft->id, saving->record))
        *failure = (Error){0};
    if (!failure->code && snapshot_read_record(saving->draft, failure) == 0) {
        free(session->origin.latest);
        session->origin.latest = xstrdup(saving->draft->id);
    }
    if (failure->code) {
        error_prefix(failure, "no snapshot was taken");
        snapshot_unref(TAKE(saving->draft));
        session_sweep_snapshots(session->engine);
    }
    saving->done(saving->arg, saving->draft, saving->draft ? NULL : failure);
    snapshot_unref(saving->draft);
    json_decref(saving->record);
    event_free(saving->step);
    event_free(saving->timer);
    session_unref(session);
    free(saving);
}

/* An interpreter is heard out even after a failure, which would otherwise cost it its variables. */
static void on_step(evutil_socket_t fd, short what, void *arg) {
    Saving *saving = arg;
    if (saving->saver.context)
        context_save_more(&saving->saver);
    else if (saving->is_over)
        conclude(saving);
    else if (!saving->has_asked_for_files && !save_next_context(saving))
        ask_for_files(saving);
}

static void on_timer(evutil_socket_t fd, short what, void *arg) {
    Saving *saving = arg;
    if (saving->due_ms > clock_ms()) {
        timer_set(saving->timer, saving->due_ms - clock_ms());
    } else if (saving->saver.context) {
        context_save_cancel(&saving->saver);
        on_context_saved(saving, "it did not answer");
        saving->due_ms = clock_ms() + PATIENCE_MS;
        timer_set(saving->timer, PATIENCE_MS);
    } else {
        end_saving(saving, &(Error){ETIMEDOUT, "the sandbox was too slow to send its files"});
    }
}

static void on_drained(void *arg) {
    Saving *saving = arg;
    context_save_more(&saving->saver);
    if (saving->files)
        stream_pause(saving->files, false);
}

static void on_stored(void *arg, const Error *why) {
    end_saving(arg, why);
}

static void on_gone(void *arg, const Error *why) {
    end_saving(arg, why ?: &(Error){ESHUTDOWN, "the sandbox has ended", ERROR_SANDBOX_GONE});
}

void saving_cancel(Saving *saving) {
    end_saving(saving, &(Error){ECANCELED, "it was cancelled"});
}

json_t *saving_describe(const Session *session) {
    const Policy *policy = sandbox_policy(session->sandbox);
    char now[TIMESTAMP_SIZE];
    return json_pack("{ss sb so so sI}", "created_at", timestamp_format(clock_unix(), now),
                     "writable_root", policy->writable_root, "image", json_from_text(policy->image),
                     "project", json_from_text(policy->project), "project_started_ns",
                     (json_int_t)session->changes.started_ns);
}

json_t *saving_list_changes(const Session *session) {
    static const char *const parts[] = {CHANGES_OF_PROJECT, CHANGES_OF_REPOSITORY};
    json_t *copies = json_array();
    for (size_t i = 0; session->changes.path && i < COUNT(parts); i++)
        json_array_append_new(
            copies, json_pack("{so ss}", "from",
                              json_sprintf("%s/%s/" OVERLAY_UPPER, session->changes.path, parts[i]),
                              "to", parts[i]));
    return copies;
}

static json_t *make_record(const Session *session, const SaveSpec *spec, const char *id) {
    json_t *record = saving_describe(session), *contexts = json_array();
    Context *context;
    for (size_t i = 0; (context = context_at(session->contexts, i)); i++)
        json_array_append_new(contexts, context_describe(context));
    json_object_update_new(record, json_pack("{ss ss? ss so}", "who", spec->who, "name", spec->name, "link",
                                             spec->link ?: spec->name ?: id, "contexts", contexts));
    json_object_set_new(record, "taken_of", json_string(sandbox_id(session->sandbox)));
    json_object_update(record, spec->more);
    return record;
}

static int order_saving(Saving *saving, const SaveSpec *spec, Error *error) {
    static const TreePipeHandler handler = {.drained = on_drained, .ended = on_stored};
    const Session *session = saving->session;
    const Origin *origin = &session->origin;
    cleanup_json json_t *fields = json_pack("{ss ss ss?}", "who", spec->who, "snapshot",
                                            saving->draft->id, "name", spec->name);
    cleanup_json json_t *order = json_pack(
        "{ss ss sO ss? ss? so so sI sI}", "do", "save", "id", saving->draft->id, "record",
        saving->record, "origin", origin->from ? origin->from->id : NULL, "latest", origin->latest,
        "bases", json_from_strv(&origin->bases), "copies", saving_list_changes(session), "most",
        (json_int_t)spec->quota.count, "most_mb", (json_int_t)spec->quota.mb);
    TRY(audit_append(session->engine->audit, "snapshot", sandbox_id(session->sandbox), fields,
                     error));
    return tree_pipe_start(session->engine->base, order, &handler, saving, &saving->pipe, error);
}

int saving_start(Session *session, const SaveSpec *spec, Saved *done, void *arg, Saving **out,
                 Error *error) {
    Engine *engine = session->engine;
    char id[ID_SIZE];
    TRY(level_check_snapshots(sandbox_policy(session->sandbox), error));
    TRY(spec->name ? snapshot_check_name(spec->name, error) : 0);
    if (sandbox_state(session->sandbox) != SANDBOX_READY)
        return fail_as(error, ERROR_SANDBOX_GONE, "the sandbox has ended");
    if (sandbox_is_held(session->sandbox))
        return fail_as(error, ERROR_OVERLOADED, "a snapshot of the sandbox is being taken already");
    engine_new_id(engine, id);
    cleanup(snapshot_unref_p) Snapshot *draft = NULL;
    TRY(snapshot_draft(id, &draft, error));
    contexts_drop_unused(session->contexts);
    cleanup_json json_t *record = make_record(session, spec, id);
    cleanup_free Saving *saving = NEW(Saving);
    *saving = (Saving){session,
                       done,
                       arg,
                       draft,
                       record,
                       .watcher = {.gone = on_gone, .arg = saving},
                       .due_ms = clock_ms() + PATIENCE_MS,
                       .limit_ms = clock_ms() + LIMIT_MS,
                       .contexts = json_object_get(record, "contexts"),
                       .saver = {on_piece, on_context_saved, saving}};
    TRY(order_saving(saving, spec, error));
    snapshot_ref(draft);
    json_incref(record);
    session_ref(session);
    saving->step = timer_new(engine->base, on_step, saving);
    saving->timer = timer_new(engine->base, on_timer, saving);
    timer_set(saving->timer, PATIENCE_MS);
    sandbox_watch(session->sandbox, &saving->watcher);
    sandbox_hold(session->sandbox, HOLD_RUNS);
    event_soon(saving->step);
    *out = TAKE(saving);
    return 0;
}
