#include "server/e2b/account.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "confine/ids/id_range.h"
#include "http/url.h"
#include "server/core/request.h"
#include "wire/places.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

static const unsigned char ADD_USER[] = {
#include "add_user.sh.inc"
};

bool e2b_offers_accounts(const Service *service, bool writable_root) {
    return writable_root && streq(service->config->ceiling->max->user ?: "root", "root");
}

int e2b_account_named(const char *name, E2bAccount *out, Error *error) {
    IdRange ids;
    if (!name[0] || strlen(name) > ACCOUNT_NAME_MAX || name[strspn(name, NAME_CHARACTERS)])
        return fail(error, EINVAL, "a user's name has 1 to %d letters, digits or any of . _ -",
                    ACCOUNT_NAME_MAX);
    TRY(id_range_find(&ids, error));
    bool is_root = streq(name, "root"), is_default = streq(name, SANDBOX_USER);
    /* With a single id there is no other account to be. */
    snprintf(out->user, sizeof out->user, "%s",
             is_default && ids.source == IDS_SINGLE ? "root" : name);
    snprintf(out->home, sizeof out->home, "%s/%s", is_root ? "" : "/home", name);
    out->is_usual = is_root || is_default;
    return 0;
}

/* `*out` is empty if the call names none. */
static int read_name(const Call *call, char **out, Error *error) {
    cleanup_buf Buf login = {0};
    const char *field = http_get(&call->head, "Authorization") ?: "";
    if (strncmp(field, "Basic ", strlen("Basic ")) != 0) {
        *out = url_query_get(call->query, "username") ?: xstrdup("");
        return 0;
    }
    cleanup_free char *in_query = url_query_get(call->query, "username");
    field += strlen("Basic ");
    if (!base64_decode(&login, field, strlen(field)))
        return fail(error, EINVAL, "the user's name is not in base64");
    *out = xmemdup(buf_data(&login), strcspn(buf_data(&login), ":"));
    /* A signature covers the query's name alone. */
    cleanup_free char *signature = url_query_get(call->query, "signature");
    if ((signature || in_query) && !streq(*out, in_query ?: ""))
        return fail(error, EINVAL, "Authorization and the query name different users");
    return 0;
}

int e2b_account_of(const Call *call, const E2bSandbox *e2b, E2bAccount *out, Error *error) {
    const Policy *policy = sandbox_policy(e2b->box->sandbox);
    const char *usual = json_string_value(json_object_get(e2b->box->notes, "user"));
    cleanup_free char *name = NULL;
    TRY(call ? read_name(call, &name, error) : 0);
    bool is_named = name && name[0];
    if (e2b_offers_accounts(e2b->box->service, policy->writable_root))
        return e2b_account_named(is_named ? name : usual ?: SANDBOX_USER, out, error);
    *out = (E2bAccount){.home = SANDBOX_HOME};
    if (!is_named || streq(name, SANDBOX_USER) || streq(name, policy->user ?: ""))
        return 0;
    return e2b_not_offered("root or other accounts on this server",
                           policy->writable_root
                               ? "a max.user of \"root\" would allow them"
                               : "its operator can run `hutch image base` once, and then "
                                 "`hutch serve --writable-root`",
                           error);
}

int e2b_run_as(const E2bSandbox *e2b, const E2bAccount *account, const char *cwd,
               RunRequest *request, Error *error) {
    if (!account->user[0])
        return 0;
    cleanup_json json_t *asked = json_pack("{ss}", "user", account->user);
    bool has_workdir = json_object_get(e2b->box->notes, "workdir");
    if (cwd || (account->is_usual && !has_workdir)) {
        cleanup_free char *path = e2b_path_from(account->home, cwd ?: "");
        json_object_set_new(asked, "cwd", json_from_text(path));
    }
    if (account->is_usual && !env_get(&request->policy->env, "HOME"))
        json_object_set_new(asked, "env", json_pack("{ss}", "HOME", account->home));
    cleanup(policy_unref_p) Policy *before = TAKE(request->policy);
    return request_narrow(e2b->box->service->config->ceiling, before, asked, &request->policy,
                          error);
}

void e2b_add_user_command(Strv *args) {
    strv_add(args, "/bin/sh");
    strv_add(args, "-c");
    strv_take(args, xmemdup(ADD_USER, sizeof ADD_USER));
}
