#include "guest/setup.h"

#include "confine/copy_up.h"
#include "confine/restrict.h"
#include "confine/seccomp/filter.h"
#include "guest/core/loop.h"
#include "guest/net/dns.h"
#include "guest/net/port_shift.h"
#include "guest/refusals.h"

/* Of one call's details, so that it cannot crowd out the others. */
#define VARIANTS_MAX 4

static RefusedCall reported[256];
static size_t reported_count;
static Setup setup;
static bool expects_fork, tried;
static Stream *reports;
static Watch listener;
static int kept_proc = -1;

void setup_expect_fork(void) {
    expects_fork = true;
}

bool setup_expects_fork(void) {
    return expects_fork;
}

void setup_keep_proc(int fd) {
    kept_proc = fd;
}

bool setup_tried(void) {
    return tried;
}

void setup_report_anew(void) {
    reported_count = 0;
}

static void report_syscall(const RefusedCall *call) {
    size_t variants = 0;
    for (size_t i = 0; i < reported_count; i++) {
        if (memcmp(&reported[i], call, sizeof *call) == 0)
            return;
        variants += reported[i].number == call->number;
    }
    if (!reports || variants == VARIANTS_MAX || reported_count == COUNT(reported))
        return;
    reported[reported_count++] = *call;
    cleanup_buf Buf note = {0};
    put_u32(&note, call->number);
    put_u32(&note, call->details[0]);
    put_u32(&note, call->details[1]);
    stream_note(reports, NOTE_SYSCALL, &note);
}

static void on_refused_call(void *arg, short events) {
    if (events & POLLIN)
        refusal_answer(listener.fd, &setup, report_syscall);
    else
        watch_stop(&listener);
}

void setup_listen(int refusals) {
    watch_stop(&listener);
    if (refusals >= 0)
        watch_start(&listener, refusals, POLLIN, on_refused_call, NULL);
}

static void on_closed(void *arg, const Error *why) {
    reports = NULL;
}

static int confine(Confinement *out, Error *error) {
    cleanup_close int proc = take_fd(&kept_proc);
    TRY(dns_start(error));
    if (setup.shifts_ports)
        port_shift_start();
    int refusals;
    syscall_filter_make_key();
    if (setup.copies_up)
        copy_up_divert(syscall_filter_diversions());
    TRY(setup.root_ids == ROOT_IDS_NONE
            ? restrict_self(&setup, expects_fork, out, &refusals, error)
            : restrict_self_as_root(&setup, proc, out, &refusals, error));
    setup_listen(refusals);
    return 0;
}

int setup_serve(Stream *stream, Reader *request, Error *error) {
    static const StreamHandler handler = {.closed = on_closed};
    tried = true;
    get_setup(request, &setup);
    if (!reader_done(request))
        return fail(error, EPROTO, "the setup is malformed");
    Confinement confinement;
    TRY(confine(&confinement, error));
    setup_mark_applied(&setup);

    reports = stream;
    stream_attach(stream, &handler, NULL);
    cleanup_buf Buf note = {0};
    put_confinement(&note, &confinement);
    stream_note(stream, NOTE_READY, &note);
    return 0;
}
