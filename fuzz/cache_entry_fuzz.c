/* What an installer sends to the package cache. The first byte is the size of a read. Nothing
 * appears outside the entry, nothing in it is special, and what is not committed leaves nothing. */
#include <ftw.h>
#include <sys/stat.h>

#include "base/path.h"
#include "base/text.h"
#include "fuzz.h"
#include "packages/cache_writer.h"

static bool committed;

static int check_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    const char *name = path + place->base;
    mode_t mode = status->st_mode;
    CHECK(place->level != 1 || text_after(name, "packages-"));
    CHECK(place->level != 2 || (committed && streq(name, "key")));
    CHECK(place->level != 3 || streq(name, "files") || streq(name, "size"));
    CHECK(S_ISLNK(mode) || ((S_ISDIR(mode) || S_ISREG(mode)) && !(mode & 07022)));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path;
    close(scratch_folder(&path));
    cleanup_free char *cache = path_join(path, "packages-1");
    Reader input = reader_of(data, size);
    size_t read_size = 1 + get_u8(&input);
    Error error = {0};
    CacheWriter *writer;
    CHECK(cache_writer_new(cache, &writer, &error) == 0);
    bool good = true;
    for (size_t piece_size; good && input.left > 0;) {
        cleanup_free char *piece = next_piece(&input, read_size, &piece_size);
        good = accepted(cache_writer_feed(writer, piece, piece_size, &error), &error);
    }
    cleanup_close int entry = good ? cache_writer_commit(writer, "key", UINT64_MAX, &error) : -1;
    committed = good && accepted(MIN(entry, 0), &error);
    cache_writer_free(writer);
    nftw(path, check_entry, 16, FTW_PHYS);
    return 0;
}
