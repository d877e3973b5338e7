/* The records of a tree, as a guest or an import sends them. The input is two trees, parted by a
 * TREE_END: the second is stored over the first. The pair is then read back, as for an export.
 *
 * Nothing appears beside a snapshot. Nothing in one is a device other than a whiteout, is set-id,
 * or redirects overlayfs. Whatever was stored whole can be read, and passes the same checks again.
 */
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "confine/overlay.h"
#include "fuzz.h"
#include "snapshots/reader.h"
#include "snapshots/writer.h"
#include "store/files/attributes.h"
#include "store/files/walk.h"
#include "store/snapshot.h"
#include "store/tree.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    become_namespace_root();
    return 0;
}

static int check_stored(void *arg, const Entry *entry, Error *error) {
    mode_t mode = entry->status.st_mode;
    cleanup_strv Strv names = {0};
    CHECK(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
          (S_ISCHR(mode) && entry->status.st_rdev == 0));
    CHECK(!(mode & (S_ISUID | S_ISGID)));
    CHECK(xattr_list(entry->fd, &names, error) == 0);
    STRV_FOREACH (name, &names)
        CHECK(streq(name, OPAQUE_XATTR) ||
              (text_after(name, "user.") && !text_after(name, "user.overlay.")));
    return 0;
}

static int store(RecordReader *reader, int dir, Layers lower, Error *error) {
    cleanup(writer_clear)
        Writer writer = {.dir = dir, .lower = lower, .origin = -1, .latest = -1, .most_bytes = MIB};
    TreeSink sink;
    TreeRecord type;
    Reader payload;
    int more;
    TRY(writer_start(&writer, &sink, error));
    while ((more = read_record(reader, &type, &payload, error)) > 0 && type != TREE_END)
        TRY(tree_deliver(type, payload, &sink, error));
    return more < 0 ? more : writer_finish(&writer, error);
}

static int on_entry(void *arg, const TreeEntry *entry, Error *error) {
    CHECK(path_within(entry->path, SNAPSHOT_FILES) && entry->kind <= TREE_HARD_LINK);
    return 0;
}

static int on_data(void *arg, uint64_t offset, const void *data, size_t size, Error *error) {
    CHECK(size > 0 && size <= TREE_DATA_MAX);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cleanup_close int dir = scratch_folder(NULL);
    cleanup_close int input = memory_file("tree", data, size, NULL);
    RecordReader reader = {input};
    Error error = {0};
    int layers[2];
    size_t count = 0;
    for (bool whole = true; whole && count < COUNT(layers); count += whole) {
        cleanup_close int around = new_folder(dir, count ? "upper" : "lower");
        cleanup_close int snapshot = new_folder(around, "snapshot");
        whole = accepted(store(&reader, snapshot, (Layers){layers, count}, &error), &error);
        cleanup_dir DIR *beside = open_dir_beneath(around, ".");
        CHECK(streq(next_entry(beside), "snapshot") && !next_entry(beside));
        CHECK(walk_layer(snapshot, &(Visitor){check_stored}, &error) == 0);
        if (whole)
            layers[count] = open_beneath(snapshot, SNAPSHOT_FILES, O_RDONLY | O_DIRECTORY, 0);
    }
    const TreeSource source = {layers, count, .to = SNAPSHOT_FILES};
    CHECK(count == 0 || read_folders(&source, &(TreeSink){on_entry, on_data}, &error) == 0);
    while (count > 0)
        close(layers[--count]);
    buf_clear(&reader.input);
    return 0;
}
