/* QEMU's `microvm` machine: no PCI, no network card, no legacy timers or serial port. The guest can
 * reach a virtio serial device, a virtio disk, virtio-fs if it has writable mounts, the interrupt
 * controllers, ACPI's tables and a clock chip, which Linux would spend two seconds looking for. */
#include <inttypes.h>
#include <sys/socket.h>

#include "backend/microvm/monitor.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "wire/boot.h"
#include "wire/places.h"

#define PROGRAM "qemu-system-x86_64"
#define TRANSLATION_CACHE_MB 64
#define REPLY_MAX (64 * KIB)
#define STATUS_POLL_US 2000

/* What numpy and the like need, and no more: wide vectors are slow to emulate. */
#define EMULATED_CPU "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,-svm"

static int qemu_find(const MonitorNeeds *needs, char **out, Error *error) {
    *out = find_program(PROGRAM, SANDBOX_PATH);
    return *out ? 0 : fail(error, ENOENT, PROGRAM " is missing: install qemu-system-x86");
}

static uint64_t read_cycles(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* Tries again if it was interrupted between the two clocks. */
static uint64_t cycles_and_time(double *ms) {
    for (int tries = 0;; tries++) {
        *ms = clock_ms();
        uint64_t cycles = read_cycles();
        if (clock_ms() - *ms < 0.0005 || tries == 100)
            return cycles;
    }
}

/* An emulated guest reads the host's cycle counter. Left to time it against a timer that is also
 * emulated, it takes long, and on a busy host fails and hangs. */
static uint64_t cycles_per_ms(void) {
    double start_ms, end_ms;
    uint64_t start = cycles_and_time(&start_ms);
    usleep(5000);
    uint64_t end = cycles_and_time(&end_ms);
    return (uint64_t)((double)(end - start) / (end_ms - start_ms));
}

printf_like(3, 4) static void add(Strv *out, const char *option, const char *format, ...) {
    va_list args;
    va_start(args, format);
    strv_add(out, option);
    strv_take(out, xvasprintf(format, args));
    va_end(args);
}

static void add_processor(const MonitorSetup *setup, Strv *out) {
    add(out, "-smp", "%u", setup->cpus);
    if (setup->kvm) {
        add(out, "-accel", "kvm");
        add(out, "-cpu", "host,-vmx,-svm");
        add(out, "-append", KERNEL_OPTIONS " reboot=t -- vm");
    } else {
        add(out, "-accel", "tcg,tb-size=%d", TRANSLATION_CACHE_MB);
        add(out, "-cpu", EMULATED_CPU);
        add(out, "-append",
            KERNEL_OPTIONS " reboot=t mitigations=off tsc=reliable tsc_early_khz=%" PRIu64 " -- vm",
            cycles_per_ms());
    }
}

static void add_port(Strv *out, int number, int fd) {
    add(out, "-chardev", "socket,id=port%d,fd=%d", number, fd);
    add(out, "-device", "virtserialport,chardev=port%d,nr=%d", number, number);
}

static void add_devices(const MonitorSetup *setup, Strv *out) {
    add(out, "-global", "virtio-mmio.force-legacy=false");
    add(out, "-device", "virtio-serial-device,max_ports=%d", PORT_BOOT + 1);
    add_port(out, PORT_CHANNEL, setup->channel);
    add_port(out, PORT_BOOT, setup->boot);
    add(out, "-blockdev", "nbd,node-name=disk,server.type=fd,server.str=%d", setup->disk);
    add(out, "-device", "virtio-blk-device,drive=disk,num-queues=1");
    if (setup->share < 0)
        return;
    /* virtiofsd reads and writes the guest's memory itself. */
    add(out, "-object", "memory-backend-memfd,id=ram,share=on,size=%" PRIu64, setup->ram_bytes);
    add(out, "-machine", "memory-backend=ram");
    add(out, "-chardev", "socket,id=share,fd=%d", setup->share);
    add(out, "-device", "vhost-user-fs-device,chardev=share,tag=" SHARE_TAG);
}

static void qemu_arguments(const MonitorSetup *setup, Strv *out) {
    strv_add(out, setup->program);
    strv_split(out, "-nodefaults -no-user-config -no-reboot -display none", " ");
    add(out, "-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny");
    /* With merged pages (KSM), one guest could learn another's memory by timing its own writes. */
    add(out, "-machine", "microvm,pit=off,pic=off,isa-serial=off,rtc=on,mem-merge=off");
    add(out, "-m", "%" PRIu64 "M", setup->ram_bytes / MIB);
    add(out, "-kernel", MONITOR_KERNEL);
    add(out, "-initrd", MONITOR_INITRD);
    add_processor(setup, out);
    add_devices(setup, out);
    if (setup->control >= 0) {
        add(out, "-chardev", "socket,id=control,fd=%d", setup->control);
        add(out, "-mon", "control,mode=control");
    }
    if (setup->snapshot >= 0)
        add(out, "-incoming", "defer");
}

/* QMP: a JSON object on each line, with greetings and events among the replies. */

static int read_message(int control, json_t **out, Error *error) {
    cleanup_buf Buf line = {0};
    for (char byte = 0; byte != '\n'; buf_add(&line, &byte, 1)) {
        int result = buf_size(&line) < REPLY_MAX ? read_exactly(control, &byte, 1) : -EMSGSIZE;
        if (result < 0)
            return fail(error, -result, "QEMU did not answer");
    }
    return json_parse(buf_data(&line), buf_size(&line), out, error);
}

/* `file` goes along if it is not -1. `status` may be NULL. */
static int execute(int control, const char *command, const char *arguments, int file, char **status,
                   Error *error) {
    cleanup_free char *line =
        xasprintf("{\"execute\": \"%s\", \"arguments\": {%s}}\n", command, arguments);
    if (send_with_fds(control, line, strlen(line), &file, file >= 0) < 0)
        return fail(error, EPIPE, "QEMU did not answer");
    for (;;) {
        cleanup_json json_t *message = NULL;
        TRY(read_message(control, &message, error));
        const json_t *failure = json_object_get(message, "error");
        const json_t *value = json_object_get(message, "return");
        if (failure)
            return fail(error, EIO, "QEMU refused %s: %s", command,
                        json_c_string(json_object_get(failure, "desc")) ?: "");
        if (value && status)
            *status = xstrdup(json_c_string(json_object_get(value, "status")) ?: "");
        if (value)
            return 0;
    }
}

static int await_status(int control, const char *query, const char *wanted, Error *error) {
    for (;; usleep(STATUS_POLL_US)) {
        cleanup_free char *status = NULL;
        TRY(execute(control, query, "", -1, &status, error));
        if (streq(status, wanted))
            return 0;
        if (streq(status, "failed"))
            return fail(error, EIO, "QEMU could not take the snapshot");
    }
}

/* QEMU 11 migrates through no descriptor but a socket's or a pipe's. Returns our end of one. It is
 * as patient as `control`. */
static int start_migration(int control, const char *command, Error *error) {
    int ends[2];
    struct timeval patience;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make a socket for the snapshot");
    cleanup_close int ours = ends[0], theirs = ends[1];
    if (getsockopt(control, SOL_SOCKET, SO_RCVTIMEO, &patience, &(socklen_t){sizeof patience}) <
            0 ||
        setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return fail_errno(error, "cannot bound the wait for QEMU");
    TRY(execute(control, "qmp_capabilities", "", -1, NULL, error));
    TRY(execute(control, "getfd", "\"fdname\": \"snapshot\"", theirs, NULL, error));
    TRY(execute(control, command, "\"uri\": \"fd:snapshot\"", -1, NULL, error));
    return take_fd(&ours);
}

/* Sets errno. Unlike write_all(), it gives up when a socket's patience ends. */
static int copy_stream(int from, int to) {
    char chunk[64 * KIB];
    ssize_t got;
    while ((got = read(from, chunk, sizeof chunk)) > 0)
        for (ssize_t done = 0, wrote; done < got; done += wrote)
            if ((wrote = write(to, chunk + done, (size_t)(got - done))) < 0)
                return -1;
    return (int)got;
}

static int qemu_save(int control, const int saved[static 2], int file, Error *error) {
    cleanup_close int stream = start_migration(control, "migrate", error);
    TRY(stream);
    if (copy_stream(stream, file) < 0)
        return fail_errno(error, "cannot write the snapshot");
    return await_status(control, "query-migrate", "completed", error);
}

static int qemu_restore(int control, int file, Error *error) {
    cleanup_close int stream = start_migration(control, "migrate-incoming", error);
    TRY(stream);
    if (copy_stream(file, stream) < 0 || shutdown(stream, SHUT_WR) < 0)
        return fail_errno(error, "cannot pass the snapshot to QEMU");
    return await_status(control, "query-status", "running", error);
}

const Monitor QEMU_MONITOR = {
    .name = "qemu",
    .emulates = true,
    .find = qemu_find,
    .arguments = qemu_arguments,
    .save = qemu_save,
    .restore = qemu_restore,
};
