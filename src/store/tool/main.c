/* hutch-image, which `hutch image` and `hutch store` become. It is a program of its own so that no
 * run pays for loading libarchive. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/flags.h"
#include "store/image.h"
#include "store/step.h"
#include "store/tool/bootstrap.h"
#include "store/tool/collect.h"
#include "store/tool/import.h"
#include "store/tool/push.h"
#include "store/tool/skopeo.h"
#include "store/tool/steps.h"
#include "store/tool/usage.h"

#define EXIT_HUTCH 125
#define DEFAULT_MAX_MB 16384
#define MAX_MB_MAX (1024 * 1024)
#define SHORT_DIGEST 19 /* "sha256:" and twelve digits */

#define INSECURE_FLAG(variable)                                                                    \
    {"insecure", 0, NULL, "allow HTTP and any certificate", .on = &(variable)}
#define MAX_SIZE_FLAG(variable)                                                                    \
    {"max-size", 0, "MB", "refuse an image that unpacks to more (default 16384)",                  \
     .string = &(variable)}

typedef struct Subcommand {
    const char *name, *operands, *summary;
    int (*main)(const Store *store, int argc, char **argv, Error *error);
} Subcommand;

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

static int import_main(const Store *store, int argc, char **argv, Error *error) {
    const char *max_size = NULL;
    Unpack request = {0};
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
    request.folder = folder;
    if (import_image(store, request, fd, file, name, error) < 0)
        return fail_prefix(error, "cannot import %s", file);
    return 0;
}

static int pull_main(const Store *store, int argc, char **argv, Error *error) {
    const char *max_size = NULL;
    bool insecure = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch image pull [OPTIONS] REFERENCE [NAME]",
        "Adds an image from a registry, such as python:3.13-slim. NAME defaults to REFERENCE.",
        (const Flag[]){INSECURE_FLAG(insecure), MAX_SIZE_FLAG(max_size), {0}}};
    int helped = parse(&line, argc, argv, 1, 2, error);
    if (helped)
        return helped;
    const char *reference = line.words.items[0], *name = line.words.items[line.words.count - 1];
    Unpack request = {0};
    TRY(parse_max_size(max_size, &request.bytes_max, error));
    TRY(image_check_name(name, error));

    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(draft_open(store, &draft, error));
    cleanup_free char *layout = path_join(draft.path, "download");
    request.folder = layout;
    if (skopeo_pull(reference, insecure, request.bytes_max, layout, error) < 0 ||
        import_image(store, request, -1, reference, name, error) < 0)
        return fail_prefix(error, "cannot pull %s", reference);
    return 0;
}

static int push_main(const Store *store, int argc, char **argv, Error *error) {
    bool insecure = false;
    cleanup(command_line_clear) CommandLine line = {"hutch image push [--insecure] NAME REFERENCE",
                                                    "Uploads an image to a registry, as REFERENCE.",
                                                    (const Flag[]){INSECURE_FLAG(insecure), {0}}};
    int helped = parse(&line, argc, argv, 2, 2, error);
    if (helped)
        return helped;
    if (push_image(store, line.words.items[0], line.words.items[1], insecure, error) < 0)
        return fail_prefix(error, "cannot push %s", line.words.items[0]);
    return 0;
}

