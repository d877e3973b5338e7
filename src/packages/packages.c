/* Where packages will be in the cache is known before they are, so a sandbox is drawn up at once
 * and only its start waits. Their entries are held from then until the Packages are freed. */
#include "packages/packages.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/loop/worker.h"
#include "packages/cache.h"
#include "packages/install.h"
#include "packages/place.h"

/* What one installer provides. */
typedef struct Provision {
    Packages *packages;
    ManagerKind manager;
    char *files; /* their folder in the cache; NULL if this installer has nothing to do */
    int entry;   /* held, or negative */
    InstallWaiter waiter;
    Task *listing; /* which fills in the next two */
    Copies copies;
    Error failure;
} Provision;

struct Packages {
    Engine *engine;
    Provision shares[MANAGERS];
    char *copies_for; /* whose turn lists the files; NULL if they are to be mounted */
    size_t missing;
    bool failed, abandoned;
    const PackagesHandler *handler;
    void *arg;
};

static void tell(Packages *packages, const Error *why) {
    if (packages->failed)
        return;
    packages->failed = why;
    if (why || --packages->missing == 0)
        packages->handler->done(packages->arg, why);
}

static void free_unless_listing(Packages *packages) {
    for (size_t i = 0; i < MANAGERS; i++)
        if (packages->shares[i].listing)
            return;
    for (Provision *share = packages->shares; share < packages->shares + MANAGERS; share++) {
        package_entry_release(&share->entry);
        copies_clear(&share->copies);
        free(share->files);
    }
    free(packages->copies_for);
    free(packages);
}

static void list_files(void *arg) {
    Provision *share = arg;
    copies_list(share->manager, share->files, &share->copies, &share->failure);
}

static void on_listed(void *arg, bool cancelled) {
    Provision *share = arg;
    share->listing = NULL;
    if (share->packages->abandoned)
        free_unless_listing(share->packages);
    else
        tell(share->packages, share->failure.code ? &share->failure : NULL);
}

static void start_listing(Provision *share) {
    const Packages *packages = share->packages;
    share->listing =
        task_submit(packages->engine->workers, packages->copies_for, list_files, on_listed, share);
}

static void on_progress(void *arg, const char *line) {
    const Packages *packages = ((Provision *)arg)->packages;
    packages->handler->progress(packages->arg, line);
}

static void on_installed(void *arg, int entry, const Error *why) {
    Provision *share = arg;
    if (!why && (share->entry = fcntl(entry, F_DUPFD_CLOEXEC, 0)) < 0) {
        error_set_errno(&share->failure, "cannot open the package cache");
        why = &share->failure;
    }
    if (!why && share->packages->copies_for)
        start_listing(share);
    else
        tell(share->packages, why);
}

static int order_share(Provision *share, const PackageOrder *order, Error *error) {
    Packages *packages = share->packages;
    cleanup(requirements_clear) Requirements wanted = {0};
    cleanup_free char *cache = NULL;
    TRY(requirements_make(packages->engine, order, share->manager, &wanted, error));
    if (wanted.names.count == 0)
        return 0;
    TRY(package_cache_path(&cache, error));
    share->files = xasprintf("%s/%s/" PACKAGE_ENTRY_FILES, cache, wanted.key);
    if (order->held && strv_contains(order->held, share->files))
        return 0;
    share->entry = package_entry_hold(cache, wanted.key, false);
    if (share->entry < 0)
        TRY(install_join(packages->engine, cache, &wanted, &share->waiter, error));
    else if (packages->copies_for)
        start_listing(share);
    else
        return 0;
    packages->missing++;
    return 0;
}

static int packages_order(Engine *engine, const PackageOrder *order, const PackagesHandler *handler,
                          void *arg, Packages **out, Error *error) {
    if (!order->names || order->names->count == 0)
        return 0;
    TRY(packages_check_names(order->names, error));
    Packages *packages = *out = NEW(Packages);
    *packages = (Packages){.engine = engine, .handler = handler, .arg = arg};
    packages->copies_for = order->held ? xstrdup(order->who ?: "") : NULL;
    for (ManagerKind manager = 0; manager < MANAGERS; manager++) {
        Provision *share = &packages->shares[manager];
        *share = (Provision){packages, manager, .entry = -1,
                             .waiter = {on_progress, on_installed, share}};
    }
    for (ManagerKind manager = 0; manager < MANAGERS; manager++)
        TRY(order_share(&packages->shares[manager], order, error));
    return 0;
}

static bool packages_are_ready(const Packages *packages) {
    return !packages || packages->missing == 0;
}

static const char *files_of(const Packages *packages, ManagerKind manager) {
    return packages ? packages->shares[manager].files : NULL;
}

static void packages_add_to_plan(const Packages *packages, Plan *plan) {
    for (ManagerKind manager = 0; manager < MANAGERS; manager++)
        if (files_of(packages, manager))
            place_mount(manager, files_of(packages, manager), plan);
    if (plan->long_lived)
        place_prepare_for_copies(plan);
}

static int packages_copy(Packages *packages, const Strv *held, InputFile **copies, size_t *count,
                         Error *error) {
    for (ManagerKind manager = 0; manager < MANAGERS; manager++) {
        const char *files = files_of(packages, manager);
        if (files && !strv_contains(held, files))
            TRY(copies_move(&packages->shares[manager].copies, copies, count, error));
    }
    return 0;
}

static void packages_note_held(const Packages *packages, Strv *held) {
    for (ManagerKind manager = 0; manager < MANAGERS; manager++) {
        const char *files = files_of(packages, manager);
        if (files && !strv_contains(held, files))
            strv_add(held, files);
    }
}

static void packages_free(Packages *packages) {
    if (!packages)
        return;
    packages->abandoned = true;
    for (size_t i = 0; i < MANAGERS; i++) {
        install_leave(&packages->shares[i].waiter);
        task_cancel(packages->shares[i].listing);
    }
    free_unless_listing(packages);
}

const PackageSupplier PACKAGE_SUPPLIER = {
    .order = packages_order,
    .are_ready = packages_are_ready,
    .add_to_plan = packages_add_to_plan,
    .copy = packages_copy,
    .note_held = packages_note_held,
    .free = packages_free,
};
