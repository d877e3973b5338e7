/* Docker and Podman take nearly the same command line, so one list of hardening serves both. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "backend/docker/keeper/keeper.h"
#include "base/alloc.h"
#include "base/child.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "wire/places.h"

#define CALL_TIMEOUT_MS 30000
#define NAME_PREFIX "hutch-"
#define PID_FILE "pid"
#define ID_FILE "id"
#define INIT_OPEN_FILES 8192 /* hutch-init holds four for each process that it starts */
#define USER_PROCESSES 32768

static const char *const HARDENING[] = {
    "--rm",
    "--interactive",
    "--pull=never",
    "--read-only",
    "--cap-drop=ALL",
    "--security-opt=no-new-privileges",
    "--network=none",
    "--ipc=none",
    "--cgroupns=private",
    "--init=false",
    /* The default driver would write the channel, and so all of the code's data, to disk. */
    "--log-driver=none",
    /* For the DNS stub and the relay, which listen without capabilities. */
    "--sysctl=net.ipv4.ip_unprivileged_port_start=0",
    ("--hostname=" SANDBOX_HOSTNAME),
};

static const char *const PODMAN_HARDENING[] = {
    "--read-only-tmpfs=false", "--http-proxy=false", "--passwd=false", "--no-hosts",
    "--systemd=false",         "--pid=private",      "--uts=private",  "--cgroups=no-conmon",
};

/* What Podman finds its storage, settings and systemd with. Nothing that names a remote engine. */
static const char *const INHERITED[] = {
    "PATH",
    "HOME",
    "TMPDIR",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "CONTAINERS_CONF",
    "CONTAINERS_STORAGE_CONF",
};

static void add_all(Strv *argv, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        strv_add(argv, words[i]);
}

static void make_env(Strv *env) {
    for (size_t i = 0; i < COUNT(INHERITED); i++)
        if (getenv(INHERITED[i]))
            env_putf(env, "%s=%s", INHERITED[i], getenv(INHERITED[i]));
}

/* Docker's own settings are set aside: they can choose a remote engine, and they put proxy
 * passwords into every container's environment. */
static void begin(const Keeper *keeper, const char *command, Strv *argv) {
    strv_add(argv, keeper->request.program);
    if (!keeper_has_podman(keeper)) {
        strv_addf(argv, "--config=%s", keeper->stage);
        strv_addf(argv, "--host=unix://%s", keeper->request.socket);
    }
    strv_add(argv, command);
}

int client_failure(const Keeper *keeper, const Buf *complaint, Error *error) {
    cleanup_strv Strv lines = {0}, kept = {0};
    strv_split(&lines, buf_data(complaint), "\n");
    STRV_FOREACH (line, &lines)
        if (!strstr(line, " --help'"))
            strv_add(&kept, line);
    cleanup_free char *joined = strv_join(&kept, " "), *text = text_escape(joined);
    return fail(error, EIO, "%s failed: %s", path_basename(keeper->request.program),
                text[0] ? text : "it gave no reason");
}

static int call(const Keeper *keeper, const Strv *argv, const Buf *input, Buf *out, Error *error) {
    cleanup_strv Strv env = {0};
    cleanup_buf Buf complaint = {0};
    make_env(&env);
    int status = spawn_and_wait((const char **)argv->items, (const char **)env.items, input, out,
                                &complaint, CALL_TIMEOUT_MS, error);
    return status > 0 ? client_failure(keeper, &complaint, error) : status;
}

/* The engines' defaults are higher than some hosts let them set. */
static void add_rlimit(Strv *argv, const char *name, int resource, uint64_t wanted) {
    struct rlimit own;
    if (getrlimit(resource, &own) == 0)
        wanted = MIN(wanted, own.rlim_max);
    strv_addf(argv, "--ulimit=%s=%" PRIu64, name, wanted);
}

static void add_limits(const ContainerRequest *request, Strv *argv) {
    /* Docker refuses more CPUs than there are. */
    double cpus = MIN(request->limits.cpus, (double)sysconf(_SC_NPROCESSORS_ONLN));
    strv_addf(argv, "--cpus=%.3f", cpus);
    strv_addf(argv, "--memory=%" PRIu64, request->limits.memory_bytes);
    strv_addf(argv, "--memory-swap=%" PRIu64, request->limits.memory_bytes);
    strv_addf(argv, "--pids-limit=%" PRIu64, request->limits.processes);
    add_rlimit(argv, "nofile", RLIMIT_NOFILE, MAX(request->open_files, INIT_OPEN_FILES));
    add_rlimit(argv, "nproc", RLIMIT_NPROC, USER_PROCESSES);
}

static void add_podmans_flags(const Keeper *keeper, Strv *argv) {
    add_all(argv, PODMAN_HARDENING, COUNT(PODMAN_HARDENING));
    if (geteuid() != 0)
        strv_add(argv, "--userns=keep-id");
    strv_addf(argv, "--pidfile=%s/" PID_FILE, keeper->stage);
    strv_addf(argv, "--cidfile=%s/" ID_FILE, keeper->stage);
    /* A first try that lacked the image may have left it, and Podman will not overwrite one. */
    unlinkat(keeper->lock, ID_FILE, 0);
}

