#include "limits/disk/format.h"

#include "base/alloc.h"
#include "base/child.h"

#define MKFS "mkfs.ext4"
#define MKFS_DIRS "/usr/sbin:/sbin:/usr/bin:/usr/local/sbin"
#define MKFS_TIMEOUT_MS 50000
/* It never outlives a crash, so it has no journal or backups. Every feature is named, since the
 * host's mke2fs.conf may turn on some that its kernel lacks. */
#define MKFS_OPTIONS                                                                               \
    "-q -F -T default -b 4096 -I 256 -i 8192 -m 0 -G 256 "                                         \
    "-O none,ext_attr,dir_index,filetype,extent,flex_bg,sparse_super,sparse_super2,large_file,"    \
    "huge_file,uninit_bg,dir_nlink,extra_isize -E lazy_itable_init=1,nodiscard,num_backup_sb=0"

bool disk_can_format(void) {
    cleanup_free char *mkfs = find_program(MKFS, MKFS_DIRS);
    return mkfs != NULL;
}

int disk_format(const char *path, Error *error) {
    cleanup_strv Strv argv = {0};
    cleanup_buf Buf said = {0};
    strv_take(&argv, find_program(MKFS, MKFS_DIRS) ?: xstrdup("/sbin/" MKFS));
    strv_split(&argv, MKFS_OPTIONS, " ");
    strv_add(&argv, path);
    int status = spawn_and_wait((const char *const *)argv.items, NULL, NULL, NULL, &said,
                                MKFS_TIMEOUT_MS, error);
    TRY(status);
    return status == 0 ? 0 : fail(error, EIO, MKFS " failed: %.300s", buf_data(&said));
}
