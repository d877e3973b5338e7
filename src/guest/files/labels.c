#include "guest/files/labels.h"

#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/text.h"
#include "wire/messages.h"

#define PREFIX "user.e2b."

void labels_read(const char *path, Strv *labels) {
    char names[4 * FILE_LABELS_MAX], value[FILE_LABELS_MAX];
    ssize_t size = llistxattr(path, names, sizeof names);
    size_t used = 0;
    for (const char *name = names; name < names + MAX(size, 0); name += strlen(name) + 1) {
        const char *label = text_after(name, PREFIX);
        ssize_t got = label ? lgetxattr(path, name, value, sizeof value) : -1;
        if (got < 0 || strchr(label, '='))
            continue;
        used += FILE_LABEL_OVERHEAD + strlen(label) + (size_t)got;
        if (used <= FILE_LABELS_MAX)
            strv_addf(labels, "%s=%.*s", label, (int)got, value);
    }
}

int labels_write(int fd, const Strv *labels, Error *error) {
    STRV_FOREACH (label, labels) {
        int size = (int)strcspn(label, "=");
        const char *value = label + size + (label[size] != '\0');
        cleanup_free char *name = xasprintf(PREFIX "%.*s", size, label);
        if (fsetxattr(fd, name, value, strlen(value), 0) == 0)
            continue;
        if (errno == ENOTSUP)
            return fail(error, ENOTSUP,
                        "hutch does not offer file metadata on this filesystem; scratch folders "
                        "hold it from Linux 6.6 on, but not under an older gVisor");
        return fail_errno(error, "cannot set the metadata %.*s", size, label);
    }
    return 0;
}
