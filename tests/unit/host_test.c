/* The diagnosis of a refused namespace, on hosts made of a few files. */
#include "backend/host.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"
#include "unit.h"

#define APPARMOR "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
#define FILTERED "Name:\tx\nSeccomp:\t2\nSeccomp_filters:\t1\n"

static const struct {
    const char *files[3][2];
    bool as_root;
    const char *fix; /* a part of it */
} HOSTS[] = {
    {{{APPARMOR, "1\n"}}, false, "--apparmor-profile"},
    {{{APPARMOR, "1\n"}}, true, NULL},
    {{{APPARMOR, "0\n"}, {"proc/self/status", "Seccomp:\t0\nSeccomp_filters:\t2\n"}}, false, NULL},
    {{{"proc/sys/user/max_user_namespaces", "0\n"}}, true, "max_user_namespaces=65536"},
    {{{"proc/sys/kernel/unprivileged_userns_clone", "0\n"}}, false, "unprivileged_userns_clone=1"},
    /* A container shows its host's sysctl, but a profile loaded inside it would change nothing. */
    {{{APPARMOR, "1\n"}, {".dockerenv", ""}, {"proc/self/status", FILTERED}},
     false,
     "--security-opt"},
    {{{"run/systemd/container", "lxc\n"}}, true, "--security-opt"},
    {{{APPARMOR, "1\n"}, {".dockerenv", ""}}, false, "On the host, load"},
    {{{"proc/self/status", FILTERED}}, true, "RestrictNamespaces"},
};

static void names_the_obstacle(void **state) {
    for (size_t i = 0; i < COUNT(HOSTS); i++) {
        char top[] = "/tmp/hutch-host-XXXXXX";
        assert_non_null(mkdtemp(top));
        cleanup_close int root = open(top, O_PATH | O_CLOEXEC);
        for (size_t j = 0; j < COUNT(HOSTS[i].files) && HOSTS[i].files[j][0]; j++) {
            const char *path = HOSTS[i].files[j][0], *text = HOSTS[i].files[j][1];
            cleanup_free char *parent = path_dirname(path);
            cleanup_close int dir = make_dirs_beneath(root, parent, 0700);
            assert_true(dir >= 0);
            assert_int_equal(write_new_file(root, path, 0600, text, strlen(text), NULL), 0);
        }
        const char *obstacle = host_namespace_obstacle(root, HOSTS[i].as_root);
        remove_tree(AT_FDCWD, top);
        if (HOSTS[i].fix)
            assert_non_null(strstr(obstacle ?: "", HOSTS[i].fix));
        else
            assert_null(obstacle);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(names_the_obstacle)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
