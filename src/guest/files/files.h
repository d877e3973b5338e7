/* The file streams. Paths are followed as the code would follow them, with the code's rights. Under
 * a writable root those are root's, and what is made belongs to the request's user. */
#pragma once

#include <sys/stat.h>

#include "guest/core/account.h"
#include "guest/core/uplink.h"
#include "wire/messages.h"

StreamService read_serve, write_serve, link_serve;   /* transfer.c */
StreamService list_serve;                            /* listing.c */
StreamService changes_serve;                         /* changes.c */
StreamService move_serve;                            /* move.c */
StreamService save_serve;                            /* save.c */
StreamService load_serve;                            /* load.c */
StreamService stat_serve, mkdir_serve, remove_serve; /* files.c */

#define cleanup_request cleanup(file_request_clear)

int parse_file_request(Reader *reader, FileRequest *request, Error *error);
/* Puts the Entry for `name` in `dir`, calling it `path`. Labels are read at `labelled`, which is
 * its whole path. With NULL there are none, and a link's target is not looked at. */
void put_entry_of(Buf *out, int dir, const char *name, const char *path, const struct stat *status,
                  const char *labelled);
void send_entry(Stream *stream, const char *path, const struct stat *status);
/* Sends the Entry of `path` and closes the stream. */
int finish_with_entry(Stream *stream, const char *path, Error *error);
int make_parents(const char *path, const Account *owner, Error *error);
/* As hutch-init starts: the files that are made from now on are the code's. */
void save_note_start(void);
