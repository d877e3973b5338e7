/* The guest's kernel: a distribution's, as its package has it. */
#pragma once

#include "base/error.h"

/* $HUTCH_VM_KERNEL, else the newest in /boot that can be read, with a cloud kernel preferred. */
int kernel_find(char **out, Error *error);

/* A vmlinuz holds the kernel's ELF file, compressed. Whether the program for that is installed. */
int kernel_check_unpacking(const char *kernel, Error *error);
/* Writes that ELF file to `fd`. Blocks. */
int kernel_unpack(const char *kernel, int fd, Error *error);
