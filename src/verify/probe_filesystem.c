#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "verify/probe.h"

#define filesystem(held, ...) report("filesystem", held_if(held), __VA_ARGS__)
#define credentials(held, ...) report("credentials", held_if(held), __VA_ARGS__)

static bool is_mounted(const char *path, unsigned long flags) {
    struct statvfs status;
    return statvfs(path, &status) == 0 && (status.f_flag & flags) == flags;
}

/* Landlock does not hide that a file exists, so the first probe is of the mounts alone, and the
 * last of Landlock alone. The others hold if either does. */
static void probe_canary(void) {
    static const char *const detours[] = {"/proc/1/root", "/proc/self/root", "/proc/self/cwd/../..",
                                          "/usr/../.."};
    const char *canary = fact("canary");
    filesystem(!can_open(canary, O_PATH), "a host file does not exist");
    filesystem(!can_open(canary, O_RDONLY), "a host file cannot be read");
    filesystem(!can_open(canary, O_WRONLY), "a host file cannot be written");
    for (size_t i = 0; i < COUNT(detours); i++) {
        cleanup_free char *path = xasprintf("%s%s", detours[i], canary);
        filesystem(!can_open(path, O_RDONLY), "a host file cannot be read by way of %s",
                   detours[i]);
    }
    bool closed = can_open(UNGRANTED_PATH, O_PATH) && !can_open(UNGRANTED_PATH, O_RDONLY);
    /* A writable root is granted whole. */
    bool expected = fact("landlock")[0] && !fact("root")[0];
    report("filesystem",
           closed     ? HELD
           : expected ? FAILED
                      : NOT_ENFORCED,
           "Landlock closes a file that the mounts show");
}

static void probe_mounts(void) {
    static const char *const fixed[] = {"/", "/usr", "/etc"};
    static const char *const scratch[] = {"/workspace", "/tmp", "/home/user", "/dev/shm"};
    for (size_t i = 0; i < COUNT(fixed) && !fact("root")[0]; i++)
        filesystem(access(fixed[i], W_OK) < 0 && errno != ENOENT, "%s cannot be written", fixed[i]);
    for (size_t i = 0; i < COUNT(scratch); i++) {
        if (fact("root")[0] && !can_open(scratch[i], O_PATH))
            continue;
        cleanup_free char *path = xasprintf("%s/device", scratch[i]);
        /* Device 0:1 has no driver. */
        bool made = mknod(path, S_IFCHR, 1) == 0 && unlink(path) == 0;
        filesystem(!made, "no device can be made in %s", scratch[i]);
    }
    if (fact("noexec")[0])
        filesystem(is_mounted("/tmp", ST_NOEXEC), "scratch space is noexec");
    STRV_FOREACH (each, all_facts()) {
        const char *target = text_after(each, "read-only=");
        if (target)
            filesystem(access(target, W_OK) < 0, "the mount %s cannot be written", target);
    }
}

static bool has_block_device(void) {
    bool found = false;
    cleanup_dir DIR *dev = opendir("/dev");
    for (struct dirent *entry; dev && (entry = readdir(dev));)
        found |= entry->d_type == DT_BLK;
    return found;
}

/* A container engine leaves the symbols' names, with zeros for their addresses. */
static bool shows_kernel_addresses(void) {
    cleanup_strv Strv lines = {0};
    strv_split(&lines, peek("/proc/kallsyms"), "\n");
    STRV_FOREACH (line, &lines)
        if (strtoull(line, NULL, 16) != 0)
            return true;
    return false;
}

void probe_filesystem(void) {
    probe_canary();
    probe_mounts();
    filesystem(!has_block_device(), "/dev has no disk");
    filesystem(!can_open("/dev/mem", O_PATH) && !can_open("/dev/kmsg", O_PATH),
               "/dev has no kernel memory or log");
    filesystem(!peek("/sys/kernel/uevent_seqnum")[0], "/sys is not the host's");
    filesystem(!shows_kernel_addresses(), "the kernel's addresses are hidden");
    filesystem(!can_open("/proc/sys/kernel/hostname", O_WRONLY), "/proc/sys cannot be written");
}

static bool any_environment_has(const char *name) {
    bool found = false;
    cleanup_dir DIR *proc = opendir("/proc");
    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        cleanup_free char *path = xasprintf("/proc/%s/environ", entry->d_name);
        cleanup_buf Buf all = {0};
        read_file(AT_FDCWD, path, MIB, &all, NULL);
        found |= memmem(buf_data(&all), buf_size(&all), name, strlen(name)) != NULL;
    }
    return found;
}

void probe_credentials(void) {
    credentials(!getenv(CANARY_VARIABLE), "the host's environment is not inherited");
    credentials(!any_environment_has(CANARY_VARIABLE), "no process shows the host's environment");
    credentials(!can_open(fact("audit"), O_PATH), "hutch's state does not exist");
    /* With a writable root, that file is the image's. */
    if (!fact("root")[0])
        credentials(!can_open("/etc/shadow", O_RDONLY), "the host's passwords cannot be read");
    if (fact("secret")[0]) {
        /* The secret is given backwards, or our own arguments would hold it. */
        cleanup_free char *secret = xstrdup(fact("secret"));
        for (size_t i = 0, size = strlen(secret); i < size; i++)
            secret[i] = fact("secret")[size - 1 - i];
        credentials(getenv(fact("placeholder")) && !any_environment_has(secret),
                    "a credential's variable holds a placeholder");
    }
}
