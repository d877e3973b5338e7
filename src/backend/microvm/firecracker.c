/* Firecracker. The guest can reach a virtio disk, vsock, the interrupt controllers and timer,
 * ACPI's tables, a serial port that leads to the log, and as much of a keyboard controller as
 * resets the machine. The monitor applies its own seccomp filters, on top of the jail's. */
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "backend/microvm/disk/disk.h"
#include "backend/microvm/kernel.h"
#include "backend/microvm/monitor.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "wire/places.h"

#define NAME "firecracker"
#define CPUS_MAX 32
#define GUEST_CID 3
#define REPLY_MAX (64 * KIB)
#define STATE_MAX (16 * MIB)

#define PROGRAM MONITOR_FILES "/" NAME
#define CONFIG MONITOR_FILES "/config.json"
#define PROCESSOR MONITOR_FILES "/processor.json"
#define MEMORY MONITOR_FILES "/memory"
#define STATE MONITOR_FILES "/state"

/* The caller's PATH may have a folder that sandboxed code has written, such as a project's virtual
 * environment, so it is searched only for a policy that asks for Firecracker. */
static int firecracker_find(const MonitorNeeds *needs, char **out, Error *error) {
    cleanup_free char *program = find_program(NAME, needs->is_named ? getenv("PATH") : SANDBOX_PATH)
                                     ?: find_program(NAME, SANDBOX_PATH);
    if (!program)
        return fail(error, ENOENT, "Firecracker is not installed: put `" NAME "` on the PATH");
    if (needs->shares)
        return fail(error, ENOTSUP,
                    "Firecracker has no shared folders, which a writable mount needs; drop :rw and "
                    "take results out with --out, or use --vm-monitor qemu");
    if (needs->cpus > CPUS_MAX)
        return fail(error, ENOTSUP, "Firecracker gives a guest at most %d processors", CPUS_MAX);
    if (access(FUSE_DEVICE, R_OK | W_OK) < 0)
        return fail_errno(error, "Firecracker's disk is served through " FUSE_DEVICE);
    TRY(kernel_check_unpacking(needs->kernel, error));
    *out = TAKE(program);
    return 0;
}

static void add_json(Layout *jail, const char *path, json_t *taken) {
    cleanup_json json_t *value = taken;
    cleanup_buf Buf text = {0};
    json_append(&text, value, 0);
    layout_add_text(jail, path, buf_data(&text));
}

static json_t *without_ecx_bit(const char *leaf, unsigned bit) {
    char bitmap[] = "0bxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx";
    bitmap[strlen(bitmap) - 1 - bit] = '0';
    return json_pack("{ss ss si s[{ss ss}]}", "leaf", leaf, "subleaf", "0x0", "flags", 0,
                     "modifiers", "register", "ecx", "bitmap", bitmap);
}

static void add_config(const MonitorSetup *setup, Layout *jail) {
    /* Neither VMX nor SVM, so the guest cannot reach KVM's code for nested guests. */
    add_json(jail, PROCESSOR,
             json_pack("{s[oo]}", "cpuid_modifiers", without_ecx_bit("0x1", 5),
                       without_ecx_bit("0x80000001", 2)));
    json_t *source =
        json_pack("{ss ss ss}", "kernel_image_path", MONITOR_KERNEL, "initrd_path", MONITOR_INITRD,
                  "boot_args", KERNEL_OPTIONS " reboot=k pci=off 8250.nr_uarts=0 -- vm");
    json_t *machine =
        json_pack("{si sI sb}", "vcpu_count", (int)setup->cpus, "mem_size_mib",
                  (json_int_t)(setup->ram_bytes / MIB), "track_dirty_pages", setup->saved[0] >= 0);
    json_t *drive = json_pack("{ss ss sb sb}", "drive_id", "disk", "path_on_host", MONITOR_DISK,
                              "is_root_device", false, "is_read_only", false);
    add_json(jail, CONFIG,
             json_pack("{so so ss s[o] s{si ss}}", "boot-source", source, "machine-config", machine,
                       "cpu-config", PROCESSOR, "drives", drive, "vsock", "guest_cid", GUEST_CID,
                       "uds_path", MONITOR_VSOCK));
}

/* A snapshot is one sparse file: the guest's memory, which is mapped, and then Firecracker's state.
 */
