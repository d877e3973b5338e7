#include "system/system.h"

#include "base/alloc.h"
#include "base/path.h"

#define PATH_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@/._+-"
#define LOOKUPS_MAX 16

struct System {
    Workers *workers;
    SystemCopy *copy;
    Error failure; /* of the last attempt to get one */
    bool asked, renewing;
    /* These are the thread's while `renewing`. */
    SystemCopy *next;
    Error next_failure;
};

System *system_new(Workers *workers) {
    System *system = NEW(System);
    system->workers = workers;
    return system;
}

void system_free(System *system) {
    if (system)
        system_copy_unref(system->copy);
    free(system);
}

static void renew(void *arg) {
    System *system = arg;
    system_copy_open(&system->next, &system->next_failure);
}

/* If that failed, the old copy still goes: it may hold a CA that the host has since dropped. */
static void on_renewed(void *arg, bool cancelled) {
    System *system = arg;
    system_copy_unref(system->copy);
    system->copy = TAKE(system->next);
    system->failure = system->next_failure;
    system->renewing = false;
}

SystemCopy *system_get(System *system) {
    if (!system->asked) {
        system->asked = true;
        system_copy_open(&system->copy, &system->failure);
        return system_copy_ref(system->copy);
    }
    if (system->copy && !system_copy_exists(system->copy)) {
        system_copy_unref(TAKE(system->copy));
        error_set(&system->failure, ENOENT, "it was removed");
    }
    if (!system->renewing && !(system->copy && survey_holds(&system->copy->survey))) {
        system->renewing = true;
        task_submit(system->workers, "system copy", renew, on_renewed, system);
    }
    return system_copy_ref(system->copy);
}

static bool is_mounted(const Policy *policy, const char *path) {
    for (size_t i = 0; i < policy->mount_count; i++)
        if (path_within(path, policy->mounts[i].target))
            return true;
    return false;
}

/* A program may know its file by a link in /usr. The text is the code's own, so few paths are
 * looked up, and the hint tells of none that a package does not list. */
static char *hint_at_changed(const Strv *changed, const Policy *policy, const char *text) {
    unsigned lookups = 0;
    for (const char *at = text; lookups < LOOKUPS_MAX && (at = strchr(at, '/'));) {
        size_t size = strspn(at, PATH_CHARACTERS);
        cleanup_free char *word = xmemdup(at, size - (at[size - 1] == '.'));
        cleanup_free char *path = path_normalize(word);
        at += size;
        if (!path_within(path, "/etc") && !path_within(path, "/usr"))
            continue;
        lookups++;
        cleanup_free char *real = realpath(path, NULL);
        if (real && strv_contains(changed, real) && !is_mounted(policy, real))
            return xasprintf("%s is not as its package shipped it, so it is not in the sandbox. If "
                             "the code may read it, show it with --mount %s.",
                             real, real);
    }
    return NULL;
}

char *system_hint(const System *system, const Policy *policy, const char *stderr_tail) {
    if (policy->image || !system->asked)
        return NULL;
    if (system->copy)
        return hint_at_changed(&system->copy->survey.changed, policy, stderr_tail);
    return strstr(stderr_tail, "/etc/")
               ? xasprintf("Most of /etc is not in the sandbox, as hutch could not keep a copy of "
                           "it: %s. Set HUTCH_CACHE_DIR to a folder that it may write.",
                           system->failure.message)
               : NULL;
}
