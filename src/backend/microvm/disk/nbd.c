/* The least of the NBD protocol: the fixed newstyle handshake with no options, then reads and
 * writes. */
#include "backend/microvm/disk/disk.h"

#include "base/io.h"

#define GREETING_MAGIC 0x4e42444d41474943 /* NBDMAGIC */
#define OPTION_MAGIC 0x49484156454f5054   /* IHAVEOPT */
#define OPTION_REPLY_MAGIC 0x3e889045565a9
#define REQUEST_MAGIC 0x25609513
#define REPLY_MAGIC 0x67446698
#define REPLY_UNSUPPORTED 0x80000001
#define OPTION_MAX 4096
#define OPTIONS_MAX 32

enum { FIXED_NEWSTYLE = 1, NO_ZEROES = 2 };
enum { HAS_FLAGS = 1 };
enum { OPTION_EXPORT_NAME = 1 };
enum { COMMAND_READ, COMMAND_WRITE };

static int send_and_clear(int socket, Buf *out) {
    int result = write_all(socket, buf_data(out), buf_size(out));
    buf_clear(out);
    return result;
}

/* Returns the option's number. */
static int receive_option(int socket) {
    uint8_t header[16], ignored[OPTION_MAX];
    TRY(read_exactly(socket, header, sizeof header));
    Reader reader = reader_of(header, sizeof header);
    uint64_t magic = get_u64(&reader);
    uint32_t option = get_u32(&reader), size = get_u32(&reader);
    if (magic != OPTION_MAGIC || option > INT32_MAX || size > sizeof ignored)
        return -EPROTO;
    TRY(read_exactly(socket, ignored, size));
    return (int)option;
}

static int negotiate(int socket) {
    cleanup_buf Buf out = {0};
    put_u64(&out, GREETING_MAGIC);
    put_u64(&out, OPTION_MAGIC);
    put_u16(&out, FIXED_NEWSTYLE | NO_ZEROES);
    TRY(send_and_clear(socket, &out));
    uint8_t flags[4];
    TRY(read_exactly(socket, flags, sizeof flags));
    for (int i = 0; i < OPTIONS_MAX && (flags[3] & NO_ZEROES); i++) {
        int option = receive_option(socket);
        TRY(option);
        if (option == OPTION_EXPORT_NAME) {
            put_u64(&out, DISK_BYTES);
            put_u16(&out, HAS_FLAGS);
            return send_and_clear(socket, &out);
        }
        put_u64(&out, OPTION_REPLY_MAGIC);
        put_u32(&out, (uint32_t)option);
        put_u32(&out, REPLY_UNSUPPORTED);
        put_u32(&out, 0);
        TRY(send_and_clear(socket, &out));
    }
    return -EPROTO;
}

static int answer_request(Disk *disk, int socket) {
    uint8_t request[28];
    TRY(read_exactly(socket, request, sizeof request));
    Reader reader = reader_of(request, sizeof request);
    uint32_t magic = get_u32(&reader);
    get_u16(&reader); /* flags */
    uint16_t command = get_u16(&reader);
    uint64_t cookie = get_u64(&reader), offset = get_u64(&reader);
    uint32_t size = get_u32(&reader);
    bool writes = command == COMMAND_WRITE && size <= DISK_TRANSFER_MAX;
    if (magic != REQUEST_MAGIC || (command != COMMAND_READ && !writes))
        return -EPROTO;

    cleanup_buf Buf header = {0}, data = {0};
    void *given = writes ? buf_reserve(&data, size) : NULL;
    if (writes)
        TRY(read_exactly(socket, given, size));
    int result =
        writes ? disk_write(disk, offset, given, size) : disk_read(disk, offset, size, &data);
    put_u32(&header, REPLY_MAGIC);
    put_u32(&header, (uint32_t)-result); /* the protocol's numbers are Linux's */
    put_u64(&header, cookie);
    TRY(send_and_clear(socket, &header));
    return send_and_clear(socket, &data);
}

void disk_serve_nbd(Disk *disk, int socket) {
    for (int result = negotiate(socket); result == 0;)
        result = answer_request(disk, socket);
}
