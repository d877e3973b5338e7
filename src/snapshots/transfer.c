#include "snapshots/transfer.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "confine/overlay.h"
#include "snapshots/owners.h"
#include "snapshots/reader.h"
#include "snapshots/writer.h"
#include "store/store.h"
#include "store/tool/worker.h"
#include "wire/layout.h"
#include "wire/places.h"

#define MAGIC "hutch snapshot\n"
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)
#define SEND_BYTES (64 * KIB)

typedef struct Transfer Transfer;

/* A worker exits without freeing anything. */
struct Transfer {
    int (*work)(const Transfer *transfer, json_t *result, Error *error);
    const Snapshot *snapshot;
    const json_t *order;
    uint64_t most_bytes;
    bool has_input;
};

/* The errno of a failure matters here, so it travels in the result. */
static int run_job(const void *arg, json_t **result, Error *error) {
    const Transfer *transfer = arg;
    *result = json_object();
    if (transfer->work(transfer, *result, error) < 0)
        *result =
            json_pack("{si so}", "code", error->code, "failure", json_from_text(error->message));
    return 0;
}

static int run_transfer(const Transfer *transfer, int fd, json_t **result, Error *error) {
    if (worker_run(run_job, transfer, fd, result, error) < 0)
        return fail(error, EIO, "%s", error->message);
    int code = (int)json_integer_value(json_object_get(*result, "code"));
    return code > 0 ? fail(error, code, "%s", json_text_at(*result, "failure")) : 0;
}

static void add_strings(const json_t *list, Strv *out) {
    for (size_t i = 0; i < json_array_size(list); i++)
        strv_add(out, json_c_string(json_array_get(list, i)) ?: "");
}

static int open_path(const char *path, int *out, Error *error) {
    return (*out = open(path, FOLDER)) < 0 ? fail_errno(error, "cannot open %s", path) : 0;
}

static int finish_writing(Writer *writer, bool durable, json_t *result, Error *error) {
    TRY(writer_finish(writer, error));
    if (durable && syncfs(writer->dir) < 0)
        return fail_errno(error, "cannot write the snapshot to the disk");
    return json_object_update_new(result, json_pack("{sI sI}", "size", (json_int_t)writer->size,
                                                    "stored", (json_int_t)writer->stored));
}

static int copy_folder(const json_t *copy, const Layers *bases, const TreeSink *sink,
                       Error *error) {
    cleanup_strv Strv skipped = {0};
    const char *to = json_text_at(copy, "to");
    size_t count = json_is_true(json_object_get(copy, "over_bases")) ? bases->count : 0;
    int *layers = xcalloc(count + 1, sizeof *layers);
    for (size_t i = 0; i < count; i++)
        layers[i] = bases->fds[i];
    int opened = open_path(json_text_at(copy, "from"), &layers[count], error);
    if (opened < 0)
        return opened == -ENOENT ? 0 : opened;
    if (json_text_at(copy, "but")[0])
        strv_add(&skipped, json_text_at(copy, "but"));
    TreeSource source = {layers, count + 1, !path_within(to, SNAPSHOT_FILES), to, &skipped};
    return read_folders(&source, sink, error);
}

