/* The note by which hutch-init keeps a process's deadline when the engine is late. */
#pragma once

/* To the guest, on STREAM_PROCESS. A u64 of ms from now, or 0 for never, and a u8 of whether to
 * freeze. At that time the process group is killed; or an interpreter and the processes of its
 * call are frozen, until the next such note. */
enum { NOTE_DEADLINE = 64 };
