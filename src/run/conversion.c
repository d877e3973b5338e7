#include "run/conversion.h"

#include "base/alloc.h"

struct Conversion {
    Run *run; /* not for the worker */
    Buf bytes;
    bool is_bundle;
    Converted *done;
    void *arg;
    size_t values_before, values;
    json_t *value;
    Error error;
    Task *task;
};

static void convert(void *arg) {
    Conversion *conversion = arg;
    Buf *bytes = &conversion->bytes;
    if (!conversion->is_bundle)
        conversion->value = json_base64(buf_data(bytes), buf_size(bytes));
    else if (result_parse_bundle(&conversion->values, bytes, &conversion->value,
                                 &conversion->error) < 0)
        json_decref(TAKE(conversion->value));
    buf_clear(bytes);
}

static void on_converted(void *arg, bool cancelled) {
    cleanup_free Conversion *conversion = arg;
    buf_clear(&conversion->bytes);
    if (cancelled) {
        json_decref(conversion->value);
        return;
    }
    conversion->run->result.bundle_values += conversion->values - conversion->values_before;
    conversion->done(conversion->arg, conversion->value,
                     conversion->value ? NULL : &conversion->error);
}

Conversion *conversion_start(Run *run, Buf *bytes, bool is_bundle, Converted *done, void *arg) {
    size_t values = run->result.bundle_values;
    Conversion *conversion = NEW(Conversion);
    *conversion = (Conversion){run, *bytes, is_bundle, done, arg, values, values};
    *bytes = (Buf){0};
    conversion->task = task_submit(run->engine->workers, run->request.who ?: "", convert,
                                   on_converted, conversion);
    return conversion;
}

void conversion_cancel(Conversion *conversion) {
    if (conversion)
        task_cancel(conversion->task);
}
