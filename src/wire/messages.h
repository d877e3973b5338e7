/* What the streams of the channel carry. Each message has a put_ and a get_; a get_ leaves the
 * verdict in its Reader. Host and guest are one build, so nothing here is a public format. */
#pragma once

#include "base/buf.h"

typedef enum StreamKind {
    /* Opened by the host. The guest closes each with its outcome. */
    STREAM_SETUP = 1, /* Setup. First, and open for life: NOTE_READY, then NOTE_SYSCALL */
    STREAM_PROCESS,   /* Command. Lanes below. Closing it kills the process group */
    STREAM_READ,      /* FileRequest: NOTE_ENTRY, then the contents */
    STREAM_WRITE,     /* FileRequest, contents, EOF: NOTE_ENTRY. Makes parents; all or nothing */
    STREAM_LIST,      /* FileRequest: NOTE_ENTRY, then at most LIST_ENTRIES_MAX Entries */
    STREAM_STAT,      /* FileRequest: NOTE_ENTRY */
    STREAM_MKDIR,     /* FileRequest: NOTE_ENTRY. Makes parents; EEXIST if anything is there */
    STREAM_MOVE,      /* FileRequest with a destination: NOTE_ENTRY */
    STREAM_REMOVE,    /* FileRequest. Removes folders with all in them */
    STREAM_CHANGES,   /* FileRequest: NOTE_WATCHING, then changes until either end closes it */
    STREAM_LINK,      /* FileRequest: NOTE_ENTRY. As WRITE, of a symbolic link to the destination */
    STREAM_DIAL, /* a u16 port of the sandbox's loopback; then the connection's bytes, on lane 0 */
    STREAM_FREEZE, /* NOTE_FROZEN. Every process is stopped until the host closes it */
    STREAM_SAVE,   /* SaveRequest: the records of wire/tree.h, then EOF. Frozen as well */
    STREAM_LOAD,   /* such records, with paths from the root, then EOF */

    /* Opened by the guest. */
    STREAM_LOOKUP = 64, /* a host name: NOTE_PORTS if it is allowed. The host closes it */
    STREAM_CONNECT,     /* a host name and a u16 port; then the connection's bytes, on lane 0 */
} StreamKind;

typedef enum NoteKind {
    NOTE_READY = 1, /* Confinement */
    NOTE_SYSCALL,   /* three u32: a refused syscall's number and details */
    NOTE_STARTED,   /* u32: the process id inside */
    NOTE_EXITED,    /* Exit; follows all output written before the process ended */
    NOTE_SIGNAL,    /* to the guest. u8 signal, u8 whether to the whole process group */
    NOTE_RESIZE,    /* to the guest. u16 rows, u16 columns */
    NOTE_ENTRY,     /* Entry */
    NOTE_TRUNCATED, /* a string: why the list is not whole */
    NOTE_PORTS,     /* to the guest. The ports to listen on for a name, each a u16 */
    NOTE_CALL,      /* to the guest. An interpreter's next call begins */
    NOTE_INTERRUPT, /* to the guest. u8 signal, for the processes which that call has started */
    NOTE_WATCHING,  /* every later change will be reported */
    /* To the guest, which keeps a process's deadline when the engine is late. A u64 of ms from now,
     * or 0 for never, and a u8 of whether to freeze. At that time the process group is killed; or
     * an interpreter and the processes of its call are frozen, until the next such note. */
    NOTE_DEADLINE,
    NOTE_FROZEN,
} NoteKind;

/* A process's lanes are its descriptors. A terminal's output comes on LANE_STDOUT. What a process
 * wrote to 1 and 2 before it wrote to LANE_CONTROL arrives first. */
enum { LANE_STDIN, LANE_STDOUT, LANE_STDERR, LANE_CONTROL };
#define LANE_CONTENTS 0

typedef enum Tracing { TRACING_OFF, TRACING_IF_POSSIBLE, TRACING_REQUIRED } Tracing;

/* The ids of a sandbox with a writable root. Any other has one account, without privileges. */
typedef enum RootIds { ROOT_IDS_NONE, ROOT_IDS_SINGLE, ROOT_IDS_RANGE } RootIds;

/* How hutch-init confines itself, and so all that it starts. */
typedef struct Setup {
    Strv readable, writable; /* Landlock grants these and nothing else */
    bool restrict_exec;
    Strv executable; /* with restrict_exec: names found on `path`, or absolute files and folders */
    char *path;
    uint32_t open_files;
    uint32_t processes; /* as an rlimit, where no cgroup counts them; else 0 */
    uint64_t file_size; /* likewise */
    /* What the code is told that it has, by sysinfo() and its affinity mask; 0 for the host's. */
    uint64_t memory_bytes;
    uint32_t cpus;
    Buf filter;      /* a further seccomp filter for the code, or empty */
    Tracing tracing; /* whether the code may use ptrace */
    bool copies_up;  /* see confine/copy_up.h */
    RootIds root_ids;
    /* These need `root_ids`. */
    char *user;        /* USER or USER:GROUP, for a request that names none */
    bool makes_set_id; /* files may be given set-uid and set-gid bits */
    bool shifts_ports; /* see guest/net/port_shift.h */
} Setup;

void put_setup(Buf *buf, const Setup *setup);
void get_setup(Reader *reader, Setup *setup);
void setup_clear(Setup *setup);

/* What the guest's kernel let it apply. */
typedef struct Confinement {
    bool seccomp;
    bool reports_syscalls;
    unsigned landlock; /* the kernel's ABI version; 0 if not applied */
} Confinement;

