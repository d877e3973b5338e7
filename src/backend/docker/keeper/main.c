/* hutch-container keeps one container: see backend/docker/request.h. It does all that blocks,
 * and it is what is left to tidy up when hutch is killed. If it is killed too, the container's
 * input closes, hutch-init exits, and the engine removes the container; the next keeper sweeps the
 * rest.
 *
 * The container's output goes straight to the channel. Its input passes through here, so that
 * nothing reaches it before hutch has seen its limits in force. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "backend/docker/keeper/keeper.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/io.h"
#include "wire/launch.h"

#define REQUEST_MAX (16 * MIB)
#define COMPLAINT_MAX (32 * KIB) /* it may quote an argument with two paths */
#define CHUNK (64 * KIB)
/* Killing a client halfway would race with the engine's making of the container. */
#define GRACE_STARTING_MS 10000
#define GRACE_RUNNING_MS 3000

/* A running `docker run`. */
typedef struct ClientProcess {
    pid_t pid;
    int handle, input, errors;
    Buf complaint;  /* the start of its standard error, which is the container's too */
    Buf pending;    /* for its input */
    bool started;   /* hutch-init has spoken */
    bool admitted;  /* hutch has let the channel open */
    bool dismissed; /* hutch wants no more of it */
} ClientProcess;

static void client_clear(ClientProcess *client) {
    close_fd(&client->handle);
    close_fd(&client->input);
    close_fd(&client->errors);
    buf_clear(&client->complaint);
    buf_clear(&client->pending);
}

static void report(const KeeperReport *packet) {
    send(KEEPER_CONTROL, packet, sizeof *packet, MSG_NOSIGNAL);
}

static int start_client(const Keeper *keeper, ClientProcess *client, Error *error) {
    int input[2], errors[2];
    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int their_input = input[0], their_errors = errors[1];
    client->input = input[1];
    client->errors = errors[0];
    set_nonblocking(client->input);
    set_nonblocking(client->errors);
    TRY(client->pid = client_run(keeper, (int[]){their_input, STDOUT_FILENO, their_errors}, error));
    client->handle = process_handle(client->pid);
    return client->handle < 0 ? fail(error, -client->handle, "cannot watch the engine") : 0;
}

static void read_errors(ClientProcess *client) {
    char text[COMPLAINT_MAX];
    ssize_t got = read(client->errors, text, sizeof text);
    if (got == 0)
        close_fd(&client->errors);
    if (got > 0 && buf_size(&client->complaint) < COMPLAINT_MAX)
        buf_add(&client->complaint, text, (size_t)got);
}

static int notice_start(const Keeper *keeper, ClientProcess *client, Error *error) {
    const char *text = buf_data(&client->complaint), *at = strstr(text, CONTAINER_GREETING);
    if (client->started || !at)
        return 0;
    client->started = true;
    buf_drain(&client->complaint, (size_t)(at - text) + strlen(CONTAINER_GREETING));
    KeeperReport packet = {KEEPER_STARTED};
    TRY(client_inspect(keeper, &packet, error));
    TRY(rootless_verify(keeper, packet.pid, error));
    TRY(mounts_verify(keeper, packet.pid, error));
    report(&packet);
    return 0;
}

/* The channel stays blocking, since the client shares it. */
static void pass_input(ClientProcess *client) {
    if (buf_size(&client->pending) == 0) {
        ssize_t got = recv(STDIN_FILENO, buf_reserve(&client->pending, CHUNK), CHUNK, MSG_DONTWAIT);
        client->dismissed |= got == 0 || (got < 0 && errno != EAGAIN);
        buf_commit(&client->pending, (size_t)MAX(got, 0));
    }
    size_t size = buf_size(&client->pending);
    ssize_t wrote = write(client->input, buf_data(&client->pending), size);
    if (wrote >= 0 || errno != EAGAIN)
        buf_drain(&client->pending, wrote < 0 ? size : (size_t)wrote);
}

