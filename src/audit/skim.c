#include "audit/skim.h"

#include "base/alloc.h"
#include "base/json.h"

static bool follows_backslash(const char *start, const char *at) {
    size_t count = 0;
    while (at > start && *--at == '\\')
        count++;
    return count % 2;
}

bool audit_strings_next(AuditStrings *strings) {
    const char *end = strings->rest.text + strings->rest.size;
    const char *open = memchr(strings->rest.text, '"', strings->rest.size), *close = open;
    while (close && (close == open || follows_backslash(open, close)))
        close = memchr(close + 1, '"', (size_t)(end - close - 1));
    if (!close)
        return false;
    AuditText found = {open + 1, (size_t)(close - open - 1)};
    strings->rest = (AuditText){close + 1, (size_t)(end - close - 1)};
    bool is_key = strings->rest.size > 0 && close[1] == ':';
    strings->key = is_key ? found : strings->key;
    strings->value = is_key ? (AuditText){0} : found;
    return true;
}

bool audit_text_is(AuditText text, const char *word) {
    return text.text && text.size == strlen(word) && memcmp(text.text, word, text.size) == 0;
}

char *audit_text_escape(const char *word) {
    cleanup_json json_t *list = json_pack("[o]", json_from_text(word));
    cleanup_buf Buf text = {0};
    json_append(&text, list, 0);
    return xmemdup(buf_data(&text) + strlen("[\""), buf_size(&text) - strlen("[\"\"]"));
}

bool audit_text_holds(AuditText text, const char *escaped) {
    const char *end = text.text + text.size;
    size_t size = strlen(escaped);
    for (const char *at = text.text; (at = memmem(at, (size_t)(end - at), escaped, size)); at++)
        if (!follows_backslash(text.text, at))
            return true;
    return false;
}
