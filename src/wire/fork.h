/* How a template interpreter is started, and how a fork of it gets into a native sandbox.
 *
 * The template has a user namespace of its own. A sandbox that is to hold a fork is built as any
 * other, but with its user namespace beneath the template's, which gives the template the right to
 * enter it. All that follows happens before any code has reached the sandbox.
 *
 *   1. hutch-init sends the template a packet with the descriptors of ForkSlot. It keeps only the
 *      other end of FORK_REPLY.
 *   2. The template forks into those namespaces, and leaves the fork to hutch-init as an orphan
 *      or sends a ForkReport of its failure. The fork enters the cgroups and closes all else
 *      that it inherited.
 *   3. For a command with COMMAND_ADOPT, hutch-init sends the fork a packet with a file holding the
 *      Setup and the working folder, then the descriptors that are to be its 0 to 3.
 *   4. The fork confines itself, and sends a ForkReport with its seccomp listener, if it has one.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* `hutch-init template` gets one packet on this socket: a file holding the Layout and the Command,
 * then a file of each cgroup to write "0" to. It answers with a packet that carries its user
 * namespace, and becomes the command, with the socket still open under this number. */
#define TEMPLATE_FD 3
/* The command also gets its own folder in the host's /proc, to check that it is fit to be forked.
 */
#define TEMPLATE_PROC_FD 4

/* In the order in which they are entered, and as /proc/PID/ns names them. */
#define FORK_NAMESPACES "user", "pid", "mnt", "net", "ipc", "uts", "cgroup"

typedef enum ForkSlot {
    FORK_REPLY,
    FORK_FIRST_NAMESPACE,
    FORK_FIRST_CGROUP = FORK_FIRST_NAMESPACE + 7, /* and all that follow */
} ForkSlot;

typedef struct ForkReport {
    pid_t pid; /* inside the sandbox */
    Error error;
} ForkReport;

/* The largest file of settings that a template, or a fork of it, will read. */
#define FORK_SETTINGS_MAX (16 * MIB)
