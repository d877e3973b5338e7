#include "guest/files/draft.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "confine/copy_up.h"
#include "confine/seccomp/filter.h"
#include "guest/core/applied.h"
#include "guest/files/files.h"

/* Random, so that no file of the user's is taken for a draft, nor a draft of another sandbox that
 * shares a mount with this one. */
static const char *prefix(void) {
    static char text[24];
    if (!*text) {
        char digits[13];
        random_hex(digits, sizeof digits);
        snprintf(text, sizeof text, ".hutch-%s-", digits);
    }
    return text;
}

static char *existing_folder_above(const char *path) {
    char *folder = path_dirname(path);
    while (access(folder, F_OK) < 0 && errno == ENOENT && strlen(folder) > 1) {
        cleanup_free char *missing = folder;
        folder = path_dirname(missing);
    }
    return folder;
}

char *draft_name(const char *path, bool replaces) {
    static uint64_t count;
    cleanup_free char *folder = existing_folder_above(path);
    return xasprintf("%s/%s%c%" PRIu64, folder, prefix(), replaces ? 'r' : 'n', count++);
}

int rename_in_init(const char *from, const char *to) {
    if (setup_applied()->copies_up)
        copy_up_folder(AT_FDCWD, from, 0, syscall_with_key);
    errno = -syscall_with_key(SYS_renameat, AT_FDCWD, from, (uintptr_t)AT_FDCWD, (uintptr_t)to);
    return errno ? -1 : 0;
}

int draft_publish(const char *draft, const char *path, const Account *owner, Error *error) {
    cleanup_free char *existing = existing_folder_above(path), *parent = path_dirname(path);
    int result = make_parents(path, owner, error);
    if (result == 0 && rename_in_init(draft, path) < 0)
        result = fail_errno(error, "cannot write %s", path);
    while (result < 0 && strlen(parent) > strlen(existing)) {
        cleanup_free char *made = parent;
        rmdir(made);
        parent = path_dirname(made);
    }
    return result;
}

DraftKind draft_kind(const char *name) {
    const char *rest = text_after(name, prefix());
    if (!rest)
        return NO_DRAFT;
    return *rest == 'r' ? DRAFT_OF_REPLACEMENT : DRAFT_OF_NEW;
}
