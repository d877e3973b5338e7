/* Builds a volume as an EROFS, the simplest filesystem that distributions' kernels can read: a
 * superblock, a table of inodes, and for each inode one run of blocks. mkfs.erofs would copy every
 * file. The structures are those of the kernel's fs/erofs/erofs_fs.h, which are little-endian. */
#include <sys/stat.h>

#include "backend/microvm/disk/volume.h"
#include "base/alloc.h"
#include "base/path.h"
#include "wire/boot.h"
#include "wire/places.h"

#define MAGIC 0xE0F5E1E2
#define BLOCK_BITS 12
#define SUPERBLOCK_AT 1024
#define FIRST_INODE_AT 2048
#define NID_UNIT 32 /* an inode's number is its offset in these */
#define EXTENDED_INODE 1
#define FIRST_DATA_BLOCK (256 * MIB / VOLUME_BLOCK)
#define BLOCK_COUNT (VOLUME_BYTES / VOLUME_BLOCK)
#define DEPTH_MAX 128
#define NAMES_BYTES_MAX                                                                            \
    (512 * MIB) /* paths, folders' entries and links, which are kept in memory */

typedef struct Superblock {
    uint32_t magic, checksum, features;
    uint8_t block_bits, extra_slots;
    uint16_t root_nid;
    uint64_t inode_count, built_s;
    uint32_t built_ns, block_count;
} Superblock;

typedef struct Inode {
    uint16_t format, xattr_count, mode, reserved;
    uint64_t size;
    uint32_t block, number, uid, gid;
    uint64_t modified_s;
    uint32_t modified_ns, links;
    uint8_t unused[16];
} Inode;

typedef struct __attribute__((packed)) DirEntry {
    uint64_t nid;
    uint16_t name_at;
    uint8_t type, reserved;
} DirEntry;

enum { TYPE_FILE = 1, TYPE_FOLDER = 2, TYPE_LINK = 7 };

_Static_assert(sizeof(Inode) == 64 && sizeof(DirEntry) == 12, "the sizes on disk");
_Static_assert(FIRST_INODE_AT + VOLUME_FILES_MAX * sizeof(Inode) < FIRST_DATA_BLOCK * VOLUME_BLOCK,
               "the inodes end before the data");

typedef struct Builder {
    Buf head; /* the superblock and the inodes */
    Buf extents, bytes;
    uint64_t next_block;
    VolumeOwners owners;
    Error *error;
} Builder;

typedef struct FolderEntry {
    char *name;
    uint64_t nid;
    uint8_t type;
} FolderEntry;

typedef struct PendingFolder {
    uint64_t nid;
    unsigned depth;
    FolderEntry *children;
    size_t count;
} PendingFolder;

static void builder_clear(Builder *builder) {
    buf_clear(&builder->head);
    buf_clear(&builder->extents);
    buf_clear(&builder->bytes);
}

static void folder_clear(PendingFolder *folder) {
    for (size_t i = 0; i < folder->count; i++)
        free(folder->children[i].name);
    free(folder->children);
}

static void add_zeros(Buf *buf, size_t size) {
    memset(buf_reserve(buf, size), 0, size);
    buf_commit(buf, size);
}

static Inode *inode_at(const Builder *builder, uint64_t nid) {
    return (Inode *)(buf_data(&builder->head) + nid * NID_UNIT);
}

static uint32_t owner_of(const Builder *builder, uint32_t id) {
    if (builder->owners == OWNERS_RANGE)
        return GUEST_ROOT_ID + id;
    return builder->owners == OWNERS_USER && id == SANDBOX_UID ? SANDBOX_UID : 0;
}