static int save_work(const Transfer *transfer, json_t *result, Error *error) {
    const json_t *order = transfer->order, *copies = json_object_get(order, "copies"),
                 *record = json_object_get(order, "record");
    const char *origin = json_text_at(order, "origin_path"),
               *latest = json_text_at(order, "latest_path");
    Strv readable = {0}, writable = {0}, base_paths = {0}, lower_paths = {0};
    add_strings(json_object_get(order, "lower_paths"), &lower_paths);
    add_strings(json_object_get(order, "bases"), &base_paths);
    /* Landlock takes a link to a file for a change of its folder. */
    strv_extend(&writable, &base_paths);
    strv_add(&writable, transfer->snapshot->path);
    strv_add(&writable, origin);
    strv_add(&writable, latest);
    for (size_t i = 0; i < json_array_size(copies); i++)
        strv_add(&readable, json_text_at(json_array_get(copies, i), "from"));
    strv_extend(&readable, &lower_paths);
    TRY(owners_confine(&readable, &writable, error));
    Writer writer = {.origin = open(origin, FOLDER),
                     .latest = open(latest[0] ? latest : origin, FOLDER),
                     .keeps_owners = json_is_true(json_object_get(record, "writable_root")),
                     .most_bytes = transfer->most_bytes};
    TRY(layers_open(&base_paths, &writer.bases, error));
    TRY(layers_open(&lower_paths, &writer.lower, error));
    TreeSink sink;
    TreeRecord type;
    Reader payload;
    RecordReader reader = {STDIN_FILENO};
    TRY(open_path(transfer->snapshot->path, &writer.dir, error));
    TRY(writer_start(&writer, &sink, error));
    for (int more;
         transfer->has_input && (more = read_record(&reader, &type, &payload, error)) != 0;)
        TRY(more < 0 ? more : tree_deliver(type, payload, &sink, error));
    for (size_t i = 0; i < json_array_size(copies); i++)
        TRY(copy_folder(json_array_get(copies, i), &writer.bases, &sink, error));
    return finish_writing(&writer, json_text_at(record, "link")[0], result, error);
}

int transfer_save(const Snapshot *draft, const json_t *order, uint64_t most_bytes, int input,
                  json_t **sizes, Error *error) {
    return run_transfer(&(Transfer){save_work, draft, order, most_bytes, input >= 0}, input, sizes,
                        error);
}

/* A worker's one descriptor besides its reports is 0, whichever way the records go. */
typedef struct Output {
    Buf unsent;
    SHA2_CTX *hash; /* or NULL */
} Output;

static int flush_over(Output *output, size_t size, Error *error) {
    Buf *unsent = &output->unsent;
    if (buf_size(unsent) < size)
        return 0;
    if (output->hash)
        SHA256Update(output->hash, (const uint8_t *)buf_data(unsent), buf_size(unsent));
    int result = write_all(STDIN_FILENO, buf_data(unsent), buf_size(unsent));
    buf_drain(unsent, buf_size(unsent));
    return result < 0 ? fail(error, -result, "cannot write it out: %s", strerror(-result)) : 0;
}

static int output_entry(void *arg, const TreeEntry *entry, Error *error) {
    tree_put_entry(&((Output *)arg)->unsent, entry);
    return flush_over(arg, SEND_BYTES, error);
}

static int output_data(void *arg, uint64_t offset, const void *data, size_t size, Error *error) {
    tree_put_data(&((Output *)arg)->unsent, offset, data, size);
    return flush_over(arg, SEND_BYTES, error);
}

/* A snapshot that is being read. */
typedef struct Stored {
    int dir;
    Layers layers;
} Stored;

static int enter_snapshot(const Snapshot *snapshot, Stored *out, Error *error) {
    cleanup_strv Strv layers = {0}, readable = {0};
    snapshot_layers(snapshot, &layers);
    strv_extend(&readable, &layers);
    strv_add(&readable, snapshot->path);
    TRY(owners_confine(&readable, NULL, error));
    TRY(layers_open(&layers, &out->layers, error));
    return open_path(snapshot->path, &out->dir, error);
}

static int output_part(Stored *stored, const char *part, const char *to, const Strv *skipped,
                       Output *output, Error *error) {
    cleanup(layers_close) Layers folders = {0};
    const char *within = path_within(part, SNAPSHOT_FILES);
    bool is_changes = streq(part, CHANGES_OF_PROJECT) || streq(part, CHANGES_OF_REPOSITORY);
    if (within)
        stack_descend(&stored->layers, within[0] ? within : ".", &folders);
    else
        stack_descend(&(Layers){&stored->dir, 1}, part, &folders);
    return folders.count
               ? read_folders(&(TreeSource){folders.fds, folders.count, is_changes, to, skipped},
                              &(TreeSink){output_entry, output_data, output}, error)
               : 0;
}

