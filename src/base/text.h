/* Text that may be malformed or hostile. */
#pragma once

#include "base/buf.h"

/* What follows `prefix` in `text`, or NULL. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Decimal digits and nothing else, no greater than `max`. */
bool text_to_u64(const char *text, uint64_t max, uint64_t *out);
/* The candidate of which `word` is probably a misspelling, or NULL. */
const char *text_nearest(const char *word, const Strv *candidates);
/* A copy that is safe to print on a terminal: control characters, direction overrides and bytes
 * that are not UTF-8 become \n, \x1b and the like. */
char *text_escape(const char *text);

bool utf8_valid(const void *data, size_t size);
/* Appends `data` to `out`, with U+FFFD for what is not UTF-8. */
void utf8_repair(Buf *out, const void *data, size_t size);
/* `size`, less a character that is cut short at the end. */
size_t utf8_whole(const void *data, size_t size);
/* The length of a leading byte order mark: 3 or 0. */
size_t utf8_bom(const void *data, size_t size);
