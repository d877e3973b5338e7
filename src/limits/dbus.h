/* As much of D-Bus as one call to systemd takes. Loading libsystemd or starting systemd-run would
 * cost more than all the rest of a run. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

void bus_align(Buf *out, size_t boundary);
void bus_add_u32(Buf *out, uint32_t value);
/* `type` is s or o, or g for a signature. */
void bus_add_text(Buf *out, char type, const char *text);
/* `items` were written from an 8-byte boundary, as they will lie. */
void bus_add_structs(Buf *out, const Buf *items);

typedef struct Bus {
    int socket;
    double deadline_ms;
    Buf in;
} Bus;

/* The private socket of the system's manager for root, else of the user's own. It needs no bus
 * daemon, and sends every signal unasked. Close it even after a failure. */
int bus_open(Bus *bus, Error *error);
void bus_close(Bus *bus);
/* A method of the manager. */
int bus_call(Bus *bus, const char *method, const char *signature, const Buf *body, Error *error);

enum { BUS_CALL = 1, BUS_RETURN, BUS_ERROR, BUS_SIGNAL };

typedef struct BusMessage {
    uint8_t type;
    bool big_endian;
    size_t size; /* to drain from the bus's `in` when done with it */
    Reader fields, body;
} BusMessage;

int bus_receive(Bus *bus, BusMessage *message, Error *error);
/* The body's next string, or "". */
const char *bus_take_text(BusMessage *message);
