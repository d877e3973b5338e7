/* Where a server listens: HOST:PORT or unix:PATH. These block, so they are for start-up. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

#define DEFAULT_ADDRESS "127.0.0.1:8000"

typedef struct Address {
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage storage;
    };
    socklen_t size;
} Address;

/* A `default_port` of 0 means that one must be given. */
int address_resolve(const char *text, uint16_t default_port, Address *out, Error *error);
/* Whether only this machine can reach it. */
bool address_is_local(const Address *address);
/* 0 for a Unix socket. */
uint16_t address_port(const Address *address);
/* As HUTCH_URL takes it: http://HOST:PORT or unix:PATH. */
char *address_url(const Address *address);

/* These return a non-blocking socket. A Unix socket is made for its owner alone, and replaces one
 * that nobody listens on. */
int address_listen(Address *address, Error *error);
int address_connect(const Address *address, Error *error);
/* Removes the file of a Unix socket. */
void address_unlink(const Address *address);
