/* An image's tar, applied twice so that whiteouts have something to hide, then read as a saved
 * image. Header checksums are repaired first, or few mutations would get past libarchive. Nothing
 * appears beside the root, and nothing in it is special, set-id or beyond the budget. */
#include <ftw.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "fuzz.h"
#include "store/layer.h"
#include "store/manifest.h"

enum { BLOCK = 512, CHECKSUM_AT = 148, CHECKSUM_SIZE = 8, MAGIC_AT = 257 };
enum { ENTRIES_MAX = 200 };

static size_t entries_found;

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

static int check_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    mode_t mode = status->st_mode;
    CHECK(place->level != 1 || streq(path + place->base, "root"));
    CHECK(S_ISDIR(mode) || S_ISREG(mode) || S_ISLNK(mode));
    CHECK(!(mode & (S_ISUID | S_ISGID)) && (uint64_t)status->st_size <= MIB);
    CHECK(place->level < 2 || ++entries_found <= ENTRIES_MAX);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path;
    cleanup_close int dir = scratch_folder(&path);
    CHECK(mkdirat(dir, "root", 0755) == 0);
    cleanup_close int root = openat(dir, "root", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    cleanup_free char *tar = xmemdup(data, size);
    repair_checksums(tar, size);

    UnpackBudget budget = {.bytes_max = MIB, .entries_max = ENTRIES_MAX};
    Error error = {0};
    for (int turn = 0; turn < 2; turn++) {
        cleanup_close int input = memory_file("layer", tar, size, NULL);
        Layer layer = {.input = input, .whiteouts = turn > 0, .budget = &budget};
        if (!accepted(layer_apply(&layer, root, &error), &error))
            break;
    }
    entries_found = 0;
    nftw(path, check_entry, 16, FTW_PHYS);

    cleanup(manifest_clear) Manifest manifest = {0};
    accepted(manifest_read(root, size % 2 ? "latest" : NULL, &manifest, &error), &error);
    return 0;
}
