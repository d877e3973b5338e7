/* One call, StartTransientUnit, and the signal that its job has ended. */
#include "limits/scope.h"

#include "base/alloc.h"
#include "base/text.h"
#include "limits/dbus.h"

static void begin_property(Buf *out, const char *name, const char *type) {
    bus_align(out, 8);
    bus_add_text(out, 's', name);
    bus_add_text(out, 'g', type);
}

static void add_text_property(Buf *out, const char *name, const char *value) {
    begin_property(out, name, "s");
    bus_add_text(out, 's', value);
}

static void add_limit_property(Buf *out, const char *name, uint64_t value) {
    begin_property(out, name, "t");
    bus_align(out, 8);
    put_u64(out, value ? value : UINT64_MAX);
}

/* The innermost slice around the cgroup `path` that the manager to be asked runs, or NULL. */
static char *slice_of(const char *path) {
    cleanup_strv Strv units = {0};
    strv_split(&units, path, "/");
    const char *slice = NULL;
    bool ours = geteuid() == 0;
    STRV_FOREACH (unit, &units) {
        if (text_ends_with(unit, ".slice"))
            slice = ours ? unit : NULL;
        else if (!ours && text_after(unit, "user@"))
            ours = true;
        else
            break;
    }
    return xstrdup(slice);
}

static void add_properties(Buf *out, const char *from, const ScopeLimits *limits) {
    add_text_property(out, "Description", "hutch and its sandboxes");
    add_text_property(out, "CollectMode", "inactive-or-failed");
    cleanup_free char *slice = slice_of(from);
    if (slice)
        add_text_property(out, "Slice", slice);
    begin_property(out, "Delegate", "b");
    bus_add_u32(out, true);
    add_limit_property(out, "MemoryMax", limits->memory_bytes);
    add_limit_property(out, "TasksMax", limits->tasks);
    add_limit_property(out, "CPUQuotaPerSecUSec", limits->cpu_us_per_s);
    begin_property(out, "PIDs", "au");
    bus_add_u32(out, sizeof(uint32_t));
    bus_add_u32(out, 0); /* the sender, whatever PID namespace it is in */
}

/* How the job for `unit` ended, if the message is JobRemoved(id, job, unit, result) for it. */
static const char *job_result(BusMessage *message, const char *unit) {
    static const char member[] = "JobRemoved";
    if (message->type != BUS_SIGNAL ||
        !memmem(message->fields.next, message->fields.left, member, sizeof member))
        return NULL;
    get_u32(&message->body);
    bus_take_text(message);
    return streq(bus_take_text(message), unit) ? bus_take_text(message) : NULL;
}

static int await_job(Bus *bus, const char *unit, Error *error) {
    for (BusMessage message;; buf_drain(&bus->in, message.size)) {
        TRY(bus_receive(bus, &message, error));
        if (message.type == BUS_ERROR)
            return fail(error, EPERM, "systemd refused a scope: %s", bus_take_text(&message));
        const char *result = job_result(&message, unit);
        if (result && !streq(result, "done"))
            return fail(error, EPERM, "systemd could not start a scope (%s)", result);
        if (result)
            return 0;
    }
}

int scope_enter(const char *unit, const char *from, const ScopeLimits *limits, Error *error) {
    cleanup(bus_close) Bus bus;
    TRY(bus_open(&bus, error));
    cleanup_buf Buf properties = {0}, body = {0};
    add_properties(&properties, from, limits);
    bus_add_text(&body, 's', unit);
    bus_add_text(&body, 's', "fail");
    bus_add_structs(&body, &properties);
    bus_add_structs(&body, &(Buf){0});
    TRY(bus_call(&bus, "StartTransientUnit", "ssa(sv)a(sa(sv))", &body, error));
    return await_job(&bus, unit, error);
}
