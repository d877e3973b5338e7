/* Only digests of tokens are kept, so comparing them reveals neither a token nor its length. */
#include "server/core/tenant.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "server/core/json_field.h"

#define TOKEN_MAX 1024
#define BUDGET_MIN (256 * MIB)
#define BUDGET_BODIES 16
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._@-"

int share_read(const json_t *object, Share *share, Error *error) {
    TRY(json_field_count(object, "concurrency", 1, 100000, &share->runs, error));
    TRY(json_field_count(object, "queue", 0, 100000, &share->queued, error));
    TRY(json_field_count(object, "sandboxes", 0, 100000, &share->sandboxes, error));
    TRY(json_field_count(object, "connections", 1, 1000000, &share->connections, error));
    return json_field_count(object, "memory_mb", 1, UINT32_MAX, &share->memory_mb, error);
}

int snapshot_quota_read(const json_t *object, SnapshotQuota *quota, Error *error) {
    TRY(json_field_count(object, "snapshots", 1, 100000, &quota->count, error));
    return json_field_count(object, "snapshot_mb", 1, UINT32_MAX, &quota->mb, error);
}

static int check_token(const char *token, const char *origin, Error *error) {
    size_t size = 0;
    while (isascii(token[size]) && isgraph(token[size]))
        size++;
    if (size == 0 || size > TOKEN_MAX || token[size])
        return fail(error, EINVAL,
                    "the token in %s must be 1 to %d printable ASCII characters without spaces",
                    origin, TOKEN_MAX);
    return 0;
}

static int read_token_file(const char *path, char **token, Error *error) {
    cleanup_buf Buf text = {0};
    TRY(read_file(AT_FDCWD, path, 2 * TOKEN_MAX, &text, error));
    buf_drain(&text, utf8_bom(buf_data(&text), buf_size(&text)));
    size_t size = buf_size(&text);
    while (size > 0 && isspace((uint8_t)buf_data(&text)[size - 1]))
        size--;
    *token = xmemdup(buf_data(&text), size);
    return check_token(*token, path, error);
}

static int token_from(const char *source, const char *dir, char **token, Error *error) {
    const char *name = text_after(source, "env:"), *file = text_after(source, "file:");
    if (file) {
        cleanup_free char *path = path_join(dir, file);
        return read_token_file(path, token, error);
    }
    if (!name)
        return fail(error, EINVAL, "\"from\" must be env:NAME or file:PATH");
    if (!(*token = xstrdup(getenv(name))))
        return fail(error, EINVAL, "the environment variable %s is not set", name);
    return check_token(*token, name, error);
}

static int read_tenant(Tenants *tenants, const json_t *entry, const char *dir, Error *error) {
    const char *name = "", *token = NULL, *from = NULL;
    cleanup_free char *fetched = NULL;
    TRY(json_fields_check(
        entry, "it", KEYS("name", "token", "from", "operator", SHARE_KEYS, SNAPSHOT_QUOTA_KEYS),
        error));
    TRY(json_field_string(entry, "name", &name, error));
    TRY(json_field_string(entry, "token", &token, error));
    TRY(json_field_string(entry, "from", &from, error));
    if (!*name || strlen(name) > 64 || name[strspn(name, NAME_CHARACTERS)])
        return fail(error, EINVAL, "\"name\" must be 1 to 64 letters, digits or any of . _ @ -");
    if (!token == !from)
        return fail(error, EINVAL, "give either \"token\" or \"from\"");
    TRY(token ? check_token(token, "\"token\"", error) : token_from(from, dir, &fetched, error));
    token = token ?: fetched;
    for (size_t i = 0; i < tenants->count; i++)
        if (streq(tenants->items[i].name, name))
            return fail(error, EINVAL, "the name \"%s\" is used twice", name);
    const Tenant *twin = tenants_find(tenants, token);
    if (twin)
        return fail(error, EINVAL, "\"%s\" has the same token as \"%s\"", name, twin->name);
    Tenant *tenant = tenants_add(tenants, name, token);
    TRY(json_field_bool(entry, "operator", &tenant->is_operator, error));
    TRY(snapshot_quota_read(entry, &tenant->snapshots, error));
    return share_read(entry, &tenant->account.limit, error);
}

int tenants_read(Tenants *tenants, const json_t *list, const char *dir, Error *error) {
    if (json_array_size(list) == 0)
        return fail(error, EINVAL, "\"tokens\" is empty, so nobody could use the server");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (read_tenant(tenants, json_array_get(list, i), dir, error) < 0)
            return fail_prefix(error, "tokens[%zu]", i);
    return 0;
}

Tenant *tenants_add(Tenants *tenants, const char *name, const char *token) {
    Tenant *tenant = APPEND(tenants->items, tenants->count);
    tenant->name = xstrdup(name);
    tenant->account.limit = (Share){NO_QUOTA, NO_QUOTA, NO_QUOTA, NO_QUOTA, NO_QUOTA};
    tenant->budget.limit = BUDGET_MIN;
    if (token)
        sha256_hex(token, strlen(token), tenant->digest);
    return tenant;
}

void tenants_allow_bodies(const Tenants *tenants, uint64_t body_mb) {
    for (size_t i = 0; i < tenants->count; i++)
        tenants->items[i].budget.limit = MAX(BUDGET_MIN, BUDGET_BODIES * body_mb * MIB);
}

uint64_t tenants_held(const Tenants *tenants) {
    uint64_t held = 0;
    for (size_t i = 0; i < tenants->count; i++)
        held += tenants->items[i].budget.held;
    return held;
}

void tenants_clear(Tenants *tenants) {
    for (size_t i = 0; i < tenants->count; i++)
        free(tenants->items[i].name);
    free(tenants->items);
    *tenants = (Tenants){0};
}

Tenant *tenants_find(const Tenants *tenants, const char *token) {
    char digest[SHA256_HEX_SIZE];
    Tenant *found = NULL;
    if (!token)
        return NULL;
    sha256_hex(token, strlen(token), digest);
    for (size_t i = 0; i < tenants->count; i++)
        if (secret_equal(digest, tenants->items[i].digest, sizeof digest))
            found = &tenants->items[i];
    return found;
}

/* By way of a link, so that servers that start together agree on one whole token. */
static int create_token_file(const char *dir, const char *path, Error *error) {
    char digits[49], suffix[9];
    random_hex(digits, sizeof digits);
    random_hex(suffix, sizeof suffix);
    /* Older releases of E2B's clients refuse a key of any other form. */
    cleanup_free char *line = xasprintf("e2b_%s\n", digits);
    cleanup_free char *draft = xasprintf("%s.%s", path, suffix);
    TRY(make_dirs(dir, 0700, error));
    int result = write_new_file(AT_FDCWD, draft, 0600, line, strlen(line), error);
    if (result == 0 && link(draft, path) < 0 && errno != EEXIST)
        result = fail_errno(error, "cannot create %s", path);
    unlink(draft);
    return result;
}

int default_token(bool create, char **token, char **path, Error *error) {
    const char *given = getenv("HUTCH_TOKEN");
    if (given && *given) {
        *token = xstrdup(given);
        return check_token(given, "HUTCH_TOKEN", error);
    }
    cleanup_free char *dir = NULL;
    TRY(state_dir(&dir, error));
    *path = path_join(dir, "token");
    if (create && access(*path, F_OK) < 0)
        TRY(create_token_file(dir, *path, error));
    return read_token_file(*path, token, error);
}
