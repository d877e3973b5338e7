#include "backend/docker/request.h"

#include <limits.h>

#define MICRO 1e6

void put_container_request(Buf *buf, const ContainerRequest *request) {
    put_string(buf, request->id);
    put_string(buf, request->program);
    put_string(buf, request->socket);
    put_string(buf, request->runtime);
    put_string(buf, request->init);
    put_u8(buf, request->own_kernel);
    put_u8(buf, request->is_kata);
    put_u64(buf, request->limits.memory_bytes);
    put_u64(buf, (uint64_t)(request->limits.cpus * MICRO));
    put_u64(buf, request->limits.processes);
    put_u64(buf, request->open_files);
    put_layout(buf, &request->layout);
}

void get_container_request(Reader *reader, ContainerRequest *request) {
    request->id = get_string(reader, NAME_MAX);
    request->program = get_string(reader, PATH_MAX);
    request->socket = get_string(reader, PATH_MAX);
    request->runtime = get_string(reader, PATH_MAX);
    request->init = get_string(reader, PATH_MAX);
    request->own_kernel = get_u8(reader);
    request->is_kata = get_u8(reader);
    request->limits.memory_bytes = get_u64(reader);
    request->limits.cpus = (double)get_u64(reader) / MICRO;
    request->limits.processes = get_u64(reader);
    request->open_files = get_u64(reader);
    get_layout(reader, &request->layout);
}

void container_request_clear(ContainerRequest *request) {
    free(request->id);
    free(request->program);
    free(request->socket);
    free(request->runtime);
    free(request->init);
    layout_clear(&request->layout);
    *request = (ContainerRequest){0};
}
