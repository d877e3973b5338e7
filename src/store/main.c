/* hutch-image, which `hutch image` becomes. It is a program of its own so that no run pays for
 * loading libarchive. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/flags.h"
#include "store/image.h"
#include "store/pull.h"
#include "store/store.h"
#include "store/unpack.h"

#define EXIT_HUTCH 125
#define DEFAULT_MAX_MB 16384
#define MAX_MB_MAX (1024 * 1024)
#define SHORT_DIGEST 19 /* "sha256:" and twelve digits */

#define MAX_SIZE_FLAG(variable)                                                                    \
    {"max-size", 0, "MB", "refuse an image that unpacks to more (default 16384)",                  \
     .string = &(variable)}

static const char USAGE[] = "usage: hutch image COMMAND\n\n"
                            "  import FILE NAME       add an image from an archive or OCI layout\n"
                            "  pull REFERENCE [NAME]  add an image from a registry\n"
                            "  ls                     list the images\n"
                            "  rm NAME...             remove images\n";

/* Returns as command_line_parse() does, with every operand in `words`. */
static int parse(CommandLine *line, int argc, char **argv, size_t least, size_t most,
                 Error *error) {
    int helped = command_line_parse(line, argc, argv, error);
    if (helped)
        return helped;
    strv_extend(&line->words, &line->rest);
    if (line->words.count < least || line->words.count > most)
        return fail(error, EINVAL, "usage: %s", line->usage);
    return 0;
}

static int parse_max_size(const char *text, uint64_t *bytes, Error *error) {
    uint64_t mb = DEFAULT_MAX_MB;
    if (text && (!text_to_u64(text, MAX_MB_MAX, &mb) || mb == 0))
        return fail(error, EINVAL, "--max-size takes a number of MB from 1 to %d, not \"%.40s\"",
                    MAX_MB_MAX, text);
    *bytes = mb * MIB;
    return 0;
}

static int unpack_and_commit(const Store *store, Draft *draft, Unpack request, const char *source,
                             const char *name, Error *error) {
    cleanup_free char *work = path_join(draft->scratch, "work");
    cleanup_free char *root = path_join(work, IMAGE_ROOT);
    cleanup_json json_t *record = NULL;
    char now[TIMESTAMP_SIZE];
    request.work = work;
    TRY(make_dirs(work, 0700, error));
    TRY(unpack_image(&request, &record, error));
    json_object_set_new(record, "version", json_integer(IMAGE_FORMAT));
    json_object_set_new(record, "created", json_string(timestamp_format(clock_unix(), now)));
    json_object_set_new(record, "source", json_from_text(source));
    TRY(draft_commit(store, draft, root, record, name, error));
    cleanup_free char *digest = text_escape(json_string_value(json_object_get(record, "digest")));
    printf("%s %s\n", name, digest);
    return 0;
}

