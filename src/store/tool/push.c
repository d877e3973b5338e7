#include "store/tool/push.h"

#include "base/alloc.h"
#include "base/path.h"
#include "store/archive/export.h"
#include "store/image.h"
#include "store/tool/jail.h"
#include "store/tool/skopeo.h"
#include "store/tool/steps.h"
#include "store/tool/worker.h"

typedef struct Push {
    const Store *store;
    const Image *image;
    const char *layout; /* from the store's folder */
} Push;

static int export_job(const void *arg, json_t **result, Error *error) {
    const Push *push = arg;
    const Image *image = push->image;
    cleanup_free int *layers = NULL;
    TRY(jail_enter(push->store->path, NULL, error));
    TRY(steps_open_layers(&image->layers, &layers, error));
    cleanup_close int layout = open(push->layout, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layout < 0)
        return fail_errno(error, "cannot open %s in the store", push->layout);
    TRY(jail_become_root(error));
    Export export = {layers, image->layers.count, image->config,
                     json_c_string(json_object_get(image->record, "created")), SKOPEO_TAG};
    return export_layout(&export, layout, error);
}

int push_image(const Store *store, const char *name, const char *reference, bool insecure,
               Error *error) {
    cleanup(image_close_p) Image *image = NULL;
    cleanup(draft_close) Draft draft = DRAFT_INIT;
    TRY(image_open(name, &image, error));
    TRY(image_load_layers(image, error));
    TRY(draft_open(store, &draft, error));
    cleanup_free char *layout = xasprintf("data/%s/layout", draft.id);
    cleanup_free char *path = path_join(store->path, layout);
    TRY(jail_make_folder(store->dir, layout, error));
    TRY(worker_run(export_job, &(Push){store, image, layout}, -1, NULL, error));
    return skopeo_push(path, reference, insecure, error);
}
