/* hutch-build, which `hutch image build` becomes, so that `hutch` need not hold the builder. */
#include "builder/build.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/text.h"
#include "builder/order.h"
#include "builder/ordered.h"
#include "builder/policy.h"
#include "cli/common/subcommand.h"
#include "packages/apt_sources.h"
#include "policy/flags.h"

/* The Dockerfile, or the nature of a build, decides these. */
static const char *const FIXED_KEYS[] = {"image", "user", "cwd", "writable_root", "storage"};

static void request_clear(BuildRequest *request) {
    strv_clear(&request->names);
    strv_clear(&request->registries);
    strv_clear(&request->args);
    policy_unref(request->policy);
}

/* A policy file may have been written for runs too, so only a flag is refused. */
static int settle_policy(const CommandLine *line, Error *error) {
    for (size_t i = 0; i < COUNT(FIXED_KEYS); i++)
        if (strv_contains(&line->policy_keys, FIXED_KEYS[i]))
            return fail(error, EINVAL, "a build sets the policy's %s itself", FIXED_KEYS[i]);
    return build_settle_policy(line->policy, error);
}

/* A name with no value takes that of our environment, if there is one. */
static int add_arg(Strv *args, const char *given, Error *error) {
    const char *inherited = strchr(given, '=') ? NULL : getenv(given);
    if (!given[0] || given[0] == '=')
        return fail(error, EINVAL, "--build-arg takes NAME=VALUE or NAME");
    const char *text = inherited ?: given;
    if (!utf8_valid(text, strlen(text)))
        return fail(error, EILSEQ, "a --build-arg is not UTF-8");
    if (inherited)
        env_putf(args, "%s=%s", given, inherited);
    else if (strchr(given, '='))
        env_put(args, given);
    return 0;
}

static int build_main(int argc, char **argv, BuildResult *result, Error *error) {
    cleanup(request_clear) BuildRequest request = {.policy = policy_new()};
    cleanup_strv Strv args = {0};
    cleanup(command_line_clear) CommandLine line = {
        "hutch image build [-f FILE] [--build-arg K=V] [--target STAGE] [POLICY] -t NAME DIR",
        "Builds an image from a Dockerfile, with DIR as its context. Each RUN is a sandbox under\n"
        "POLICY, whose preset is `machine`: it has no network unless you --allow it.",
        (const Flag[]){
            {"tag", 't', "NAME", "the image's name; repeatable", .list = &request.names},
            {"file", 'f', "FILE", "the Dockerfile (default DIR/Dockerfile); - is standard input",
             .string = &request.dockerfile},
            {"build-arg", 0, "K[=V]", "the value of an ARG; repeatable", .list = &args},
            {"target", 0, "STAGE", "the stage to build (default the last)",
             .string = &request.target},
            {"no-cache", 0, NULL, "run every step again", .on = &request.no_cache},
            {"no-pull", 0, NULL, "use only stored images", .on = &request.no_pull},
            {"registry", 0, "HOST[:PORT]", "pull from this as well as from Docker Hub; repeatable",
             .list = &request.registries},
            {"insecure", 0, NULL, "let pulls use HTTP and any certificate",
             .on = &request.insecure},
            {0}},
        request.policy};
    cleanup_json json_t *defaults =
        json_pack("{ss ss}", "preset", "machine", "image", SCRATCH_IMAGE);
    TRY(policy_apply_json(request.policy, defaults, NULL, error));
    int parsed = subcommand_parse(&line, 1, argc, argv, error);
    if (parsed != 0)
        return MIN(parsed, 0);
    if (request.names.count == 0)
        return fail(error, EINVAL, "the image needs a name: give -t NAME");
    TRY(settle_policy(&line, error));
    STRV_FOREACH (given, &args)
        TRY(add_arg(&request.args, given, error));
    request.context = line.words.items[0];
    TRY(build_image(&request, result, error));
    STRV_FOREACH (name, &request.names)
        printf("%s %s\n", name, result->digest);
    return 0;
}

/* Each stage holds a descriptor for each of its layers. */
static void allow_more_files(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
}

int main(int argc, char **argv) {
    Error error;
    BuildResult result = {0};
    signal(SIGCHLD, SIG_DFL);
    allow_more_files();
    groups_use_apt_reader(apt_sources_read);
    if (argc == 2 && streq(argv[1], ORDER_OPTION))
        return build_for_server();
    int status = subcommand_exit_status(build_main(argc, argv, &result, &error), &error);
    return result.exit_code ?: status;
}