static uint64_t add_inode(Builder *builder, const struct stat *status) {
    uint64_t nid = buf_size(&builder->head) / NID_UNIT;
    mode_t dropped = builder->owners == OWNERS_RANGE ? 0 : S_ISUID | S_ISGID;
    Inode inode = {
        .format = EXTENDED_INODE,
        .mode = (uint16_t)(status->st_mode & ~dropped),
        .number = (uint32_t)nid,
        .uid = owner_of(builder, status->st_uid),
        .gid = owner_of(builder, status->st_gid),
        .modified_s = (uint64_t)status->st_mtim.tv_sec,
        .modified_ns = (uint32_t)status->st_mtim.tv_nsec,
        .links = 1,
    };
    buf_add(&builder->head, &inode, sizeof inode);
    return nid;
}

static uint64_t add_bytes(Builder *builder, const void *data, size_t size) {
    uint64_t at = buf_size(&builder->bytes);
    buf_add(&builder->bytes, data, size);
    put_u8(&builder->bytes, 0);
    return at;
}

/* Gives an inode its blocks. `contents` is NULL for a regular file. */
static int place(Builder *builder, uint64_t nid, const char *path, const struct stat *status,
                 const void *contents, uint64_t size) {
    uint64_t blocks = howmany(size, VOLUME_BLOCK);
    if (blocks >= BLOCK_COUNT - builder->next_block)
        return fail(builder->error, EFBIG, "the read-only mounts hold more than 4 TiB");
    if (buf_size(&builder->bytes) > NAMES_BYTES_MAX)
        return fail(builder->error, EFBIG, "the paths of the guest's files take more than 512 MiB");
    Inode *inode = inode_at(builder, nid);
    inode->size = size;
    inode->block = (uint32_t)builder->next_block;
    Extent extent = {
        .block = inode->block,
        .type = path[0] ? status->st_mode & S_IFMT : 0,
        .size = size,
        .contents = contents ? add_bytes(builder, contents, size) : 0,
        .path = add_bytes(builder, path, strlen(path)),
        .stamp = volume_stamp(status),
    };
    if (blocks > 0)
        buf_add(&builder->extents, &extent, sizeof extent);
    builder->next_block += blocks;
    return 0;
}

static void add_child(PendingFolder *folder, const char *name, uint64_t nid, uint8_t type) {
    *APPEND(folder->children, folder->count) = (FolderEntry){xstrdup(name), nid, type};
}

static int compare_children(const void *a, const void *b) {
    return strcmp(((const FolderEntry *)a)->name, ((const FolderEntry *)b)->name);
}

/* A block has its entries and then their names. Returns how many fitted. */
static size_t add_folder_block(Buf *out, const FolderEntry *children, size_t available) {
    size_t count = 0;
    for (size_t used = 0; count < available; count++)
        if ((used += sizeof(DirEntry) + strlen(children[count].name)) > VOLUME_BLOCK)
            break;
    size_t name_at = count * sizeof(DirEntry);
    for (size_t i = 0; i < count; i++) {
        DirEntry entry = {children[i].nid, (uint16_t)name_at, children[i].type};
        buf_add(out, &entry, sizeof entry);
        name_at += strlen(children[i].name);
    }
    for (size_t i = 0; i < count; i++)
        buf_add_text(out, children[i].name);
    if (count < available)
        add_zeros(out, VOLUME_BLOCK - name_at);
    return count;
}

static int place_folder(Builder *builder, PendingFolder *folder, uint64_t parent, const char *path,
                        const struct stat *status) {
    add_child(folder, ".", folder->nid, TYPE_FOLDER);
    add_child(folder, "..", parent, TYPE_FOLDER);
    qsort(folder->children, folder->count, sizeof(FolderEntry), compare_children);
    cleanup_buf Buf contents = {0};
    for (size_t done = 0; done < folder->count;)
        done += add_folder_block(&contents, folder->children + done, folder->count - done);
    return place(builder, folder->nid, path, status, buf_data(&contents), buf_size(&contents));
}

/* A file or folder on the host, and its path in the volume. */
typedef struct Source {
    int dir;
    const char *name, *path;
} Source;

static int add_entry(Builder *builder, PendingFolder *parent, const Source *source);