static int send_work(const Transfer *transfer, json_t *result, Error *error) {
    const json_t *parts = json_object_get(transfer->order, "parts");
    Strv skipped = {0};
    Output output = {0};
    Stored stored = {0};
    add_strings(json_object_get(transfer->order, "skipped"), &skipped);
    TRY(enter_snapshot(transfer->snapshot, &stored, error));
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        TRY(output_part(&stored, json_text_at(part, "part"), json_text_at(part, "to"), &skipped,
                        &output, error));
    }
    return flush_over(&output, 0, error);
}

int transfer_send(const Snapshot *snapshot, const json_t *order, int output, Error *error) {
    cleanup_json json_t *result = NULL;
    return run_transfer(&(Transfer){send_work, snapshot, order}, output, &result, error);
}

static int export_work(const Transfer *transfer, json_t *result, Error *error) {
    static const char *const parts[] = {SNAPSHOT_FILES, SNAPSHOT_INTERPRETERS, CHANGES_OF_PROJECT,
                                        CHANGES_OF_REPOSITORY};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX hash;
    Output output = {0};
    Buf head = {0};
    Stored stored = {0};
    TRY(enter_snapshot(transfer->snapshot, &stored, error));
    buf_add_text(&output.unsent, MAGIC);
    TRY(flush_over(&output, 0, error));
    SHA256Init(output.hash = &hash);
    json_append(&head, transfer->order, 0);
    tree_put_record(&output.unsent, TREE_HEAD, buf_data(&head), buf_size(&head));
    for (size_t i = 0; i < COUNT(parts); i++)
        TRY(output_part(&stored, parts[i], parts[i], NULL, &output, error));
    TRY(flush_over(&output, 0, error));
    SHA256Final(digest, TAKE(output.hash));
    tree_put_record(&output.unsent, TREE_END, digest, sizeof digest);
    return flush_over(&output, 0, error);
}

int transfer_export(const Snapshot *snapshot, const json_t *head, int output, Error *error) {
    cleanup_json json_t *result = NULL;
    return run_transfer(&(Transfer){export_work, snapshot, head}, output, &result, error);
}

static int read_head(RecordReader *reader, json_t **head, Error *error) {
    char magic[sizeof MAGIC] = "";
    TreeRecord type;
    Reader payload;
    if (read_exactly(reader->fd, magic, strlen(MAGIC)) < 0 || !streq(magic, MAGIC) ||
        read_record(reader, &type, &payload, error) <= 0 || type != TREE_HEAD)
        return fail(error, EBADMSG, "it is not a file that `hutch snapshot export` wrote");
    TRY(json_parse(payload.next, payload.left, head, error));
    return store_check_version(*head, SNAPSHOT_FORMAT, error);
}

static int import_work(const Transfer *transfer, json_t *result, Error *error) {
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA2_CTX hash;
    Strv writable = {0};
    RecordReader reader = {STDIN_FILENO, &hash};
    Writer writer = {.origin = -1, .latest = -1, .most_bytes = UINT64_MAX};
    TreeSink sink;
    TreeRecord type;
    Reader payload;
    json_t *head;
    int more;
    SHA256Init(&hash);
    strv_add(&writable, transfer->snapshot->path);
    TRY(owners_confine(NULL, &writable, error));
    TRY(read_head(&reader, &head, error));
    json_object_set_new(result, "head", head);
    writer.keeps_owners = json_is_true(json_object_get(head, "writable_root"));
    TRY(open_path(transfer->snapshot->path, &writer.dir, error));
    TRY(writer_start(&writer, &sink, error));
    while ((more = read_record(&reader, &type, &payload, error)) > 0 && type != TREE_END)
        TRY(tree_deliver(type, payload, &sink, error));
    TRY(more);
    SHA256Final(digest, TAKE(reader.hash));
    if (!more || payload.left != sizeof digest ||
        memcmp(payload.next, digest, sizeof digest) != 0 ||
        read_record(&reader, &type, &payload, error) != 0)
        return fail(error, EBADMSG, "it is damaged or cut short");
    return finish_writing(&writer, true, head, error);
}

int transfer_import(const Snapshot *draft, int input, json_t **head, Error *error) {
    cleanup_json json_t *result = NULL;
    TRY(run_transfer(&(Transfer){import_work, draft}, input, &result, error));
    *head = json_incref(json_object_get(result, "head"));
    return 0;
}
