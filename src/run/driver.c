#include "run/driver.h"

#include "wire/deadline.h"

void driver_put(Buf *request, char kind, const char *value) {
    put_u8(request, (uint8_t)kind);
    buf_add(request, value, strlen(value) + 1);
}

void driver_put_all(Buf *request, char kind, const Strv *values) {
    STRV_FOREACH (value, values)
        driver_put(request, kind, value);
}

void driver_put_job(Buf *request, const Job *job) {
    driver_put_all(request, 'a', &job->request->args);
    STRV_FOREACH (assignment, &job->env)
        if (!strv_contains(sandbox_env(job->sandbox), assignment))
            driver_put(request, 'e', assignment);
}

void driver_send(Stream *stream, Buf *request) {
    put_u8(request, 0);
    stream_write(stream, LANE_CONTROL, buf_data(request), buf_size(request));
    buf_clear(request);
}

void driver_set_deadline(Stream *stream, uint64_t delay_ms, bool freezes) {
    cleanup_buf Buf note = {0};
    put_u64(&note, delay_ms);
    put_u8(&note, freezes);
    stream_note(stream, NOTE_DEADLINE, &note);
}

void driver_signal(Stream *stream, int signal, bool whole_group) {
    cleanup_buf Buf note = {0};
    put_u8(&note, (uint8_t)signal);
    put_u8(&note, whole_group);
    stream_note(stream, NOTE_SIGNAL, &note);
}
