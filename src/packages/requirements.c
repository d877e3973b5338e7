/* Installing runs a package's own code, so the installer gets a policy made from nothing: the walls
 * that the operator chose, room to work, and the index. None of the run's mounts, variables or
 * rules reach it. */
#include "packages/requirements.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "packages/network.h"
#include "packages/place.h"
#include "policy/groups.h"
#include "store/image.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define NAME_SIZE_MAX 200
#define INSTALL_TIMEOUT_S 900
#define INSTALL_MEMORY_MB 4096
#define INSTALL_DISK_MB 3072
#define INSTALL_PROCESSES 256

static const unsigned char PIP_INSTALLER[] = {
#include "install_with_pip.py.inc"
};
static const unsigned char NPM_INSTALLER[] = {
#include "install_with_npm.cjs.inc"
};

static const struct Manager {
    const char *prefix, *language;
    const char *programs; /* how the names of those that use its packages start */
    const char *public_index, *public_files;
    const unsigned char *installer;
    size_t installer_size;
} MANAGER_TABLE[] = {
    [MANAGER_PIP] = {"pip:", "python", "python", PUBLIC_PYPI, PUBLIC_PYPI_FILES, PIP_INSTALLER,
                     sizeof PIP_INSTALLER},
    [MANAGER_NPM] = {"npm:", "javascript", "node", PUBLIC_NPM, NULL, NPM_INSTALLER,
                     sizeof NPM_INSTALLER},
};

/* NULL unless a name starts at `text`. */
static const char *after_name(const char *text) {
    return strspn(text, ALPHANUMERIC) ? text + strspn(text, ALPHANUMERIC "._-") : NULL;
}

static bool is_pip_name(const char *text) {
    const char *rest = after_name(text);
    if (rest && rest[0] == '[')
        rest = text_after(rest + 1 + strspn(rest + 1, ALPHANUMERIC "._-,"), "]");
    return rest && (!rest[0] ||
                    (strchr("=<>~!", rest[0]) && !rest[strspn(rest, ALPHANUMERIC "=<>~!,*+._-")]));
}

static bool is_npm_name(const char *text) {
    const char *rest = after_name(text + (text[0] == '@'));
    if (rest && text[0] == '@')
        rest = rest[0] == '/' ? after_name(rest + 1) : NULL;
    return rest && (!rest[0] || (rest[0] == '@' && rest[1] && rest[1] != '.' &&
                                 !rest[1 + strspn(rest + 1, ALPHANUMERIC "=<>~^*+._-")]));
}

/* Takes any prefix off `*name`. */
static ManagerKind manager_of(const char **name, ManagerKind usual) {
    for (ManagerKind kind = 0; kind < MANAGERS; kind++)
        if (text_after(*name, MANAGER_TABLE[kind].prefix)) {
            *name += strlen(MANAGER_TABLE[kind].prefix);
            return kind;
        }
    return strchr(*name, '@') ? MANAGER_NPM : usual;
}

static int check_name(const char *name, ManagerKind manager, Error *error) {
    if (strlen(name) <= NAME_SIZE_MAX &&
        (manager == MANAGER_PIP ? is_pip_name(name) : is_npm_name(name)))
        return 0;
    return fail(error, EINVAL,
                "\"%.100s\" is not a package's name with an optional version, such as "
                "requests==2.32.0 or npm:lodash@4",
                name);
}

int packages_check_names(const Strv *names, Error *error) {
    if (names->count > PACKAGES_MAX)
        return fail(error, EINVAL, "at most %d packages can be named", PACKAGES_MAX);
    STRV_FOREACH (item, names) {
        const char *name = item;
        ManagerKind manager = manager_of(&name, MANAGER_PIP);
        TRY(check_name(name, manager, error));
    }
    return 0;
}

static const char *program_name(const Runtime *runtime) {
    return runtime && runtime->program ? path_basename(runtime->program) : "";
}

static ManagerKind usual_manager(const Runtime *runtime) {
    const char *name = program_name(runtime);
    return text_after(name, "node") || streq(name, "npx") || streq(name, "npm") ? MANAGER_NPM
                                                                                : MANAGER_PIP;
}

static const char *index_of(const Requirements *wanted) {
    const char *chosen =
        wanted->manager == MANAGER_PIP ? wanted->policy->pypi_index : wanted->policy->npm_index;
    return chosen ?: MANAGER_TABLE[wanted->manager].public_index;
}

/* The policy's keys that say what a sandbox is made of, as against what one run may do in it. */
static json_t *walls_of(const Policy *policy) {
    static const char *const keys[] = {"backend",   "level",           "image",
                                       "container", "allow_emulation", "vm_monitor"};
    cleanup_json json_t *all = policy_to_json(policy, POLICY_FULL);
    json_t *walls = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        if (json_object_get(all, keys[i]) && !json_is_null(json_object_get(all, keys[i])))
            json_object_set(walls, keys[i], json_object_get(all, keys[i]));
    return walls;
}

/* Native modules fit one build of a runtime, and an upgrade may keep the path. A venv leads to the
 * system's interpreter yet runs code of its own in the installer, so it shares nothing. Nor do
 * installs that reach an index by another address or under another name. */