/* None is recursive, since older engines would leave the mounts beneath a read-only one writable.
 * Docker's client has the one spelling of that from version 25 on, and the other up to 28. */
static void add_mounts(const Keeper *keeper, Strv *argv) {
    bool old = keeper->old_client || keeper_has_podman(keeper);
    const char *option = old ? ",bind-nonrecursive" : ",bind-recursive=disabled";
    STRV_FOREACH (mount, &keeper->mounts)
        strv_addf(argv, "%s%s", mount, text_after(mount, BIND_MOUNT) ? option : "");
}

bool client_is_old(const Buf *complaint) {
    return strstr(buf_data(complaint), "unexpected key 'bind-recursive'") != NULL;
}

pid_t client_run(const Keeper *keeper, const int fds[static 3], Error *error) {
    const ContainerRequest *request = &keeper->request;
    cleanup_strv Strv argv = {0}, env = {0};
    begin(keeper, "run", &argv);
    add_all(&argv, HARDENING, COUNT(HARDENING));
    if (keeper_has_podman(keeper))
        add_podmans_flags(keeper, &argv);
    if (request->runtime[0])
        strv_addf(&argv, "--runtime=%s", request->runtime);
    strv_addf(&argv, "--name=" NAME_PREFIX "%s", request->id);
    strv_addf(&argv, "--label=hutch.sandbox=%s", request->id);
    strv_addf(&argv, "--entrypoint=%s", request->init);
    strv_addf(&argv, "--user=%u:%u", keeper->uid, keeper->gid);
    add_limits(request, &argv);
    add_mounts(keeper, &argv);
    add_all(&argv, (const char *[]){"--", keeper->image, "container"}, 3);
    make_env(&env);
    return spawn(&(Spawn){(const char **)argv.items, (const char **)env.items, fds, 3}, error);
}

int client_import_image(const Keeper *keeper, Error *error) {
    cleanup_free char *tar = find_program("tar", SANDBOX_PATH);
    cleanup_free char *skeleton = path_join(keeper->stage, STAGE_SKELETON);
    cleanup_buf Buf archive = {0};
    const char *pack[] = {tar, "-c", "--owner=0", "--group=0", "-f-", "-C", skeleton, ".", NULL};
    if (!tar || spawn_and_wait(pack, NULL, NULL, &archive, NULL, CALL_TIMEOUT_MS, error) != 0)
        return fail(error, EIO, "cannot pack the container's image with tar");
    cleanup_strv Strv argv = {0};
    begin(keeper, "import", &argv);
    add_all(&argv, (const char *[]){"--", "-", keeper->image}, 3);
    return call(keeper, &argv, &archive, NULL, error);
}

/* Gives "PID ID". Podman has written both to files, which saves running it again to ask. */
static int ask_for_ids(const Keeper *keeper, Buf *answer, Error *error) {
    if (keeper_has_podman(keeper)) {
        TRY(read_file(keeper->lock, PID_FILE, KIB, answer, error));
        buf_add_text(answer, " ");
        return read_file(keeper->lock, ID_FILE, KIB, answer, error);
    }
    cleanup_strv Strv argv = {0};
    begin(keeper, "inspect", &argv);
    add_all(&argv, (const char *[]){"--type=container", "--format={{.State.Pid}} {{.Id}}"}, 2);
    strv_addf(&argv, NAME_PREFIX "%s", keeper->request.id);
    return call(keeper, &argv, NULL, answer, error);
}

int client_inspect(const Keeper *keeper, KeeperReport *out, Error *error) {
    cleanup_strv Strv words = {0};
    cleanup_buf Buf answer = {0};
    TRY(ask_for_ids(keeper, &answer, error));
    strv_split(&words, buf_data(&answer), " \n");
    uint64_t pid;
    if (words.count != 2 || !text_to_u64(words.items[0], INT_MAX, &pid) || pid == 0 ||
        strlen(words.items[1]) != sizeof out->container - 1)
        return fail(error, EPROTO, "the engine does not say which process is the container's");
    out->pid = (pid_t)pid;
    memcpy(out->container, words.items[1], sizeof out->container);
    return 0;
}

int client_remove(const Keeper *keeper, const char *id, Error *error) {
    cleanup_strv Strv argv = {0};
    begin(keeper, "rm", &argv);
    strv_add(&argv, "--force");
    if (keeper_has_podman(keeper))
        add_all(&argv, (const char *[]){"--time=0", "--ignore"}, 2);
    strv_addf(&argv, NAME_PREFIX "%s", id);
    int result = call(keeper, &argv, NULL, NULL, error);
    return result < 0 && strstr(error->message, "No such container") ? 0 : result;
}