static int add_snapshot(const MonitorSetup *setup, Layout *jail, Error *error) {
    cleanup_buf Buf state = {0};
    if (lseek(setup->snapshot, (off_t)setup->ram_bytes, SEEK_SET) < 0 ||
        read_all(setup->snapshot, STATE_MAX, &state) < 0)
        return fail(error, EIO, "cannot read the snapshot");
    layout_add_file(jail, STATE, S_IFREG | 0444, buf_data(&state), buf_size(&state));
    layout_add_mount(jail, setup->snapshot_path, MEMORY, MOUNT_SYSTEM);
    return 0;
}

static int firecracker_add_files(const MonitorSetup *setup, Layout *jail, Error *error) {
    layout_add_mount(jail, setup->program, PROGRAM, MOUNT_SYSTEM);
    if (setup->snapshot >= 0)
        return add_snapshot(setup, jail, error);
    add_config(setup, jail);
    return 0;
}

static void firecracker_arguments(const MonitorSetup *setup, Strv *out) {
    strv_split(out, PROGRAM " --level Error", " ");
    strv_split(out, setup->control >= 0 ? "--api-sock " MONITOR_CONTROL : "--no-api", " ");
    if (setup->snapshot < 0)
        strv_split(out, "--config-file " CONFIG, " ");
}

/* Its API is HTTP. A success has no body, and that of a failure is a JSON object. */

static int read_until(int control, const char *end, Buf *out, Error *error) {
    for (char byte; !text_ends_with(buf_data(out), end); buf_add(out, &byte, 1)) {
        int result = buf_size(out) < REPLY_MAX ? read_exactly(control, &byte, 1) : -EMSGSIZE;
        if (result < 0)
            return fail(error, -result, "Firecracker did not answer");
    }
    return 0;
}

static int call(int control, const char *request, const char *body, Error *error) {
    cleanup_buf Buf out = {0}, head = {0}, fault = {0};
    buf_printf(&out, "%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", request, strlen(body), body);
    if (write_all(control, buf_data(&out), buf_size(&out)) < 0)
        return fail(error, EPIPE, "Firecracker did not answer");
    TRY(read_until(control, "\r\n\r\n", &head, error));
    if (text_after(buf_data(&head), "HTTP/1.1 204"))
        return 0;
    TRY(read_until(control, "\"}", &fault, error));
    cleanup_free char *said = text_escape(buf_data(&fault));
    return fail(error, EIO, "Firecracker refused %s: %s", request, said);
}

/* Leaves holes where `from` has them. Sets errno. */
static int copy_sparse(int from, int to, off_t start) {
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        if (hole < 0 || lseek(to, start + at, SEEK_SET) < 0 ||
            sendfile(to, from, &at, (size_t)(hole - at)) < 0)
            return -1;
    }
    return errno == ENXIO ? 0 : -1;
}

/* A first diff snapshot is a whole one, without the pages that the guest never wrote. */
static int firecracker_save(int control, const int saved[static 2], int file, Error *error) {
    cleanup_free char *where =
        xasprintf("{\"snapshot_type\": \"Diff\", \"mem_file_path\": \"/proc/self/fd/%d\", "
                  "\"snapshot_path\": \"/proc/self/fd/%d\"}",
                  saved[0], saved[1]);
    TRY(call(control, "PATCH /vm", "{\"state\": \"Paused\"}", error));
    TRY(call(control, "PUT /snapshot/create", where, error));
    if (copy_sparse(saved[0], file, 0) < 0 ||
        copy_sparse(saved[1], file, lseek(saved[0], 0, SEEK_END)) < 0)
        return fail_errno(error, "cannot write the snapshot");
    return 0;
}

static int firecracker_restore(int control, int file, Error *error) {
    return call(control, "PUT /snapshot/load",
                "{\"snapshot_path\": \"" STATE "\", \"resume_vm\": true, \"mem_backend\": "
                "{\"backend_type\": \"File\", \"backend_path\": \"" MEMORY "\"}}",
                error);
}

const Monitor FIRECRACKER_MONITOR = {
    .name = NAME,
    .needs_elf = true,
    .takes_paths = true,
    .find = firecracker_find,
    .add_files = firecracker_add_files,
    .arguments = firecracker_arguments,
    .save = firecracker_save,
    .restore = firecracker_restore,
};
