#pragma once

#include <stddef.h>

/* From the kernel's generator. Aborts if there is none. */
void random_bytes(void *out, size_t size);
/* Fills `out` with size - 1 random lower-case hex digits and a NUL. */
void random_hex(char *out, size_t size);

#define UUID_SIZE sizeof "00000000-0000-0000-0000-000000000000"
void random_uuid(char out[static UUID_SIZE]);
