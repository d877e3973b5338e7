#include "wire/messages.h"

#include <limits.h>
#include <signal.h>

void put_setup(Buf *buf, const Setup *setup) {
    put_strv(buf, &setup->readable);
    put_strv(buf, &setup->writable);
    put_u8(buf, setup->restrict_exec);
    put_u8(buf, setup->tracing);
    put_u8(buf, setup->copies_up);
    put_u8(buf, setup->root_ids);
    put_string(buf, setup->user);
    put_u8(buf, setup->makes_set_id);
    put_u8(buf, setup->shifts_ports);
    put_strv(buf, &setup->executable);
    put_string(buf, setup->path);
    put_u32(buf, setup->open_files);
    put_u32(buf, setup->processes);
    put_u64(buf, setup->file_size);
    put_u64(buf, setup->memory_bytes);
    put_u32(buf, setup->cpus);
    put_bytes(buf, buf_data(&setup->filter), buf_size(&setup->filter));
}

void get_setup(Reader *reader, Setup *setup) {
    get_strv(reader, &setup->readable);
    get_strv(reader, &setup->writable);
    setup->restrict_exec = get_u8(reader);
    setup->tracing = get_u8(reader);
    setup->copies_up = get_u8(reader);
    setup->root_ids = get_u8(reader);
    setup->user = get_string(reader, SIZE_MAX);
    setup->makes_set_id = get_u8(reader);
    setup->shifts_ports = get_u8(reader);
    get_strv(reader, &setup->executable);
    setup->path = get_string(reader, SIZE_MAX);
    setup->open_files = get_u32(reader);
    setup->processes = get_u32(reader);
    setup->file_size = get_u64(reader);
    setup->memory_bytes = get_u64(reader);
    setup->cpus = get_u32(reader);
    size_t size;
    const void *filter = get_bytes(reader, &size);
    buf_add(&setup->filter, filter, size);
}

void setup_clear(Setup *setup) {
    strv_clear(&setup->readable);
    strv_clear(&setup->writable);
    strv_clear(&setup->executable);
    free(setup->path);
    free(setup->user);
    buf_clear(&setup->filter);
    *setup = (Setup){0};
}

void put_confinement(Buf *buf, const Confinement *confinement) {
    put_u8(buf, confinement->seccomp);
    put_u8(buf, confinement->reports_syscalls);
    put_u8(buf, confinement->landlock);
}

void get_confinement(Reader *reader, Confinement *confinement) {
    confinement->seccomp = get_u8(reader);
    confinement->reports_syscalls = get_u8(reader);
    confinement->landlock = get_u8(reader);
}

void put_command(Buf *buf, const Command *command) {
    put_strv(buf, &command->argv);
    put_strv(buf, &command->env);
    put_string(buf, command->cwd);
    put_string(buf, command->user);
    put_u8(buf, command->flags);
    put_u16(buf, command->rows);
    put_u16(buf, command->columns);
}

void get_command(Reader *reader, Command *command) {
    get_strv(reader, &command->argv);
    get_strv(reader, &command->env);
    command->cwd = get_string(reader, SIZE_MAX);
    command->user = get_string(reader, SIZE_MAX);
    command->flags = get_u8(reader);
    command->rows = get_u16(reader);
    command->columns = get_u16(reader);
    reader->bad |= command->argv.count == 0;
}

void command_clear(Command *command) {
    strv_clear(&command->argv);
    strv_clear(&command->env);
    free(command->cwd);
    free(command->user);
    *command = (Command){0};
}

void put_exit(Buf *buf, const Exit *exit) {
    put_u8(buf, exit->code);
    put_u8(buf, exit->signal);
    put_u8(buf, exit->disk_full);
    put_u8(buf, exit->memory_killed);
    put_u8(buf, exit->fork_refused);
    put_u32(buf, exit->files_mb);
}

void get_exit(Reader *reader, Exit *exit) {
    exit->code = get_u8(reader);
    exit->signal = get_u8(reader);
    exit->disk_full = get_u8(reader);
    exit->memory_killed = get_u8(reader);
    exit->fork_refused = get_u8(reader);
    exit->files_mb = get_u32(reader);
    reader->bad |= exit->signal >= NSIG;
}

void put_file_request(Buf *buf, const FileRequest *request) {
    put_string(buf, request->path);
    put_string(buf, request->destination);
    put_string(buf, request->user);
    put_u32(buf, request->mode);
    put_u32(buf, request->depth);
    put_u8(buf, request->flags);
    put_strv(buf, &request->labels);
}

void get_file_request(Reader *reader, FileRequest *request) {
    request->path = get_string(reader, SIZE_MAX);
    request->destination = get_string(reader, SIZE_MAX);
    request->user = get_string(reader, SIZE_MAX);
    request->mode = get_u32(reader);
    request->depth = get_u32(reader);
    request->flags = get_u8(reader);
    get_strv(reader, &request->labels);
}

void file_request_clear(FileRequest *request) {
    free((char *)request->path);
    free((char *)request->destination);
    free((char *)request->user);
    strv_clear(&request->labels);
    *request = (FileRequest){0};
}

void put_entry(Buf *buf, const Entry *entry) {
    put_string(buf, entry->path);
    put_string(buf, entry->link);
    put_u16(buf, (uint16_t)entry->target_mode);
    put_u16(buf, (uint16_t)entry->mode);
    put_u32(buf, entry->uid);
    put_u32(buf, entry->gid);
    put_u64(buf, entry->size);
    put_u64(buf, entry->inode);
    put_u64(buf, entry->modified_ns);
    put_u64(buf, entry->changed_ns);
    put_strv(buf, &entry->labels);
}

void get_entry(Reader *reader, Entry *entry) {
    entry->path = get_string(reader, PATH_MAX);
    entry->link = get_string(reader, PATH_MAX);
    entry->target_mode = get_u16(reader);
    entry->mode = get_u16(reader);
    entry->uid = get_u32(reader);
    entry->gid = get_u32(reader);
    entry->size = get_u64(reader);
    entry->inode = get_u64(reader);
    entry->modified_ns = get_u64(reader);
    entry->changed_ns = get_u64(reader);
    size_t left = reader->left;
    get_strv(reader, &entry->labels);
    reader->bad |=
        entry->size > INT64_MAX || left - reader->left > sizeof(uint32_t) + FILE_LABELS_MAX;
}

void entry_clear(Entry *entry) {
    free(entry->path);
    free(entry->link);
    strv_clear(&entry->labels);
    *entry = (Entry){0};
}

void put_save_request(Buf *buf, const SaveRequest *request) {
    put_string(buf, request->prefix);
    put_strv(buf, &request->tops);
    put_strv(buf, &request->skipped);
    put_strv(buf, &request->covered);
    put_u8(buf, request->has_base);
}

void get_save_request(Reader *reader, SaveRequest *request) {
    request->prefix = get_string(reader, PATH_MAX);
    get_strv(reader, &request->tops);
    get_strv(reader, &request->skipped);
    get_strv(reader, &request->covered);
    request->has_base = get_u8(reader);
}

void save_request_clear(SaveRequest *request) {
    free(TAKE(request->prefix));
    strv_clear(&request->tops);
    strv_clear(&request->skipped);
    strv_clear(&request->covered);
}
