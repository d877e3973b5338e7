/* Lets folders be renamed in an overlay. One that was mounted in a user namespace refuses with
 * EXDEV unless the folder exists in its upper layer alone. So each rename waits for a seccomp
 * listener, which first makes such a folder anew, with the same contents. The call then goes on to
 * the kernel, with the caller's own rights. */
#pragma once

#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/buf.h"

/* Nothing else is served meanwhile, so a larger folder is left to fail. `mv` then copies it. */
#define COPY_UP_ENTRIES_MAX 200000

/* Makes openat2, fchmodat or renameat past any filter of the caller's own. Returns the result or a
 * negative errno. */
typedef int PlainCall(long number, int dir, const char *path, uintptr_t third, uintptr_t fourth);

/* Appends the part of a filter that sends renames to the listener, and goes on with all else. */
void copy_up_divert(Buf *program);
bool copy_up_is_rename(const struct seccomp_data *call);
/* For a rename that is waiting. Folders on the device `spared` are left alone. */
void copy_up_for_call(const struct seccomp_notif *call, dev_t spared, PlainCall *plain);
/* For the listener's own renames. Does nothing unless `path` is a folder that needs it. */
void copy_up_folder(int dir, const char *path, dev_t spared, PlainCall *plain);