static int add_folder(Builder *builder, const PendingFolder *parent, const Source *source,
                      uint64_t nid, const struct stat *status) {
    cleanup(folder_clear) PendingFolder folder = {.nid = nid, .depth = parent->depth + 1};
    if (folder.depth > DEPTH_MAX)
        return fail(builder->error, ELOOP, "a mount is more than %d folders deep", DEPTH_MAX);
    const mode_t open_to_all = S_IROTH | S_IXOTH;
    bool closed =
        builder->owners == OWNERS_PUBLIC && (status->st_mode & open_to_all) != open_to_all;
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC | (parent->depth > 0 ? O_NOFOLLOW : 0);
    int fd = closed ? -1 : openat(source->dir, source->name, flags);
    if (fd < 0 && !closed && errno != EACCES && errno != ENOENT)
        return fail_errno(builder->error, "cannot read the folder %s", source->name);
    cleanup_dir DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
            continue;
        cleanup_free char *path = path_join(source->path, entry->d_name);
        TRY(add_entry(builder, &folder, &(Source){fd, entry->d_name, path}));
    }
    return place_folder(builder, &folder, parent->nid, source->path, status);
}

/* Sockets, FIFOs and devices are left out: they would mean nothing to another kernel. */
static int add_entry(Builder *builder, PendingFolder *parent, const Source *source) {
    struct stat status;
    char target[PATH_MAX];
    ssize_t target_size = 0;
    if (fstatat(source->dir, source->name, &status, parent->depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return errno == ENOENT || errno == EACCES
                   ? 0
                   : fail_errno(builder->error, "cannot look at %s", source->name);
    if (S_ISLNK(status.st_mode))
        target_size = readlinkat(source->dir, source->name, target, sizeof target);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && target_size <= 0)
        return 0;
    if (buf_size(&builder->head) >= FIRST_INODE_AT + VOLUME_FILES_MAX * sizeof(Inode))
        return fail(builder->error, EFBIG, "the read-only mounts hold more than %d files",
                    VOLUME_FILES_MAX);

    uint64_t nid = add_inode(builder, &status);
    const char *name = path_basename(source->path);
    if (S_ISDIR(status.st_mode)) {
        add_child(parent, name, nid, TYPE_FOLDER);
        return add_folder(builder, parent, source, nid, &status);
    }
    add_child(parent, name, nid, target_size ? TYPE_LINK : TYPE_FILE);
    return place(builder, nid, source->path, &status, target_size ? target : NULL,
                 (uint64_t)(target_size ? target_size : status.st_size));
}

static void finish_head(Builder *builder, uint64_t root) {
    size_t size = buf_size(&builder->head);
    *(Superblock *)(buf_data(&builder->head) + SUPERBLOCK_AT) = (Superblock){
        .magic = MAGIC,
        .block_bits = BLOCK_BITS,
        .root_nid = (uint16_t)root,
        .inode_count = (size - FIRST_INODE_AT) / sizeof(Inode),
        .block_count = (uint32_t)builder->next_block,
    };
    *(Extent *)buf_data(&builder->extents) =
        (Extent){.size = size, .contents = add_bytes(builder, buf_data(&builder->head), size)};
}

int volume_build(const Strv *sources, VolumeOwners owners, int fd, Error *error) {
    cleanup(builder_clear)
        Builder builder = {.next_block = FIRST_DATA_BLOCK, .owners = owners, .error = error};
    add_zeros(&builder.head, FIRST_INODE_AT);
    add_zeros(&builder.extents, sizeof(Extent));
    const struct stat top = {.st_mode = S_IFDIR | 0555};
    cleanup(folder_clear) PendingFolder root = {.nid = add_inode(&builder, &top)};
    STRV_FOREACH (source, sources) {
        cleanup_free char *name = xmemdup(source, strcspn(source, "="));
        TRY(add_entry(&builder, &root, &(Source){AT_FDCWD, source + strlen(name) + 1, name}));
    }
    TRY(place_folder(&builder, &root, root.nid, "", &top));
    finish_head(&builder, root.nid);
    return volume_save(&builder.extents, &builder.bytes, fd, error);
}
