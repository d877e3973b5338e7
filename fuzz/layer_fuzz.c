/* An image's tar, applied twice so that whiteouts have something to hide, then read as a saved
 * image. Header checksums are repaired first, or few mutations would get past libarchive.
 *
 * Nothing appears beside the tree, and nothing in it is a device, steers overlayfs or is beyond the
 * budget. The layers that are cut from it merge into the same tree again, and can be exported. The
 * flat root has nothing special, set-id or unreadable. */
#include <sys/stat.h>

#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "fuzz.h"
#include "store/archive/export.h"
#include "store/archive/layer.h"
#include "store/archive/manifest.h"
#include "store/files/attributes.h"
#include "store/files/diff.h"
#include "store/files/fingerprint.h"
#include "store/files/flatten.h"
#include "store/files/upper.h"
#include "store/tree.h"

enum { BLOCK = 512, CHECKSUM_AT = 148, CHECKSUM_SIZE = 8, MAGIC_AT = 257 };
enum { ENTRIES_MAX = 200 };

static void repair_checksums(char *tar, size_t size) {
    for (char *block = tar; block + BLOCK <= tar + size; block += BLOCK) {
        if (!text_after(block + MAGIC_AT, "ustar"))
            continue;
        memset(block + CHECKSUM_AT, ' ', CHECKSUM_SIZE);
        unsigned sum = 0;
        for (size_t i = 0; i < BLOCK; i++)
            sum += (uint8_t)block[i];
        snprintf(block + CHECKSUM_AT, CHECKSUM_SIZE, "%06o", sum & 0777777);
    }
}

int LLVMFuzzerInitialize(int *argc, char ***argv);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    become_namespace_root();
    return 0;
}

static int check_stored(void *count, const Entry *entry, Error *error) {
    mode_t mode = entry->status.st_mode;
    cleanup_strv Strv names = {0};
    CHECK(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode) || S_ISFIFO(mode));
    CHECK((uint64_t)entry->status.st_size <= MIB && ++*(size_t *)count <= ENTRIES_MAX);
    CHECK(xattr_list(entry->fd, &names, error) == 0);
    STRV_FOREACH (name, &names)
        CHECK(!text_after(name, "user.overlay.") && !text_after(name, "trusted."));
    return 0;
}

static int check_flat(void *arg, const Entry *entry, Error *error) {
    mode_t mode = entry->status.st_mode;
    cleanup_strv Strv names = {0};
    CHECK(mode == (S_IFDIR | 0755) || mode == (S_IFREG | 0755) || mode == (S_IFREG | 0644) ||
          S_ISLNK(mode));
    CHECK(xattr_list_kept(entry->fd, &names, error) == 0 && names.count == 0);
    return 0;
}

static char *fingerprint(int layer, char digest[static DIGEST_SIZE]) {
    Checksum checksum;
    Error error;
    checksum_start(&checksum, NULL);
    CHECK(fingerprint_layer(&checksum, layer, &error) == 0);
    return checksum_end(&checksum, digest);
}

static void check_layers(int dir, int tree, const int *layers, size_t count) {
    cleanup_close int exact = new_folder(dir, "exact"), flat = new_folder(dir, "flat");
    cleanup_close int layout = new_folder(dir, "layout");
    cleanup_json json_t *config = json_object();
    char unpacked[DIGEST_SIZE], merged[DIGEST_SIZE];
    uint64_t bytes;
    Error error = {0};
    CHECK(flatten(layers, count, FLATTEN_EXACT, exact, &bytes, &error) == 0);
    CHECK(streq(fingerprint(tree, unpacked), fingerprint(exact, merged)));
    CHECK(upper_tidy(exact, &error) == 0);
    CHECK(flatten(layers, count, FLATTEN_READABLE, flat, &bytes, &error) == 0);
    CHECK(walk_layer(flat, &(Visitor){check_flat}, &error) == 0);
    accepted(export_layout(&(Export){layers, count, config, NULL, "tag"}, layout, &error), &error);
}

/* The second turn may leave out the input's first block, so as not to repeat the first. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cleanup_close int dir = scratch_folder(NULL);
    cleanup_close int around = new_folder(dir, "around"), tree = new_folder(around, "tree");
    cleanup_close int lower = new_folder(dir, "lower"), upper = new_folder(dir, "upper");
    cleanup_json json_t *known = json_object();
    cleanup_free char *tar = xmemdup(data, size);
    repair_checksums(tar, size);

    UnpackBudget budget = {.bytes_max = MIB, .entries_max = ENTRIES_MAX};
    const int layers[] = {lower, upper};
    Error error = {0};
    for (size_t turn = 0; turn < COUNT(layers); turn++) {
        size_t skipped = turn > 0 && size > BLOCK && size % 4 > 1 ? BLOCK : 0;
        cleanup_close int input = memory_file("layer", tar + skipped, size - skipped, NULL);
        Layer layer = {.input = input, .whiteouts = turn > 0, .ids = 1, .budget = &budget};
        accepted(layer_apply(&layer, tree, &error), &error);
        CHECK(diff_cut(tree, known, layers[turn], &error) == 0);
    }
    size_t entries = 0;
    cleanup_dir DIR *beside = open_dir_beneath(around, ".");
    CHECK(streq(next_entry(beside), "tree") && !next_entry(beside));
    CHECK(walk_layer(tree, &(Visitor){check_stored, NULL, &entries}, &error) == 0);
    check_layers(dir, tree, layers, COUNT(layers));

    cleanup(manifest_clear) Manifest manifest = {0};
    accepted(manifest_read(tree, size % 2 ? "latest" : NULL, &manifest, &error), &error);
    return 0;
}
