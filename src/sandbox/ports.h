/* The ports of a sandbox that the host may connect to. Connections go over the channel, to the
 * sandbox's own loopback, so it gains no interface and no route. */
#pragma once

#include "policy/fields/publish.h"
#include "sandbox/sandbox.h"

#define PORTS_MAX 64
/* At once, to all of them. Half of the channel's streams are left for processes and files. */
#define PORT_CONNECTIONS_MAX 256

typedef struct Ports Ports;
typedef struct PortConnection PortConnection;

typedef struct Port {
    uint16_t number;
    char *address; /* HOST:PORT on the host, where anybody may connect; or NULL */

    Ports *ports;
    struct event *incoming, *retry;
    LIST_HEAD(, PortConnection) connections;
    LIST_ENTRY(Port) link;
} Port;

struct Ports {
    Sandbox *sandbox;
    /* May be NULL. Hears of each new connection. */
    void (*used)(void *arg);
    void *arg;
    LIST_HEAD(, Port) open;
    size_t connection_count;
};

/* NULL unless it is open. */
Port *ports_find(const Ports *ports, uint16_t number);
/* Opens and audits it, unless it is open. With `where`, whose `port` is moot, it also listens on
 * the host, unless it does already. */
int ports_open(Ports *ports, uint16_t number, const Publication *where, Port **out, Error *error);
/* Once the sandbox is ready. Until then, connections wait. */
void ports_start(Ports *ports);
/* These cut the connections. */
void port_close(Port *port);
void ports_close(Ports *ports);

/* Joins the socket `given`, which it takes, to the port. If nothing listens there, it is closed.
 * Unless `handle` is NULL, it points to the connection for as long as there is one. */
int port_connect(Port *port, int given, PortConnection **handle, Error *error);
/* The connection goes on by itself, and clears its handle. NULL is accepted. */
void port_connection_let_go(PortConnection *connection);
/* The same, with the socket `fd` in place of the first. Each side is first sent what is given. */
void port_connection_move(PortConnection *connection, int fd, const Buf *to_socket,
                          const Buf *to_code);
/* NULL is accepted. */
void port_connection_cut(PortConnection *connection);
