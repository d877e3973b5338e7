#include "base/text.h"

#include <ctype.h>

#define WORD_MAX 64

const char *text_after(const char *text, const char *prefix) {
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), tail = strlen(suffix);
    return size >= tail && streq(text + size - tail, suffix);
}

bool text_to_u64(const char *text, uint64_t max, uint64_t *out) {
    if (!text[0] || text[strspn(text, "0123456789")])
        return false;
    errno = 0;
    unsigned long long value = strtoull(text, NULL, 10);
    if (errno || value > max)
        return false;
    *out = value;
    return true;
}

static size_t edit_distance(const char *a, const char *b) {
    size_t a_size = strnlen(a, WORD_MAX), b_size = strnlen(b, WORD_MAX), row[WORD_MAX + 1] = {0};
    for (size_t j = 0; j <= b_size; j++)
        row[j] = j;
    for (size_t i = 0; i < a_size; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_size; j++) {
            size_t change = diagonal + (tolower((uint8_t)a[i]) != tolower((uint8_t)b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(change, MIN(row[j], row[j + 1]) + 1);
        }
    }
    return row[b_size];
}

const char *text_nearest(const char *word, const Strv *candidates) {
    const char *best = NULL;
    size_t best_distance = MAX(strlen(word) / 3, 2) + 1;
    STRV_FOREACH (candidate, candidates) {
        size_t distance = edit_distance(word, candidate);
        /* "memory" for "memory_mb" is many edits, yet the commonest mistake. */
        if (strlen(word) >= 3 && (text_after(candidate, word) || text_after(word, candidate)))
            distance = MIN(distance, 2);
        if (distance < best_distance) {
            best = candidate;
            best_distance = distance;
        }
    }
    return best;
}

typedef struct Character {
    size_t size; /* of the character, or of the longest start of one; at least 1 */
    bool valid, cut_short;
    uint32_t value;
} Character;

/* The ranges of the second byte exclude overlong forms, surrogates and values past U+10FFFF. */
static Character decode(const uint8_t *data, size_t size) {
    uint8_t lead = data[0];
    if (lead < 0xc2 || lead > 0xf4)
        return (Character){.size = 1, .valid = lead < 0x80, .value = lead};
    size_t wanted = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    uint32_t value = lead & (0x7fU >> wanted);
    for (size_t i = 1; i < wanted; i++, low = 0x80, high = 0xbf) {
        if (i == size || data[i] < low || data[i] > high)
            return (Character){.size = i, .cut_short = i == size};
        value = value << 6 | (data[i] & 0x3f);
    }
    return (Character){.size = wanted, .valid = true, .value = value};
}

static size_t valid_prefix(const uint8_t *data, size_t size) {
    size_t at = 0;
    for (Character c; at < size && (c = decode(data + at, size - at)).valid;)
        at += c.size;
    return at;
}

bool utf8_valid(const void *data, size_t size) {
    return valid_prefix(data, size) == size;
}

void utf8_repair(Buf *out, const void *data, size_t size) {
    const uint8_t *bytes = data;
    for (size_t at = 0; at < size;) {
        size_t good = valid_prefix(bytes + at, size - at);
        buf_add(out, bytes + at, good);
        at += good;
        if (at < size) {
            buf_add_text(out, "\xef\xbf\xbd");
            at += decode(bytes + at, size - at).size;
        }
    }
}

size_t utf8_whole(const void *data, size_t size) {
    for (size_t back = 1; back <= MIN(size, 3); back++)
        if (decode((const uint8_t *)data + size - back, back).cut_short)
            return size - back;
    return size;
}

size_t utf8_bom(const void *data, size_t size) {
    return size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static bool steers_terminal(uint32_t c) {
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

char *text_escape(const char *text) {
    const uint8_t *bytes = (const uint8_t *)text;
    Buf out = {0};
    for (size_t at = 0, size = strlen(text); at < size;) {
        Character c = decode(bytes + at, size - at);
        if (c.valid && !steers_terminal(c.value))
            buf_add(&out, bytes + at, c.size);
        else if (bytes[at] == '\n' || bytes[at] == '\t')
            buf_add_text(&out, bytes[at] == '\n' ? "\\n" : "\\t");
        else
            for (size_t i = 0; i < c.size; i++)
                buf_printf(&out, "\\x%02x", bytes[at + i]);
        at += c.size;
    }
    return buf_take(&out);
}