void put_confinement(Buf *buf, const Confinement *confinement);
void get_confinement(Reader *reader, Confinement *confinement);

typedef enum CommandFlag {
    COMMAND_TERMINAL = 1 << 0, /* a private pty instead of pipes */
    COMMAND_CONTROL = 1 << 1,  /* descriptor 3 is a socket, for an interpreter's driver */
    COMMAND_LAST = 1 << 2,     /* when it ends, so does every other process */
    COMMAND_ADOPT = 1 << 3,    /* it is the fork that waits in the sandbox; argv and env are moot */
    COMMAND_BUILD_STEP = 1 << 4, /* a compiler or a program of ours, not the code */
    COMMAND_OWN_INPUT = 1 << 6,  /* descriptor 0 is no lane but a pipe that came with the launch */
    COMMAND_OWN_OUTPUT = 1 << 7, /* likewise 1 */
} CommandFlag;

typedef struct Command {
    Strv argv, env; /* argv[0] is searched for on the PATH of `env` */
    char *cwd;
    char *user; /* to run as; NULL or empty for the Setup's */
    unsigned flags;
    uint16_t rows, columns;
} Command;

void put_command(Buf *buf, const Command *command);
void get_command(Reader *reader, Command *command);
void command_clear(Command *command);

typedef struct Exit {
    uint8_t code;   /* 128 + signal for a signal */
    uint8_t signal; /* or 0 */
    bool disk_full; /* scratch space had no room left */
    /* While it ran, inside a virtual machine, where the host cannot see. */
    bool memory_killed, fork_refused;
    uint32_t files_mb; /* the memory that files in scratch space held, if it failed */
} Exit;

void put_exit(Buf *buf, const Exit *exit);
void get_exit(Reader *reader, Exit *exit);

#define LIST_ENTRIES_MAX 20000
#define LIST_BYTES_MAX (4 * MIB)
/* No path is deeper, since none is longer than 4095 bytes. */
#define LIST_DEPTH_MAX 2048
/* Clients ask for this depth or more to get everything, so a list that stops short is truncated. */
#define LIST_DEPTH_WHOLE 64
/* Of all the labels of one file: each counts its name, its value and the overhead. */
#define FILE_LABELS_MAX 4096
#define FILE_LABEL_OVERHEAD 5

typedef enum FileFlag {
    FILE_NO_LINKS = 1 << 0,    /* READ: no part of the path may be a symbolic link */
    FILE_OWN_FILES = 1 << 1,   /* LIST: no labels, and nothing of other mounts */
    FILE_RECURSIVE = 1 << 2,   /* CHANGES: in the folders beneath it too */
    FILE_EXACT_DEPTH = 1 << 3, /* LIST: nothing deeper is wanted, even past LIST_DEPTH_WHOLE */
    FILE_FORCE = 1 << 4,       /* WRITE, LINK: a read-only file is replaced too */
    FILE_MAY_EXIST = 1 << 5,   /* MKDIR: a folder that is there is left as it is */
} FileFlag;

/* Paths are absolute and inside the sandbox, where init has no more rights than the code. */
typedef struct FileRequest {
    const char *path;
    const char *destination; /* MOVE, LINK */
    const char *user;        /* who is to own what it makes; NULL or empty for the Setup's */
    uint32_t mode;           /* WRITE, MKDIR; 0 keeps an existing file's, or gives 0644 or 0755 */
    uint32_t depth;          /* LIST; 1 is the folder's own entries */
    unsigned flags;
    Strv labels; /* WRITE; NAME=VALUE, in place of those that the file had */
} FileRequest;

void put_file_request(Buf *buf, const FileRequest *request);
/* Only what get_file_request() filled owns its strings. */
void get_file_request(Reader *reader, FileRequest *request);
void file_request_clear(FileRequest *request);

/* As lstat gives it. On the host, every field is the guest's claim. */
typedef struct Entry {
    char *path; /* in a list, relative to the folder listed; else as requested */
    char *link; /* a symbolic link's target, or empty */
    uint32_t mode, uid, gid;
    uint32_t target_mode; /* of what a link leads to; 0 if that is nothing, or was not looked at */
    uint64_t size, inode, modified_ns, changed_ns;
    Strv labels; /* NAME=VALUE; none in a list of FILE_OWN_FILES */
} Entry;

void put_entry(Buf *buf, const Entry *entry);
void get_entry(Reader *reader, Entry *entry);
void entry_clear(Entry *entry);

/* Its paths are absolute. Each entry's is `prefix` and that. */
typedef struct SaveRequest {
    char *prefix;
    Strv tops;     /* the folders to save, of which some may not exist */
    Strv skipped;  /* beneath those */
    Strv covered;  /* see TREE_COVERED */
    bool has_base; /* files that are older than the sandbox are TREE_UNCHANGED */
} SaveRequest;

void put_save_request(Buf *buf, const SaveRequest *request);
void get_save_request(Reader *reader, SaveRequest *request);
void save_request_clear(SaveRequest *request);

/* A change is sent with its length: one of these as a u8, then an Entry. */
typedef enum ChangeKind {
    CHANGE_CREATED, /* or moved here */
    CHANGE_WRITTEN,
    CHANGE_REMOVED,
    CHANGE_MOVED_AWAY,
    CHANGE_ATTRIBUTES,
    CHANGE_KINDS,
} ChangeKind;