/* Until the client ends or is dismissed. */
static int attend(const Keeper *keeper, ClientProcess *client, Error *error) {
    while (!client->dismissed) {
        bool sending = buf_size(&client->pending) > 0;
        int moving = sending ? client->input : STDIN_FILENO;
        struct pollfd watched[] = {
            {client->handle, POLLIN},
            {client->errors, POLLIN},
            {KEEPER_CONTROL, POLLIN},
            {client->admitted ? moving : -1, sending ? POLLOUT : POLLIN},
        };
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT(watched), -1)) < 0)
            return fail_errno(error, "cannot wait for the engine");
        if (watched[0].revents)
            break;
        if (watched[1].revents)
            read_errors(client);
        if (watched[2].revents) {
            client->admitted = read(KEEPER_CONTROL, &(char){0}, 1) == 1;
            client->dismissed = !client->admitted;
        }
        if (watched[3].revents)
            pass_input(client);
        if (!client->dismissed)
            TRY(notice_start(keeper, client, error));
    }
    return 0;
}

/* hutch-init exits at the end of its input, and the client waits for the engine to remove the
 * container. Where that cannot be counted on, it is removed by force. */
static void finish(const Keeper *keeper, ClientProcess *client) {
    int status = 0, grace = client->started ? GRACE_RUNNING_MS : GRACE_STARTING_MS;
    close_fd(&client->input);
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){client->handle, POLLIN}, 1, grace)) != 1)
        kill(client->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(client->pid, &status, 0));
    if (client->errors >= 0)
        read_errors(client);
    bool killed = WIFEXITED(status) && WEXITSTATUS(status) == 128 + SIGKILL;
    if (killed && !client->dismissed)
        report(&(KeeperReport){KEEPER_SAW_KILL});
    if (status != 0 && !killed && (client->started || !client_is_old(&client->complaint)))
        client_remove(keeper, keeper->request.id, &(Error){0});
}

static bool lacks_image(const ClientProcess *client) {
    const char *text = buf_data(&client->complaint);
    return !client->started && (strstr(text, "No such image") || strstr(text, "image not known"));
}

enum { NEEDS_IMAGE = 1, NEEDS_OLD_OPTIONS };

/* Returns one of those, and sets `error` too, if another try could do better. */
static int keep_container(const Keeper *keeper, Error *error) {
    cleanup(client_clear) ClientProcess client = {.handle = -1, .input = -1, .errors = -1};
    int result = start_client(keeper, &client, error);
    if (result == 0)
        result = attend(keeper, &client, error);
    if (client.pid > 0)
        finish(keeper, &client);
    if (result < 0 || client.dismissed || (client.admitted && buf_size(&client.complaint) == 0))
        return result;
    result = client_failure(keeper, &client.complaint, error);
    if (!client.started && client_is_old(&client.complaint))
        return NEEDS_OLD_OPTIONS;
    return lacks_image(&client) ? NEEDS_IMAGE : result;
}

static int read_request(ContainerRequest *request, Error *error) {
    cleanup_buf Buf bytes = {0};
    int result = read_all(KEEPER_REQUEST, REQUEST_MAX, &bytes);
    Reader reader = reader_of(buf_data(&bytes), buf_size(&bytes));
    get_container_request(&reader, request);
    return result < 0 || !reader_done(&reader) ? fail(error, EPROTO, "no request came") : 0;
}

static int keep(Keeper *keeper, Error *error) {
    TRY(read_request(&keeper->request, error));
    TRY(stage_open(keeper, error));
    TRY(stage_build(keeper, error));
    int result = keep_container(keeper, error);
    if (result == NEEDS_OLD_OPTIONS) {
        keeper->old_client = true;
        result = keep_container(keeper, error);
    }
    if (result == NEEDS_IMAGE) {
        TRY(client_import_image(keeper, error));
        result = keep_container(keeper, error);
    }
    return result == 0 ? 0 : -error->code;
}

int main(void) {
    static Keeper keeper = {.lock = -1};
    KeeperReport packet = {KEEPER_FAILED};
    if (fcntl(KEEPER_REQUEST, F_GETFD) < 0) {
        fputs("hutch-container: this program is started by hutch, not by hand\n", stderr);
        return 1;
    }
    /* A signal sent to hutch and all its children must not cut our clean-up short. We end when the
     * control socket closes. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    /* If we have been stopped when hutch is killed, we must run again to tidy up. */
    prctl(PR_SET_PDEATHSIG, SIGCONT);
    if (keep(&keeper, &packet.error) < 0)
        report(&packet);
    stage_remove(&keeper);
    return 0;
}
