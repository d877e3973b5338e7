#include "base/random.h"

#include <sys/random.h>

#include "base/macro.h"

void random_bytes(void *out, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t got = TEMP_FAILURE_RETRY(getrandom((char *)out + done, size - done, 0));
        if (got <= 0)
            abort();
        done += (size_t)got;
    }
}

void random_hex(char *out, size_t size) {
    random_bytes(out, size);
    for (size_t i = 0; i < size; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[size - 1] = '\0';
}

void random_uuid(char out[static UUID_SIZE]) {
    random_hex(out, UUID_SIZE);
    out[8] = out[13] = out[18] = out[23] = '-';
}
