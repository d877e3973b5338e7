/* One file operation in a box on behalf of a call, with contents streamed between the two and
 * back-pressure each way. It attaches itself to the call and ends with it. */
#pragma once

#include "base/loop/pace.h"
#include "sandbox/files.h"
#include "server/core/box.h"
#include "server/http/call.h"

/* Responds to the call, perhaps by starting another transfer. For a STREAM_READ that succeeds it is
 * not called: the contents are the response. */
typedef void TransferDone(Call *call, Box *box, const FileOutcome *outcome);

/* For STREAM_WRITE the contents are the call's BODY_STREAM. */
void transfer_start(Call *call, Box *box, StreamKind kind, const FileRequest *request,
                    TransferDone *done);

/* The pace that a sandbox must keep in a transfer for `call`. */
Pace transfer_pace(const Call *call);
/* Adds the header that gives the permissions of what is downloaded or listed. */
void transfer_tell_mode(Call *call, const Entry *entry);

/* "file", "directory", "symlink" or "other". */
const char *entry_type_name(const Entry *entry);
json_t *entry_to_json(const Entry *entry, const char *path);