/* Through a file, so that an installation that fails halfway adds nothing. */
static int bootstrap_and_import(const Store *store, const Bootstrap *bootstrap, Unpack request,
                                const char *name, Error *error) {
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(draft_open(store, &draft, error));
    cleanup_close int archive = openat(draft.dir, "root.tar", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (archive < 0 || unlinkat(draft.dir, "root.tar", 0) < 0)
        return fail_errno(error, "cannot write in %s", store->path);
    TRY(bootstrap_system(bootstrap, archive, error));
    if (lseek(archive, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot read the system's archive");
    return import_image(store, request, archive, "mmdebstrap", name, error);
}

static int base_main(const Store *store, int argc, char **argv, Error *error) {
    const char *max_size = NULL, *name = "base";
    cleanup_strv Strv mirrors = {0};
    Bootstrap bootstrap = {.mirrors = &mirrors};
    cleanup(command_line_clear) CommandLine line = {
        "hutch image base [OPTIONS] [PACKAGE...]",
        "Makes the image `base` from the host's apt sources, with no registry: a small system "
        "with\n"
        "apt, sudo, Python, pip, Node.js, curl and each PACKAGE.",
        (const Flag[]){
            {"name", 0, "NAME", "another name for the image", .string = &name},
            {"suite", 0, "NAME", "another release than the host's", .string = &bootstrap.suite},
            {"mirror", 0, "SOURCE", "an archive's address or a sources.list line; repeatable",
             .list = &mirrors},
            MAX_SIZE_FLAG(max_size),
            {0}}};
    int helped = parse(&line, argc, argv, 0, SIZE_MAX, error);
    if (helped)
        return helped;
    Unpack request = {0};
    bootstrap.packages = &line.words;
    TRY(parse_max_size(max_size, &request.bytes_max, error));
    TRY(image_check_name(name, error));
    if (bootstrap_and_import(store, &bootstrap, request, name, error) < 0)
        return fail_prefix(error, "cannot make the image %s", name);
    return 0;
}

static int print_json(const json_t *value) {
    cleanup_buf Buf text = {0};
    json_append(&text, value, JSON_INDENT(2));
    puts(buf_data(&text));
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
    json_object_set(row, "config", opened && image->config ? image->config : json_null());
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
    if (as_json)
        return print_json(rows);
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
        TRY(store_remove_name(store, name, error));
    return 0;
}

static int du_main(const Store *store, int argc, char **argv, Error *error) {
    bool as_json = false;
    cleanup(command_line_clear) CommandLine line = {
        "hutch store du [--json]", "Shows the disk space that images and the build cache take.",
        (const Flag[]){{"json", 0, NULL, "print JSON, with each layer", .on = &as_json}, {0}}};
    int helped = parse(&line, argc, argv, 0, 0, error);
    if (helped)
        return helped;
    cleanup_json json_t *usage = NULL;
    TRY(usage_measure(store, &usage, error));
    if (as_json)
        return print_json(usage);
    usage_print(usage);
    return 0;
}

static int prune_main(const Store *store, int argc, char **argv, Error *error) {
    cleanup(command_line_clear) CommandLine line = {
        "hutch store prune",
        "Empties the build cache, and frees all that no image, sandbox or build is using."};
    int helped = parse(&line, argc, argv, 0, 0, error);
    if (helped)
        return helped;
    cleanup_json json_t *before = NULL, *after = NULL;
    TRY(usage_measure(store, &before, error));
    TRY(collect_build_cache(store, error));
    TRY(collect_garbage(store, error));
    TRY(usage_measure(store, &after, error));
    double was = json_number_value(json_object_get(before, "bytes")) / MIB;
    double left = json_number_value(json_object_get(after, "bytes")) / MIB;
    printf("freed %.1f MB; %.1f MB is left\n", MAX(was - left, 0), left);
    return 0;
}

static const Subcommand IMAGE_COMMANDS[] = {
    {"import", "FILE NAME", "add an image from an archive or OCI layout", import_main},
    {"pull", "REFERENCE [NAME]", "add an image from a registry", pull_main},
    {"base", "[PACKAGE...]", "make the image `base` from apt's sources", base_main},
    {"build", "-t NAME DIR", "build an image from a Dockerfile"}, /* `hutch` starts hutch-build */
    {"push", "NAME REFERENCE", "upload an image to a registry", push_main},
    {"ls", "", "list the images", ls_main},
    {"rm", "NAME...", "remove images", rm_main},
    {0},
};

static const Subcommand STORE_COMMANDS[] = {
    {"du", "", "show what takes space", du_main},
    {"prune", "", "empty the build cache and free what is unused", prune_main},
    {0},
};

static int print_usage(const char *group, const Subcommand *commands) {
    printf("usage: hutch %s COMMAND\n\n", group);
    for (const Subcommand *command = commands; command->name; command++) {
        cleanup_free char *words = xasprintf("%s %s", command->name, command->operands);
        printf("  %-21s  %s\n", words, command->summary);
    }
    return 0;
}

/* Garbage is collected before a command, to make room, and after it, for what the command replaced,
 * removed or gave up. `prune` does so itself, and reports what it cannot remove. */
static int run(const Subcommand *command, int argc, char **argv, Error *error) {
    cleanup(store_close) Store store = STORE_INIT;
    Error ignored;
    TRY(store_open(&store, error));
    if (command->main == prune_main)
        return prune_main(&store, argc, argv, error);
    collect_garbage(&store, &ignored);
    int result = command->main(&store, argc, argv, error);
    collect_garbage(&store, &ignored);
    return result;
}

static int choose(const char *group, const Subcommand *commands, int argc, char **argv,
                  Error *error) {
    cleanup_strv Strv names = {0};
    if (argc > 0 && (streq(argv[0], "--help") || streq(argv[0], "-h")))
        return print_usage(group, commands);
    for (const Subcommand *command = commands; command->name; command++) {
        if (argc > 0 && command->main && streq(argv[0], command->name))
            return run(command, argc, argv, error);
        strv_add(&names, command->name);
    }
    cleanup_free char *listed = strv_join(&names, argc > 0 ? ", " : "|");
    if (argc == 0)
        return fail(error, EINVAL, "usage: hutch %s %s", group, listed);
    return fail(error, EINVAL, "\"%.40s\" is not one of: %s", argv[0], listed);
}

static int dispatch(int argc, char **argv, Error *error) {
    if (argc > 1 && streq(argv[1], STORE_OPTION))
        return choose("store", STORE_COMMANDS, argc - 2, argv + 2, error);
    if (argc < 2 || !streq(argv[1], STEP_OPTION))
        return choose("image", IMAGE_COMMANDS, argc - 1, argv + 1, error);
    cleanup(store_close) Store store = STORE_INIT;
    TRY(store_open(&store, error));
    return steps_main(&store, argc - 2, argv + 2, error);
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