static void make_key(Requirements *wanted, const char *program) {
    cleanup_free char *resolved = realpath(program, NULL);
    cleanup(image_close_p) Image *image = NULL;
    if (wanted->policy->image)
        image_open(wanted->policy->image, &image, &(Error){0});
    struct stat status = {0};
    stat(program, &status);
    const Network *network = &wanted->network;
    cleanup_json json_t *facts = json_pack(
        "[s o s o o I O? o o o]", MANAGER_TABLE[wanted->manager].prefix,
        json_from_strv(&wanted->names), index_of(wanted), json_from_text(program),
        json_from_text(resolved), (json_int_t)status.st_size,
        image ? json_object_get(image->record, "digest") : NULL, network_rules_json(network),
        network_pins_json(network), network_credentials_json(network));
    cleanup_buf Buf text = {0};
    json_append(&text, facts, 0);
    sha256_hex(buf_data(&text), buf_size(&text), wanted->key);
    if (wanted->manager != MANAGER_NPM)
        return;
    memcpy(wanted->old_key, wanted->key, sizeof wanted->key);
    buf_add_text(&text, "with install scripts");
    sha256_hex(buf_data(&text), buf_size(&text), wanted->key);
}

int requirements_make(const Engine *engine, const PackageOrder *order, ManagerKind manager,
                      Requirements *out, Error *error) {
    *out = (Requirements){.manager = manager, .policy = policy_ref(order->policy)};
    STRV_FOREACH (item, order->names) {
        const char *name = item;
        if (manager_of(&name, usual_manager(order->runtime)) != manager)
            continue;
        TRY(check_name(name, manager, error));
        if (!strv_contains(&out->names, name))
            strv_add(&out->names, name);
    }
    if (out->names.count == 0)
        return 0;
    /* Its programs would be the installer, which has the index's credentials and a shared cache. */
    if (text_after(order->policy->image ?: "", BUILT_IMAGE_PREFIX))
        return fail_as(error, ERROR_DENIED,
                       "packages cannot be installed for an image that the server built; install "
                       "them in its Dockerfile");
    strv_sort(&out->names);

    TRY(language_by_name(engine->languages, MANAGER_TABLE[manager].language, &out->language,
                         error));
    cleanup(runtime_clear) Runtime usual = {0};
    int found = runtime_for_language(out->language, NULL, order->policy, &usual, error);
    if (text_after(program_name(order->runtime), MANAGER_TABLE[manager].programs) &&
        (found < 0 || !streq(usual.program, order->runtime->program)))
        out->interpreter = xstrdup(order->runtime->program);
    else
        TRY(found);
    /* The installer's sandbox has the system's toolchains, and must install for the caller's. */
    if (!out->interpreter && out->policy->callers_toolchains)
        out->interpreter = xstrdup(usual.program);
    const struct Manager *kind = &MANAGER_TABLE[manager];
    TRY(installer_network(order->policy, index_of(out),
                          streq(index_of(out), kind->public_index) ? kind->public_files : NULL,
                          &out->network, error));
    make_key(out, out->interpreter ?: usual.program);
    return 0;
}

void requirements_clear(Requirements *wanted) {
    strv_clear(&wanted->names);
    free(wanted->interpreter);
    network_clear(&wanted->network);
    policy_unref(wanted->policy);
    *wanted = (Requirements){0};
}

/* An index given by its address is as deliberate as a pin. A sandbox reaches addresses only through
 * the explicit proxy. */
static int reach_by_address(const Endpoint *index, Policy *policy, Error *error) {
    struct in6_addr address;
    bool is_local = streq(index->host, "localhost");
    if (!is_local && !address_parse(index->host, &address))
        return 0;
    char name[ENDPOINT_TEXT_SIZE];
    endpoint_format(index, 0, name);
    cleanup_free char *pin =
        is_local ? xasprintf("%s=127.0.0.1:%u", name, index->port) : xasprintf("%s=%s", name, name);
    env_putf(&policy->env, "http_proxy=http://%s:%d", EXPLICIT_PROXY_HOST, EXPLICIT_PROXY_PORT);
    env_putf(&policy->env, "https_proxy=http://%s:%d", EXPLICIT_PROXY_HOST, EXPLICIT_PROXY_PORT);
    return network_add_pin(&policy->network, pin, error);
}

static int open_index(const Requirements *wanted, Policy *policy, Error *error) {
    Network *network = &policy->network, limits = *network;
    network_clear(network);
    network_copy(network, &wanted->network);
    network->connections = limits.connections;
    network->requests = limits.requests;
    network->transfer_mb = limits.transfer_mb;
    Url url;
    TRY(url_parse(index_of(wanted), &url, error));
    return reach_by_address(&url.endpoint, policy, error);
}

int requirements_request(const Requirements *wanted, RunRequest *request, Error *error) {
    const struct Manager *manager = &MANAGER_TABLE[wanted->manager];
    Policy *policy = policy_new();
    *request = (RunRequest){
        .policy = policy,
        .who = xstrdup("packages"),
        .language = wanted->language,
        .code_file.name = xstrdup(wanted->manager == MANAGER_PIP ? "install.py" : "install.cjs"),
        .interpreter = xstrdup(wanted->interpreter),
        .discard_output = true,
        .uncapped = true,
    };
    buf_add(&request->code, manager->installer, manager->installer_size);
    strv_add(&request->args, index_of(wanted));
    strv_add(&request->args, place_of(wanted->manager));
    strv_extend(&request->args, &wanted->names);

    policy->timeout_s = INSTALL_TIMEOUT_S;
    policy->memory_mb = MAX(wanted->policy->memory_mb, INSTALL_MEMORY_MB);
    policy->disk_mb = MAX(wanted->policy->disk_mb, INSTALL_DISK_MB);
    policy->cpus = MAX(wanted->policy->cpus, 1);
    policy->processes = INSTALL_PROCESSES;
    policy->workspace_exec = CHOICE_ON;
    cleanup_json json_t *walls = walls_of(wanted->policy);
    TRY(policy_apply_json(policy, walls, "/", error));
    TRY(open_index(wanted, policy, error));
    return policy_finish(policy, error);
}
