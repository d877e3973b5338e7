#include "run/driver.h"

void driver_put(Buf *request, char kind, const char *value) {
    put_u8(request, (uint8_t)kind);
    buf_add(request, value, strlen(value) + 1);
}

void driver_put_all(Buf *request, char kind, const Strv *values) {
    STRV_FOREACH (value, values)
        driver_put(request, kind, value);
}

void driver_put_run(Buf *request, const Run *run) {
    driver_put_all(request, 'a', &run->request.args);
    STRV_FOREACH (assignment, &run->env)
        if (!strv_contains(sandbox_env(run->sandbox), assignment))
            driver_put(request, 'e', assignment);
}

void driver_send(Process *process, Buf *request) {
    put_u8(request, 0);
    process_write(process, LANE_CONTROL, buf_data(request), buf_size(request));
    buf_clear(request);
}
