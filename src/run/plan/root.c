#include "run/plan/root.h"

#include <sys/stat.h>

#include "base/path.h"
#include "wire/places.h"

#define TEXT(value) #value
#define NUMBER(value) TEXT(value)
#define UID NUMBER(SANDBOX_UID)

/* Links into /usr on most systems, folders on a few. */
static const char *const TOP_LEVEL[] = {"/bin", "/sbin", "/lib", "/lib64"};

/* All of these are public, and say nothing of this host but what is installed. */
static const char *const FROM_HOST[] = {
    "/usr",
    "/etc/alternatives",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/mime.types",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
};

static const char *const FILES[][2] = {
    {"/etc/passwd", "root:x:0:0:root:/root:/usr/sbin/nologin\n" SANDBOX_USER ":x:" UID ":" UID
                    "::" SANDBOX_HOME ":/bin/bash\n"
                    "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n"},
    {"/etc/group", "root:x:0:\n" SANDBOX_USER ":x:" UID ":\nnogroup:x:65534:\n"},
    {"/etc/hosts", "127.0.0.1 localhost\n127.0.1.1 " SANDBOX_HOSTNAME "\n::1 localhost\n"},
    {"/etc/resolv.conf", "nameserver " SANDBOX_DNS_ADDRESS "\noptions attempts:1 timeout:30\n"},
    {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
};

static int add_hosts_system(Layout *layout, Error *error) {
    for (size_t i = 0; i < COUNT(FROM_HOST); i++)
        layout_add_mount(layout, FROM_HOST[i], FROM_HOST[i], MOUNT_SYSTEM);
    for (size_t i = 0; i < COUNT(TOP_LEVEL); i++) {
        char target[PATH_MAX] = {0};
        if (readlink(TOP_LEVEL[i], target, sizeof target - 1) > 0)
            layout_add_link(layout, TOP_LEVEL[i], target);
        else if (errno == EINVAL)
            layout_add_mount(layout, TOP_LEVEL[i], TOP_LEVEL[i], MOUNT_SYSTEM);
        else if (errno != ENOENT)
            return fail_errno(error, "cannot look at %s", TOP_LEVEL[i]);
    }
    layout_add_link(layout, "/etc/localtime", "/usr/share/zoneinfo/Etc/UTC");
    layout_add_link(layout, "/etc/os-release", "../usr/lib/os-release");
    return 0;
}

/* An image is laid under the finished layout, by image_add_to_layout(). */
int root_add_to_layout(const Policy *policy, Layout *layout, Error *error) {
    if (!policy->image)
        TRY(add_hosts_system(layout, error));
    for (size_t i = 0; i < COUNT(FILES); i++)
        layout_add_text(layout, FILES[i][0], FILES[i][1]);
    return 0;
}
