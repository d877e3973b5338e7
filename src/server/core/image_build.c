#include "server/core/image_build.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/child.h"
#include "base/dirs.h"
#include "base/io.h"
#include "base/loop/timer.h"

#define ANSWER_BYTES_MAX (16 * KIB)
#define NAME_DIGITS 32

struct ImageBuild {
    Service *service;
    Promise promise;
    Ticket ticket;
    Error refusal;
    int order, answer, progress, process;
    pid_t pid; /* 0 unless it is running */
    struct event *begin, *deadline, *readable, *exited;
    bool timed_out;
    Buf log;
    const BuildHandler *handler; /* NULL once released */
    void *arg;
};

int image_build_check_allowed(const Service *service, Error *error) {
    if (!service->config->build_policy)
        return fail_as(error, ERROR_DENIED,
                       "builds are not offered; the config's \"builds\" would allow them");
    return service_check_open(service, error);
}

void image_build_begin_order(const Service *service, const Tenant *tenant, const char *label,
                             BuildOrder *out) {
    const Config *config = service->config;
    char digest[SHA256_HEX_SIZE];
    cleanup_free char *secret = xasprintf("%s/%s", tenant->digest, label);
    sha256_hex(secret, strlen(secret), digest);
    *out = (BuildOrder){.who = xstrdup(tenant->name),
                        .name = xasprintf(BUILT_IMAGE_PREFIX "%.*s", NAME_DIGITS, digest),
                        .policy = policy_to_json(config->build_policy, POLICY_FULL),
                        .audit = json_deep_copy(config->audit)};
    strv_extend(&out->images, &config->ceiling->images);
    if (config->ceiling->policy->image)
        strv_add(&out->images, config->ceiling->policy->image);
}

static void give_place_back(ImageBuild *build) {
    admission_leave(&build->service->admission, &build->ticket);
    admission_release(&build->service->admission, build->ticket.tenant, &build->promise);
}

static void image_build_free(ImageBuild *build) {
    give_place_back(build);
    event_drop(&build->begin);
    event_drop(&build->deadline);
    event_drop(&build->readable);
    event_drop(&build->exited);
    close_fd(&build->order);
    close_fd(&build->answer);
    close_fd(&build->progress);
    close_fd(&build->process);
    buf_clear(&build->log);
    build->service->build_count--;
    free(build);
}

/* One read empties a pipe of the usual size. */
static void on_progress(evutil_socket_t fd, short what, void *arg) {
    ImageBuild *build = arg;
    ssize_t size =
        read(build->progress, buf_reserve(&build->log, BUILD_LOG_BYTES), BUILD_LOG_BYTES);
    buf_commit(&build->log, (size_t)MAX(size, 0));
    if (size > 0 && build->handler && build->handler->progress)
        build->handler->progress(build->arg, buf_data(&build->log) + buf_size(&build->log) - size,
                                 (size_t)size);
    if (buf_size(&build->log) > BUILD_LOG_BYTES)
        buf_drain(&build->log, buf_size(&build->log) - BUILD_LOG_BYTES);
    if (size == 0)
        event_del(build->readable);
}

static void report(ImageBuild *build) {
    cleanup_buf Buf text = {0};
    cleanup_json json_t *answer = NULL;
    if (lseek(build->answer, 0, SEEK_SET) == 0 &&
        read_all(build->answer, ANSWER_BYTES_MAX, &text) >= 0)
        answer = json_loads(buf_data(&text), 0, NULL);
    BuildOutcome outcome = {json_c_string(json_object_get(answer, "digest")),
                            json_c_string(json_object_get(answer, "error")), &build->log};
    if (build->timed_out)
        outcome.failure = "the build took longer than the config's builds.timeout_s";
    outcome.failure = outcome.failure ?: "hutch-build ended early";
    build->handler->done(build->arg, &outcome);
}

static void on_exited(evutil_socket_t fd, short what, void *arg) {
    ImageBuild *build = arg;
    TEMP_FAILURE_RETRY(waitpid(build->pid, NULL, 0));
    build->pid = 0;
    on_progress(-1, 0, build);
    event_del(build->readable);
    event_del(build->deadline);
    give_place_back(build);
    if (build->handler)
        report(build);
    else
        image_build_free(build);
}

static void on_deadline(evutil_socket_t fd, short what, void *arg) {
    ImageBuild *build = arg;
    build->timed_out = true;
    kill(build->pid, SIGTERM);
}

static int spawn_builder(ImageBuild *build, Error *error) {
    cleanup_free char *program = NULL;
    int ends[2];
    TRY(helper_path("hutch-build", &program, error));
    TRY(build->answer = memory_file("answer", "", 0, error));
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    cleanup_close int writing = ends[1];
    set_nonblocking(build->progress = ends[0]);
    const int fds[] = {build->order, build->answer, writing};
    pid_t pid = spawn(&(Spawn){(const char *[]){program, ORDER_OPTION, NULL},
                               (const char *const *)environ, fds, COUNT(fds), .new_session = true},
                      error);
    TRY(pid);
    close_fd(&build->order);
    if ((build->process = process_handle(pid)) < 0) {
        kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
        return fail(error, EMFILE, "cannot watch hutch-build");
    }
    build->pid = pid;
    return 0;
}

static void on_begin(evutil_socket_t fd, short what, void *arg) {
    ImageBuild *build = arg;
    Service *service = build->service;
    if (build->refusal.code || service_check_open(service, &build->refusal) < 0 ||
        spawn_builder(build, &build->refusal) < 0) {
        give_place_back(build);
        build->handler->refused(build->arg, &build->refusal);
        return;
    }
    build->readable =
        xevent_new(service->base, build->progress, EV_READ | EV_PERSIST, on_progress, build);
    build->exited = xevent_new(service->base, build->process, EV_READ, on_exited, build);
    event_add(build->readable, NULL);
    event_add(build->exited, NULL);
    timer_set(build->deadline, service->config->build_timeout_s * 1000);
}

static void on_decided(void *arg, const Error *why) {
    ImageBuild *build = arg;
    if (why)
        build->refusal = *why;
    event_soon(build->begin);
}

ImageBuild *image_build_start(Service *service, Tenant *tenant, int order,
                              const BuildHandler *handler, void *arg) {
    ImageBuild *build = NEW(ImageBuild);
    *build = (ImageBuild){
        .service = service,
        .promise.memory_mb = service->config->build_policy->memory_mb,
        .ticket = {tenant, &build->promise, on_decided, build},
        .order = order,
        .answer = -1,
        .progress = -1,
        .process = -1,
        .begin = timer_new(service->base, on_begin, build),
        .deadline = timer_new(service->base, on_deadline, build),
        .handler = handler,
        .arg = arg,
    };
    service->build_count++;
    admission_enter(&service->admission, &build->ticket, &build->refusal);
    if (build->ticket.state != TICKET_QUEUED)
        event_soon(build->begin);
    return build;
}

void image_build_release(ImageBuild *build) {
    if (!build)
        return;
    build->handler = NULL;
    if (build->pid)
        kill(build->pid, SIGTERM);
    else
        image_build_free(build);
}
