#include "cli/sandbox/events.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "run/result.h"
#include "server/core/json_field.h"

#define EVENT_MAX (256 * MIB)

void events_clear(Events *events) {
    buf_clear(&events->pending);
    free(events->name);
    json_decref(events->result);
}

static int take_line(Events *events, const char *line, Error *error) {
    const char *name = text_after(line, "event: "), *text = text_after(line, "data: ");
    if (name) {
        free(events->name);
        events->name = xstrdup(name);
    }
    if (!text || !events->name)
        return 0;
    cleanup_json json_t *data = NULL;
    TRY(json_parse(text, strlen(text), &data, error));
    int fd = streq(events->name, "stdout") ? 1 : streq(events->name, "stderr") ? 2 : -1;
    if (streq(events->name, "result") && !events->result)
        events->result = TAKE(data);
    if (streq(events->name, "process") && events->began)
        events->began(events->arg, data);
    if (streq(events->name, "dropped"))
        fprintf(stderr, "hutch: %lld bytes of earlier output are no longer kept\n",
                json_integer_value(json_object_get(data, "bytes")));
    if (fd < 0)
        return 0;
    cleanup_buf Buf bytes = {0};
    if (json_field_get(data, "base64"))
        json_object_del(data, "text");
    TRY(json_field_bytes(data, "text", "base64", &bytes, error));
    int result = write_all(fd, buf_data(&bytes), buf_size(&bytes));
    return result < 0 ? fail(error, -result, "cannot write the output: %s", strerror(-result)) : 0;
}

int events_take(void *arg, const void *data, size_t size, Error *error) {
    Events *events = arg;
    for (const char *at = data; size > 0;) {
        const char *end = memchr(at, '\n', size);
        size_t part = end ? (size_t)(end - at) : size;
        if (buf_size(&events->pending) + part > EVENT_MAX)
            return fail(error, EMSGSIZE, "the server sent too large an event");
        buf_add(&events->pending, at, part);
        if (!end)
            break;
        cleanup_free char *line = buf_take(&events->pending);
        TRY(take_line(events, line, error));
        at += part + 1;
        size -= part + 1;
    }
    return 0;
}

static void print_lines(FILE *out, const char *prefix, const char *text) {
    while (text && *text) {
        size_t size = strcspn(text, "\n");
        cleanup_free char *line = xmemdup(text, size), *safe = text_escape(line);
        fprintf(out, "%s%s\n", prefix, safe);
        text += size + (text[size] != '\0');
    }
    fflush(out);
}

static void show_ending(const json_t *result) {
    const json_t *results = json_object_get(result, "results");
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *shown = json_array_get(results, i);
        print_lines(stdout, "", json_string_value(json_object_get(shown, "text/plain")));
        if (json_object_get(shown, "image/png"))
            fprintf(stderr, "hutch: a picture was shown; --json would include it\n");
    }
    const json_t *raised = json_object_get(result, "error");
    print_lines(stderr, "", json_string_value(json_object_get(raised, "traceback")));
    print_lines(stderr, "hutch: ", json_string_value(json_object_get(result, "hint")));
}

int events_conclude(const Events *events, bool as_json, Error *error) {
    uint64_t status = EXIT_HUTCH;
    if (!events->result)
        return fail(error, EPROTO, "the server sent no result");
    TRY(json_field_count(events->result, "exit_code", 0, 255, &status, error));
    if (as_json)
        remote_print(events->result);
    else
        show_ending(events->result);
    return (int)status;
}
