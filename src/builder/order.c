#include "builder/order.h"

#include <limits.h>

#include "base/alloc.h"

void build_order_clear(BuildOrder *order) {
    free(order->who);
    free(order->name);
    free(order->target);
    strv_clear(&order->args);
    strv_clear(&order->images);
    json_decref(order->policy);
    json_decref(order->audit);
    for (size_t i = 0; i < order->file_count; i++) {
        free(order->files[i].path);
        buf_clear(&order->files[i].contents);
    }
    free(order->files);
    *order = (BuildOrder){0};
}

static void put_json(Buf *buf, const json_t *value) {
    cleanup_buf Buf text = {0};
    if (value)
        json_append(&text, value, 0);
    put_bytes(buf, buf_data(&text), buf_size(&text));
}

static json_t *get_json(Reader *reader) {
    size_t size;
    const char *text = get_bytes(reader, &size);
    json_t *value = size ? json_loadb(text, size, 0, NULL) : NULL;
    reader->bad |= size && !value;
    return value;
}

void put_build_order(Buf *buf, const BuildOrder *order) {
    put_string(buf, order->who);
    put_string(buf, order->name);
    put_string(buf, order->target);
    put_strv(buf, &order->args);
    put_strv(buf, &order->images);
    put_u8(buf, order->no_cache);
    put_json(buf, order->policy);
    put_json(buf, order->audit);
    for (const InputFile *file = order->files; file < order->files + order->file_count; file++) {
        put_string(buf, file->path);
        put_u32(buf, file->mode);
        put_bytes(buf, buf_data(&file->contents), buf_size(&file->contents));
    }
}

void get_build_order(Reader *reader, BuildOrder *order) {
    order->who = get_string(reader, PATH_MAX);
    order->name = get_string(reader, PATH_MAX);
    order->target = get_string(reader, PATH_MAX);
    get_strv(reader, &order->args);
    get_strv(reader, &order->images);
    order->no_cache = get_u8(reader);
    order->policy = get_json(reader);
    order->audit = get_json(reader);
    while (reader->left > 0 && !reader->bad) {
        InputFile *file = APPEND(order->files, order->file_count);
        size_t size;
        file->path = get_string(reader, PATH_MAX);
        file->mode = get_u32(reader);
        const void *contents = get_bytes(reader, &size);
        buf_add(&file->contents, contents, size);
    }
}