static int import_main(const Store *store, int argc, char **argv, Error *error) {
    const char *max_size = NULL;
    Unpack request = {.archive = -1};
    cleanup(command_line_clear) CommandLine line = {
        "hutch image import [OPTIONS] FILE NAME",
        "Adds the image in FILE: a tar of a root filesystem, a `docker save` archive, or an OCI\n"
        "layout as a folder or an archive. - is standard input.",
        (const Flag[]){
            {"tag", 0, "TAG", "which image, if FILE holds several", .string = &request.tag},
            MAX_SIZE_FLAG(max_size),
            {0}}};
    int helped = parse(&line, argc, argv, 2, 2, error);
    if (helped)
        return helped;
    const char *file = line.words.items[0], *name = line.words.items[1];
    TRY(parse_max_size(max_size, &request.bytes_max, error));
    TRY(image_check_name(name, error));

    struct stat status;
    cleanup_close int fd = streq(file, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                            : open(file, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(error, "cannot open %s", file);
    if (isatty(fd))
        return fail(error, EINVAL, "%s is a terminal, not an archive", file);
    cleanup_free char *folder = S_ISDIR(status.st_mode) ? realpath(file, NULL) : NULL;
    if (S_ISDIR(status.st_mode) && !folder)
        return fail_errno(error, "cannot open %s", file);
    request.archive = fd;
    request.folder = folder;

    cleanup(draft_close) Draft draft = {.lock = -1};
    TRY(draft_open(store, &draft, error));
    if (unpack_and_commit(store, &draft, request, file, name, error) < 0)
        return fail_prefix(error, "cannot import %s", file);
    return 0;
}

static int pull_main(const Store *store, int argc, char **argv, Error *error) {
    const char *max_size = NULL;
    bool insecure = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch image pull [OPTIONS] REFERENCE [NAME]",
        "Adds an image from a registry, such as python:3.13-slim. NAME defaults to REFERENCE.",
        (const Flag[]){{"insecure", 0, NULL, "allow HTTP and any certificate", .on = &insecure},
                       MAX_SIZE_FLAG(max_size),
                       {0}}};
    int helped = parse(&line, argc, argv, 1, 2, error);
    if (helped)
        return helped;
    const char *reference = line.words.items[0], *name = line.words.items[line.words.count - 1];
    Unpack request = {.archive = -1};
    TRY(parse_max_size(max_size, &request.bytes_max, error));
    TRY(image_check_name(name, error));

    cleanup(draft_close) Draft draft = {.lock = -1};
    TRY(draft_open(store, &draft, error));
    cleanup_free char *layout = path_join(draft.scratch, "download");
    request.folder = layout;
    if (pull_image(reference, insecure, request.bytes_max, layout, error) < 0 ||
        unpack_and_commit(store, &draft, request, reference, name, error) < 0)
        return fail_prefix(error, "cannot pull %s", reference);
    return 0;
}

/* An image that cannot be opened is still listed, so that it can be removed. */
static json_t *describe(const char *name) {
    static const char *const keys[] = {"digest", "size", "created", "source"};
    cleanup(image_close_p) Image *image = NULL;
    Error error;
    bool opened = image_open(name, &image, &error) == 0;
    json_t *row = json_pack("{so}", "name", json_from_text(name));
    for (size_t i = 0; i < COUNT(keys); i++) {
        json_t *value = opened ? json_object_get(image->record, keys[i]) : NULL;
        json_object_set(row, keys[i], value ? value : json_null());
    }
    json_object_set_new(row, "error", json_from_text(opened ? NULL : error.message));
    return row;
}

static char *printable(const json_t *row, const char *key) {
    const char *text = json_string_value(json_object_get(row, key));
    return text_escape(text ? text : "");
}

static void print_row(const json_t *row, int width) {
    cleanup_free char *name = printable(row, "name"), *digest = printable(row, "digest");
    cleanup_free char *created = printable(row, "created"), *problem = printable(row, "error");
    if (problem[0])
        printf("%-*s  %s\n", width, name, problem);
    else
        printf("%-*s  %-*.*s  %8.1f MB  %s\n", width, name, SHORT_DIGEST, SHORT_DIGEST, digest,
               json_number_value(json_object_get(row, "size")) / MIB, created);
}

static int ls_main(const Store *store, int argc, char **argv, Error *error) {
    bool as_json = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch image ls [--json]", "Lists the images.",
        (const Flag[]){{"json", 0, NULL, "print a JSON list", .on = &as_json}, {0}}};
    int helped = parse(&line, argc, argv, 0, 0, error);
    if (helped)
        return helped;
    cleanup_strv Strv names = {0};
    cleanup_json json_t *rows = json_array();
    int width = (int)strlen("NAME");
    TRY(store_names(store, &names, error));
    STRV_FOREACH (name, &names) {
        json_array_append_new(rows, describe(name));
        width = MAX(width, (int)strlen(name));
    }
    if (as_json) {
        cleanup_buf Buf text = {0};
        json_append(&text, rows, JSON_INDENT(2));
        puts(buf_data(&text));
        return 0;
    }
    printf("%-*s  %-*s  %11s  %s\n", width, "NAME", SHORT_DIGEST, "DIGEST", "SIZE", "ADDED");
    for (size_t i = 0; i < json_array_size(rows); i++)
        print_row(json_array_get(rows, i), width);
    return 0;
}

static int rm_main(const Store *store, int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        "hutch image rm NAME...", "Removes images. Sandboxes that use one keep it until they end."};
    int helped = parse(&line, argc, argv, 1, SIZE_MAX, error);
    if (helped)
        return helped;
    STRV_FOREACH (name, &line.words)
        TRY(store_remove(store, name, error));
    return 0;
}

static const struct {
    const char *name;
    int (*main)(const Store *store, int argc, char **argv, Error *error);
} COMMANDS[] = {{"import", import_main}, {"pull", pull_main}, {"ls", ls_main}, {"rm", rm_main}};

static int dispatch(int argc, char **argv, Error *error) {
    if (argc < 2)
        return fail(error, EINVAL, "usage: hutch image import|pull|ls|rm");
    if (streq(argv[1], "--help") || streq(argv[1], "-h"))
        return fputs(USAGE, stdout), 0;
    for (size_t i = 0; i < COUNT(COMMANDS); i++) {
        if (!streq(argv[1], COMMANDS[i].name))
            continue;
        cleanup(store_close) Store store = STORE_INIT;
        TRY(store_open(&store, error));
        /* Garbage is collected before the command, to make room, and after it, for what this
         * command replaced, removed or gave up. */
        store_collect(&store);
        int result = COMMANDS[i].main(&store, argc - 1, argv + 1, error);
        store_collect(&store);
        return result;
    }
    return fail(error, EINVAL, "\"%.40s\" is not one of: import, pull, ls, rm", argv[1]);
}

int main(int argc, char **argv) {
    Error error;
    signal(SIGCHLD, SIG_DFL);
    if (dispatch(argc, argv, &error) >= 0)
        return 0;
    cleanup_free char *message = text_escape(error.message);
    fprintf(stderr, "hutch: %s\n", message);
    return EXIT_HUTCH;
}
